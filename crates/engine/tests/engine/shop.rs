//! A warehouse in a temporary folder, and short ways to fill and read its table.

use std::ops::{ControlFlow, Range};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use arrow::array::{RecordBatch, Scalar, StringArray};
use arrow::compute::kernels::cmp;
use iceberg::spec::{Operation, Summary};
use serde_json::Value;
use tempfile::TempDir;
use ziplake_engine::{
    Alter, Config, Engine, Ingest, Ingested, Input, Job, LogStore, Maintain, Rules, Scan, Stored, Table, Time, View,
};
use ziplake_history::Keys;
use ziplake_history::event::Events;
use ziplake_lake::catalog::log_store::FLUSHED;
use ziplake_read::filter::{Condition, Filter, Values};

pub const TABLE: &str = "shop.users";

pub struct Shop {
    pub folder: TempDir,
    pub warehouse: Engine,
}

pub fn time(text: &str) -> Time {
    format!("{text}T00:00:00Z").parse().unwrap()
}

/// The seeds that `ZIPLAKE_SEEDS=FIRST..END` names, or else the usual ones.
pub fn seeds(usual: Range<u64>) -> Range<u64> {
    let Ok(given) = std::env::var("ZIPLAKE_SEEDS") else { return usual };
    let (first, end) = given.split_once("..").expect("ZIPLAKE_SEEDS is FIRST..END");
    first.parse().unwrap()..end.parse().unwrap()
}

/// When events were last appended to the log, by its snapshots.
pub fn last_append(shop: &Shop) -> Time {
    let log = shop.warehouse.lake().load(&format!("{TABLE}__changes").parse().unwrap()).unwrap();
    let appends = log.metadata.snapshots().filter(|snapshot| {
        let Summary { operation, additional_properties: summary } = snapshot.summary();
        *operation == Operation::Append && summary.contains_key("added-records") && !summary.contains_key(FLUSHED)
    });
    Time::from_timestamp_millis(appends.map(|snapshot| snapshot.timestamp_ms()).max().unwrap()).unwrap()
}

/// When the log store last took events. It must still have them.
pub fn last_stored(shop: &Shop) -> Time {
    let view = shop.view();
    let times = view.state().unflushed().batches().flat_map(|batch| Events::of(batch).unwrap().committed.iter());
    Time::from_timestamp_micros(times.flatten().max().unwrap()).unwrap()
}

pub fn keyed(key: &str) -> Rules {
    let mut rules = Rules::default();
    rules.key = key.split(',').map(str::to_owned).collect();
    rules
}

pub fn json(rows: &RecordBatch) -> Vec<Value> {
    let mut text = Vec::new();
    ziplake_engine::write_json(rows, &mut text).unwrap();
    serde_json::Deserializer::from_slice(&text).into_iter().map(Result::unwrap).collect()
}

/// The rows that a read gives its sink, in its order.
pub fn collect(read: impl FnOnce(&mut dyn ziplake_engine::Sink) -> ziplake_engine::Result<()>) -> Vec<Value> {
    let mut rows = Vec::new();
    read(&mut |batch: &RecordBatch| {
        rows.extend(json(batch));
        ControlFlow::Continue(())
    })
    .unwrap();
    rows
}

/// Every row, by `id` and start.
pub fn all_rows(view: &View) -> Vec<Value> {
    let mut scan = Scan::default();
    scan.all = true;
    let mut rows = collect(|sink| view.scan(&scan, sink));
    rows.sort_by_key(|row| (row["id"].as_i64(), row["id"].to_string(), row["valid_from"].to_string()));
    rows
}

/// Rows in short: their values without quotes, with midnights as dates and the open end as `open`.
pub fn brief(view: &View, rows: &[Value]) -> Vec<String> {
    let columns: Vec<String> = view.schema().fields().iter().map(|field| field.name().clone()).collect();
    let line = |row: &Value| columns.iter().map(|column| row[column].to_string()).collect::<Vec<_>>().join(" ");
    rows.iter().map(|row| line(row).replace('"', "").replace("T00:00:00Z", "").replace("9999-12-31", "open")).collect()
}

impl Shop {
    pub fn new() -> Shop {
        Shop::with(&Config::default())
    }

    pub fn with(config: &Config) -> Shop {
        let folder = tempfile::tempdir().unwrap();
        Shop { warehouse: Engine::open(folder.path(), config).unwrap(), folder }
    }

