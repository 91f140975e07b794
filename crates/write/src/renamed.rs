//! A column that the source has renamed. Messages show only that one column went and another came, so the table gets
//! both, with a warning. The user knows whether they are one, and then has them merged.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int32Builder, ListArray, ListBuilder, RecordBatch, make_comparator};
use arrow::compute::kernels::zip::zip;
use arrow::compute::{SortOptions, is_not_null};
use arrow::datatypes::Int32Type;
use chrono::{DateTime, SecondsFormat};
use itertools::Itertools;
use ziplake_formats::{ColumnsSeen, Replacement, some_of};
use ziplake_history::event::{EventColumn, Events, Kind, field_id, unchanged_element};
use ziplake_lake::{Error, Result};
use ziplake_table::Zipper;
use ziplake_wording::{operation, option};

use crate::destination::Destination;

/// More replacements than this in one input are no renames, but rows that leave out their nulls.
const MOST_WARNINGS: usize = 3;

/// One warning for each place in an input at which columns go and others come.
pub(crate) fn warnings(destination: &Destination, seen: &ColumnsSeen) -> Vec<String> {
    let (zipper, columns) = (&destination.zipper, &destination.zipper.source);
    let known = if destination.base.is_some() { columns.len() - destination.added_columns.len() } else { 0 };
    let names = |chosen: &[usize]| some_of(chosen.iter().map(|&column| columns[column].name().as_str()));
    let warning = |Replacement { gone, new }: Replacement| {
        let mut pairs = new.iter().cartesian_product(&gone).map(|(&new, &gone)| (&columns[gone], &columns[new]));
        let same_type = pairs.find(|(gone, new)| gone.data_type() == new.data_type());
        let (old_column, new_column) = same_type.unwrap_or((&columns[gone[0]], &columns[new[0]]));
        let rename = format!("{}={}", old_column.name(), new_column.name());
        format!(
            "the source's rows lost {} as they gained {}; if a column was renamed, a command such as {} merges the \
             two and corrects the history",
            names(&gone),
            names(&new),
            operation("alter", Some(&zipper.name().to_string()), &[("rename", &rename)])
        )
    };
    seen.replacements(known).into_iter().take(MOST_WARNINGS).map(warning).collect()
}

/// Makes events of a table with two columns into those of one where `new` stands in the place of `old`, for both.
pub(crate) struct Merge<'a> {
    pub before: &'a Zipper,
    pub after: &'a Zipper,
    /// Indices in the columns of `before`.
    pub old: usize,
    pub new: usize,
}

impl Merge<'_> {
    pub fn apply(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let (events, new_field) = (Events::of(batch)?, &self.before.source[self.new]);
        let new = batch.column(self.new);
        let old = ziplake_formats::convert(batch.column(self.old), new_field, self.before.rules.timezone).map_err(
            |cause| {
                self.refusal(&format!("{cause}; give them one type with {retype} first", retype = option("retype")))
            },
        )?;
        self.check_agreement(&old, new, &events)?;
        let merged = zip(&is_not_null(new)?, new, &old)?;

        let mut columns = batch.columns().to_vec();
        columns[EventColumn::Unchanged.index(&self.before.events)] = self.unchanged(events.unchanged, &merged);
        columns[self.old] = merged;
        columns.remove(self.new);
        Ok(RecordBatch::try_new(self.after.events.clone(), columns)?)
    }

    /// A merge cannot be undone, so it must lose no value.
    fn check_agreement(&self, old: &ArrayRef, new: &ArrayRef, events: &Events) -> Result<()> {
        let compare = make_comparator(old, new, SortOptions::default())?;
        // A change of key takes what it leaves out from the old key, which may be a last value under the old name.
        let differs = |&row: &usize| {
            old.is_valid(row)
                && new.is_valid(row)
                && compare(row, row).is_ne()
                && events.kind(row) != Some(Kind::KeyChange)
        };
        let Some(row) = (0..old.len()).find(differs) else { return Ok(()) };
        let time = DateTime::from_timestamp_micros(events.times.value(row)).unwrap_or_default();
        let time = time.to_rfc3339_opts(SecondsFormat::AutoSi, true);
        Err(self.refusal(&format!("an event of {time} has different values in them, so they are two columns")))
    }

    fn refusal(&self, cause: &str) -> Error {
        let [old, new] = [self.old, self.new].map(|column| self.before.source[column].name());
        Error::Invalid(format!("{} has both {old} and {new}, which cannot be merged: {cause}", self.before.name()))
    }

    /// `_event_unchanged` for the merged column's `values`.
    fn unchanged(&self, lists: &ListArray, values: &ArrayRef) -> ArrayRef {
        let ids = |zipper: &Zipper| zipper.source.iter().filter_map(|field| field_id(field)).collect_vec();
        let (old_id, new_id) = (ids(self.before)[self.old], ids(self.before)[self.new]);
        let ids = ids(self.after);
        let last = ids.iter().copied().max().unwrap_or_default();
        let mut builder = ListBuilder::new(Int32Builder::new()).with_field(unchanged_element());
        for (row, list) in lists.iter().enumerate() {
            builder.append_option(list.map(|list| {
                let listed = list.as_primitive::<Int32Type>().values().iter().copied().sorted_unstable().collect_vec();
                let above = listed.iter().filter(|&&id| id < 0).map(|id| id.saturating_neg()).min();
                let is_left_out = |id: i32| listed.binary_search(&id).is_ok() || above.is_some_and(|above| id > above);
                // The name that the source did not use is left out of a partial row, but null in a whole one.
                let is_merged_left_out = match above {
                    _ if values.is_valid(row) => false,
                    Some(_) => is_left_out(old_id) && is_left_out(new_id),
                    None => is_left_out(old_id) || is_left_out(new_id),
                };
                let left_out =
                    ids.iter().filter(|&&id| if id == new_id { is_merged_left_out } else { is_left_out(id) });
                left_out.copied().chain(above.map(|_| -last)).map(Some).collect_vec()
            }));
        }
        Arc::new(builder.finish())
    }
}
