//! From a batch of messages to commits: one for a single table, and under `namespace.*` one for each table in it.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use itertools::Itertools;
use ziplake_engine::source::{self, Messages};
use ziplake_engine::{Ingest, Input};

use super::consumer::Delivery;
use super::origin::Origin;
use super::position::{Offsets, Position};
use crate::kafka::config::has_format;
use crate::{BatchEnd, Error, Feed, Result};

/// How often a namespace's idle tables get a commit for the sake of a heartbeat.
const HEARTBEAT_EVERY: Duration = Duration::from_secs(60);
/// How often a table that refused its messages is offered them again.
const RETRY_EVERY: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct TableWriter {
    /// Where the run began, and then where its latest batch ended.
    delivered: Offsets,
    /// What each table had beyond the beginning.
    ahead: BTreeMap<String, Offsets>,
    origins: BTreeMap<String, Origin>,
    heartbeat_spread: Option<Instant>,
    /// The tables of a namespace that refused a batch. They get no later one, and the others go on.
    stalled: BTreeMap<String, Stalled>,
    /// While any table is stalled: the offsets before which every table has all its events.
    held_at: Option<Offsets>,
}

/// A commit that a table refused.
struct Stalled {
    commit: Commit,
    cause: String,
    tried: Instant,
}

struct Commit {
    inputs: Vec<Input>,
    options: Ingest,
    /// The offsets that the table has reached with it.
    own: Offsets,
}

/// One table's part of a batch.
#[derive(Default)]
struct Share {
    messages: Vec<Messages>,
    names_key: bool,
    /// Whether any is a bad record that may be another table's.
    has_strays: bool,
}

impl TableWriter {
    pub fn new(feed: &Feed) -> Result<TableWriter> {
        let mut writer = TableWriter::default();
        for (table, text) in feed.positions() {
            let Position { read, ahead, origin } = serde_json::from_str(text).map_err(|_| {
                format!("{table} has the position of another kind of source named {}; rename this one", feed.name())
            })?;
            writer.delivered.raise(&read);
            writer.ahead.insert(table.clone(), ahead);
            writer.origins.insert(table.clone(), origin);
        }
        Ok(writer)
    }

    /// The offsets before which every table has all its events.
    pub fn complete(&self) -> &Offsets {
        self.held_at.as_ref().unwrap_or(&self.delivered)
    }

    pub fn deliver(&mut self, feed: &mut Feed, Delivery { from, to, messages }: Delivery) -> Result<()> {
        let (mut shares, heartbeat) = match feed.is_namespace() {
            true => self.split(feed, messages)?,
            false => ([(feed.table().to_owned(), self.whole(feed, messages)?)].into(), None),
        };
        shares.retain(|table, share| share.has_strays || !self.stalled.contains_key(table));
        for (table, share) in &shares {
            if let Some(Stalled { cause, .. }) = self.stalled.get(table) {
                return Err(Error::Failed(format!("{table}: {cause}")));
            }
            self.check_tombstones(feed, table, share)?;
        }
        let spread = heartbeat.is_some() && self.heartbeat_spread.is_none_or(|at| at.elapsed() >= HEARTBEAT_EVERY);
        // Some table must record the offsets, or they could leave a topic that holds only heartbeats.
        let is_recorded = shares.keys().any(|table| feed.positions().contains_key(table));
        let running = feed.positions().keys().filter(|table| !self.stalled.contains_key(*table));
        for table in running.take(if spread { usize::MAX } else { usize::from(!is_recorded) }) {
            shares.entry(table.clone()).or_default();
        }
        if spread {
            self.heartbeat_spread = Some(Instant::now());
        }

        // A table that is yet to be made may store nothing, so the last word goes to one that is there.
        let shares = shares.into_iter().sorted_by_key(|(table, _)| feed.positions().contains_key(table)).collect_vec();
        let last = shares.len().saturating_sub(1);
        for (place, (table, mut share)) in shares.into_iter().enumerate() {
            let mut own = to.clone();
            if let Some(ahead) = self.ahead.get(&table) {
                share.pass_over(ahead);
                own.raise(ahead);
            }
            let (options, may_stall) = (share.options(feed, &table), feed.is_namespace() && !share.has_strays);
            let commit = Commit { inputs: share.inputs(&options)?, options, own };
            let read = self.held_at.as_ref().unwrap_or(if place == last { &to } else { &from });
            match self.commit(feed, &table, &commit, read, heartbeat) {
                Err(Error::Refused(cause)) if may_stall => {
                    tracing::error!(table, "{cause} (the other tables continue)");
                    self.held_at.get_or_insert_with(|| from.clone());
                    self.stalled.insert(table, Stalled { commit, cause, tried: Instant::now() });
                    feed.count_failure();
                }
                committed => committed?,
            }
        }
        self.delivered = to;
        Ok(())
    }

    fn commit(
        &self,
        feed: &mut Feed,
        table: &str,
        commit: &Commit,
        read: &Offsets,
        heartbeat: Option<i64>,
    ) -> Result<()> {
        let origin = self.origins.get(table).cloned().unwrap_or_default();
        let position = Position::new(read, commit.own.clone(), origin);
        let position = serde_json::to_string(&position).map_err(|error| error.to_string())?;
        feed.append(table, &commit.inputs, &commit.options, BatchEnd { position, heartbeat })
    }

    /// Names each stalled table with its cause.
    pub fn trouble(&self) -> Option<String> {
        let mut causes = self.stalled.iter().map(|(table, stalled)| format!("{table}: {}", stalled.cause));
        self.held_at.is_some().then(|| causes.join("; "))
    }

