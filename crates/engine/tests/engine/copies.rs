//! Copying a warehouse, adopting one that was moved, and pausing deletion.

use ziplake_engine::{Config, Copied, CopyOptions, Engine, Result};

use crate::shop::{Shop, TABLE, all_rows, brief, last_append};

fn copy_with(from: &Shop, to: &Shop, overwrite: bool) -> Result<Copied> {
    from.warehouse.copy_to(&to.warehouse, &CopyOptions { overwrite, ..CopyOptions::default() })
}

fn copy(from: &Shop, to: &Shop) -> Copied {
    copy_with(from, to, false).unwrap()
}

/// With position deletes, a sidecar, a reject, pending events and events in the log store.
fn busy() -> Shop {
    let shop = Shop::of_names();
    shop.set("ziplake.index.bitmap", "name");
    shop.names(&(1..=50).map(|id| format!("{id},first,2025-01-01\n")).collect::<String>());
    shop.maintain(|_| {});
    shop.names("1,second,2025-02-01");
    shop.ingest_with("id,name,_event_time\n2,pending,2025-02-01\n3,bad,someday\n", |options| {
        (options.defer, options.quarantine) = (true, true);
    });
    assert!(shop.try_store("id,name,_event_time\n4,stored,2025-02-01\n"));
    shop
}

#[test]
fn a_copy_stands_alone_and_goes_on_as_its_source_would() {
    let (source, backup) = (busy(), Shop::new());
    let (rows, rejects, versions) = (source.rows(), source.rejects(), source.warehouse.versions().unwrap());
    assert_eq!(copy(&source, &backup).tables, 1);
    assert_eq!(source.warehouse.versions().unwrap(), versions);
    drop(source);

    assert_eq!((rows.len(), backup.rows(), backup.rejects()), (53, rows, rejects));
    assert_eq!(backup.names("1,second,2025-02-01").events, 0, "it knows the files that were taken");
    backup.names("1,late,2025-01-15");
    backup.maintain(|options| options.force = true);
    assert_eq!(
        backup.rows()[..3],
        ["1 first 2025-01-01 2025-01-15", "1 late 2025-01-15 2025-02-01", "1 second 2025-02-01 open"]
    );
    backup.assert_sound();
}

#[test]
fn a_copy_knows_what_was_known_when() {
    let (source, backup) = (Shop::of_names(), Shop::new());
    source.names("1,ann,2025-01-01");
    let then = last_append(&source);
    std::thread::sleep(std::time::Duration::from_millis(5));
    source.names("1,anna,2025-01-01");
    copy(&source, &backup);
    let view = backup.view().known_at(then).unwrap();
    assert_eq!(brief(&view, &all_rows(&view)), ["1 ann 2025-01-01 open"]);
}

#[test]
fn a_second_run_copies_only_what_is_new() {
    let (source, backup) = (busy(), Shop::new());
    source.table().flush().unwrap();
    assert!(copy(&source, &backup).files > 5);
    let (files, again) = (backup.files("shop"), copy(&source, &backup));
    assert_eq!((again.changed_tables, again.files, backup.files("shop")), (0, 0, files));

    source.ingest_with("id,name,_event_time\n60,new,2025-03-01\n", |options| options.defer = true);
    assert_eq!(copy(&source, &backup).files, 1);
    assert_eq!(backup.rows(), source.rows());
}

#[test]
fn an_erased_key_leaves_the_copy_at_its_next_run() {
    let (source, backup) = (Shop::of_names(), Shop::new());
    source.set("write.parquet.compression-codec", "uncompressed");
    source.names("1,secret,2025-01-01\n2,kept,2025-01-01");
    copy(&source, &backup);
    assert!(!backup.files_holding("secret").is_empty());
    source.table().erase(&["1"]).unwrap();
    copy(&source, &backup);
    assert!(backup.files_holding("secret").is_empty());
    backup.assert_sound();
}

#[test]
fn a_table_that_is_no_untouched_copy_is_replaced_only_when_asked() {
    let (source, written_to, unrelated) = (busy(), Shop::new(), Shop::of_names());
    copy(&source, &written_to);
    for destination in [written_to, unrelated] {
        destination.names("70,mine,2025-01-01");
        let rows = destination.rows();
        assert!(copy_with(&source, &destination, false).unwrap_err().to_string().contains("overwrite"));
        assert_eq!(destination.rows(), rows);
        copy_with(&source, &destination, true).unwrap();
        let reopened = Engine::open(destination.folder.path(), &Config::default()).unwrap();
        assert_eq!(Shop { warehouse: reopened, ..destination }.rows(), source.rows());
    }
    assert!(copy_with(&source, &source, true).unwrap_err().to_string().contains("apart"));
}

#[test]
fn a_renamed_table_is_renamed_in_the_copy() {
    let (source, backup) = (busy(), Shop::new());
    source.table().flush().unwrap();
    copy(&source, &backup);
    source.warehouse.rename_table(TABLE, "shop.people").unwrap();
    assert_eq!(copy(&source, &backup).files, 0);
    assert_eq!(backup.warehouse.tables().unwrap(), ["shop.people"]);
    assert_eq!(backup.warehouse.verify("shop.people").unwrap(), []);
}

