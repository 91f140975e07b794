//! The first commit: events into the log. This is the transaction; all that follows can be done again.

use std::ops::ControlFlow;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::min;
use ziplake_formats::{Decoded, Input};
use ziplake_history::event::{Events, arrival};
use ziplake_lake::file::{Role, conform_batch};
use ziplake_lake::{Change, Error, Lake, Result, Staging};
use ziplake_table::{Reader, Zipper, property};

use crate::bar::{self, Bar, without_barred};
use crate::destination::{self, Destination};
use crate::hash_key::hash_key;
use crate::key_changes::KeyChanges;
use crate::layout::Properties;
use crate::masking::Masking;
use crate::numbering::{check_commit_limit, numbered};
use crate::{Checkpoint, Request, SortingWriter, input_error, namespace_rules, table_writer, taken};

pub(crate) struct Appender<'a> {
    reader: &'a Reader,
    destination: &'a Destination,
    staging: &'a Staging,
    writer: SortingWriter<'a>,
    key_changes: KeyChanges,
    pub bar: Option<Arc<Bar>>,
    /// How many events it has left out for their keys.
    pub barred: usize,
    began: i64,
    earliest: Option<i64>,
    pub events: u32,
    pub heartbeat: Option<i64>,
}

/// What the log is to remember of its input.
#[derive(Default)]
pub(crate) struct Taking {
    /// Of the input's files.
    pub digests: Vec<u128>,
    /// Whether it is an error if another writer has taken one of them meanwhile.
    pub once: bool,
    pub checkpoint: Option<Checkpoint>,
}

