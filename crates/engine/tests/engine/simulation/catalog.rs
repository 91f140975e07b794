//! The simulated catalog, which swaps pointers as the SQL ones do, or checks requirements as a REST one does.

use std::collections::{BTreeMap, HashMap};

use iceberg::spec::{Operation, SnapshotRef};
use ziplake_lake::catalog::log_store::{LogRows, Row};
use ziplake_lake::catalog::{Catalog, Current, Proposal, rest_commit_request};
use ziplake_lake::{CommitOutcome, Result, Table, TableName};
use ziplake_table::LOG_SUFFIX;

use super::link::{AUDITOR_CACHE, Link, Mishap, outage};
use super::world::{GRACE, Request, Swap};

/// Commits are few among the calls, and the ones that matter most.
pub const COMMIT_RISK: u32 = 15;

macro_rules! never_called {
    ($($name:ident($($type:ty),*) -> $result:ty;)*) => {
        $(fn $name(&self, $(_: $type),*) -> Result<$result> { unreachable!("no actor calls {}", stringify!($name)) })*
    };
}

fn is_replace(snapshot: &SnapshotRef) -> bool {
    snapshot.summary().operation == Operation::Replace
}

impl Catalog for Link {
    fn writes_metadata(&self) -> bool {
        self.world.is_rest
    }

    fn current(&self, table: &TableName) -> Result<Option<Current>> {
        self.call("a look at the catalog", || {
            let shown =
                |Table { pointer, metadata, .. }| Current { pointer, metadata: self.world.is_rest.then_some(metadata) };
            Ok(self.world.current(table).map(shown))
        })
    }

    fn register(&self, tables: &mut [Table]) -> Result<bool> {
        if tables.iter().any(|table| self.world.tables.lock().unwrap().contains_key(&table.name)) {
            return Ok(false);
        }
        for table in tables {
            if self.world.is_rest {
                self.world.write_metadata(table);
            }
            self.world.point_to(&self.lake(AUDITOR_CACHE), table);
        }
        Ok(true)
    }

    fn commit(&self, proposal @ &Proposal { base, next, .. }: &Proposal) -> Result<CommitOutcome> {
        let intent = self.process().intent.clone();
        let operation = self.process().operations;
        let request = rest_commit_request(proposal)?;
        let swap = Swap { actor: self.actor(), operation, base: base.clone(), next: next.clone(), request, intent };
        let apply = || self.world.swap(&self.auditor.clone().unwrap_or_else(|| self.lake(AUDITOR_CACHE).into()), &swap);
        // Dawdling lets others overtake. A compaction must then take over their deletes, so it dawdles most.
        let compacts = next.sequence() > base.sequence() && next.ancestry().next().is_some_and(is_replace);
        let pause = self.process().rng.i64(0..GRACE / 3);
        if self.process().rng.u8(..10) < if compacts { 6 } else { 1 } {
            self.wait(pause);
        }
        match self.travel("a commit", COMMIT_RISK) {
            None => return Ok(apply().map_or(CommitOutcome::Conflicted, CommitOutcome::Committed)),
            Some(Mishap::Refusal) => return Err(outage()),
            Some(Mishap::CrashBefore) => {}
            Some(Mishap::LostReply | Mishap::CrashAfter) => _ = apply(),
            Some(Mishap::Timeout) => self.send_late(Request::Swap(swap)),
        }
        // Others may commit before the sender reads the table back.
        let silence = self.process().rng.i64(1..GRACE / 8);
        self.wait(silence);
        Ok(CommitOutcome::Unknown(outage()))
    }

    fn pointers(&self) -> Result<BTreeMap<TableName, String>> {
        self.call("a listing of the catalog", || {
            let tables = self.world.tables.lock().unwrap();
            Ok(tables.iter().map(|(name, (table, _))| (name.clone(), table.pointer.clone())).collect())
        })
    }

    fn state(&self) -> Result<Option<BTreeMap<TableName, (String, Vec<Row>)>>> {
        if self.world.is_rest {
            return Ok(None);
        }
        self.call("a look at the whole catalog", || {
            let (tables, stored) = (self.world.tables.lock().unwrap(), self.world.log_store.lock().unwrap());
            let rows =
                |name: &TableName| stored.values().filter(|_| name.table().ends_with(LOG_SUFFIX)).cloned().collect();
            Ok(Some(
                tables.iter().map(|(name, (table, _))| (name.clone(), (table.pointer.clone(), rows(name)))).collect(),
            ))
        })
    }

    fn rename_all(&self, renames: &[(TableName, TableName)]) -> Result<bool> {
        self.call("a rename", || Ok(self.world.rename(renames)))
    }

    fn unregister(&self, names: &[TableName]) -> Result<()> {
        self.call("a drop", || {
            self.world.tables.lock().unwrap().retain(|name, _| !names.contains(name));
            Ok(())
        })
    }

    fn namespace(&self, _: &str) -> Result<Option<HashMap<String, String>>> {
        Ok(None)
    }

    fn log_store(&self) -> Option<&dyn LogRows> {
        if self.world.is_rest { None } else { Some(self) }
    }

    never_called! {
        rename(&TableName, &TableName) -> bool;
        namespaces() -> Vec<String>;
        put_namespace(&str, &HashMap<String, String>) -> ();
        drop_namespace(&str) -> bool;
    }
}
