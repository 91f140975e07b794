//! A process with an engine of its own, which starts afresh after each crash; or a thread of the server, whose engine
//! and owner it shares with others, and for which a crash is an outage of all its calls.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use fastrand::Rng;
use ziplake_engine::{Config, Engine, ErrorKind, Result, Table};

use super::ledger::Intent;
use super::link::{Link, Odds};
use super::schedule::SECOND;
use super::world::World;
use crate::shop::TABLE;

/// What one seed's run is like.
#[derive(Debug, Clone)]
pub struct Setting {
    pub odds: Odds,
    pub keys: i64,
    /// Whether keys are erased. If not, tables may roll over: their months would outlive an erased latest event.
    pub erases: bool,
    /// How many of every two actors are threads of the server.
    pub in_server: u8,
    /// Whether some pushes go to the log store.
    pub has_log_store: bool,
    /// Whether the catalog takes requirements and updates, and does not swap pointers.
    pub is_rest: bool,
    pub config: Config,
}

impl Setting {
    pub fn engine(&self, link: &Link) -> Engine {
        Engine::over(link.lake(self.config.cache_bytes), &self.config)
    }
}

pub struct Actor {
    pub link: Link,
    pub rng: Rng,
    pub setting: Setting,
    pub warehouse: Engine,
    server: Option<Engine>,
    table: Option<Table>,
}

impl Actor {
    pub fn new(link: Link, setting: &Setting, rng: Rng, server: Option<Engine>) -> Actor {
        let warehouse = server.clone().unwrap_or_else(|| setting.engine(&link));
        Actor { link, rng, setting: setting.clone(), warehouse, server, table: None }
    }

    pub fn world(&self) -> &World {
        &self.link.world
    }

    /// The handle is kept, as a server keeps it, so that operations start from an old view.
    pub fn table(&mut self) -> Result<Table> {
        let table = self.table.clone().map_or_else(|| self.warehouse.table(TABLE), Ok)?;
        Ok(self.table.insert(table).clone())
    }

    /// Runs an operation once. None if the process crashed, and so never learned how it ended.
    pub fn attempt<T>(
        &mut self,
        what: &str,
        intent: Option<&Arc<Intent>>,
        operation: impl FnOnce(&mut Actor) -> Result<T>,
    ) -> Option<Result<T>> {
        let link = self.link.clone();
        let (world, kind) = (&link.world, what.split(' ').next().unwrap());
        world.note(link.actor(), what);
        let mut process = link.process();
        (process.odds, process.troubled, process.intent) = (self.setting.odds, false, intent.cloned());
        process.operations += 1;
        drop(process);

        let renames = world.renames.load(Relaxed);
        let result = operation(self);
        let has_met_rename = world.is_renamed() || world.renames.load(Relaxed) != renames;
        if std::mem::take(&mut link.process().crashed) {
            *self = Actor::new(link.clone(), &self.setting, self.rng.fork(), self.server.take());
            return None;
        }
        match &result {
            Ok(_) if intent.is_some_and(|intent| !intent.is_committed()) => {
                world.fail(&format!("{kind} was acknowledged, but never committed"));
            }
            Ok(_) => {
                world.note(link.actor(), &format!("{kind} is done"));
                world.journal().count(kind);
            }
            Err(error) => {
                world.note(link.actor(), &format!("{kind} fails: {:?}", error.kind()));
                let is_due = match error.kind() {
                    ErrorKind::NotFound | ErrorKind::Invalid | ErrorKind::Unavailable if has_met_rename => true,
                    ErrorKind::Unavailable => link.process().troubled,
                    ErrorKind::Conflict => true,
                    ErrorKind::Corrupt => error.to_string().ends_with("is missing"),
                    _ => error.to_string().contains("took over half"),
                };
                if !is_due {
                    world.fail(&format!("{kind} failed without cause: {:?}: {error}", error.kind()));
                }
            }
        }
        Some(result)
    }

    /// Runs an operation until it ends well. After two tries the process is spared further mishaps.
    pub fn insist(&mut self, what: &str, intent: &Arc<Intent>, operation: impl Fn(&mut Actor) -> Result<()>) {
        let (odds, mut last) = (self.setting.odds, None);
        for tries in 0..30 {
            self.setting.odds = if tries < 2 { odds } else { Odds::default() };
            while self.world().is_renamed() && self.world().journal().failure.is_none() {
                self.link.wait(SECOND / 10);
            }
            last = self.attempt(what, Some(intent), &operation);
            if matches!(last, Some(Ok(()))) || self.world().journal().failure.is_some() {
                self.setting.odds = odds;
                return;
            }
        }
        self.world().fail(&format!("it never succeeds: {last:?}: {what}"));
    }
}
