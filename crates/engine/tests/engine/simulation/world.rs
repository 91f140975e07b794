//! All that the actors share: the files, the catalog's pointers, and the checks that run as those change.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard};

use bytes::Bytes;
use serde_json::Value;
use ziplake_lake::catalog::log_store::{Row, rows_to_delete};
use ziplake_lake::{Lake, Result, Table, TableName};

use super::journal::Journal;
use super::ledger::{Intent, Ledger};
use super::rest;
use super::schedule::{SECOND, Schedule};
use crate::model::Model;

pub const GRACE: i64 = 4 * SECOND;
/// The age at which snapshots expire, and so the time that a read is promised.
pub const SNAPSHOT_AGE: i64 = 2 * SECOND;

pub struct File {
    pub bytes: Bytes,
    pub written: i64,
    /// Whether it would outlive a loss of power.
    pub settled: bool,
}

/// A commit on its way to the catalog.
#[derive(Clone)]
pub struct Swap {
    pub actor: usize,
    /// Which of the actor's operations sends it.
    pub operation: usize,
    pub base: Table,
    pub next: Table,
    /// What a REST catalog is sent instead of the two.
    pub request: Value,
    pub intent: Option<Arc<Intent>>,
}

/// A push on its way to the log store.
pub struct Insert {
    pub actor: usize,
    pub log: Table,
    pub row: Row,
    pub intent: Arc<Intent>,
}

pub enum Request {
    Swap(Swap),
    Insert(Insert),
}

pub struct World {
    pub root: String,
    pub is_rest: bool,
    pub schedule: Schedule,
    pub files: Mutex<BTreeMap<String, File>>,
    /// Each table's current version, and every file that this refers to.
    pub tables: Mutex<BTreeMap<TableName, (Table, BTreeSet<String>)>>,
    /// By their arrivals.
    pub log_store: Mutex<BTreeMap<i64, Row>>,
    /// Requests whose senders have given up on them, each with the time at which it arrives.
    pub under_way: Mutex<Vec<(i64, Request)>>,
    /// How often the table has been renamed. After an odd number, it does not have its usual name.
    pub renames: AtomicUsize,
    ledger: Mutex<Ledger>,
    journal: Mutex<Journal>,
}

impl World {
    pub fn new(actors: usize, model: Model, is_rest: bool) -> World {
        World {
            // The engine remembers sound sidecars by their folder, for the whole process.
            root: format!("memory://{}", uuid::Uuid::new_v4()),
            is_rest,
            schedule: Schedule::new(actors),
            files: Mutex::default(),
            tables: Mutex::default(),
            log_store: Mutex::default(),
            under_way: Mutex::default(),
            renames: AtomicUsize::new(0),
            ledger: Mutex::new(Ledger::new(model)),
            journal: Mutex::default(),
        }
    }

