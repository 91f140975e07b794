//! Reading a table.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{DataType, Field, SchemaRef};
use itertools::Itertools;
use ziplake_formats::{convert, parse_time, parse_values};
use ziplake_history::{Instant, Keys};
use ziplake_lake::{Error, Result};
use ziplake_read::When;
use ziplake_table::{Side, property};
use ziplake_wording::option;
use ziplake_write::Alter;

use crate::options::{Diff, Scan, Time};
use crate::sink::{Sink, with_at_least_one_batch};
use crate::text::write_rows;

/// One consistent state of a table: its history, with the events that are not zipped yet folded in.
///
/// It never changes, and never asks the catalog. Cheap to clone.
#[derive(Clone)]
pub struct View {
    pub(crate) inner: ziplake_table::View,
}

/// A key of a table, from `View::key`.
#[derive(Debug, Clone)]
pub struct Key(pub(crate) Vec<u8>);

/// One version.
#[derive(Debug, Clone)]
pub struct Row(ziplake_read::Row);

impl Row {
    /// The version where it lies, without a copy: a batch with the columns of [`View::schema`], and its
    /// row there. The batch's other rows mean nothing.
    pub fn in_place(&self) -> (&RecordBatch, usize) {
        (&self.0.batch, self.0.row)
    }

    /// The version as a batch of one row.
    pub fn to_batch(&self) -> RecordBatch {
        self.0.batch.slice(self.0.row, 1)
    }

    /// As [`write_json`](crate::write_json) writes it, without the line's end.
    pub fn to_json(&self) -> Result<String> {
        let mut json = Vec::with_capacity(512);
        write_rows(&self.0.batch, self.0.row..self.0.row + 1, &mut json)?;
        json.pop();
        String::from_utf8(json).map_err(|error| Error::Invalid(error.to_string()))
    }
}

/// A page of the change feed.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Changes {
    /// Rows of the log, in the order in which they were committed.
    pub events: RecordBatch,
    /// The cursor after them.
    pub next: u64,
}

fn misfit(field: &Field) -> impl Fn(String) -> Error {
    move |cause| Error::Invalid(format!("{}: {cause}", field.name()))
}

impl View {
    /// For the `sql` crate, which plans its own reads.
    pub fn state(&self) -> &ziplake_table::View {
        &self.inner
    }

    /// The source's columns, the two of validity, and `is_deleted` if deletes are flagged.
    pub fn schema(&self) -> SchemaRef {
        self.inner.zipper().versions.clone()
    }

    /// The names of the columns that identify a row, in the order that [`View::key`] takes their values.
    pub fn key_columns(&self) -> Vec<String> {
        self.key_fields().map(|field| field.name().clone()).collect()
    }

    /// The names that `valid_from` and `valid_to` have in this table.
    pub fn valid_columns(&self) -> [String; 2] {
        let zipper = self.inner.zipper();
        [0, 1].map(|offset| zipper.versions.field(zipper.source.len() + offset).name().clone())
    }

    /// Reads RFC 3339, `2025-03-01 08:00:00` or `2025-03-01`; without an offset, in the table's time zone.
    pub fn time(&self, text: &str) -> Result<Time> {
        let micros = parse_time(text, self.inner.zipper().rules.timezone).map_err(Error::Invalid)?;
        Time::from_timestamp_micros(micros).ok_or_else(|| Error::Invalid(format!("{text} is out of range")))
    }

    /// Reads one value for each key column; binary ones as hex.
    pub fn key(&self, parts: &[&str]) -> Result<Key> {
        self.check_parts(parts.len())?;
        let mut key = Vec::with_capacity(32);
        for (&text, field) in parts.iter().zip(self.key_fields()) {
            let plain = || text.parse::<i64>().ok().filter(|_| matches!(text.as_bytes(), [b'1'..=b'9', ..]));
            // The commonest keys need no Arrow array, which takes as long to build as the rest of a warm lookup.
            match field.data_type() {
                DataType::Utf8 => Keys::push_text(text, &mut key),
                DataType::Int64 if let Some(value) = plain() => Keys::push_integer(value, &mut key),
                DataType::Int32 if let Some(value @ ..=0x7FFF_FFFF) = plain() => Keys::push_integer(value, &mut key),
                _ => {
                    let value = parse_values(&[Some(text)], field, self.inner.zipper().rules.timezone);
                    key.extend(Keys::encode(&[value.map_err(misfit(field))?])?.get(0));
                }
            }
        }
        Ok(Key(key))
    }

    fn key_fields(&self) -> impl ExactSizeIterator<Item = &Arc<Field>> {
        let zipper = self.inner.zipper();
        zipper.rules.key.iter().map(|&column| &zipper.source[column])
    }

    fn check_parts(&self, parts: usize) -> Result<()> {
        if parts != self.key_fields().len() {
            let (name, columns) = (self.inner.zipper().name(), self.key_columns().join(", "));
            return Err(Error::Invalid(format!(
                "the key of {name} is ({columns}): give one value for each, not {parts}"
            )));
        }
        Ok(())
    }

