//! A renamed table keeps its folders, and its successor under the old name keeps out of them.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};

use iceberg::spec::{FormatVersion, PartitionSpec, Schema, SortOrder, TableMetadataBuilder};
use ziplake_engine::{Config, ErrorKind, Ingest, Input, Maintain};
use ziplake_lake::catalog::{Catalog, Current, Proposal, Staged};
use ziplake_lake::{CommitOutcome, Error, Lake, Result, Table, TableName};

use crate::faults::{forward, overtaken, shop_over};
use crate::shop::{Shop, TABLE, all_rows, brief, collect, keyed};

const NEW: &str = "crm.people";
const ANN: [&str; 1] = ["1 ann 2025-01-01 open"];

type Interruption = Box<dyn FnOnce() -> Result<()> + Send>;

/// Renames one table at a time, as a REST catalog does, and lets a test step in before one rename or drop.
struct Stepwise {
    inner: Arc<dyn Catalog>,
    before: &'static str,
    interruption: Mutex<Option<Interruption>>,
}

impl Stepwise {
    fn interrupt(&self, table: &TableName) -> Result<()> {
        let interruption = self.interruption.lock().unwrap().take_if(|_| table.table() == self.before);
        interruption.map_or(Ok(()), |interrupt| interrupt())
    }
}

impl Catalog for Stepwise {
    fn writes_metadata(&self) -> bool {
        false
    }

    fn rename(&self, from: &TableName, to: &TableName) -> Result<bool> {
        self.interrupt(from).and_then(|()| self.inner.rename(from, to))
    }

    fn unregister(&self, tables: &[TableName]) -> Result<()> {
        self.interrupt(&tables[0]).and_then(|()| self.inner.unregister(tables))
    }

    forward! {
        pointers() -> BTreeMap<TableName, String>;
        current(table: &TableName) -> Option<Current>;
        stage(table: &TableName, wish: Option<&str>) -> Staged;
        register(tables: &mut [Table]) -> bool;
        commit(proposal: &Proposal) -> CommitOutcome;
        namespaces() -> Vec<String>;
        namespace(name: &str) -> Option<HashMap<String, String>>;
        put_namespace(name: &str, properties: &HashMap<String, String>) -> ();
        drop_namespace(name: &str) -> bool;
    }
}

fn interrupted(shop: &Shop, before: &'static str, by: impl FnOnce() -> Result<()> + Send + 'static) -> Shop {
    let lake = shop.warehouse.lake();
    let catalog = Stepwise { inner: lake.catalog.clone(), before, interruption: Mutex::new(Some(Box::new(by))) };
    shop_over(Lake::new(lake.store.clone(), Arc::new(catalog), Config::default().cache_bytes))
}

/// Gives the table one row with this name, and one bad record.
fn fill(shop: &Shop, name: &str) {
    let text = format!("id,name,_event_time\n1,{name},2025-01-01\n,keyless,2025-01-01\n");
    shop.ingest_with(&text, |options| (options.rules, options.quarantine) = (keyed("id"), true));
}

fn filled() -> Shop {
    let shop = Shop::new();
    fill(&shop, "ann");
    shop
}

fn assert_holds(shop: &Shop, table: &str, rows: &[&str]) {
    let view = shop.warehouse.table(table).unwrap().view().unwrap();
    assert_eq!(brief(&view, &all_rows(&view)), rows);
    assert_eq!(collect(|sink| shop.warehouse.rejects(table, sink)).len(), 1);
    assert_eq!(shop.warehouse.verify(table).unwrap(), []);
}

fn sweep() -> Maintain {
    let mut options = Maintain::default();
    (options.force, options.now) = (true, Some(chrono::Utc::now() + chrono::Duration::days(30)));
    options
}

#[test]
fn a_table_moves_to_another_namespace_and_back() {
    let shop = filled();
    let data = || ["shop/users/data", "shop/users__changes/data"].map(|folder| shop.files(folder));
    let (files, handle) = (data(), shop.table());
    shop.warehouse.rename_table(TABLE, NEW).unwrap();
    assert_eq!((shop.warehouse.tables().unwrap(), data()), (vec![NEW.to_owned()], files));
    assert_eq!(handle.view().err().unwrap().kind(), ErrorKind::NotFound);
    assert_holds(&shop, NEW, &ANN);
    shop.warehouse.rename_table(NEW, TABLE).unwrap();
    assert_holds(&shop, TABLE, &ANN);
}

#[test]
fn a_name_that_is_taken_or_wrong_is_refused() {
    let shop = filled();
    shop.warehouse.create(NEW, "id int", &keyed("id")).unwrap();
    for new in [NEW, TABLE, "crm.x__changes", "crm.x__rejects", "a.b.c", "crm.x/y", &"x".repeat(195)] {
        assert_eq!(shop.warehouse.rename_table(TABLE, new).unwrap_err().kind(), ErrorKind::Invalid, "{new}");
    }
    for old in ["shop.none", "shop.users__changes", "shop.users__rejects"] {
        assert_eq!(shop.warehouse.rename_table(old, "crm.other").unwrap_err().kind(), ErrorKind::NotFound, "{old}");
    }
    assert_holds(&shop, TABLE, &ANN);
}

#[test]
fn a_table_and_its_successor_leave_each_others_files_alone() {
    let bo = ["1 bo 2025-01-01 open"];
    for (busy, other, rows) in [(TABLE, NEW, ANN), (NEW, TABLE, bo)] {
        let shop = filled();
        shop.warehouse.rename_table(TABLE, NEW).unwrap();
        let renamed_files = shop.files("shop");
        fill(&shop, "bo");
        let mut kept = shop.files("shop");
        kept.retain(|file| renamed_files.contains(file) == (other == NEW));

        let table = shop.warehouse.table(busy).unwrap();
        table.maintain(&sweep()).unwrap();
        table.erase(&["1"]).unwrap();
        shop.warehouse.drop_table(busy).unwrap();
        let mut left = shop.files("shop");
        left.sort();
        kept.sort();
        assert_eq!(left, kept);
        assert_holds(&shop, other, &rows);
    }
}

