//! Damage to each kind of file: reads fail or are right, `verify` names the file, and its mend works.

use std::collections::HashMap;
use std::fs;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use arrow::array::RecordBatch;
use itertools::Itertools;
use ziplake_engine::{Config, Engine, ErrorKind, Input, Join, Maintain, Rules, Scan, Sink, View};
use ziplake_lake::file::{Layout, Role, TableWriter};
use ziplake_lake::{Change, Staging};

use crate::shop::{self, Shop, TABLE, json, time};

const LOG: &str = "shop.users__changes";
const REBUILD: &str = "ziplake rebuild shop.users";
const MAINTAIN: &str = "ziplake maintain shop.users";
const BACKUP: &str = "restore the file from a backup";
const BACKUP_OR_SALVAGE: &str =
    "restore the file from a backup, or see what giving it up would lose: ziplake salvage shop.users";

/// A table with closed versions, delete files, sidecars, statistics, older snapshots, and an event that is pending.
fn stocked() -> Shop {
    let shop = Shop::of_names();
    shop.set("ziplake.index.bitmap", "name");
    shop.set("ziplake.compaction.trigger", "off");
    for lines in ["1,a,2025-01-01\n2,a,2025-01-01\n3,a,2025-01-01", "1,b,2025-02-01", "2,b,2025-03-01"] {
        shop.names(lines);
    }
    shop.maintain(|_| {});
    shop.ingest_with("id,name,_event_time\n3,b,2025-04-01\n", |options| options.defer = true);
    shop
}

/// The same warehouse, as a new process sees it.
fn reopened(shop: &Shop) -> Engine {
    Engine::over(shop.warehouse.lake().uncached(), &Config::default())
}

fn local(path: &str) -> PathBuf {
    path.trim_start_matches("file://").into()
}

/// One file of each kind that a table needs, with what mends it.
fn specimens(shop: &Shop, name: &str) -> Vec<(PathBuf, &'static str)> {
    let lake = shop.warehouse.lake();
    let table = lake.load(&name.parse().unwrap()).unwrap();
    let (files, lists) = (lake.files(&table).unwrap(), table.ancestry().map(|at| at.manifest_list()).collect_vec());
    let manifests = files.manifests.iter().filter(|(_, live)| !live.is_empty()).map(|(manifest, _)| manifest);
    let manifests = manifests.unique_by(|manifest| manifest.content).map(|manifest| &manifest.manifest_path[..]);
    let data = [&files.data[0], files.data.last().unwrap()].map(|file| file.data.path());
    let deletes = files.data[0].deletes.first().map(|file| file.path());
    let present = [&table.pointer, lists[0]].into_iter().chain(manifests).chain(data).chain(deletes);

    let sidecar = table.path(&format!("_index/{}.puffin", files.data[0].data.name()));
    let statistics = table.metadata.statistics_iter().map(|file| &file.statistics_path[..]);
    let dispensable = [lists[1], &sidecar].into_iter().chain(statistics).map(|path| (local(path), MAINTAIN));
    let of_log = |path: &str| if path.ends_with(".parquet") { BACKUP_OR_SALVAGE } else { BACKUP };
    present.map(|path| (local(path), if name == LOG { of_log(path) } else { REBUILD })).chain(dispensable).collect()
}

fn contents(shop: &Shop) -> HashMap<PathBuf, Vec<u8>> {
    let paths = shop.files("shop").into_iter().chain([shop.folder.path().join("catalog.db")]);
    paths.map(|path| (path.clone(), fs::read(path).unwrap())).collect()
}

/// What may stand in a file's place: nothing, half of it, it with one bit flipped, and the file most like it.
fn damages(path: &Path, all: &HashMap<PathBuf, Vec<u8>>) -> [Option<Vec<u8>>; 4] {
    let (sound, mut flipped) = (&all[path], all[path].clone());
    flipped[20] ^= 1;
    let start = |path: &Path| path.file_name().unwrap().as_encoded_bytes()[..3].to_vec();
    let unlikeness = |(other, bytes): &(&PathBuf, &Vec<u8>)| {
        (other.extension() != path.extension(), start(other) != start(path), bytes.len().abs_diff(sound.len()))
    };
    let (_, other) = all.iter().filter(|(_, bytes)| *bytes != sound).min_by_key(unlikeness).unwrap();
    [None, Some(sound[..sound.len() / 2].to_vec()), Some(flipped), Some(other.clone())]
}

