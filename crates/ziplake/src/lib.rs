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
//! Every call blocks; from async code, use `spawn_blocking`. Handles are cheap to clone and can be shared among threads,
//! and any number of processes may work on one warehouse at once.
//!
//! Option structs may gain fields: start from `default()` and assign. Rows are Arrow batches, of the [`arrow`] that
//! this crate exports.

mod config;
mod error;
mod join;
mod options;
mod report;
#[doc(hidden)]
pub mod source;
mod table;
mod text;
mod view;
mod warehouse;

pub use arrow;
pub use config::Config;
pub use error::{Error, ErrorKind, Result};
pub use options::{Alter, Ingest, Input, Join, Maintain, Progress, Reading, Rules, Scan};
pub use report::{Counters, Ingested, Zipped};
pub use table::{Events, Table};
pub use text::{format_column, write_json};
pub use view::{Changes, Found, Key, Row, Sink, View};
pub use warehouse::Warehouse;
#[doc(hidden)]
pub use ziplake_lake::Lease;
pub use ziplake_maintain::advice::{Advice, ColumnAdvice};
pub use ziplake_maintain::{Column, Erased, Fault, Job, Maintained, Partition, Status};

/// An instant, to the microsecond.
pub type Time = chrono::DateTime<chrono::Utc>;
