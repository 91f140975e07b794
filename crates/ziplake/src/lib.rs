//! Turns a database's change stream into its full history, stored as plain Apache Iceberg tables.
//!
//! Each table is a *zipper table*: every version of every row, with `valid_from` and `valid_to`. The history depends
//! only on the events, never on the order or the batches in which they arrive.
//!
//! ```
//! use ziplake::{Ingest, Input, Warehouse};
//!
//! # let folder = tempfile::tempdir()?;
//! let warehouse = Warehouse::open(folder.path())?;
//! let mut options = Ingest::default();
//! options.rules.key = vec!["id".into()];
//!
//! // The second event is late: it happened before the first.
//! let events = Input::bytes("users.csv", "id,tier,_event_time\n7,gold,2025-03-01\n7,free,2025-01-01\n");
//! warehouse.ingest("shop.users", &[events], &options)?;
//!
//! let view = warehouse.table("shop.users")?.view()?;
//! let row = view.get(&view.key(&["7"])?, Some(view.time("2025-02-14")?))?;
//! assert_eq!(
//!     row.expect("the user existed then").to_json()?,
//!     r#"{"id":7,"tier":"free","valid_from":"2025-01-01T00:00:00Z","valid_to":"2025-03-01T00:00:00Z"}"#
//! );
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # A tour
//!
//! | Type | Is | For |
//! | --- | --- | --- |
//! | [`Warehouse`] | a folder or a bucket, with its catalog and caches | [`ingest`](Warehouse::ingest), [`import`](Warehouse::import), [`create`](Warehouse::create), and opening tables |
//! | [`Table`] | a handle that follows one table | [`view`](Table::view), [`alter`](Table::alter), [`rebuild`](Table::rebuild), [`erase`](Table::erase), [`maintain`](Table::maintain), [`verify`](Table::verify) |
//! | [`View`] | one consistent state of it | [`get`](View::get), [`history`](View::history), [`lookup`](View::lookup), [`scan`](View::scan), [`diff`](View::diff), [`join`](View::join), [`changes`](View::changes) |
//!
//! Rows are batches of the [`arrow`] that this crate exports. A read of any size streams them to a [`Sink`], which may
//! be a closure:
//!
//! ```
//! use std::ops::ControlFlow;
//!
//! use ziplake::arrow::array::RecordBatch;
//! use ziplake::{Ingest, Input, Rules, Scan, Warehouse};
//!
//! # let folder = tempfile::tempdir()?;
//! # let warehouse = Warehouse::open(folder.path())?;
//! let mut rules = Rules::default();
//! rules.key = vec!["sku".into()];
//! rules.grain = Some("day".into());
//! let table = warehouse.create("shop.prices", "sku string, price decimal(12,2)", &rules)?;
//!
//! // Each dump is the whole table on its day, so the second ends the row that it lacks.
//! for (day, rows) in [("2025-03-01", "sku,price\ntea,4.50\nmug,9.00\n"), ("2025-03-02", "sku,price\ntea,4.75\n")] {
//!     let mut dump = Ingest::default();
//!     (dump.dump, dump.at) = (true, Some(day.into()));
//!     warehouse.ingest("shop.prices", &[Input::bytes("prices.csv", rows)], &dump)?;
//! }
//!
//! let mut scan = Scan::default();
//! (scan.all, scan.filter) = (true, Some("price < 5".into()));
//! let mut versions = 0;
//! table.view()?.scan(&scan, &mut |rows: &RecordBatch| {
//!     versions += rows.num_rows();
//!     ControlFlow::Continue(())
//! })?;
//! assert_eq!(versions, 2);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # Conventions
//!
//! - Every call blocks; from async code, use `spawn_blocking`.
//! - Handles are cheap to clone and can be shared among threads. Any number of processes may work on one warehouse.
//! - Option structs may gain fields: start from `default()` and assign. Choices are spelled as on the command line.
//! - An [`Error`]'s [kind](ErrorKind) says what to do next.
//! - This API is only ever added to. The `ziplake-*` crates beneath it are internal.
#![warn(missing_docs)]

mod error;
mod input;
mod table;
mod text;
mod view;
mod warehouse;

pub use arrow;
pub use error::{Error, Result};
pub use input::Input;
pub use table::Table;
pub use text::{format_column, write_json};
pub use view::{Row, View};
pub use warehouse::Warehouse;
pub use ziplake_engine::{
    Advice, Alter, Changes, Column, ColumnAdvice, Config, Counters, Erased, ErrorKind, Events, Fault, Found, Ingest,
    Ingested, Job, Join, Key, Maintain, Maintained, Partition, Progress, Reading, Rules, Sink, SourceStatus, Status,
    Zipped,
};
pub use ziplake_sql::Scan;

/// An instant, to the microsecond.
pub type Time = chrono::DateTime<chrono::Utc>;