/// The rows of each way to read, or its error.
fn answers(warehouse: &Engine) -> Vec<ziplake_engine::Result<Vec<String>>> {
    fn scan(view: &View, name: Option<&str>, sink: &mut dyn Sink) -> ziplake_engine::Result<()> {
        let mut scan = Scan::default();
        (scan.all, scan.filter) = (true, name.map(|name| shop::name_is(view, name)));
        view.scan(&scan, sink)
    }
    type Read = fn(&View, &mut dyn Sink) -> ziplake_engine::Result<()>;
    let reads: [Read; 7] = [
        |view, sink| scan(view, None, sink),
        |view, sink| scan(view, Some("a"), sink),
        |view, sink| view.get(&view.key(&["2"])?, None).map(|row| _ = row.map(|row| sink.write(&row.to_batch()))),
        |view, sink| view.history(&view.key(&["1"])?).map(|rows| _ = sink.write(&rows)),
        |view, sink| view.diff(time("2025-01-15"), time("2025-05-01"), sink),
        |view, sink| view.changes(0, 100).map(|page| _ = sink.write(&page.events)),
        |view, sink| {
            let mut join = Join::default();
            join.time_column = "at".to_owned();
            ziplake_engine::join(
                view,
                &[Input::bytes("facts", "id,at\n1,2025-01-15\n2,2025-05-01\n3,2025-05-01\n")],
                &join,
                sink,
            )
        },
    ];
    let view = warehouse.table(TABLE).and_then(|table| table.view());
    let answer = |read: Read| {
        let mut rows = Vec::new();
        read(&view.clone()?, &mut |batch: &RecordBatch| {
            rows.extend(json(batch).iter().map(ToString::to_string));
            ControlFlow::Continue(())
        })?;
        Ok(rows.into_iter().sorted().collect())
    };
    reads.map(answer).into()
}

fn sound_answers(shop: &Shop) -> Vec<Vec<String>> {
    answers(&reopened(shop)).into_iter().map(Result::unwrap).collect()
}

fn assert_right_or_refused(shop: &Shop, right: &[Vec<String>], damaged: &Path) {
    let name = damaged.file_name().unwrap().to_str().unwrap();
    for (answer, right) in answers(&reopened(shop)).into_iter().zip(right) {
        match answer {
            Ok(rows) => assert_eq!(&rows, right, "with {damaged:?}"),
            Err(error) => assert!(error.kind() == ErrorKind::Corrupt && error.to_string().contains(name), "{error}"),
        }
    }
}

fn survives_damage_to(table: &str, kinds: usize) {
    let shop = stocked();
    let (right, all, specimens) = (sound_answers(&shop), contents(&shop), specimens(&shop, table));
    assert!(specimens.len() == kinds && right.iter().all(|rows| !rows.is_empty()), "{specimens:#?}");
    for (path, mend) in specimens {
        let name = path.file_name().unwrap().to_str().unwrap();
        for damage in damages(&path, &all) {
            damage.as_ref().map_or_else(|| fs::remove_file(&path), |bytes| fs::write(&path, bytes)).unwrap();
            assert_right_or_refused(&shop, &right, &path);

            // Through the caches, which hold the file as it was.
            let faults = shop.warehouse.verify(TABLE).unwrap();
            let is_unindexed = damage.is_none() && name.ends_with(".puffin");
            let named = faults.first().map(|fault| (fault.fault.contains(name), &fault.mend[..]));
            assert_eq!(named, (!is_unindexed).then_some((true, mend)), "{name}: {faults:#?}");

            match mend {
                REBUILD => _ = reopened(&shop).table(TABLE).unwrap().rebuild(&Rules::default()).unwrap(),
                MAINTAIN => _ = reopened(&shop).table(TABLE).unwrap().maintain(&Maintain::default()).unwrap(),
                _ => fs::write(&path, &all[&path]).unwrap(),
            }
            assert_eq!(shop.warehouse.verify(TABLE).unwrap(), [], "after the mend of {name}");
            assert_eq!(sound_answers(&shop), right);
            // An erasure reads every snapshot that is left.
            if !mend.starts_with(BACKUP) && damage.is_none() {
                assert_eq!(reopened(&shop).table(TABLE).unwrap().erase(&["1"]).unwrap().versions, 2);
            }
            all.iter().for_each(|(path, bytes)| fs::write(path, bytes).unwrap());
        }
    }
}

#[test]
fn damage_to_any_file_of_the_history_is_refused_named_and_mended() {
    survives_damage_to(TABLE, 10);
}

#[test]
fn damage_to_any_file_of_the_log_is_refused_named_and_mended() {
    survives_damage_to(LOG, 7);
}

/// `ZIPLAKE_SEEDS=0..97` tries every byte.
#[test]
fn no_flipped_bit_changes_an_answer_or_panics() {
    let shop = stocked();
    let right = sound_answers(&shop);
    for (path, _) in specimens(&shop, TABLE).into_iter().filter(|(path, _)| path.extension().unwrap() == "parquet") {
        let sound = fs::read(&path).unwrap();
        for at in shop::seeds(0..1).flat_map(|first| (first as usize..sound.len()).step_by(97)) {
            let mut flipped = sound.clone();
            flipped[at] ^= 1 << (at % 8);
            fs::write(&path, flipped).unwrap();
            assert_right_or_refused(&shop, &right, &path);
        }
        fs::write(&path, sound).unwrap();
    }
}