    fn encode(&self, parts: &[ArrayRef]) -> Result<Keys> {
        self.check_parts(parts.len())?;
        let zone = self.inner.zipper().rules.timezone;
        let column = |(part, field): (&ArrayRef, &Arc<Field>)| convert(part, field, zone).map_err(misfit(field));
        let columns: Vec<_> = parts.iter().zip(self.key_fields()).map(column).try_collect()?;
        if !columns.iter().map(|column| column.len()).all_equal() {
            return Err(Error::Invalid("the key's columns differ in length".to_owned()));
        }
        Ok(Keys::encode(&columns)?)
    }

    /// Where `time` lies on the history's time line. None stands for just before the end of the open versions.
    pub(crate) fn instant(&self, time: Option<i64>) -> Instant {
        let rules = &self.inner.zipper().rules;
        time.map_or(Instant::MAX, |time| rules.instant(time)).min(rules.open_end() - 1)
    }

    /// The same state, read without the sidecars.
    pub fn without_index(&self) -> View {
        View { inner: self.inner.with_reader(|reader| reader.use_sidecars = false) }
    }

    /// The same state as it was known at a time: every read gives the history of only the events that were committed
    /// by then. The counts, the watermark and the latest event stay those of the stored table.
    ///
    /// Fails if retention has taken away what that needs.
    pub fn known_at(&self, time: Time) -> Result<View> {
        Ok(View { inner: ziplake_read::known_at(&self.inner, time.timestamp_micros())? })
    }

    /// The same state, where a lookup that needs more than is in memory fails at once with [`Error::NotCached`].
    pub fn cached_only(mut self) -> View {
        self.inner.reader.cached_only = true;
        self
    }

    /// The events and commits that wait for a zip, by which writers are held back.
    pub fn backlog(&self) -> ziplake_table::Backlog {
        self.inner.backlog()
    }

    /// The key's version at a time, or its open version.
    pub fn get(&self, key: &Key, at: Option<Time>) -> Result<Option<Row>> {
        Ok(ziplake_read::get(&self.inner, &key.0, self.instant(at.map(|at| at.timestamp_micros())))?.map(Row))
    }

    /// Every version of a key, oldest first, with the pieces of a monthly rollover joined.
    pub fn history(&self, key: &Key) -> Result<RecordBatch> {
        ziplake_read::history(&self.inner, &Keys::from_iter([&key.0]))
    }

    /// One array for each key column, and one of times. A null time, or none, asks for the open version.
    pub fn lookup(&self, keys: &[ArrayRef], at: Option<&ArrayRef>) -> Result<Found> {
        let (keys, instants) = self.probes(keys, at, |time| Some(self.instant(time)))?;
        Ok(Found::of(self, ziplake_read::lookup(&self.inner, &keys, &instants, &all_columns(self))?))
    }

    /// A fact without a time finds nothing.
    pub(crate) fn probes_of_facts(&self, keys: &[ArrayRef], at: &ArrayRef) -> Result<(Keys, Vec<Option<Instant>>)> {
        self.probes(keys, Some(at), |time| time.map(|time| self.instant(Some(time))))
    }

    pub(crate) fn probes(
        &self,
        keys: &[ArrayRef],
        at: Option<&ArrayRef>,
        instant: impl Fn(Option<i64>) -> Option<Instant>,
    ) -> Result<(Keys, Vec<Option<Instant>>)> {
        let zone = self.inner.zipper().rules.timezone;
        let keys = self.encode(keys)?;
        let instants = match at {
            Some(at) if at.len() != keys.len() => {
                return Err(Error::Invalid("there must be as many times as keys".to_owned()));
            }
            Some(at) => ziplake_formats::instants(at, zone).map_err(Error::Invalid)?.iter().map(instant).collect(),
            None => vec![instant(None); keys.len()],
        };
        Ok((keys, instants))
    }

    /// Gives `sink` the rows, in no particular order.
    pub fn scan(&self, scan: &Scan, sink: &mut dyn Sink) -> Result<()> {
        let zipper = self.inner.zipper();
        let columns: Vec<usize> = match scan.select.as_ref().filter(|names| !names.is_empty()) {
            Some(names) => names.iter().map(|name| zipper.column(name)).try_collect()?,
            None => all_columns(self),
        };
        if scan.snapshot.is_some() && self.inner.known_time().is_some() {
            return Err(Error::Invalid(format!(
                "{} reads the history as it was stored, so it cannot be combined with {}",
                option("snapshot"),
                option("known-at")
            )));
        }
        scan.filter.iter().for_each(|filter| ziplake_maintain::index::count_query(&self.inner, filter));
        let view = scan.snapshot.map_or_else(|| Ok(self.inner.clone()), |id| self.inner.at_snapshot(id))?;
        let when =
            if scan.all { When::Always } else { When::At(self.instant(scan.at.map(|at| at.timestamp_micros()))) };
        let scan = ziplake_read::Scan { when, filter: scan.filter.as_ref(), columns: &columns };
        with_at_least_one_batch(Arc::new(zipper.versions.project(&columns)?), sink, |sink| {
            ziplake_read::scan(&view, &scan, sink)
        })
    }

