//! What each kind of database provides.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::describe::{Migration, SourceTable};
use super::destination::Destination;
use super::position::Position;
use super::spool::Spool;
use super::table::Table;
use super::tables::Tables;
use crate::Result;

pub(super) type TableOf<D> = Table<<D as Database>::Position, <D as Database>::Definition>;
pub(super) type TablesOf<'a, D> = Tables<'a, <D as Database>::Position, <D as Database>::Definition>;
pub(super) type TransactionOf<D> = <<D as Database>::Position as Position>::Transaction;

pub(super) type LogOf<'a, D> = Box<dyn Log<<D as Database>::Position, <D as Database>::Definition> + 'a>;
pub(super) type SnapshotOf<'a, D> = Box<dyn Snapshot<<D as Database>::Position, <D as Database>::Definition> + 'a>;

/// Old and new names.
pub(crate) type Renames = Vec<(String, String)>;

/// A table of the source, and where it goes.
#[derive(Clone)]
pub(crate) struct Plan<T> {
    pub source: Arc<SourceTable<T>>,
    pub destination: Destination,
}

pub(crate) trait Database: Sync {
    type Position: Position;
    /// What it needs to know of a table, beyond the names and types of its columns. Each stored table keeps a copy.
    type Definition: Default + Clone + Serialize + DeserializeOwned + Send + Sync;

    /// How often its catalog is read.
    const CATALOG_POLL: Duration;
    /// Whether its log shows when tables are created, renamed, altered and dropped. Otherwise only the catalog does.
    const LOGS_MIGRATIONS: bool;

    /// Its kind and its name, such as `the PostgreSQL database shop`.
    fn label(&self) -> String;

    /// Whether the names of its tables match without regard to letter case.
    fn folds_case(&self) -> bool;

    /// All that keeps the whole database from being followed, each with what mends it. Changes nothing.
    fn obstacles(&self) -> Result<Vec<String>>;

    /// Every table that it has now, taken or not.
    fn catalog(&self) -> Result<Vec<Arc<SourceTable<Self::Definition>>>>;

    /// For a table that the catalog has lost: whether it may only be hidden from the user, and then what mends that.
    fn hidden_table(&self, _name: &str) -> Result<Option<String>> {
        Ok(None)
    }

    /// What keeps a table from being followed, with the SQL that mends it. The plan's key is empty if it has none.
    fn table_obstacle(&self, plan: &Plan<Self::Definition>) -> Option<String>;

    /// The old and new names of the columns that have been renamed, where the log does not tell that, and the stored
    /// definition under the new names.
    fn renamed_columns(&self, stored: &Self::Definition, now: &Self::Definition)
    -> Option<(Renames, Self::Definition)>;

    /// What else has happened to a table that its log does not tell. If it `is_loading`, that is also whatever would
    /// make its next rows differ from its first.
    fn migration(
        &self,
        stored: &Self::Definition,
        now: &Plan<Self::Definition>,
        is_loading: bool,
    ) -> Result<Migration<Self::Definition>>;

    /// Reads a table's position as it was stored before sources had a checkpoint of their own.
    fn earlier_state(&self, _position: &str) -> Option<EarlierState<Self::Position>> {
        None
    }

    /// Makes the database keep its log, and sees whether it still has it from where the source stopped.
    fn attach(&self, stopped_at: Option<&Self::Position>) -> Result<Attached<Self::Position>>;

    /// Undoes [`Database::attach`], and says what it did.
    fn detach(&self) -> Result<Vec<String>>;

    /// Makes the log show these tables' changes. It is asked again until they are ready for a snapshot.
    fn prepare(&self, plans: &[Plan<Self::Definition>]) -> Result<Vec<Readiness>>;

    /// Undoes [`Database::prepare`] for all tables but those with these ids.
    fn release_all_but(&self, catalog: &[Arc<SourceTable<Self::Definition>>], kept: &HashSet<&str>) -> Result<()>;

    /// With `promptly`, it sees to it that a reader of the log gets to that place without waiting for more traffic.
    fn present(&self, promptly: bool) -> Result<Present<Self::Position>>;

