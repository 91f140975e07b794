//! The net change between two states of a table: a row for each key that differs. The states may differ in their
//! instants, in when they were known, or in both.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use arrow::array::{AsArray, BooleanArray, RecordBatch, StringArray, UInt32Array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{filter_record_batch, take};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use itertools::{EitherOrBoth, Itertools};
use roaring::RoaringBitmap;
use ziplake_history::{Cells, Instant, Keys};
use ziplake_lake::{Error, Result};
use ziplake_sort::{Chunk, Keyed, Sorter, pipelined};
use ziplake_table::{Side, TableFile, Validity, View, Zipper, origins};

use crate::refold::refold;
use crate::stream::{in_turn, read_rows};
use crate::{Extent, Filter, Sink};

/// The two states, which are also the sorter's two inputs.
const BEFORE: usize = 0;
const AFTER: usize = 1;

pub struct Diff<'a> {
    /// Before and after. They have the same files, and may be known at different times.
    pub views: [&'a View; 2],
    pub instants: [Instant; 2],
    /// A key is listed if its row before or after meets it.
    pub filter: Option<&'a Filter>,
    /// Whether the values before are given too.
    pub old_values: bool,
}

/// For each of the history's files by its index, the rows that a refold replaces.
type Replaced = BTreeMap<u32, RoaringBitmap>;

impl<'a> Diff<'a> {
    /// The source's columns and `_change`. With old values, then `_old_NAME` for each column that is not in the key.
    pub fn schema(&self) -> SchemaRef {
        let source = &self.zipper().source;
        let mut fields = source.to_vec();
        fields.push(Arc::new(Field::new("_change", DataType::Utf8, false)));
        let mut taken: HashSet<String> = fields.iter().map(|field| field.name().to_lowercase()).collect();
        for column in self.old_columns() {
            let mut name = format!("_old_{}", source[column].name());
            while !taken.insert(name.to_lowercase()) {
                name.push('_');
            }
            fields.push(Arc::new(Field::new(name, source[column].data_type().clone(), true)));
        }
        Arc::new(Schema::new(fields))
    }