    /// A row for each key that differs between two times, in key order, with `_change`: `insert`, `update` or `delete`.
    pub fn diff(&self, from: Time, to: Time, sink: &mut dyn Sink) -> Result<()> {
        self.diff_with(&Diff { from: Some(from), to: Some(to), ..Diff::default() }, sink)
    }

    /// As [`View::diff`], between states that may also differ in when they were known.
    pub fn diff_with(&self, diff: &Diff, sink: &mut dyn Sink) -> Result<()> {
        let view = |known_at: Option<Time>| known_at.map_or_else(|| Ok(self.clone()), |time| self.known_at(time));
        let (before, after) = (view(diff.from_known_at)?, view(diff.to_known_at)?);
        let diff = ziplake_read::Diff {
            views: [&before.inner, &after.inner],
            instants: [diff.from, diff.to].map(|time| self.instant(time.map(|time| time.timestamp_micros()))),
            filter: diff.filter.as_ref(),
            old_values: diff.old_values,
        };
        with_at_least_one_batch(diff.schema(), sink, |sink| ziplake_read::diff(&diff, sink))
    }

    /// About `limit` events that were committed after the cursor `after`; 0 is the start of the log.
    pub fn changes(&self, after: u64, limit: usize) -> Result<Changes> {
        let (events, next) = ziplake_read::changes(
            &self.inner,
            after.try_into().map_err(|_| Error::Invalid(format!("{after} is not a cursor")))?,
            limit,
        )?;
        Ok(Changes { events, next: next as u64 })
    }

    /// What of a change to a whole namespace applies to this table. None if nothing does.
    pub fn part_of(&self, change: &Alter) -> Option<Alter> {
        let (zipper, mut own) = (self.inner.zipper(), change.clone());
        let dropped = property::list(zipper.log.text(property::DROPPED_COLUMNS)).collect_vec();
        let has_column = |name: &str| {
            zipper.column(name).is_ok()
                || change.rename.iter().any(|(old, new)| new == name && zipper.column(old).is_ok())
        };
        own.unset.retain(|name| zipper.history.text(name).or(zipper.log.text(name)).is_some());
        own.rename.retain(|(old, _)| zipper.column(old).is_ok());
        own.retype.retain(|(column, _)| has_column(column));
        own.drop.retain(|column| has_column(column) || dropped.contains(&column.as_str()));
        let counts = [own.set.len(), own.unset.len(), own.rename.len(), own.retype.len(), own.drop.len()];
        (counts != [0; 5] || own.partition.is_some()).then_some(own)
    }

    /// Whether it is known to have all that the table's token in [`Engine::versions`](crate::Engine::versions) stands for.
    pub fn has_reached(&self, version: &str) -> bool {
        crate::versions::has_reached(&self.inner, version)
    }

    /// The sequence number of the log's latest commit; 0 if it has none.
    pub fn log_cursor(&self) -> u64 {
        self.inner.zipper().log.sequence().try_into().unwrap_or_default()
    }

    /// How many data files a read may have to consider: the history's, and the log's that are not zipped yet.
    pub fn files(&self) -> u64 {
        (self.inner.files(Side::History).len() + self.inner.pending().len()) as u64
    }

    /// How many events of the log are not zipped yet.
    pub fn pending_events(&self) -> u64 {
        self.inner.pending_events()
    }

    /// How many of those wait in the log store.
    pub fn unflushed_events(&self) -> u64 {
        self.inner.unflushed().events()
    }

    /// How many of the zipped events were put in the order of their source's log, against their times.
    pub fn reordered_events(&self) -> u64 {
        self.inner.zipper().reordered_events()
    }

    /// The time up to which the zipped history is taken to be complete.
    pub fn watermark(&self) -> Option<Time> {
        Time::from_timestamp_micros(self.inner.zipper().watermark().ok()??)
    }

    /// The time of the latest event that is zipped.
    pub fn latest_event(&self) -> Option<Time> {
        Time::from_timestamp_micros(self.inner.zipper().position.latest?)
    }
}

/// The answer to many lookups.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Found {
    /// A row for each, all null where there is no version.
    pub rows: RecordBatch,
    /// For each, whether there is a version.
    pub found: Vec<bool>,
}

impl Found {
    pub(crate) fn of(view: &View, rows: RecordBatch) -> Found {
        // Every version has a start, which is the first column after the source's.
        let starts = rows.column(view.inner.zipper().source.len());
        Found { found: (0..rows.num_rows()).map(|row| starts.is_valid(row)).collect(), rows }
    }
}

pub(crate) fn all_columns(view: &View) -> Vec<usize> {
    (0..view.inner.zipper().versions.fields().len()).collect()
}
