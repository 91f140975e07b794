//! Holds back the key changes that leave columns out until the rest of the input is written, and completes them from
//! their old keys; see [`ziplake_history::key_change`].
//!
//! Kafka has a key change's two halves in different partitions, so the upsert may come in an earlier batch than the
//! delete. It is then stored as it is, and the log notes its time. The batch that brings the delete adds the whole row,
//! as a further change at the same place.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::{BooleanArray, Int64Array, RecordBatch, StringArray, UInt32Array};
use arrow::compute::{concat_batches, filter_record_batch, not, take_record_batch};
use arrow::datatypes::Int64Type;
use itertools::Itertools;
use ziplake_history::event::{EventColumn, Events, Kind, Op, arrival};
use ziplake_history::key_change::{complete, is_incomplete};
use ziplake_history::{Cases, Keys, key_text};
use ziplake_lake::file::Role;
use ziplake_lake::{Entry, Result, Staging, Table};
use ziplake_read::table_wide;
use ziplake_table::{Reader, View, Zipper, property};

use crate::destination::Destination;
use crate::staged::{deletes_at, events_of, incomplete_key_changes};
use crate::{SortingWriter, ambiguities, log_store, table_writer};

/// How many are completed at once. The values that they lack are large ones.
const AT_ONCE: usize = 8192;
/// The log notes so many spans of time with incomplete key changes. Beyond that, the oldest are joined into one.
const MOST_NOTED: usize = 100;

pub(crate) struct KeyChanges {
    held: Vec<RecordBatch>,
    /// For each, where it is from.
    sources: Vec<Source>,
    /// The spans that the log has noted.
    noted: Vec<Span>,
    /// The start of the first in which the input has a delete. Later key changes may have been waiting for that one.
    resumed_from: Option<i64>,
}

#[derive(Clone)]
enum Source {
    /// The input, with the old key and its delete's index in the commit, if that came right before it.
    Input(Option<(Vec<u8>, u32)>),
    /// The log, which has it incomplete.
    Log,
}

/// What is left to say and to note once the key changes are written.
#[derive(Default)]
pub(crate) struct Written {
    /// The noted spans that were tried again, and the times of the key changes that are incomplete now.
    resumed: Vec<Span>,
    incomplete: BTreeSet<i64>,
    /// The input's own that are incomplete.
    unknown: Option<Cases>,
}

/// The first and the last time.
type Span = (i64, i64);

fn noted(log: &Table) -> Vec<Span> {
    let spans = property::list(log.text(property::INCOMPLETE)).filter_map(|span| span.split_once(".."));
    spans.filter_map(|(first, last)| Some((first.parse().ok()?, last.parse().ok()?))).collect()
}

/// The time and position, which the two halves of a key change share.
fn stamp(events: &Events, row: usize) -> (i64, Option<i128>) {
    (events.times.value(row), events.position(row))
}

impl KeyChanges {
    pub fn new(log: &Table) -> KeyChanges {
        KeyChanges { held: Vec::new(), sources: Vec::new(), noted: noted(log), resumed_from: None }
    }

    /// Whether the events have such a key change, or a delete that one in the log may be waiting for.
    pub fn has_work_in(&self, events: &Events) -> bool {
        self.first_awaiting(events).is_some() || (0..events.times.len()).any(|row| is_incomplete(events, row))
    }

    /// The start of the first noted span in which the events have a delete.
    fn first_awaiting(&self, events: &Events) -> Option<i64> {
        if self.noted.is_empty() {
            return None;
        }
        let deletes = (0..events.times.len()).filter(|&row| events.op(row) == Some(Op::Delete));
        let span_of = |time: i64| self.noted.iter().find(|(first, last)| (*first..=*last).contains(&time));
        deletes.filter_map(|row| Some(span_of(events.times.value(row))?.0)).min()
    }