#[test]
fn a_renamed_table_that_cannot_be_read_is_dropped_with_its_files() {
    let shop = filled();
    shop.warehouse.rename_table(TABLE, NEW).unwrap();
    shop.files("shop/users/metadata").iter().for_each(|file| std::fs::write(file, "damaged").unwrap());
    shop_over(shop.warehouse.lake().uncached()).warehouse.drop_table(NEW).unwrap();
    assert_eq!(shop.files("shop").len(), 0);
}

#[test]
fn an_interrupted_rename_is_finished_by_the_next() {
    for before in ["users__rejects", "users"] {
        let shop = filled();
        let killed = interrupted(&shop, before, || Err(Error::unavailable("killed")));
        assert_eq!(killed.warehouse.rename_table(TABLE, NEW).unwrap_err().kind(), ErrorKind::Unavailable);
        let refusal = shop.try_ingest("id,_event_time\n2,2025-01-01\n", |options| options.rules = keyed("id"));
        assert!(refusal.unwrap_err().to_string().contains("run it again"));
        assert_eq!(shop.warehouse.rename_table(TABLE, "crm.other").unwrap_err().kind(), ErrorKind::NotFound);

        killed.warehouse.rename_table(TABLE, NEW).unwrap();
        assert_holds(&shop, NEW, &ANN);
    }
}

#[test]
fn a_rename_is_undone_if_its_name_is_taken_meanwhile_but_not_if_a_rival_finishes_it() {
    let shop = filled();
    shop.warehouse.create("shop.other", "id int", &keyed("id")).unwrap();
    let catalog = shop.warehouse.lake().catalog.clone();
    let slow =
        interrupted(&shop, "users", move || catalog.rename(&"shop.other".parse()?, &"crm.taken".parse()?).map(drop));
    assert_eq!(slow.warehouse.rename_table(TABLE, "crm.taken").unwrap_err().kind(), ErrorKind::Invalid);
    assert_holds(&shop, TABLE, &ANN);

    let rival = shop.warehouse.clone();
    interrupted(&shop, "users", move || rival.rename_table(TABLE, NEW)).warehouse.rename_table(TABLE, NEW).unwrap();
    assert_holds(&shop, NEW, &ANN);
}

#[test]
fn a_drop_that_a_rename_overtakes_deletes_nothing() {
    let shop = filled();
    let rival = shop.warehouse.clone();
    interrupted(&shop, "users__rejects", move || rival.rename_table(TABLE, NEW)).warehouse.drop_table(TABLE).unwrap();
    assert_holds(&shop, NEW, &ANN);
}

#[test]
fn a_job_that_a_rename_overtakes_harms_neither_table() {
    let shop = filled();
    shop.ingest_with("id,name,_event_time\n1,al,2025-02-01\n", |options| options.defer = true);
    let slow = overtaken(&shop, "users", |shop| {
        shop.warehouse.rename_table(TABLE, NEW).unwrap();
        fill(shop, "bo");
    });
    _ = slow.table().maintain(&sweep());
    assert_holds(&shop, NEW, &["1 ann 2025-01-01 2025-02-01", "1 al 2025-02-01 open"]);
    assert_holds(&shop, TABLE, &["1 bo 2025-01-01 open"]);
}

#[test]
fn a_slow_creation_gives_up_a_folder_that_a_renamed_rival_has_taken() {
    let shop = Shop::new();
    let rival = Mutex::new(Some(shop_over(shop.warehouse.lake().uncached())));
    let mut options = Ingest::default();
    options.rules = keyed("id");
    options.progress = Some(Arc::new(move |stage, _, _| {
        if let Some(rival) = rival.lock().unwrap().take_if(|_| stage == "appending") {
            fill(&rival, "ann");
            rival.warehouse.rename_table(TABLE, NEW).unwrap();
        }
    }));
    shop.warehouse.ingest(TABLE, &[Input::bytes("input", "id,name,_event_time\n1,bo,2025-01-01\n")], &options).unwrap();
    shop.table().maintain(&sweep()).unwrap();
    assert_holds(&shop, NEW, &ANN);
}

#[test]
fn an_empty_table_of_rejects_that_a_lost_race_left_is_not_in_the_way() {
    let shop = Shop::of_names();
    shop.ingest_with("id,name,_event_time\n1,Ada,2025-01-01\n2,Bo,someday\n", |options| options.quarantine = true);
    let lake = shop.warehouse.lake();
    let (name, schema) = ("shop.people__rejects".parse().unwrap(), Schema::builder().build().unwrap());
    let (spec, order, at) = (PartitionSpec::unpartition_spec(), SortOrder::unsorted_order(), lake.site(&name).unwrap());
    let ours = [("ziplake.format-version".to_owned(), "2".to_owned())].into();
    let stray = TableMetadataBuilder::new(schema, spec, order, at.location, FormatVersion::V2, ours);
    lake.register(&mut [ziplake_lake::Table::unregistered(name, stray.unwrap().build().unwrap().metadata)]).unwrap();

    shop.warehouse.rename_table(TABLE, "shop.people").unwrap();
    shop.warehouse.rename_table("shop.people", TABLE).unwrap();
    assert_eq!(shop.rejects().len(), 1);
}
