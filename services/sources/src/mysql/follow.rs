//! The reader's loop: the binlog's changes to each table's spool, and between transactions the spools to the logs.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::time::{Duration, Instant};

use super::binlog::{Binlog, Item, Rows};
use super::catalog;
use super::checkpoint::Checkpoint;
use super::position::{Mark, Place, Position};
use super::rewind::{Rewound, rewind};
use super::selection::Selection;
use super::server::Server;
use super::snapshot::Snapshot;
use super::spool::Spool;
use super::statement::Effect;
use crate::mysql::edit::Op;
use crate::mysql::position::SECOND;
use crate::{BatchEnd, Feed, Result, Standing};

const BATCH_TIME: Duration = Duration::from_millis(500);
const BATCH_BYTES: usize = 128 << 20;
/// A session can set its own clock. A time further ahead than this would hold all later events there.
const CLOCK_SLACK: i64 = 60 * SECOND;

/// A table whose row events are taken.
#[derive(Default)]
struct Followed {
    /// Transactions before this are in its log. None for a table that the binlog shows being created.
    taken: Option<Position>,
    clock: i64,
    spool: Spool,
    /// It cannot be read again for a transaction before this place.
    blocked_until: Place,
}

impl Followed {
    fn has_taken(&self, binlog: &Binlog) -> bool {
        self.taken.as_ref().is_some_and(|taken| binlog.is_transaction_in(taken))
    }
}

/// The server's time, and then the end of its binlog: at that place, all changes up to that time have been read.
struct Probe {
    time: i64,
    end: Place,
}

pub(super) struct Follower<'a, 'f> {
    server: &'a Server<'a>,
    selection: &'a Selection<'a>,
    feed: &'a mut Feed<'f>,
    binlog: Binlog<'a>,
    followed: BTreeMap<String, Followed>,
    /// Tables that get a snapshot at the next probe, unless the binlog shows them being created before that.
    unread: BTreeSet<String>,
    /// Names with row events but no table to read: sequences, and tables that are gone.
    absent: BTreeSet<String>,
    /// Tables that the current transaction changes without row events.
    changed: BTreeSet<String>,
    /// The changes of the current transaction so far.
    steps: u64,
    /// The latest time of a transaction. MariaDB's are those of their last statement's start, and so can step back.
    clock: i64,
    /// How far the server's clock is ahead of ours.
    skew: i64,
    probe: Option<Probe>,
    probed: Instant,
    batch_began: Instant,
    batch_bytes: usize,
}

impl<'a, 'f> Follower<'a, 'f> {
    pub fn start(server: &'a Server<'a>, selection: &'a Selection<'a>, feed: &'a mut Feed<'f>) -> Result<Self> {
        let (mut followed, mut resumes) = (BTreeMap::new(), Vec::new());
        for (target, text) in feed.positions() {
            let Checkpoint { database, table, taken, resume, clock } = Checkpoint::parse(text).ok_or_else(|| {
                format!("the position in {target} is not a MySQL source's; give this one another name")
            })?;
            let Some(table) = selection.take(&database, &table) else { continue };
            resumes.push(resume);
            followed.insert(table, Followed { taken: Some(taken), clock, ..Followed::default() });
        }
        let taken = Vec::from_iter(followed.values().flat_map(|table| &table.taken));
        let binlog = Binlog::start(server, selection, &Vec::from_iter(&resumes), &taken)?;
        let binlog = binlog.map_err(|lost| server.lost(lost))?;
        let (time, end) = present(server)?;
        let mut connection = server.connect()?;
        let mut unread = catalog::names(server, selection, &mut connection)?;
        server.close(connection)?;
        unread.retain(|table| !followed.contains_key(table));
        if let Some(table) = selection.named().find(|table| !followed.contains_key(table) && !unread.contains(table)) {
            let (database, user) = (&selection.database, &server.config.user);
            return Err(server.failure(format_args!("it has no table {database}.{table} that {user} may SELECT from")));
        }
        Ok(Follower {
            binlog,
            server,
            selection,
            feed,
            followed,
            unread,
            absent: BTreeSet::new(),
            changed: BTreeSet::new(),
            steps: 0,
            clock: 0,
            skew: time - our_time(),
            probe: Some(Probe { time, end: end.place }),
            probed: Instant::now(),
            batch_began: Instant::now(),
            batch_bytes: 0,
        })
    }

