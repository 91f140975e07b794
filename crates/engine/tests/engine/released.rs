//! What a release stored opens unchanged, and what a later release stored is not misread.
//!
//! `tests/fixtures/write.sh` wrote each format's warehouse, and recorded the rows, with the release's own binary.

use std::fs::{self, File};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use bytes::Bytes;
use itertools::Itertools;
use serde_json::Value;
use tempfile::TempDir;
use twox_hash::XxHash3_64;
use ziplake_engine::{Config, Engine, ErrorKind, Ingest, Input, Maintain, Rules, Time};
use ziplake_index::puffin::{Footer, Writer};
use ziplake_lake::store::{NewFiles, Store, Upload, Version};
use ziplake_lake::{Change, Lake, Result, Staging};

use crate::shop::{Shop, TABLE, all_rows, collect, json};

const WRITTEN_AT: &str = "file:///srv/ziplake-fixture";

/// A store that stands in for the folder in which the fixture was written, as Iceberg's paths are absolute.
struct Moved(Arc<dyn Store>);

impl Moved {
    fn inward(&self, path: &str) -> String {
        path.replacen(WRITTEN_AT, self.0.root(), 1)
    }

    fn outward(&self, path: String) -> String {
        path.replacen(self.0.root(), WRITTEN_AT, 1)
    }
}