    fn open_log(&self, from: &Self::Position) -> Result<LogOf<'_, Self>>;

    /// It shows every transaction on these tables that a log has given so far.
    fn snapshot(&self, plans: &[Plan<Self::Definition>]) -> Result<SnapshotOf<'_, Self>>;
}

pub(crate) struct EarlierState<P> {
    /// The table's name, which was also its id.
    pub table: String,
    pub taken: P,
    /// Where it would have read from.
    pub resume: P,
    /// The time of its latest event.
    pub clock: i64,
}

/// What a transaction does to the set of tables or to their names. Tables are given by their ids, which are their names.
pub(crate) enum SchemaChange {
    /// There is a table of this name now, and perhaps none before. If it is followed from here on, the log's reader
    /// must give it the rows that it starts with.
    Appeared(String),
    /// The old name is free afterwards. If the stored table is not renamed too, it counts as [`SchemaChange::Appeared`].
    TableRenamed {
        from: String,
        to: String,
    },
    ColumnsRenamed {
        table: String,
        renames: Renames,
    },
}

pub(crate) enum Attached<P> {
    /// The log goes on where the source stopped.
    Continues,
    /// It starts here. `gap` says why the changes since the source stopped are not to be had.
    Starts { position: P, gap: Option<String> },
}

pub(crate) enum Readiness {
    Ready,
    /// For this, which will pass by itself.
    Waiting(String),
    Refused(String),
}

/// At `end`, the log has been read up to `time`.
pub(crate) struct Present<P> {
    pub time: i64,
    pub end: P,
    /// How much of its log the database keeps for this source.
    pub retained_bytes: Option<u64>,
}

/// The committed transactions from some place on, in order.
pub(crate) trait Log<P: Position, T> {
    /// The next transaction and its commit time. None after a fraction of a second without one.
    fn next_transaction(&mut self) -> Result<Option<(P::Transaction, i64)>>;

    /// The schema changes of that transaction, where the log shows them.
    fn schema_changes(&self) -> Vec<SchemaChange> {
        Vec::new()
    }

    /// Reads its changes, for the tables that take them. They all get `time`.
    fn read(&mut self, transaction: P::Transaction, time: i64, tables: &mut Tables<P, T>) -> Result<()>;

    /// Whether it holds changes that it has read and not yet given to their tables.
    fn has_changes(&self) -> bool;

    /// Gives those changes to their tables. Their definitions and stored types may change after this.
    fn flush(&mut self, tables: &mut Tables<P, T>) -> Result<()>;

    /// All transactions before this place have been read, and none after it.
    fn position(&self) -> &P;

    /// Lets the database discard its log up to a place that is durable here.
    fn acknowledge(&mut self, position: &P);
}

/// One state of the database, across its tables.
pub(crate) trait Snapshot<P: Position, T>: Send + Sync {
    fn time(&self) -> i64;

    /// It shows no transaction after this place.
    fn end(&self) -> &P;

    /// Whether it is sure to show a transaction.
    fn shows(&self, transaction: &P::Transaction) -> bool;

    /// Whether two of the table's rows have the same key.
    fn has_duplicates(&self, plan: &Plan<T>) -> Result<bool>;

    /// Reads about `bytes` of a table, as upserts. `after` is an earlier chunk's `rest`, perhaps of an earlier snapshot.
    fn read(&self, plan: &Plan<T>, after: Option<&str>, bytes: u64, stamp: Stamp) -> Result<Chunk>;
}

/// The time and the `_event_position` of a snapshot's rows.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Stamp {
    pub time: i64,
    pub position: i128,
}

pub(crate) enum Chunk {
    Rows {
        spool: Spool,
        rows: u64,
        /// Where the next chunk starts. None after the last.
        rest: Option<String>,
        /// About how much of the table has been read by now, from 0 to 1.
        share: f64,
    },
    /// This column has a value that only text can hold.
    NeedsText(String),
    /// The table has been altered since it was planned, or the snapshot cannot show it any more.
    Altered,
}