#[test]
fn a_moved_warehouse_says_so_and_is_whole_after_relocate() {
    let Shop { folder, warehouse } = busy();
    let view = warehouse.table(TABLE).unwrap().view().unwrap();
    let (rows, elsewhere) = (brief(&view, &all_rows(&view)), tempfile::tempdir().unwrap());
    drop((view, warehouse));
    std::fs::rename(folder.path(), elsewhere.path()).unwrap();

    let moved = Shop { warehouse: Engine::open(elsewhere.path(), &Config::default()).unwrap(), folder: elsewhere };
    let error = moved.warehouse.table(TABLE).and_then(|table| table.view()).err().unwrap();
    assert!(error.to_string().contains("relocate"), "{error}");
    assert_eq!([0; 2].map(|_| moved.warehouse.relocate(None).unwrap().tables), [1, 0]);
    assert_eq!(moved.rows(), rows);
    moved.maintain(|options| options.force = true);
    moved.assert_sound();
}

#[test]
fn metadata_grows_with_the_commits_while_deletion_is_paused() {
    let shop = Shop::of_names();
    shop.set("gc.enabled", "false");
    shop.set("write.metadata.delete-after-commit.enabled", "false");
    shop.set("ziplake.expire.max-snapshots", "5");
    shop.set("write.metadata.previous-versions-max", "5");
    let bytes = || {
        let files = shop.files("shop").into_iter().filter(|file| file.to_string_lossy().ends_with("metadata.json"));
        files.map(|file| file.metadata().unwrap().len()).sum::<u64>()
    };
    let (mut growth, mut files) = (Vec::new(), Vec::new());
    for round in 0..4 {
        let before = bytes();
        for id in 0..10 {
            shop.names(&format!("{id},n{round},2025-01-0{}", round + 1));
            shop.maintain(|_| {});
        }
        growth.push(bytes().saturating_sub(before));
        let mut now = shop.files("shop");
        // Statistics are replaced at once, as no read needs them.
        now.retain(|file| file.extension().is_none_or(|extension| extension != "stats"));
        assert!(files.iter().all(|file| now.contains(file)), "a file was deleted");
        files = now;
    }
    assert!(growth[3] < growth[1] * 3 / 2, "{growth:?}");
}

#[test]
fn files_that_the_destinations_catalog_does_not_know_are_not_deleted() {
    let (source, destination) = (busy(), Shop::new());
    let mine = destination.folder.path().join("shop/users/data/mine.parquet");
    std::fs::create_dir_all(mine.parent().unwrap()).unwrap();
    std::fs::write(&mine, "mine").unwrap();
    assert!(copy_with(&source, &destination, false).unwrap_err().to_string().contains("mine.parquet"));
    assert_eq!(destination.files("shop"), [mine]);

    // A copy under another catalog.
    let backup = Shop::new();
    copy(&source, &backup);
    let mut config = Config::default();
    config.catalog = Some(format!("sqlite:{}/other.db", destination.folder.path().display()));
    let other = Engine::open(backup.folder.path(), &config).unwrap();
    assert!(
        source.warehouse.copy_to(&other, &CopyOptions::default()).unwrap_err().to_string().contains("does not know")
    );
    backup.assert_sound();
}

#[test]
fn a_new_table_replaces_the_copy_of_its_namesake_only_if_that_is_kept_under_its_new_name() {
    let (source, backup) = (busy(), Shop::new());
    copy(&source, &backup);
    source.warehouse.rename_table(TABLE, "shop.old").unwrap();
    source.warehouse.create(TABLE, "id bigint, name string", &crate::shop::keyed("id")).unwrap();
    let only_new = CopyOptions { tables: vec![TABLE.to_owned()], ..CopyOptions::default() };
    assert!(source.warehouse.copy_to(&backup.warehouse, &only_new).unwrap_err().to_string().contains("overwrite"));
    assert_eq!(backup.rows().len(), 53);

    copy(&source, &backup);
    assert_eq!((backup.rows().len(), backup.warehouse.verify("shop.old").unwrap()), (0, vec![]));
    assert_eq!(all_rows(&backup.warehouse.table("shop.old").unwrap().view().unwrap()).len(), 53);
}

#[test]
fn a_warehouse_that_was_moved_up_a_folder_is_relocated() {
    let (source, folder) = (busy(), tempfile::tempdir().unwrap());
    let inner = folder.path().join("inner");
    source.warehouse.copy_to(&Engine::open(&inner, &Config::default()).unwrap(), &CopyOptions::default()).unwrap();
    for entry in std::fs::read_dir(&inner).unwrap().map(std::result::Result::unwrap) {
        std::fs::rename(entry.path(), folder.path().join(entry.file_name())).unwrap();
    }
    let moved = Shop { warehouse: Engine::open(folder.path(), &Config::default()).unwrap(), folder };
    assert_eq!((moved.warehouse.relocate(None).unwrap().tables, moved.rows()), (1, source.rows()));
}

#[test]
fn a_warehouse_whose_files_were_moved_away_is_not_ready() {
    let shop = Shop::of_names();
    shop.warehouse.probe().unwrap();
    std::fs::rename(shop.folder.path().join("shop"), shop.folder.path().join("elsewhere")).unwrap();
    assert!(shop.warehouse.probe().unwrap_err().to_string().contains("no longer has the tables' files"));
}