    /// Takes them out of a batch of events that have their arrivals.
    pub fn hold_back(&mut self, batch: RecordBatch, key: &[usize]) -> Result<RecordBatch> {
        let (events, rows) = (Events::of(&batch)?, 0..batch.num_rows());
        self.resumed_from = self.first_awaiting(&events).into_iter().chain(self.resumed_from).min();
        if !rows.clone().any(|row| is_incomplete(&events, row)) {
            return Ok(batch);
        }
        let held: BooleanArray = rows.map(|row| Some(is_incomplete(&events, row))).collect();
        let keys = Keys::of(&batch, key)?;
        self.sources.extend(held.values().set_indices().map(|row| {
            let is_its_delete = |&before: &usize| {
                events.op(before) == Some(Op::Delete) && stamp(&events, before) == stamp(&events, row)
            };
            // In a partition, the delete before it may be another row's of the same transaction.
            let is_in_partition = events.position(row).is_none() && events.server(row).is_some();
            let can_tell = !is_in_partition || events.kind(row) == Some(Kind::KeyChange);
            let delete = row.checked_sub(1).filter(|before| can_tell && is_its_delete(before));
            Source::Input(delete.map(|delete| (keys.get(delete).to_vec(), events.arrivals.value(delete) as u32)))
        }));
        self.held.push(filter_record_batch(&batch, &held)?);
        Ok(filter_record_batch(&batch, &not(&held)?)?)
    }

    /// Adds their files to `files`, which hold the rest of the input's `count` events.
    pub fn write(
        mut self,
        reader: &Reader,
        destination: &Destination,
        staging: &Staging,
        files: &mut Vec<Entry>,
        count: u32,
    ) -> Result<Written> {
        let mut written = Written::default();
        if self.held.is_empty() && self.resumed_from.is_none() {
            return Ok(written);
        }
        let zipper = &destination.zipper;
        // The old keys' rows may still be in the log store.
        log_store::flush_table(reader, zipper)?;
        let log = destination.base.as_ref().map_or(Ok(zipper.log.clone()), |log| reader.lake.reload(log))?;
        if let Some(from) = self.resumed_from {
            written.resumed = self.noted.iter().copied().filter(|span| span.0 >= from).collect();
            self.resume(&View::with_staged(reader, zipper, &log, &[])?, &written.resumed, count)?;
        }
        let commit = log.metadata.next_sequence_number();
        let (held, sources) = self.in_log_order(zipper, commit)?;
        for (number, sources) in sources.chunks(AT_ONCE).enumerate() {
            let view = View::with_staged(reader, zipper, &log, files)?;
            let completed = completed(&view, &held.slice(number * AT_ONCE, sources.len()), sources, commit)?;
            let mut writer = SortingWriter::new(table_writer(staging, zipper, Role::Append)?, zipper, reader.memory);
            writer.push(written.take(completed, sources, zipper)?)?;
            files.extend(writer.finish(drop)?);
        }
        Ok(written)
    }

    /// Holds the log's key changes in `spans` that are still incomplete, as if they followed the input's `count` events.
    fn resume(&mut self, view: &View, spans: &[Span], count: u32) -> Result<()> {
        let waiting = incomplete_key_changes(view, spans)?;
        self.sources.resize(self.sources.len() + waiting.num_rows(), Source::Log);
        let indices = Int64Array::from_iter_values((i64::from(count)..).take(waiting.num_rows()));
        self.held.push(EventColumn::Arrival.replace(waiting, Arc::new(indices))?);
        Ok(())
    }

    /// One change may take from another, and partitions need not bring them in that order.
    fn in_log_order(self, zipper: &Zipper, commit: i64) -> Result<(RecordBatch, Vec<Source>)> {
        let held = concat_batches(&zipper.events, &self.held)?;
        let events = Events::of(&held)?;
        let order = (0..held.num_rows() as u32).sorted_by_key(|&row| stamp(&events, row as usize)).collect_vec();
        let sources = order.iter().map(|&row| self.sources[row as usize].clone()).collect();
        let arrivals = events.arrivals.unary::<_, Int64Type>(|expected| arrival(commit, expected as u32));
        let held = EventColumn::Arrival.replace(held, Arc::new(arrivals))?;
        Ok((take_record_batch(&held, &UInt32Array::from(order))?, sources))
    }
}