    fn zipper(&self) -> &'a Zipper {
        self.views[BEFORE].zipper()
    }

    fn old_columns(&self) -> impl Iterator<Item = usize> {
        (0..self.zipper().source.len()).filter(|column| self.old_values && !self.zipper().rules.key.contains(column))
    }

    /// Gives `sorter` the versions that the refolds add to each state, and tells which stored rows they replace.
    fn sort_refolded(&self, sorter: &mut Sorter) -> Result<[Replaced; 2]> {
        let mut replaced = [Replaced::new(), Replaced::new()];
        let is_one_view = self.views[BEFORE].known_time() == self.views[AFTER].known_time();
        let groups: &[&[usize]] = if is_one_view { &[&[BEFORE, AFTER]] } else { &[&[BEFORE], &[AFTER]] };
        for &states in groups.iter().filter(|states| self.views[states[0]].needs_refold()) {
            for step in refold(self.views[states[0]], Extent::Pending)? {
                let step = self.views[BEFORE].reader.cancel.check().and(step)?;
                states.iter().for_each(|&state| step.add_removed_to(&mut replaced[state]));
                let rows = self.in_one_state(&step.added, |state, _| states.contains(&state))?;
                push(sorter, rows)?;
            }
        }
        Ok(replaced)
    }

    /// Gives `sorter` the stored rows that are in only one of the states.
    fn sort_stored(&self, sorter: &mut Sorter, replaced: &[Replaced; 2]) -> Result<()> {
        let (view, none) = (self.views[BEFORE], RoaringBitmap::new());
        let none = &none;
        let covers = |file: &&TableFile| self.instants.iter().any(|at| (file.first_start..file.span.1).contains(at));
        let batches = in_turn(view.files(Side::History).iter().filter(covers).collect(), |file| {
            let replaced = replaced.each_ref().map(|replaced| replaced.get(&file.index).unwrap_or(none));
            // At one instant, the states differ only in what their refolds replace.
            let chosen = (self.instants[BEFORE] == self.instants[AFTER]).then(|| replaced[BEFORE] ^ replaced[AFTER]);
            let is_needed = chosen.as_ref().is_none_or(|chosen| !chosen.is_empty());
            let batches = is_needed.then(|| read_rows(view, file, view.live_rows(file, chosen.as_ref())?));
            Ok(batches.transpose()?.into_iter().flatten().map(move |batch| {
                let batch = batch?;
                let origin = origins(&batch);
                self.in_one_state(&batch, |state, row| !replaced[state].contains(origin(row).row))
            }))
        });
        pipelined(batches, |rows| push(sorter, rows).map(|()| true))
    }

    /// For each state, the versions that are live in it and not in the other. `has` tells whether a state's history has
    /// a row at all.
    fn in_one_state(&self, versions: &RecordBatch, has: impl Fn(usize, usize) -> bool) -> Result<[Keyed; 2]> {
        let zipper = self.zipper();
        let Validity { starts, ends } = zipper.validity(versions)?;
        let flags = zipper.deleted_flag().map(|flag| versions.column(flag).as_boolean());
        let is_live = |state: usize, row: usize| {
            let is_valid = (starts[row]..ends[row]).contains(&self.instants[state]);
            is_valid && has(state, row) && !flags.is_some_and(|flags| flags.value(row))
        };
        let without_origins = versions.project(&(0..zipper.versions.fields().len()).collect_vec())?;
        let only = |state: usize, other: usize| -> Result<Keyed> {
            let chosen = BooleanBuffer::collect_bool(starts.len(), |row| is_live(state, row) && !is_live(other, row));
            let batch = filter_record_batch(&without_origins, &BooleanArray::from(chosen))?;
            Ok(Keyed { keys: Keys::of(&batch, &zipper.rules.key)?, batch })
        };
        Ok([only(BEFORE, AFTER)?, only(AFTER, BEFORE)?])
    }

    /// The changes of the keys in one chunk.
    fn compare(&self, mut chunk: Chunk, schema: &SchemaRef) -> Result<RecordBatch> {
        let (zipper, width) = (self.zipper(), self.zipper().source.len());
        let (before, after) = (chunk.unsorted(BEFORE, &zipper.versions)?, chunk.unsorted(AFTER, &zipper.versions)?);
        let (old_keys, new_keys) = (Keys::of(&before, &zipper.rules.key)?, Keys::of(&after, &zipper.rules.key)?);
        let matches = |rows: &RecordBatch| self.filter.map(|filter| filter.matches(rows)).transpose();
        let (old_matches, new_matches) = (matches(&before)?, matches(&after)?);
        let meets = |matches: &Option<BooleanArray>, row: Option<u32>| {
            row.is_some_and(|row| matches.as_ref().is_none_or(|matches| matches.value(row as usize)))
        };
        // The cells have the rows before, and then the rows after.
        let cells = Cells::new(&before.columns()[..width], &after.columns()[..width])?;
        let first_new = before.num_rows() as u32;

        let by_key = |&old: &u32, &new: &u32| Keys::compare(old_keys.get(old as usize), new_keys.get(new as usize));
        let (mut shown_rows, mut old_rows, mut changes) = (Vec::new(), Vec::new(), Vec::new());
        for pair in old_keys.order().into_iter().merge_join_by(new_keys.order(), by_key) {
            let (shown, change) = match pair {
                EitherOrBoth::Left(old) => (old, "delete"),
                EitherOrBoth::Right(new) => (first_new + new, "insert"),
                EitherOrBoth::Both(old, new) if cells.same(old, first_new + new, 0..width) => continue,
                EitherOrBoth::Both(_, new) => (first_new + new, "update"),
            };
            let (old, new) = pair.left_and_right();
            if meets(&old_matches, old) || meets(&new_matches, new) {
                shown_rows.push(shown);
                old_rows.push(old);
                changes.push(change);
            }
        }
        let (mut columns, old_rows) = (cells.take(&shown_rows)?, UInt32Array::from(old_rows));
        columns.push(Arc::new(StringArray::from(changes)));
        for column in self.old_columns() {
            // Even a null index must not point into an empty column.
            columns.push(match first_new {
                0 => arrow::array::new_null_array(before.column(column).data_type(), old_rows.len()),
                _ => take(before.column(column), &old_rows, None)?,
            });
        }
        Ok(RecordBatch::try_new(schema.clone(), columns)?)
    }
}

fn push(sorter: &mut Sorter, [before, after]: [Keyed; 2]) -> Result<()> {
    sorter.push(BEFORE, before)?;
    sorter.push(AFTER, after)
}

/// Gives `sink`, in key order, each key's values after, or for a delete its values before.
pub fn diff(diff: &Diff, sink: &mut Sink) -> Result<()> {
    let [before, after] = diff.views;
    if !before.is_same(after) {
        return Err(Error::Invalid(format!("a diff needs both views from one state of {}", before.zipper().name())));
    }
    let (mut sorter, schema) = (Sorter::new(before.reader.memory), diff.schema());
    let replaced = diff.sort_refolded(&mut sorter)?;
    diff.sort_stored(&mut sorter, &replaced)?;
    for chunk in sorter.chunks() {
        let changes = diff.compare(chunk?, &schema)?;
        if changes.num_rows() > 0 && sink(changes).is_break() {
            break;
        }
    }
    Ok(())
}
