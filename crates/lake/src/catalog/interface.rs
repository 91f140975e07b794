//! What ziplake needs of a catalog.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use iceberg::TableUpdate;
use iceberg::spec::TableMetadata;
use uuid::Uuid;

use crate::catalog::log_store::{LogRows, Row};
use crate::store::TableLocations;
use crate::{Error, Result, Table, TableName};

/// The catalog's name, which other engines need in order to see its tables.
pub const NAME: &str = "ziplake";

/// A table's current version.
#[derive(Clone)]
pub struct Current {
    pub pointer: String,
    /// None if it has to be read from the file.
    pub metadata: Option<Arc<TableMetadata>>,
}

/// What a new table must be given before any of its files is written.
pub struct Site {
    pub location: String,
    pub uuid: Uuid,
}

/// What a catalog says of the place of a new table.
pub enum Staged {
    /// It has no say, or the table exists.
    Anywhere,
    At(Site),
    /// It tells only by creating the table.
    Refused,
}

/// A commit, said in both ways: as updates to `base`, and as the version that they lead to.
pub struct Proposal<'a> {
    pub base: &'a Table,
    pub updates: &'a [TableUpdate],
    /// Has no pointer if the catalog writes the metadata.
    pub next: &'a Table,
}

/// A table's pointer, and if it is a log, its rows in the log store.
pub type TableState = (String, Vec<Row>);

/// One table's part in [`Catalog::replace_all`].
pub struct Replacement {
    pub name: TableName,
    /// None if there must be no such table.
    pub old: Option<String>,
    /// None to remove it.
    pub new: Option<String>,
    /// Whether its rows in the log store stay.
    pub keeps_rows: bool,
}

/// A granted lease, as its catalog sees it. Dropping it gives it back.
pub trait Claim: Send {
    /// Starts its time again. False if another holder has it by now.
    fn renew(&self) -> Result<bool>;
}

/// The claim that needs no upkeep.
impl Claim for () {
    fn renew(&self) -> Result<bool> {
        Ok(true)
    }
}

pub type Wake = Box<dyn Fn() + Send + Sync>;

pub trait Catalog: Send + Sync {
    /// Whether the catalog writes the metadata files. Such a catalog does not compare whole versions: it notices
    /// another writer only by a new snapshot, schema, partition spec or sort order.
    fn writes_metadata(&self) -> bool;

    /// Every table with its pointer.
    fn pointers(&self) -> Result<BTreeMap<TableName, String>>;

    /// Every table at one moment. None if the catalog can only tell of one table at a time.
    fn state(&self) -> Result<Option<BTreeMap<TableName, TableState>>> {
        Ok(None)
    }

    /// Gives tables other pointers, all at once. False, with none changed, if one does not have its old pointer.
    fn replace_all(&self, _replacements: &[Replacement]) -> Result<bool> {
        Err(Error::Invalid("only a SQLite or PostgreSQL catalog can be given a table's metadata file".to_owned()))
    }

    /// As [`Catalog::pointers`], but cheap enough to poll. It may lag behind other processes' commits, and leave out
    /// tables that are not one of a pair, whose names differ by `suffix`.
    fn poll(&self, _suffix: &str) -> Result<BTreeMap<TableName, String>> {
        self.pointers()
    }

    /// Text that changes whenever a table or the log store does, and costs far less than a poll. None if the catalog has
    /// no such thing.
    fn change_token(&self) -> Result<Option<String>> {
        Ok(None)
    }

    fn current(&self, table: &TableName) -> Result<Option<Current>>;

    fn pointer(&self, table: &TableName) -> Result<Option<String>> {
        Ok(self.current(table)?.map(|current| current.pointer))
    }

    /// Where the catalog would put a new table; `wish` asks it for a location.
    fn stage(&self, _table: &TableName, _wish: Option<&str>) -> Result<Staged> {
        Ok(Staged::Anywhere)
    }

    /// For a catalog that refuses to stage: makes it keep a place for a new table. None if the table exists.
    fn reserve(&self, _table: &TableName, _wish: &str) -> Result<Option<Site>> {
        Ok(None)
    }

    /// Whether the name has such a place, and no table yet.
    fn is_reserved(&self, _table: &TableName) -> Result<bool> {
        Ok(false)
    }

    /// Where it has said that its tables are, if it has a say in that.
    fn locations(&self) -> Option<Arc<TableLocations>> {
        None
    }

    /// Adds the tables and their namespace, and makes each what the catalog then holds. The first appears only when
    /// the others are there. False if one exists.
    fn register(&self, tables: &mut [Table]) -> Result<bool>;

    /// After an error the commit has certainly not happened.
    fn commit(&self, proposal: &Proposal) -> Result<CommitOutcome>;

    /// False if there is no table `from`, or there is a table `to`.
    fn rename(&self, from: &TableName, to: &TableName) -> Result<bool>;

    /// Renames the tables: all at once if the catalog can, or else in order. False, with none renamed, if
    /// [`Catalog::rename`] refuses one. After an error, some may be renamed.
    fn rename_all(&self, renames: &[(TableName, TableName)]) -> Result<bool> {
        for (done, (from, to)) in renames.iter().enumerate() {
            // Another process may be making the same renames, and must not be undone.
            let is_made = || Ok::<_, Error>(done > 0 && self.pointer(from)?.is_none() && self.pointer(to)?.is_some());
            if !self.rename(from, to)? && !is_made()? {
                renames[..done].iter().rev().try_for_each(|(from, to)| self.rename(to, from).map(drop))?;
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Forgets the tables: all at once if the catalog can, or else in order.
    fn unregister(&self, tables: &[TableName]) -> Result<()>;

    fn namespaces(&self) -> Result<Vec<String>>;

    /// None if there is no such namespace.
    fn namespace(&self, namespace: &str) -> Result<Option<HashMap<String, String>>>;

    /// Makes the namespace exist, with exactly these properties.
    fn put_namespace(&self, namespace: &str, properties: &HashMap<String, String>) -> Result<()>;

    /// False if it holds a table.
    fn drop_namespace(&self, namespace: &str) -> Result<bool>;

    /// None if the catalog has no place for one.
    fn log_store(&self) -> Option<&dyn LogRows> {
        None
    }

    /// Whether it has the log store, or is a ziplake server, which flushes a log before it hands it out.
    fn shows_every_event(&self) -> bool {
        self.log_store().is_some()
    }

    /// None if another holder has the lease. A catalog without leases grants them all.
    fn claim(&self, _lease: &str, _ttl: Duration) -> Result<Option<Box<dyn Claim>>> {
        Ok(Some(Box::new(())))
    }

    /// Whether anyone has the lease. None if the catalog has no leases.
    fn is_claimed(&self, _lease: &str) -> Result<Option<bool>> {
        Ok(None)
    }

    /// Tells other processes of a commit, if the catalog has a way. It is only a hint, so it cannot fail.
    fn announce(&self) {}

    /// From now on, calls `wake` when another process announces a commit, or may have.
    fn listen(&self, _wake: Wake) {}
}

#[must_use]
pub enum CommitOutcome {
    Committed(Table),
    /// Another commit came first, and nothing of this one is left.
    Conflicted,
    /// The catalog failed, and may yet have taken the commit. Its files must stay.
    Unknown(Error),
}