    pub fn run(mut self) -> Result<()> {
        loop {
            let item = self.binlog.next()?;
            let time = self.binlog.transaction().time;
            if time > self.clock {
                let now = our_time() + self.skew;
                self.clock = if time < now + CLOCK_SLACK { time } else { self.clock };
            }
            match item {
                Item::Rows(rows) => self.take_rows(&rows)?,
                Item::Boundary => self.between_transactions()?,
                item => {
                    for (on, effect) in item.effects_by_name() {
                        let all = || Vec::from_iter(self.followed.keys().cloned());
                        for table in on.map_or_else(all, |table| vec![table.to_owned()]) {
                            self.take_effect(table, effect)?;
                        }
                    }
                }
            }
        }
    }

    fn take_rows(&mut self, rows: &Rows) -> Result<()> {
        let (shape, transaction) = (rows.shape(), self.binlog.transaction());
        match self.followed.get_mut(&shape.table) {
            Some(table) if !table.has_taken(&self.binlog) => rows.changes(|change| {
                self.steps += 1;
                let (time, position) = (self.clock.max(table.clock), transaction.order(self.steps));
                self.batch_bytes += table.spool.push(shape, change.doing(), time, position)?;
                Ok(())
            })?,
            None if !self.absent.contains(&shape.table) => drop(self.unread.insert(shape.table.clone())),
            _ => {}
        }
        Ok(())
    }

    fn take_effect(&mut self, name: String, effect: Effect) -> Result<()> {
        let transaction = self.binlog.transaction();
        self.absent.remove(&name);
        if effect == Effect::Created {
            self.unread.remove(&name);
            self.followed.entry(name.clone()).or_default();
        }
        let is_stored = self.is_stored(&name);
        match (self.followed.get_mut(&name), effect) {
            (Some(table), _) if table.has_taken(&self.binlog) => {}
            (Some(table), Effect::Created | Effect::Emptied) => {
                if is_stored || !table.spool.is_empty() {
                    self.steps += 1;
                    let (time, position) = (self.clock.max(table.clock), transaction.order(self.steps));
                    table.spool.push(&table.spool.shape(), (Op::Truncate, Vec::new()), time, position)?;
                }
                // Reading a new table checks it, and creates ours even if it stays empty.
                self.changed.extend((effect == Effect::Created).then_some(name));
            }
            (Some(_), Effect::MaybeCreated) | (None, Effect::Emptied | Effect::Mentioned) => {}
            _ => drop(self.changed.insert(name)),
        }
        Ok(())
    }

    fn between_transactions(&mut self) -> Result<()> {
        self.steps = 0;
        for name in mem::take(&mut self.changed) {
            self.read_again(name)?;
        }
        let is_batch_due = self.batch_bytes >= BATCH_BYTES || self.batch_began.elapsed() >= BATCH_TIME;
        let is_probe_due = self.probed.elapsed() >= self.server.config.heartbeat;
        if self.probe.is_none() && (is_probe_due || is_batch_due && !self.unread.is_empty()) {
            let (time, end) = present(self.server)?;
            (self.probe, self.skew) = (Some(Probe { time, end: end.place }), time - our_time());
        }
        let place = self.binlog.place();
        let heartbeat = self.probe.take_if(|probe| place >= probe.end).map(|probe| probe.time);
        if !is_batch_due && heartbeat.is_none() {
            return Ok(());
        }
        // A heartbeat also moves the position of idle tables on, so that they never need a binlog that is purged.
        let due = self.followed.iter().filter(|(_, table)| heartbeat.is_some() || !table.spool.is_empty());
        for name in Vec::from_iter(due.map(|(name, _)| name.clone())) {
            self.commit(&name, heartbeat)?;
        }
        let behind = if self.binlog.is_idle() || self.clock == 0 { 0 } else { our_time() + self.skew - self.clock };
        let lag = Some(Duration::from_micros(behind.try_into().unwrap_or(0)));
        self.feed.report(Standing { position: self.binlog.resume().mark.to_string(), lag_records: None, lag });
        if heartbeat.is_some() {
            while let Some(name) = self.unread.pop_first() {
                self.read_first(name)?;
            }
            self.probed = Instant::now();
        }
        (self.batch_began, self.batch_bytes) = (Instant::now(), 0);
        Ok(())
    }