    /// Offers the stalled tables what they refused. Says whether one took it, so that the messages that it has missed
    /// since must be read again.
    pub fn retry(&mut self, feed: &mut Feed) -> Result<bool> {
        let Some(held_at) = self.held_at.clone() else { return Ok(false) };
        let due = self.stalled.extract_if(.., |_, stalled| stalled.tried.elapsed() >= RETRY_EVERY).collect_vec();
        for (table, Stalled { mut commit, .. }) in due {
            if feed.warehouse().table(&table).is_ok() {
                commit.options.rules.key.clear();
            }
            match self.commit(feed, &table, &commit, &held_at, None) {
                Err(Error::Refused(cause)) => {
                    self.stalled.insert(table, Stalled { commit, cause, tried: Instant::now() });
                }
                committed => return committed.map(|()| true),
            }
        }
        Ok(false)
    }

    /// The share of a single table.
    fn whole(&mut self, feed: &Feed, messages: Vec<Messages>) -> Result<Share> {
        let options = feed.options();
        for messages in messages.iter().filter(|messages| messages.has_values() && !has_format(&options, "parquet")) {
            self.admit(feed, feed.table(), source::source_table(messages, &options)?.as_deref(), &messages.topic)?;
        }
        Ok(Share { messages, ..Share::default() })
    }

    /// Each table's share, and the latest heartbeat.
    fn split(&mut self, feed: &Feed, batch: Vec<Messages>) -> Result<(BTreeMap<String, Share>, Option<i64>)> {
        let (mut shares, mut heartbeat, options) = (BTreeMap::<_, Share>::new(), None, feed.options());
        for messages in batch {
            let routes = source::route(&messages, &options)?;
            heartbeat = heartbeat.max(routes.heartbeat);
            // A table may go by two names, with and without qualifiers, and its messages must stay in their order.
            let mut chosen = BTreeMap::<_, Vec<usize>>::new();
            for (source_table, route) in routes.tables {
                let table = feed.table_for(&source_table)?;
                if route.is_named {
                    self.admit(feed, &table, Some(&source_table), &messages.topic)?;
                }
                let share = shares.entry(table.clone()).or_default();
                share.names_key |= route.names_key;
                share.has_strays |= route.has_strays;
                chosen.entry(table).or_default().extend(route.chosen);
            }
            for (table, chosen) in chosen {
                let chosen = chosen.into_iter().sorted().dedup().collect();
                let (all, topic) = (messages.all.clone(), messages.topic.clone());
                let own = Messages { topic, partition: messages.partition, all, chosen, key: Vec::new() };
                shares.entry(table).or_default().messages.push(own);
            }
        }
        Ok((shares, heartbeat))
    }

    fn admit(&mut self, feed: &Feed, table: &str, named: Option<&str>, topic: &str) -> Result<()> {
        let admitted = self.origins.entry(table.to_owned()).or_default().admit(named, topic);
        admitted.map_err(|first| mixed(feed, table, [first, named.unwrap_or_default()], topic))
    }

    /// This comes after all the batch's rows, since any of them may speak for a topic.
    fn check_tombstones(&self, feed: &Feed, table: &str, share: &Share) -> Result<()> {
        for messages in &share.messages {
            if let Some(first) = self.origins.get(table).and_then(|origin| origin.stranger_to(&messages.topic))
                && source::has_deleting_tombstone(messages, &share.options(feed, table))?
            {
                return Err(mixed(feed, table, [first, "the tombstones of another table"], &messages.topic));
            }
        }
        Ok(())
    }
}

fn mixed(feed: &Feed, table: &str, [first, second]: [&str; 2], topic: &str) -> Error {
    Error::Failed(format!(
        "{first} and {second}, in topic {topic}, would both go to {table}; give each its own source. If they are one \
         table under two names, give [sources.{}] another name and only the new topic",
        feed.name()
    ))
}

impl Share {
    /// Leaves out what the table has taken already.
    fn pass_over(&mut self, taken: &Offsets) {
        for Messages { topic, partition, all, chosen, .. } in &mut self.messages {
            let first = taken.get(topic, *partition).unwrap_or(0);
            chosen.retain(|&index| all[index].offset >= first);
        }
        self.messages.retain(|messages| !messages.chosen.is_empty());
    }

    fn options(&self, feed: &Feed, table: &str) -> Ingest {
        let mut options = feed.options();
        if feed.is_namespace() {
            options.of_namespace_stream = true;
            options.source_table = table.rsplit('.').next().map(str::to_owned);
            // The configured key is for the tables that have none of their own.
            if self.names_key || feed.positions().contains_key(table) || feed.warehouse().table(table).is_ok() {
                options.rules.key.clear();
            }
        }
        options
    }

    fn inputs(self, options: &Ingest) -> Result<Vec<Input>> {
        if !has_format(options, "parquet") {
            let keyed = |messages| Input::messages(Messages { key: options.rules.key.clone(), ..messages });
            return Ok(self.messages.into_iter().map(keyed).collect());
        }
        // Each value is a file.
        let mut files = Vec::new();
        for messages in &self.messages {
            for message in messages.chosen.iter().map(|&index| &messages.all[index]) {
                let name = format!("{}, offset {}", messages.name(), message.offset);
                let file =
                    message.value.as_deref().ok_or_else(|| format!("{name}: a tombstone is not a Parquet file"))?;
                files.push(Input::bytes(&name, file));
            }
        }
        Ok(files)
    }
}