    pub fn ledger(&self) -> MutexGuard<'_, Ledger> {
        self.ledger.lock().unwrap()
    }

    pub fn journal(&self) -> MutexGuard<'_, Journal> {
        self.journal.lock().unwrap()
    }

    pub fn note(&self, actor: usize, what: &str) {
        let line = format!("{:>9} µs  actor {actor}  {}", self.schedule.elapsed(), what.replace(&self.root, ""));
        self.journal().lines.push(line);
    }

    pub fn fail(&self, failure: &str) {
        self.journal().fail(failure.replace(&self.root, ""));
    }

    pub fn delete(&self, path: &str) {
        if self.tables.lock().unwrap().values().any(|(_, used)| used.contains(path)) {
            self.fail(&format!("a file in use was removed: {path}"));
        }
        self.files.lock().unwrap().remove(path);
    }

    pub fn is_current(&self, table: &Table) -> bool {
        self.current(&table.name).is_some_and(|current| current.pointer == table.pointer)
    }

    pub fn current(&self, name: &TableName) -> Option<Table> {
        self.tables.lock().unwrap().get(name).map(|(table, _)| Table { name: name.clone(), ..table.clone() })
    }

    /// As a REST catalog does, for a table that has no pointer yet.
    pub fn write_metadata(&self, table: &mut Table) {
        let number = self.ledger().states.len();
        table.pointer = table.path(&format!("metadata/{number:05}-{}.metadata.json", uuid::Uuid::new_v4()));
        let bytes = serde_json::to_vec(&*table.metadata).unwrap().into();
        let file = File { bytes, written: self.schedule.now(), settled: true };
        self.files.lock().unwrap().insert(table.pointer.clone(), file);
    }

    pub fn is_renamed(&self) -> bool {
        self.renames.load(Relaxed) % 2 == 1
    }

    /// All at once. False if an old name is gone or a new one is taken.
    pub fn rename(&self, renames: &[(TableName, TableName)]) -> bool {
        let mut tables = self.tables.lock().unwrap();
        if !renames.iter().all(|(old, new)| tables.contains_key(old) && !tables.contains_key(new)) {
            return false;
        }
        for (old, new) in renames {
            let table = tables.remove(old).unwrap();
            tables.insert(new.clone(), table);
        }
        self.renames.fetch_add(1, Relaxed);
        true
    }

    /// False if the log has moved on, or the arrival is taken.
    pub fn insert(&self, Insert { actor, log, row, intent }: &Insert) -> bool {
        let mut rows = self.log_store.lock().unwrap();
        if !self.is_current(log) || rows.contains_key(&row.arrival) {
            self.journal().count("lost race for the log store");
            return false;
        }
        self.note(*actor, &format!("stores the row {:x}", row.arrival));
        rows.insert(row.arrival, row.clone());
        let entered = self.ledger().enter_stored(row, intent);
        entered.unwrap_or_else(|failure| self.fail(&failure));
        true
    }

    /// The versions between which the catalog really moves the table. None if it refuses.
    fn accept(&self, sent: &Swap) -> Option<Swap> {
        if !self.is_rest {
            return self.is_current(&sent.base).then(|| sent.clone());
        }
        let base = self.current(&sent.base.name)?;
        let mut next = rest::apply(&sent.request, &base)?;
        self.write_metadata(&mut next);
        if base.pointer != sent.base.pointer {
            self.journal().count("commit to a changed table");
        }
        Some(Swap { base, next, ..sent.clone() })
    }

    /// None if the table has moved on. `auditor` reads the files without delay or mishap.
    pub fn swap(&self, auditor: &Lake, sent: &Swap) -> Option<Table> {
        let Some(swap) = &self.accept(sent) else {
            self.journal().count("lost race");
            return None;
        };
        let Swap { actor, base, next, .. } = swap;
        let (snapshots, sequence) = (next.metadata.snapshots().len(), next.sequence());
        self.note(*actor, &format!("commits to {}: sequence {sequence}, {snapshots} snapshots", next.name));
        self.point_to(auditor, next);
        if let Some(flushed) = rows_to_delete(base, next) {
            self.log_store.lock().unwrap().retain(|&arrival, _| arrival > flushed);
        }
        let entered = self.ledger().enter(auditor, swap);
        entered.unwrap_or_else(|failure| self.fail(&failure));
        Some(next.clone())
    }

    pub fn point_to(&self, auditor: &Lake, table: &Table) {
        let used = used_by(auditor, table).unwrap_or_else(|error| {
            self.fail(&format!("a commit cannot be read: {error}"));
            BTreeSet::new()
        });
        for path in &used {
            match self.files.lock().unwrap().get(path) {
                None => self.fail(&format!("a commit refers to a file that was removed: {path}")),
                Some(file) if !file.settled => self.fail(&format!("a commit refers to an unsettled file: {path}")),
                Some(_) => {}
            }
        }
        self.tables.lock().unwrap().insert(table.name.clone(), (table.clone(), used));
    }

    /// Lets the requests arrive whose time has come.
    pub fn deliver(&self, auditor: &Lake) {
        let now = self.schedule.now();
        let due: Vec<_> = self.under_way.lock().unwrap().extract_if(.., |(time, _)| *time <= now).collect();
        for (_, request) in due {
            match request {
                Request::Swap(swap) if self.swap(auditor, &swap).is_some() => self.journal().count("late commit"),
                Request::Insert(insert) if self.insert(&insert) => self.journal().count("late insert"),
                _ => {}
            }
        }
    }
}

fn used_by(lake: &Lake, table: &Table) -> Result<BTreeSet<String>> {
    let mut used = BTreeSet::from([table.pointer.clone()]);
    used.extend(table.metadata.statistics_iter().map(|file| file.statistics_path.clone()));
    for snapshot in table.metadata.snapshots() {
        used.insert(snapshot.manifest_list().to_owned());
        for manifest in lake.manifest_list(snapshot)?.iter() {
            if used.insert(manifest.manifest_path.clone()) {
                used.extend(lake.manifest(table, manifest)?.iter().map(|entry| entry.path().to_owned()));
            }
        }
    }
    Ok(used)
}