macro_rules! forward {
    ($($name:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {
        $(fn $name(&self, path: &str, $($argument: $type),*) -> Result<$result> {
            self.0.$name(&self.inward(path), $($argument),*)
        })*
    };
}

impl Store for Moved {
    fn root(&self) -> &str {
        WRITTEN_AT
    }

    fn canonical(&self, path: &str) -> Result<String> {
        Ok(self.outward(self.0.canonical(&self.inward(path))?))
    }

    fn bytes_read(&self) -> u64 {
        self.0.bytes_read()
    }

    fn write(&self, files: NewFiles) -> Result<()> {
        self.0.write(files.into_iter().map(|(path, bytes)| (self.inward(&path), bytes)).collect())
    }

    fn settle(&self, paths: &[String]) -> Result<()> {
        self.0.settle(&paths.iter().map(|path| self.inward(path)).collect_vec())
    }

    fn list(&self, folder: &str) -> Result<Vec<String>> {
        Ok(self.0.list(&self.inward(folder))?.into_iter().map(|path| self.outward(path)).collect())
    }

    fn list_dated(&self, folder: &str) -> Result<Vec<(String, SystemTime)>> {
        Ok(self.0.list_dated(&self.inward(folder))?.into_iter().map(|(path, at)| (self.outward(path), at)).collect())
    }

    forward! {
        read() -> Bytes;
        read_ranges(ranges: &[Range<u64>]) -> Vec<Bytes>;
        version() -> Version;
        upload() -> Box<dyn Upload>;
        delete() -> ();
        delete_folder() -> ();
    }
}

const FORMATS: [u32; 3] = [1, 2, 3];

fn fixture(format: u32, file: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("../../tests/fixtures/format-{format}/{file}"))
}

fn unpack(format: u32) -> (Engine, TempDir) {
    let folder = tempfile::tempdir().unwrap();
    let packed = zstd::Decoder::new(File::open(fixture(format, "warehouse.tar.zst")).unwrap()).unwrap();
    tar::Archive::new(packed).unpack(folder.path()).unwrap();
    let here = Engine::open(folder.path(), &ziplake_engine::Config::default()).unwrap();
    let lake = Lake::new(
        Arc::new(Moved(here.lake().store.clone())),
        here.lake().catalog.clone(),
        Config::default().cache_bytes,
    );
    (Engine::over(lake, &Config::default()), folder)
}

/// Every table is sound, and gives the recorded rows to a scan and each of them to a lookup.
fn assert_holds(warehouse: &Engine, format: u32, recorded: &str) {
    let recorded = fs::read_to_string(fixture(format, recorded)).unwrap();
    let lines = recorded.lines().map(|line| line.split_once(' ').unwrap());
    let tables = lines.map(|(table, row)| (table, serde_json::from_str::<Value>(row).unwrap())).into_group_map();
    assert_eq!(warehouse.tables().unwrap(), tables.keys().copied().sorted().collect_vec());
    for (name, rows) in tables {
        let table = warehouse.table(name).unwrap();
        let view = table.view().unwrap();
        let sorted = |rows: &[Value]| rows.iter().map(Value::to_string).sorted().collect_vec();
        assert_eq!(sorted(&all_rows(&view)), sorted(&rows), "{name}");
        for row in rows {
            let text = |column: &String| row[column].to_string().replace('"', "");
            let key = view.key_columns().iter().map(text).collect_vec();
            let key = view.key(&key.iter().map(String::as_str).collect_vec()).unwrap();
            let found = view.get(&key, Some(view.time(&text(&view.valid_columns()[0])).unwrap())).unwrap();
            assert_eq!(json(&found.unwrap().to_batch()), [row], "{name}");
        }
        assert_eq!(table.verify().unwrap(), [], "{name}");
    }
}

#[test]
fn events_of_the_first_format_are_known_from_the_start() {
    let (warehouse, folder) = unpack(1);
    let table = warehouse.table("inputs.files").unwrap();
    let mut before = all_rows(&table.view().unwrap());
    // The input brings a column too.
    before.iter_mut().for_each(|row| row["added"] = Value::Null);
    let inputs = Input::open(&folder.path().join("_inputs/inputs.files.jsonl")).unwrap();
    warehouse.ingest("inputs.files", &inputs, &Ingest::default()).unwrap();
    let mut forced = Maintain::default();
    forced.force = true;
    table.maintain(&forced).unwrap();

    let view = table.view().unwrap();
    assert_ne!(all_rows(&view), before);
    assert_eq!(all_rows(&view.known_at(Time::UNIX_EPOCH).unwrap()), before);
}

#[test]
fn each_format_is_read_ingested_into_and_maintained() {
    FORMATS.into_iter().for_each(read_ingest_and_maintain);
}

fn read_ingest_and_maintain(format: u32) {
    let (warehouse, folder) = unpack(format);
    assert_holds(&warehouse, format, "rows.txt");
    assert!(warehouse.counters().bloom_checks > 0, "the sidecars are not used");
    assert_eq!(warehouse.table("inputs.files").unwrap().view().unwrap().pending_events(), 2);
    let rejects = collect(|sink| warehouse.rejects("inputs.files", sink));
    assert_eq!(rejects.iter().map(|reject| &reject["record"]).collect_vec(), ["2025-02-05,,keyless"]);

    let ingest = |table: &str, input: &str| {
        let inputs = Input::open(&folder.path().join("_inputs").join(input)).unwrap();
        warehouse.ingest(table, &inputs, &Ingest::default()).unwrap().remove(0)
    };
    let again = ingest("inputs.files", "taken");
    assert_eq!((again.events, again.skipped_files.len()), (0, 35));

    let tables = warehouse.tables().unwrap();
    tables.iter().for_each(|name| assert!(ingest(name, &format!("{name}.jsonl")).zipped.is_some(), "{name}"));
    assert_holds(&warehouse, format, "rows-after.txt");

    let mut forced = Maintain::default();
    forced.force = true;
    tables.iter().for_each(|name| _ = warehouse.table(name).unwrap().maintain(&forced).unwrap());
    assert_holds(&warehouse, format, "rows-after.txt");
}

#[test]
fn the_logs_of_each_format_alone_give_its_histories() {
    for format in FORMATS {
        let (warehouse, _folder) = unpack(format);
        for name in warehouse.tables().unwrap() {
            warehouse.table(&name).unwrap().rebuild(&Rules::default()).unwrap();
        }
        assert_holds(&warehouse, format, "rows.txt");
    }
}

#[test]
fn format_1_is_raised_by_its_first_write_in_one_commit_that_rewrites_nothing() {
    let (warehouse, _folder) = unpack(1);
    let log = || warehouse.lake().load(&"rules.plain__changes".parse().unwrap()).unwrap();
    let paths =
        || warehouse.lake().files(&log()).unwrap().data.iter().map(|file| file.data.path().to_owned()).collect_vec();
    let events = || json(&warehouse.table("rules.plain").unwrap().view().unwrap().changes(0, 100).unwrap().events);
    let (stored, before, paths_before) = (events().len(), log(), paths());
    assert_eq!(before.text("ziplake.format-version"), Some("1"));

    let mut options = Ingest::default();
    options.defer = true;
    warehouse.ingest("rules.plain", &[Input::bytes("new", "_event_time,id\n2025-04-01,1\n")], &options).unwrap();
    assert_eq!(log().text("ziplake.format-version"), Some("2"));
    assert_eq!(log().metadata.metadata_log().last().unwrap().metadata_file, before.pointer);
    assert_eq!(paths()[..paths_before.len()], paths_before);
    let has_commit_time = events().iter().map(|event| !event["_event_committed"].is_null()).collect_vec();
    assert_eq!(has_commit_time, [vec![false; stored], vec![true]].concat());
}

#[test]
fn format_2_tells_when_its_events_were_committed() {
    let (warehouse, _folder) = unpack(2);
    for name in ["order.positions", "inputs.dumps", "inputs.files"] {
        let events = json(&warehouse.table(name).unwrap().view().unwrap().changes(0, 100).unwrap().events);
        let days = events.iter().map(|event| &event["_event_committed"].as_str().unwrap()[..10]).unique().collect_vec();
        assert_eq!(days, ["2025-06-01"], "{name}");
    }
}

#[test]
fn format_3_goes_on_hashing_and_excluding_without_being_told() {
    // printf %s ann@example.com | openssl dgst -sha256 -hmac 'the key of the fixture'
    const ANN: &str = "a43a4302bac98717e571f7ec6582c7c5436fc6547bbd120d6216dab5ef4df8de";
    let (warehouse, _folder) = unpack(3);
    let row = "_event_time,id,tier,ssn,email\n2025-04-01,7,new,078-05-1120,ann@example.com\n";
    for (name, email) in [("masks.columns", "email"), ("masks.renamed", "contact")] {
        let log = warehouse.lake().load(&format!("{name}__changes").parse().unwrap()).unwrap();
        assert_eq!(log.text("ziplake.format-version"), Some("3"), "{name}");
        warehouse.ingest(name, &[Input::bytes("new", row)], &Ingest::default()).unwrap();

        let view = warehouse.table(name).unwrap().view().unwrap();
        for rows in [all_rows(&view), json(&view.changes(0, 100).unwrap().events)] {
            let tiers_of_ann = rows.iter().filter(|row| row[email] == ANN).map(|row| row["tier"].as_str().unwrap());
            assert_eq!(tiers_of_ann.sorted().collect_vec(), ["free", "gold", "new"], "{name}");
            let text = Value::from(rows).to_string();
            assert!(["ssn", "078-05-1120", "ann@example.com"].iter().all(|clear| !text.contains(clear)), "{text}");
        }
    }
}

#[test]
fn format_3_refuses_another_key_than_that_of_its_hashes() {
    let (warehouse, folder) = unpack(3);
    fs::write(folder.path().join("hash.key"), "another key").unwrap();
    let input = Input::bytes("new", "_event_time,id,email\n2025-04-01,7,ann@example.com\n");
    let refusal = warehouse.ingest("masks.columns", &[input], &Ingest::default()).unwrap_err().to_string();
    assert!(refusal.contains("hashed with another key"), "{refusal}");
}

#[test]
fn a_table_of_a_newer_format_is_refused_and_left_alone() {
    for side in [TABLE, "shop.users__changes"] {
        let shop = Shop::of_names();
        shop.names("1,Ada,2025-01-01");
        let (open, lake) = (shop.table(), shop.warehouse.lake());
        let properties = [("ziplake.format-version".to_owned(), "4".to_owned())].into();
        let upgrade = Change { properties, ..Change::default() };
        Staging::new(lake, &lake.load(&side.parse().unwrap()).unwrap()).commit(|_| Ok(upgrade.clone())).unwrap();

        let before = shop.warehouse.versions().unwrap();
        let errors = [
            shop.warehouse.table(TABLE).err(),
            shop.try_ingest("id,name,_event_time\n1,Bo,2025-01-02\n", |_| {}).err(),
            open.view().err(),
            open.maintain(&Maintain::default()).err(),
            open.rebuild(&Rules::default()).err(),
            open.erase(&["1"]).err(),
        ];
        for error in errors.map(Option::unwrap) {
            assert_eq!(error.kind(), ErrorKind::Invalid);
            assert_eq!(error.to_string(), "shop.users is in format version 4, which needs a newer ziplake");
        }
        assert_eq!(shop.warehouse.versions().unwrap(), before);
    }
}

/// Gives each of a sidecar's blobs this version of its type, and the checksum that goes with that.
fn restamp(sidecar: &Path, version: &str) {
    let (bytes, mut writer) = (fs::read(sidecar).unwrap(), Writer::default());
    for mut blob in Footer::parse(&bytes).unwrap().blobs {
        let content = &bytes[blob.range().start as usize..blob.range().end as usize];
        blob.blob_type = format!("{}-{version}", blob.blob_type.rsplit_once('-').unwrap().0);
        let data_file = sidecar.file_stem().unwrap().display();
        let claim = format!("{data_file}/{}/{}", blob.blob_type, blob.fields.iter().join(","));
        let checksum = XxHash3_64::oneshot_with_seed(XxHash3_64::oneshot(claim.as_bytes()), content);
        blob.properties.insert("xxh3".to_owned(), format!("{checksum:016x}"));
        writer.add(blob, content);
    }
    fs::write(sidecar, writer.finish().unwrap()).unwrap();
}

#[test]
fn a_sidecar_of_a_newer_format_is_not_used() {
    for (version, used) in [("v1", true), ("v999", false)] {
        let (warehouse, folder) = unpack(1);
        for sidecar in fs::read_dir(folder.path().join("rules/plain/_index")).unwrap() {
            restamp(&sidecar.unwrap().path(), version);
        }
        let view = warehouse.table("rules.plain").unwrap().view().unwrap();
        assert_eq!(view.history(&view.key(&["1"]).unwrap()).unwrap().num_rows(), 3);
        assert_eq!(warehouse.counters().bloom_checks > 0, used, "{version}");
        let table = warehouse.table("rules.plain").unwrap();
        let faults = table.verify().unwrap();
        assert_eq!(faults.is_empty(), used);
        assert!(
            faults.iter().all(|fault| fault.fault.contains("in a newer format") && fault.mend.contains("maintain"))
        );
        table.maintain(&Maintain::default()).unwrap();
        assert_holds(&warehouse, 1, "rows.txt");
    }
}