    fn read_first(&mut self, name: String) -> Result<()> {
        let Some(snapshot) = Snapshot::begin(self.server, self.selection, &name, self.binlog.place())? else {
            self.absent.insert(name);
            return Ok(());
        };
        self.target(&name)?;
        tracing::info!(table = name, "taking a snapshot");
        let taken = snapshot.position.clone();
        let mut table = Followed { taken: Some(taken.clone()), clock: snapshot.time, ..Followed::default() };
        snapshot.read(&mut table.spool, &taken, table.clock)?;
        self.followed.insert(name.clone(), table);
        self.commit(&name, None)
    }

    /// The table's position may pass the transaction that changed it only together with what is read here.
    fn read_again(&mut self, name: String) -> Result<()> {
        let (place, known) = (self.binlog.place(), self.followed.get(&name));
        if known.is_some_and(|table| place <= table.blocked_until) {
            return Ok(());
        }
        let time = self.clock.max(known.map_or(0, |table| table.clock));
        tracing::info!(table = name, "reading the table, which was created or changed without row events");
        match rewind(self.server, self.selection, &name, self.binlog.resume(), self.binlog.position(), time)? {
            Rewound::Done(spool) => {
                self.unread.remove(&name);
                self.followed.entry(name.clone()).or_default().spool.extend(*spool)?;
                self.commit(&name, None)?;
            }
            Rewound::Blocked(until) => {
                tracing::warn!(
                    table = name,
                    "it has changed so again since; until then, only its row events are taken"
                );
                match self.followed.get_mut(&name) {
                    Some(table) => table.blocked_until = until,
                    None => drop(self.unread.insert(name)),
                }
            }
            Rewound::Gone => {}
        }
        Ok(())
    }

    fn target(&self, name: &str) -> Result<String> {
        let advice = |cause: String| format!("{cause}; list {name} under exclude, or give it a source of its own");
        if name.contains('.') && self.feed.is_namespace() {
            return Err(advice("a table's name cannot hold a dot".to_owned()).into());
        }
        Ok(self.feed.table_for(name).map_err(|error| advice(error.to_string()))?)
    }

    fn is_stored(&self, name: &str) -> bool {
        self.target(name).is_ok_and(|target| self.feed.positions().contains_key(&target))
    }

    fn commit(&mut self, name: &str, heartbeat: Option<i64>) -> Result<()> {
        let is_stored = self.is_stored(name);
        let Some(table) = self.followed.get_mut(name).filter(|table| is_stored || !table.spool.is_empty()) else {
            return Ok(());
        };
        let taken = table.taken.get_or_insert_with(|| self.binlog.position().clone());
        taken.advance_to(self.binlog.position());
        table.clock = table.clock.max(self.clock);
        let position = Checkpoint {
            database: self.selection.database.clone(),
            table: name.to_owned(),
            taken: taken.clone(),
            resume: self.binlog.resume().clone(),
            clock: table.clock,
        };
        let position = serde_json::to_string(&position).map_err(|error| error.to_string())?;
        let (spool, mut options) = (mem::take(&mut table.spool), self.feed.options());
        let shape = spool.shape();
        options.rules.key = shape.key.iter().map(|&place| shape.columns[place].name.clone()).collect();
        let target = self.target(name)?;
        self.feed.append(&target, &spool.into_inputs()?, &options, BatchEnd { position, heartbeat })
    }
}

/// The server's time, and then the end of its binlog.
fn present(server: &Server) -> Result<(i64, Mark)> {
    let mut connection = server.connect()?;
    let present = (server.now(&mut connection)?, server.end_mark(&mut connection)?);
    server.close(connection).map(|()| present)
}

fn our_time() -> i64 {
    chrono::Utc::now().timestamp_micros()
}