#[test]
fn a_history_whose_whole_folder_is_lost_gets_its_rows_and_settings_back() {
    let shop = stocked();
    let right = sound_answers(&shop);
    fs::remove_dir_all(shop.folder.path().join("shop/users")).unwrap();
    reopened(&shop).table(TABLE).unwrap().rebuild(&Rules::default()).unwrap();
    assert_eq!(sound_answers(&shop), right);
    let history = shop.warehouse.lake().load(&TABLE.parse().unwrap()).unwrap();
    assert_eq!(history.text("ziplake.index.bitmap"), Some("name"));
    shop.names("1,c,2025-06-01");
    shop.maintain(|options| options.force = true);
    shop.assert_sound();
}

#[test]
fn a_rebuild_does_not_give_up_the_history_for_a_damaged_log() {
    let shop = Shop::of_names();
    shop.names("1,a,2025-01-01");
    fs::remove_file(&shop.files("shop/users__changes/data")[0]).unwrap();
    let table = reopened(&shop).table(TABLE).unwrap();
    assert_eq!(table.rebuild(&Rules::default()).unwrap_err().kind(), ErrorKind::Corrupt);
    assert_eq!(shop::all_rows(&table.view().unwrap()).len(), 1);
}

#[test]
fn a_history_that_outlives_its_log_needs_a_backup() {
    let shop = stocked();
    shop.set("ziplake.retain.changes", "1d");
    shop.maintain(|_| {});
    for (path, _) in specimens(&shop, TABLE).into_iter().filter(|(_, mend)| *mend == REBUILD) {
        let aside = path.with_extension("aside");
        fs::rename(&path, &aside).unwrap();
        assert_eq!(shop.warehouse.verify(TABLE).unwrap()[0].mend, BACKUP, "{path:?}");
        fs::rename(&aside, &path).unwrap();
    }
    shop.assert_sound();
}

/// Commits a change to the history's rows, as another engine might, and gives the faults that a rebuild then mends.
fn faults_after(shop: &Shop, edit: impl FnOnce(&Staging) -> Change) -> Vec<String> {
    let (lake, right) = (shop.warehouse.lake(), shop.rows());
    let staging = Staging::new(lake, &lake.load(&TABLE.parse().unwrap()).unwrap());
    let change = edit(&staging);
    staging.commit(|_| Ok(change.clone())).unwrap();
    let faults = shop.table().verify().unwrap();
    assert!(faults.iter().all(|fault| fault.mend == REBUILD));
    shop.table().rebuild(&Rules::default()).unwrap();
    assert_eq!((shop.rows(), shop.table().verify().unwrap()), (right, vec![]));
    faults.into_iter().map(|fault| fault.fault).collect()
}

#[test]
fn verify_notices_rows_that_were_edited() {
    const DEPARTS: &str = "the history does not match the log";
    let in_place_of_all = |rows: &[(&str, &str, &str)], pending: bool| {
        let shop = Shop::of_names();
        shop.names("1,a,2025-01-01");
        shop.ingest_with("id,name,_event_time\n1,b,2025-02-01\n", |options| options.defer = pending);
        let row = |(name, from, to): &(&str, &str, &str)| serde_json::json!({"id": 1, "name": name, "valid_from": time(from), "valid_to": time(to)});
        let mut decoder = arrow::json::ReaderBuilder::new(shop.view().schema()).build_decoder().unwrap();
        decoder.serialize(&rows.iter().map(row).collect_vec()).unwrap();
        faults_after(&shop, |staging| {
            let mut writer = TableWriter::new(staging, Layout::new(&staging.table, Role::Foreign, &[]).unwrap());
            writer.write(&decoder.flush().unwrap().unwrap()).unwrap();
            let old = staging.lake.files(&staging.table).unwrap().data.clone();
            let remove = old.iter().map(|file| file.data.path().to_owned()).collect();
            Change { add: writer.finish().unwrap(), remove, ..Change::default() }
        })
    };
    let (closed, open) = (("a", "2025-01-01", "2025-02-01"), ("b", "2025-02-01", "9999-12-31"));
    assert_eq!(in_place_of_all(&[closed, open], false), [""; 0]);
    assert_eq!(in_place_of_all(&[open], false), [format!("{DEPARTS}: it has 0 rows too many, and lacks 1")]);
    let empty = ("x", "2025-02-01", "2025-02-01");
    assert_eq!(in_place_of_all(&[closed, empty, open], false)[0], "the history has 1 empty version");
    assert_eq!(
        in_place_of_all(&[("a", "2025-01-01", "9999-12-31"), open], false)[..2],
        ["the history has 1 version overlapping the next", "the history has 1 key with several open versions"]
    );
    assert_eq!(
        in_place_of_all(&[("x", "2025-01-01", "9999-12-31")], true),
        [format!("{DEPARTS}: a version that a pending event follows is wrong")]
    );
}
