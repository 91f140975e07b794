//! SQL over zipper tables, on DataFusion: queries, and the conditions of `--where`, in one dialect.
//!
//! A [`Database`] has the threads and the limits, and a [`Session`] one client's settings. A query goes through
//!
//! 1. `syntax`, which parses it, bounds its size, and turns `FOR SYSTEM_TIME AS OF` into conditions;
//! 2. `planner`, which gives DataFusion one state of each of its `tables`;
//! 3. `typing`, which has the dialect's rules for literals and arithmetic;
//! 4. DataFusion's optimizer, and then `join`, which takes over the temporal joins;
//! 5. `execute`.
//!
//! A query for one key stops after the second step, and is answered by `lookup`.
//!
//! Every call blocks, as the engine's do. Internal to ziplake; its API may change in any release.

mod catalog;
mod command;
mod condition;
mod context;
mod database;
mod error;
mod execute;
mod function_limits;
mod functions;
mod join;
mod lookup;
mod parameters;
mod planner;
mod prune;
mod result;
mod scan;
mod session;
mod settings;
mod shapes;
mod syntax;
mod system;
mod table_read;
mod tables;
mod typing;
mod unsupported;

pub use command::Control;
pub use condition::{filter, parse_condition};
pub use database::{Database, Options, lower_priority};
pub use datafusion::common::ScalarValue;
pub use error::{Error, ErrorKind, Position, Result};
pub use execute::{Canceller, Rows};
pub use scan::{Scan, scan, scan_log, scan_rejects};
pub use session::{Outcome, Prepared, Session};
pub use syntax::{LONGEST, Statement, is_complete, parse};
pub use system::{PgType, array_elements};