    /// With the table `id bigint, name string`.
    pub fn of_names() -> Shop {
        let shop = Shop::new();
        shop.warehouse.create(TABLE, "id bigint, name string", &keyed("id")).unwrap();
        shop
    }

    pub fn table(&self) -> Table {
        self.warehouse.table(TABLE).unwrap()
    }

    pub fn view(&self) -> View {
        self.table().view().unwrap()
    }

    pub fn try_ingest(&self, text: &str, adjust: impl FnOnce(&mut Ingest)) -> ziplake_engine::Result<Ingested> {
        let mut options = Ingest::default();
        adjust(&mut options);
        Ok(self.warehouse.ingest(TABLE, &[Input::bytes("input", text)], &options)?.remove(0))
    }

    pub fn ingest_with(&self, text: &str, adjust: impl FnOnce(&mut Ingest)) -> Ingested {
        let report = self.try_ingest(text, adjust).unwrap();
        assert!(report.warnings.iter().all(|warning| !warning.contains("failed")), "{:?}", report.warnings);
        report
    }

    /// Pushes as a server with a commit interval of an hour does. False if the events need an append, and so are not taken.
    pub fn try_store(&self, text: &str) -> bool {
        let table = self.table();
        let Some(events) = table.decode(&Input::bytes("input", text), &Ingest::default()).unwrap() else {
            return false;
        };
        let log_store = LogStore::new(&self.warehouse, Duration::from_secs(3600)).unwrap();
        matches!(log_store.store(vec![vec![(table, events)]]).remove(0).unwrap(), Stored::Yes)
    }

    /// Takes CSV lines of `id,name,_event_time`.
    pub fn names(&self, lines: &str) -> Ingested {
        self.ingest_with(&format!("id,name,_event_time\n{lines}\n"), |_| {})
    }

    pub fn set(&self, name: &str, value: &str) {
        self.alter(|change| change.set = [(name.to_owned(), value.to_owned())].into()).unwrap();
    }

    pub fn alter(&self, adjust: impl FnOnce(&mut Alter)) -> ziplake_engine::Result<()> {
        let mut change = Alter::default();
        adjust(&mut change);
        self.table().alter(&change)
    }

    pub fn iceberg_history(&self) -> ziplake_lake::Table {
        self.warehouse.lake().load(&TABLE.parse().unwrap()).unwrap()
    }

    pub fn maintain(&self, adjust: impl FnOnce(&mut Maintain)) -> Vec<Job> {
        let mut options = Maintain::default();
        adjust(&mut options);
        self.table().maintain(&options).unwrap().jobs
    }

    pub fn rows(&self) -> Vec<String> {
        brief(&self.view(), &all_rows(&self.view()))
    }

    /// The columns without the validity, as `id bigint, name string`.
    pub fn columns(&self) -> String {
        let columns = self.table().status().unwrap().columns;
        let source = columns.iter().filter(|column| !column.name.starts_with("valid_"));
        source.map(|column| format!("{} {}", column.name, column.r#type)).collect::<Vec<_>>().join(", ")
    }

    /// Every file under a folder of the warehouse.
    pub fn files(&self, folder: &str) -> Vec<PathBuf> {
        let store = &self.warehouse.lake().store;
        let paths = store.list(&format!("{}/{folder}", store.root())).unwrap();
        paths.iter().map(|path| PathBuf::from(path.trim_start_matches("file://"))).collect()
    }

    /// The files whose bytes hold `text`. That proves something only for a table that is not compressed.
    pub fn files_holding(&self, text: &str) -> Vec<PathBuf> {
        let holds = |file: &PathBuf| String::from_utf8_lossy(&std::fs::read(file).unwrap()).contains(text);
        self.files("shop").into_iter().filter(holds).collect()
    }

    pub fn rejects(&self) -> Vec<Value> {
        collect(|sink| self.warehouse.rejects(TABLE, sink))
    }

    pub fn assert_sound(&self) {
        assert_eq!(self.table().verify().unwrap(), []);
    }
}

/// What the `sql` crate makes of `name = '...'`.
pub fn name_is(view: &View, name: &str) -> Filter {
    let (schema, name) = (view.schema(), StringArray::from(vec![name]));
    let (column, field) = schema.fields().find("name").unwrap();
    let values = Values::only(Keys::encode(&[Arc::new(name.clone())]).unwrap().get(0));
    let evaluate = move |rows: &RecordBatch| Ok(cmp::eq(&rows["name"], &Scalar::new(&name))?);
    Filter::new(Condition::Within { field: field.clone(), values }, vec![column], evaluate)
}
