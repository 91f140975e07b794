//! Races, lost replies, and other engines' rows. Each race is staged: the rival runs just before a commit.

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray, TimestampMicrosecondArray, new_null_array};
use ziplake_engine::{Config, Engine, ErrorKind, Maintain, Rules};
use ziplake_lake::catalog::{Catalog, Current, Proposal, Staged};
use ziplake_lake::file::{Layout, Role, TableWriter};
use ziplake_lake::{Change, Clock, CommitOutcome, Error, Lake, Result, Staging, SystemClock, Table, TableName};

use crate::shop::{self, Shop, TABLE, time};

/// Given the swap itself, to run or not.
type Interference = Box<dyn FnOnce(&dyn Fn() -> Result<bool>) -> Result<bool> + Send>;

/// A catalog that lets a test step into the first commit to one table.
struct Watched {
    inner: Arc<dyn Catalog>,
    table: &'static str,
    interference: Mutex<Option<Interference>>,
}

macro_rules! forward {
    ($($name:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {
        $(fn $name(&self, $($argument: $type),*) -> Result<$result> { self.inner.$name($($argument),*) })*
    };
}

pub(crate) use forward;

impl Catalog for Watched {
    fn writes_metadata(&self) -> bool {
        self.inner.writes_metadata()
    }

    fn commit(&self, proposal: &Proposal) -> Result<CommitOutcome> {
        let swap = || Ok(matches!(self.inner.commit(proposal)?, CommitOutcome::Committed(_)));
        let interference = self.interference.lock().unwrap().take_if(|_| proposal.base.name.table() == self.table);
        Ok(match interference.map_or_else(swap, |interfere| interfere(&swap)) {
            Ok(true) => CommitOutcome::Committed(proposal.next.clone()),
            Ok(false) => CommitOutcome::Conflicted,
            Err(error) => CommitOutcome::Unknown(error),
        })
    }

    forward! {
        pointers() -> BTreeMap<TableName, String>;
        current(table: &TableName) -> Option<Current>;
        stage(table: &TableName, wish: Option<&str>) -> Staged;
        register(tables: &mut [Table]) -> bool;
        rename(from: &TableName, to: &TableName) -> bool;
        unregister(tables: &[TableName]) -> ();
        namespaces() -> Vec<String>;
        namespace(name: &str) -> Option<HashMap<String, String>>;
        put_namespace(name: &str, properties: &HashMap<String, String>) -> ();
        drop_namespace(name: &str) -> bool;
    }
}

/// The same store and catalog, the catalog interfered with.
fn watching(shop: &Shop, table: &'static str, interference: Interference) -> Lake {
    let lake = shop.warehouse.lake();
    let catalog = Watched { inner: lake.catalog.clone(), table, interference: Mutex::new(Some(interference)) };
    Lake::new(lake.store.clone(), Arc::new(catalog), Config::default().cache_bytes)
}

pub fn shop_over(lake: Lake) -> Shop {
    Shop { warehouse: Engine::over(lake, &Config::default()), folder: tempfile::tempdir().unwrap() }
}

fn watched(shop: &Shop, table: &'static str, interference: Interference) -> Shop {
    shop_over(watching(shop, table, interference))
}

fn first(shop: &Shop, rival: impl FnOnce(&Shop) + Send + 'static) -> Interference {
    let other = Shop { warehouse: shop.warehouse.clone(), folder: tempfile::tempdir().unwrap() };
    Box::new(move |swap| {
        rival(&other);
        swap()
    })
}

pub fn overtaken(shop: &Shop, table: &'static str, rival: impl FnOnce(&Shop) + Send + 'static) -> Shop {
    watched(shop, table, first(shop, rival))
}

/// The machine's time, and so many microseconds more.
#[derive(Default)]
struct Ahead(AtomicI64);

impl Clock for Ahead {
    fn now(&self) -> i64 {
        SystemClock.now() + self.0.load(Relaxed)
    }

    fn sleep(&self, _: Duration) {}
}

#[test]
fn deletes_that_land_during_a_compaction_move_to_its_files() {
    let shop = Shop::of_names();
    for start in 0..3 {
        shop.names(&(0..300).map(|n| format!("{},a,2025-01-01\n", n * 3 + start)).collect::<String>());
    }
    shop.set("write.target-file-size-bytes", "1000000");
    let slow = overtaken(&shop, "users", |shop| _ = shop.names("4,b,2025-02-01\n899,b,2025-02-01"));
    let mut force = Maintain::default();
    force.force = true;
    let jobs = slow.table().maintain(&force).unwrap().jobs;

    assert!(jobs.iter().any(|job| (&job.job[..], &job.table[..], job.files_in) == ("compact", TABLE, 3)), "{jobs:?}");
    let open = shop.table().status().unwrap().partitions.pop().unwrap();
    assert_eq!((open.files, open.deleted_rows, shop.rows().len()), (2, 2, 902));
    shop.assert_sound();
}

#[test]
fn a_zip_that_a_compaction_or_another_zip_overtakes_starts_again() {
    let rivals: [fn(&Shop); 2] =
        [|shop| _ = shop.maintain(|options| options.force = true), |shop| _ = shop.names("1,b,2025-02-01")];
    for rival in rivals {
        let shop = Shop::of_names();
        shop.names("1,a,2025-01-01\n2,a,2025-01-01");
        shop.names("3,a,2025-01-01");
        overtaken(&shop, "users", rival).names("1,c,2025-03-01");
        assert!(shop.rows().contains(&"1 c 2025-03-01 open".to_owned()) && shop.view().pending_events() == 0);
        shop.assert_sound();
    }
}

#[test]
fn the_last_to_commit_wins_a_tie_and_comes_last_in_the_feed() {
    let shop = Shop::of_names();
    let rival = |shop: &Shop| _ = [shop.names("2,x,2025-01-01"), shop.names("1,z,2025-01-01")];
    overtaken(&shop, "users__changes", rival).names("1,a,2025-01-01");
    shop.maintain(|options| options.force = true);
    shop.table().rebuild(&Rules::default()).unwrap();
    assert_eq!(shop.rows()[0], "1 a 2025-01-01 open");

    let (mut cursor, mut names) = (0, Vec::new());
    for _ in 0..4 {
        let page = shop.view().changes(cursor, 1).unwrap();
        names.extend(shop::json(&page.events).iter().map(|event| event["name"].clone()));
        cursor = page.next;
    }
    assert_eq!(names, ["x", "z", "a"]);
}

#[test]
fn a_write_under_way_cannot_bring_an_erased_key_back() {
    let shop = Shop::of_names();
    shop.names("1,a,2025-01-01\n2,a,2025-01-01");
    overtaken(&shop, "users", |shop| _ = shop.table().erase(&["1"]).unwrap()).names("1,b,2025-02-01\n2,b,2025-02-01");
    assert_eq!(shop.rows(), ["2 a 2025-01-01 2025-02-01", "2 b 2025-02-01 open"]);
    shop.assert_sound();
}

#[test]
fn events_of_a_key_that_are_zipped_during_its_erasure_go_too() {
    let shop = Shop::of_names();
    shop.names("1,a,2025-01-01\n2,a,2025-01-01");
    // The log is done by the time of the first commit to the history.
    let erased = overtaken(&shop, "users", |shop| _ = shop.names("1,b,2025-02-01")).table().erase(&["1"]).unwrap();
    shop.assert_sound();
    assert_eq!((shop.rows(), erased.events), (vec!["2 a 2025-01-01 open".to_owned()], 2));
}

fn sweep_in_two_days(shop: &Shop) {
    shop.maintain(|options| options.now = Some(chrono::Utc::now() + chrono::TimeDelta::days(2)));
}

#[test]
fn a_commit_that_stalls_beyond_the_grace_cannot_name_swept_files() {
    let shop = Shop::of_names();
    shop.names("1,a,2025-01-01");
    let clock = Arc::new(Ahead::default());
    let passing = clock.clone();
    let mut lake = watching(
        &shop,
        "users__changes",
        first(&shop, move |shop| {
            passing.0.store(2 * 86_400_000_000, Relaxed);
            sweep_in_two_days(shop);
        }),
    );
    lake.clock = clock;
    shop_over(lake).names("2,b,2025-01-01");
    assert_eq!(shop.rows(), ["1 a 2025-01-01 open", "2 b 2025-01-01 open"]);
    shop.assert_sound();
}

#[test]
fn a_read_outlives_a_rebuild_into_another_shape() {
    let shop = Shop::of_names();
    shop.names("1,a,2025-01-01");
    shop.set("ziplake.gc.grace", "1m");
    let view = Shop {
        warehouse: Engine::open(shop.folder.path(), &ziplake_engine::Config::default()).unwrap(),
        ..Shop::new()
    }
    .view();
    let mut daily = Rules::default();
    daily.grain = Some("day".to_owned());
    shop.table().rebuild(&daily).unwrap();
    shop.maintain(|options| options.now = Some(chrono::Utc::now() + chrono::TimeDelta::minutes(30)));
    assert_eq!(shop::all_rows(&view).len(), 1);
    sweep_in_two_days(&shop);
    assert_eq!(shop.files("shop/users/data").len(), 1);
}

#[test]
fn a_rebuild_does_not_settle_for_a_rivals_rules() {
    let on_delete = |choice: &str| {
        let mut rules = Rules::default();
        (rules.on_delete, rules.write_mode) = (Some(choice.to_owned()), Some("cow".to_owned()));
        rules
    };
    let shop = Shop::of_names();
    let rival = move |shop: &Shop| _ = shop.table().rebuild(&on_delete("ignore")).unwrap();
    let error = overtaken(&shop, "users__changes", rival).table().rebuild(&on_delete("close")).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Conflict);
}

#[test]
fn a_lost_reply_is_read_back_and_a_failed_zip_loses_nothing() {
    let down = || Error::unavailable("down".to_owned());
    let shop = Shop::of_names();
    watched(&shop, "users__changes", Box::new(move |swap| swap().and(Err(down())))).names("1,a,2025-01-01");

    let text = "id,name,_event_time\n2,b,2025-01-01\n";
    let error = watched(&shop, "users__changes", Box::new(move |_| Err(down()))).try_ingest(text, |_| {}).unwrap_err();
    assert_eq!((error.kind(), shop.rows().len()), (ErrorKind::Unavailable, 1));

    let report = watched(&shop, "users", Box::new(move |_| Err(down()))).try_ingest(text, |_| {}).unwrap();
    assert!(report.zipped.is_none() && report.warnings[0].contains("safe in the log"));
    assert_eq!(shop.rows(), ["1 a 2025-01-01 open", "2 b 2025-01-01 open"]);
    shop.assert_sound();
}

/// Rows of an id, an op and a time, to the log of [`Shop::of_names`].
pub fn append_as_another_engine(shop: &Shop, rows: &[(Option<i64>, &str, Option<i64>)]) {
    let lake = shop.warehouse.lake();
    let schema = shop.view().changes(0, 1).unwrap().events.schema();
    let mut columns: Vec<ArrayRef> =
        schema.fields().iter().map(|field| new_null_array(field.data_type(), rows.len())).collect();
    columns[0] = Arc::new(rows.iter().map(|row| row.0).collect::<Int64Array>());
    columns[2] = Arc::new(StringArray::from_iter_values(rows.iter().map(|row| row.1)));
    columns[3] = Arc::new(rows.iter().map(|row| row.2).collect::<TimestampMicrosecondArray>().with_timezone("+00:00"));
    let staging = Staging::new(lake, &lake.load(&"shop.users__changes".parse().unwrap()).unwrap());
    let mut writer = TableWriter::new(&staging, Layout::new(&staging.table, Role::Foreign, &[]).unwrap());
    writer.write(&RecordBatch::try_new(schema, columns).unwrap()).unwrap();
    let change = Change { add: writer.finish().unwrap(), ..Change::default() };
    staging.commit(|_| Ok(change.clone())).unwrap();
}

#[test]
fn no_row_of_another_engine_jams_the_table() {
    let shop = Shop::of_names();
    let micros = |day| Some(time(day).timestamp_micros());
    let rows = [
        (Some(9), "upsert", micros("2025-01-01")),
        (Some(5), "truncate", micros("2025-01-02")),
        (Some(1), "upsert", micros("2025-01-03")),
        (None, "upsert", micros("2025-01-03")),
        (Some(2), "merge", micros("2025-01-03")),
        (Some(3), "upsert", None),
        (Some(4), "upsert", micros("2999-01-01")),
    ];
    append_as_another_engine(&shop, &rows);

    let expected = ["1 null 2025-01-03 open", "9 null 2025-01-01 2025-01-02"];
    assert_eq!(shop.rows(), expected);
    assert_eq!(shop.table().zip().unwrap().skipped, 4);
    assert_eq!(
        (shop.table().status().unwrap().skipped_events, shop.view().latest_event()),
        (4, Some(time("2025-01-03")))
    );
    shop.maintain(|options| options.force = true);
    shop.table().rebuild(&Rules::default()).unwrap();
    assert_eq!(shop.rows(), expected);
}
