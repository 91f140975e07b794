//! What all database sources share. A database provides its catalog, its log and its snapshots (`interface`), and this
//! module does the rest.
//!
//! - `selection` says which tables are taken and under which rules, and `reconcile` holds that against the catalog.
//! - `follow` reads the log, a transaction at a time, into each table's `spool`. `clock` gives each transaction its time.
//! - A commit appends the spools to their tables (`destination`), and then moves the source's one `checkpoint`. Each
//!   table also keeps the position up to which it has the log, so what is read again after a kill is not taken twice.
//! - `load` reads a table whole: at first, and whenever its rows have changed in a way that the log does not show.
//! - A table with a fault is parked. The checkpoint moves on without it, and it is loaded again once it is mended.
//! - `mask_watch` parks a table whose excluded or hashed column may have come back under another name.
//! - `compare` checks the stored rows against the database's.

mod checkpoint;
mod clock;
mod compare;
mod describe;
mod destination;
mod duplicates;
mod follow;
mod inspect;
mod interface;
mod load;
mod loads;
mod mask_watch;
mod options;
mod parallel;
mod planning;
mod position;
mod reconcile;
mod renames;
mod report;
mod schema_changes;
mod section;
mod selection;
mod spool;
mod standing;
mod start;
mod table;
mod tables;
mod tasks;
mod types;

pub use compare::Compared;
pub(crate) use describe::{Column, Migration, SourceTable};
pub(crate) use destination::Destination;
pub use inspect::{InspectedTable, Inspection};
pub(crate) use interface::{
    Attached, Chunk, Database, EarlierState, Log, Plan, Present, Readiness, Renames, SchemaChange, Snapshot, Stamp,
};
pub(crate) use options::{Options, TableRules, backdate};
pub(crate) use parallel::in_parallel;
pub(crate) use position::Position;
pub(crate) use section::database_section;
pub(crate) use spool::Spool;
pub(crate) use standing::Reread;
pub(crate) use table::Table;
pub(crate) use tables::Tables;
pub(crate) use tasks::{Outcome, Task, perform};