/// Finds each one's old key by its delete, and takes the columns from there.
fn completed(view: &View, held: &RecordBatch, sources: &[Source], commit: i64) -> Result<RecordBatch> {
    let events = Events::of(held)?;
    let apart = sources.iter().positions(|source| !matches!(source, Source::Input(Some(_))));
    // Without a position, any delete of the transaction would match.
    let stamps = apart.map(|row| stamp(&events, row)).filter(|(_, position)| position.is_some());
    let elsewhere = deletes_at(view, stamps.collect())?;
    let deletes = sources.iter().enumerate().map(|(row, source)| match source {
        Source::Input(Some((key, index))) => Some((key, arrival(commit, *index))),
        _ => elsewhere.get(&stamp(&events, row)).map(|(key, arrival)| (key, *arrival)),
    });
    let (old_keys, deletes): (Vec<_>, Vec<_>) = deletes.map(Option::unzip).unzip();
    let log = events_of(view, &old_keys.into_iter().flatten().collect::<Keys>().distinct())?;
    Ok(complete(held, &deletes, &log, &view.zipper().rules, table_wide(view)?)?)
}

impl Written {
    /// Notes those that stay incomplete, and gives the events to append.
    fn take(&mut self, completed: RecordBatch, sources: &[Source], zipper: &Zipper) -> Result<RecordBatch> {
        let events = Events::of(&completed)?;
        let (mut kept, mut kinds) = (Vec::new(), Vec::new());
        for (row, source) in sources.iter().enumerate() {
            let (is_whole, is_new) = (!is_incomplete(&events, row), matches!(source, Source::Input(_)));
            if !is_whole && events.position(row).is_some() {
                self.incomplete.insert(events.times.value(row));
            }
            if !is_whole && is_new {
                let first = || Cases { count: 0, first_key: key_text(&completed, &zipper.rules.key, row as u32) };
                self.unknown.get_or_insert_with(first).count += 1;
            }
            kept.push(is_whole || is_new);
            // A second insert would push the first off its key.
            kinds.push(if is_new { events.kind(row) } else { Some(Kind::Change) }.map(Kind::name));
        }
        let completed = EventColumn::Kind.replace(completed, Arc::new(StringArray::from(kinds)))?;
        Ok(filter_record_batch(&completed, &kept.into())?)
    }

    /// The log's note from this commit on, if that differs.
    pub fn entry(&self, log: &Table) -> Option<(String, String)> {
        if self.resumed.is_empty() && self.incomplete.is_empty() {
            return None;
        }
        let kept = noted(log).into_iter().filter(|span| !self.resumed.contains(span));
        let mut spans = kept.chain(self.incomplete.iter().map(|&time| (time, time))).sorted().dedup().collect_vec();
        let oldest = spans.drain(..spans.len().saturating_sub(MOST_NOTED - 1));
        let joined = oldest.reduce(|joined, span| (joined.0, joined.1.max(span.1)));
        let text = joined.into_iter().chain(spans).map(|(first, last)| format!("{first}..{last}")).join(",");
        Some((property::INCOMPLETE.to_owned(), text))
    }

    pub fn warning(&self) -> Option<String> {
        self.unknown.as_ref().map(|cases| {
            format!(
                "{} changes the key and leaves columns out, but the row of the old key is not known. Those columns \
                 stay null unless the old key's delete arrives later, for example from another partition. A new \
                 snapshot by the connector fills them in, and with REPLICA IDENTITY FULL PostgreSQL always sends \
                 them",
                ambiguities::which(cases)
            )
        })
    }
}