impl<'a> Appender<'a> {
    /// `staging` is for the destination's log.
    pub fn new(reader: &'a Reader, destination: &'a Destination, staging: &'a Staging) -> Result<Appender<'a>> {
        let zipper = &destination.zipper;
        let writer = SortingWriter::new(table_writer(staging, zipper, Role::Append)?, zipper, reader.memory);
        Ok(Appender {
            reader,
            destination,
            staging,
            writer,
            key_changes: KeyChanges::new(&zipper.log),
            bar: Bar::of(&reader.lake, zipper)?,
            barred: 0,
            began: reader.lake.clock.now(),
            earliest: None,
            events: 0,
            heartbeat: None,
        })
    }

    /// Gives the events their arrivals, in the order of the calls.
    ///
    /// The commit's number and time are not known yet. The file holds a guess at each, which reads correct.
    pub fn push(&mut self, batch: &RecordBatch) -> Result<()> {
        self.reader.cancel.check()?;
        let (zipper, given) = (&self.destination.zipper, batch.num_rows());
        let batch = without_barred(self.bar.as_deref(), zipper, batch)?;
        self.barred += given - batch.num_rows();
        let end = u32::try_from(batch.num_rows()).ok().and_then(|rows| self.events.checked_add(rows));
        let end = end.ok_or_else(|| Error::Invalid(format!("one call takes at most {} events", u32::MAX)))?;
        let commit = zipper.log.metadata.next_sequence_number();
        let batch = RecordBatch::try_new(zipper.events.clone(), batch.columns().to_vec())?;
        let batch = numbered(&batch, arrival(commit, self.events), self.began)?;
        self.events = end;
        self.earliest = self.earliest.into_iter().chain(min(Events::of(&batch)?.times)).min();
        self.writer.push(self.key_changes.hold_back(batch, &zipper.rules.key)?)
    }

    /// Writes the files, runs `before_commit`, creates the table if it is new, and commits. May give a warning.
    pub fn commit(
        self,
        taking: &Taking,
        written: impl FnMut(usize),
        before_commit: impl FnOnce() -> Result<()>,
    ) -> Result<Option<String>> {
        let Destination { zipper, base, updates, .. } = self.destination;
        let (lake, name, staging) = (&self.reader.lake, zipper.name(), self.staging);
        let mut files = self.writer.finish(written)?;
        let key_changes = self.key_changes.write(self.reader, self.destination, staging, &mut files, self.events)?;
        self.reader.cancel.check()?;
        before_commit()?;
        self.destination.register(lake)?;
        staging.commit(|log| {
            let evolved_meanwhile = base.as_ref().is_some_and(|base| {
                base.metadata.current_schema_id() != log.metadata.current_schema_id()
                    || property::MASKS.iter().any(|rule| base.text(rule) != log.text(rule))
                    || base.text(property::GUESSED) != log.text(property::GUESSED)
            });
            if log.text(property::GENERATION) != zipper.log.text(property::GENERATION)
                || evolved_meanwhile && !updates.is_empty()
            {
                return Err(Error::Conflict(format!("the columns or rules of {name} changed during the write")));
            }
            check_commit_limit(log)?;
            if self.earliest.is_some() && self.earliest < log.property(property::FROZEN)? {
                return Err(Error::Conflict(format!(
                    "during the write, the log of {name} expired past the time of these events"
                )));
            }
            let mut change = Change { add: files.clone(), updates: updates.clone(), ..Change::default() };
            if !taking.digests.is_empty() {
                if taking.once
                    && taken::all(lake, log).is_ok_and(|all| taking.digests.iter().any(|digest| all.contains(digest)))
                {
                    return Err(Error::Conflict(format!("another writer has just ingested the same file into {name}")));
                }
                change.properties = taken::add(staging, log, &taking.digests)?;
            }
            change.properties.extend(key_changes.entry(log));
            let mut heartbeat = self.heartbeat.max(log.property(property::HEARTBEAT)?);
            if let Some(checkpoint) = &taking.checkpoint {
                checkpoint.check(name, Some(log))?;
                change.properties.extend(checkpoint.entries());
                heartbeat = heartbeat.max(checkpoint.heartbeat);
            }
            if let Some(heartbeat) = heartbeat {
                change.properties.insert(property::HEARTBEAT.to_owned(), heartbeat.to_string());
            }
            Ok(change)
        })?;
        Ok(key_changes.warning())
    }
}

/// Decodes a small input into memory, for [`append`]. None if it needs more than an append to the table as it is.
pub fn decode(lake: &Lake, zipper: &Zipper, input: &Input, request: &Request) -> Result<Option<Vec<Decoded>>> {
    let request = &namespace_rules::for_table(request, zipper.name());
    let mut options = request.options(&zipper.rules, zipper.frozen)?;
    let is_plain = request.replace.is_none() && request.renames.is_empty() && request.checkpoint.is_none();
    if options.dump || options.quarantine || !is_plain {
        return Ok(None);
    }
    request.choices.confirm(zipper)?;
    let masking = Masking::new(Some(zipper), &request.choices, &[])?;
    if masking.has_gains() {
        return Ok(None);
    }
    masking.apply(&mut options)?;
    if zipper.log.text(property::HASH_COLUMNS).is_some() {
        options.masks.key = Some(hash_key(lake, Some(zipper))?);
    }
    // Short rows for a wide table can take any multiple of their bytes. Too many go the way that spills.
    const HELD_BYTES: usize = 256 << 20;
    let (mut all, mut bytes) = (Vec::new(), 0);
    let mut keep = |decoded: Decoded| {
        bytes += decoded.events.get_array_memory_size();
        all.push(decoded);
        if bytes <= HELD_BYTES { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    };
    match ziplake_formats::decode(std::slice::from_ref(input), &options, &destination::target(zipper, &[]), &mut keep) {
        Err(error) if error.is_outgrown() => Ok(None),
        Err(error) => Err(input_error(error)),
        Ok(()) => (bytes <= HELD_BYTES).then(|| leave_out_barred(lake, zipper, all)).transpose(),
    }
}

/// So that the sender is told. The commit looks again, since the bar may grow until then.
fn leave_out_barred(lake: &Lake, zipper: &Zipper, mut all: Vec<Decoded>) -> Result<Vec<Decoded>> {
    let Some(bar) = Bar::of(lake, zipper)? else { return Ok(all) };
    for Decoded { events, warnings, .. } in &mut all {
        let given = events.num_rows();
        *events = bar.filter(zipper, events)?;
        if events.num_rows() < given {
            warnings.add(|| bar::warning(given - events.num_rows()));
        }
    }
    Ok(all)
}

/// Commits events that were decoded under this or an earlier schema of the table, in order.
pub fn append<'a>(reader: &Reader, zipper: &Zipper, decoded: impl IntoIterator<Item = &'a Decoded>) -> Result<()> {
    let destination = Destination::existing(zipper, None, &[], Properties::new())?;
    let staging = Staging::new(&reader.lake, &destination.zipper.log);
    let mut appender = Appender::new(reader, &destination, &staging)?;
    for Decoded { events, heartbeat, .. } in decoded {
        appender.push(&conform_batch(events, &zipper.events)?)?;
        appender.heartbeat = appender.heartbeat.max(*heartbeat);
    }
    if let Some(warning) = appender.commit(&Taking::default(), drop, || Ok(()))? {
        tracing::warn!(table = %zipper.name(), "{warning}");
    }
    Ok(())
}
