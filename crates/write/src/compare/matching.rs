//! Walks the source's rows and the table's side by side, key by key.

use std::sync::Arc;

use arrow::array::{BooleanArray, RecordBatch};
use arrow::compute::nullif;
use arrow::datatypes::Schema;
use itertools::{EitherOrBoth, Itertools};
use ziplake_formats::some_of;
use ziplake_history::event::Op;
use ziplake_history::{Cells, Keys, OnDelete, key_text};
use ziplake_lake::Result;
use ziplake_sort::Keyed;
use ziplake_table::Zipper;

use super::changed_keys::ChangedKeys;
use super::comparison::Comparison;
use super::key_set::SortedKeys;

pub(super) struct Matching<'a> {
    pub zipper: &'a Zipper,
    pub changed: ChangedKeys,
    /// The keys of the source's bad records. None if they cannot be told, so that any key may be among them.
    pub unreadable: Option<SortedKeys>,
    pub comparison: Comparison,
}

/// What is wrong with one key. Rows are counted within their own side.
enum Difference {
    Missing { source: u32 },
    Extra { table: u32 },
    Different { source: u32, table: u32 },
}

/// Both sides' rows in one range of keys, each in key order.
struct Sides {
    source: Keyed,
    table: Keyed,
    /// The source's rows, then the table's.
    cells: Cells,
}

impl Sides {
    fn table_cell_row(&self, row: u32) -> u32 {
        self.source.keys.len() as u32 + row
    }

    fn agree(&self, source: u32, table: u32, columns: impl Iterator<Item = usize>) -> bool {
        self.cells.same(source, self.table_cell_row(table), columns)
    }

    /// Of several source rows with one key, the last mends it.
    fn difference(&self, rows: EitherOrBoth<&[u32], u32>) -> Option<Difference> {
        match rows {
            EitherOrBoth::Left(sources) => Some(Difference::Missing { source: *sources.last()? }),
            EitherOrBoth::Right(table) => Some(Difference::Extra { table }),
            EitherOrBoth::Both(sources, table) => {
                let agrees = sources.iter().any(|&source| self.agree(source, table, 0..self.cells.width()));
                (!agrees).then_some(Difference::Different { source: *sources.last()?, table })
            }
        }
    }

    fn key(&self, difference: &Difference) -> &[u8] {
        match *difference {
            Difference::Missing { source } | Difference::Different { source, .. } => {
                self.source.keys.get(source as usize)
            }
            Difference::Extra { table } => self.table.keys.get(table as usize),
        }
    }

    fn describe(&self, difference: &Difference, zipper: &Zipper) -> String {
        let key = |side: &Keyed, row| key_text(&side.batch, &zipper.rules.key, row);
        match *difference {
            Difference::Missing { source } => format!("key {} is missing from the table", key(&self.source, source)),
            Difference::Extra { table } => format!("key {} is not in the source", key(&self.table, table)),
            Difference::Different { source, table } => {
                let columns =
                    (0..self.cells.width()).filter(|&column| !self.agree(source, table, [column].into_iter()));
                let names = some_of(columns.map(|column| zipper.source[column].name().as_str()));
                format!("key {} differs in {names}", key(&self.source, source))
            }
        }
    }
}

impl Matching<'_> {
    /// Takes each side's rows in the next range of keys, in order.
    pub fn compare(&mut self, source: Option<Keyed>, table: Option<Keyed>) -> Result<()> {
        let (source, table) = (self.or_empty(source)?, self.or_empty(table)?);
        let sides = Sides { cells: Cells::new(source.batch.columns(), table.batch.columns())?, source, table };
        let source_rows = (0..sides.source.keys.len() as u32).collect_vec();
        let by_key = |sources: &&[u32], &table: &u32| {
            Keys::compare(sides.source.keys.get(sources[0] as usize), sides.table.keys.get(table as usize))
        };
        let mut mends = Vec::new();
        for rows in sides.source.keys.groups(&source_rows).merge_join_by(0..sides.table.keys.len() as u32, by_key) {
            self.comparison.duplicates += rows.as_ref().left().map_or(0, |sources| sources.len() as u64 - 1);
            if let Some(difference) = sides.difference(rows) {
                mends.extend(self.count(&sides, &difference)?);
            }
        }
        self.keep(&sides, mends)
    }

    fn or_empty(&self, rows: Option<Keyed>) -> Result<Keyed> {
        if let Some(rows) = rows {
            return Ok(rows);
        }
        let batch = RecordBatch::new_empty(Arc::new(Schema::new(self.zipper.source.clone())));
        Ok(Keyed { keys: Keys::of(&batch, &self.zipper.rules.key)?, batch })
    }

    /// Gives the row of the cells and the op that mend the difference, unless it is excused.
    fn count(&mut self, sides: &Sides, difference: &Difference) -> Result<Option<(u32, Op)>> {
        let (key, found) = (sides.key(difference), &mut self.comparison);
        let is_extra = matches!(difference, Difference::Extra { .. });
        let mut may_be_unreadable = || self.unreadable.as_mut().map_or(Ok(true), |keys| keys.contains(key));
        if is_extra && (self.zipper.rules.on_delete == OnDelete::Ignore || may_be_unreadable()?) {
            return Ok(None);
        }
        if self.changed.contains(key)? {
            found.changed_meanwhile += 1;
            return Ok(None);
        }
        found.add_example(|| sides.describe(difference, self.zipper));
        let (count, mend) = match *difference {
            Difference::Missing { source } => (&mut found.missing, (source, Op::Upsert)),
            Difference::Different { source, .. } => (&mut found.different, (source, Op::Upsert)),
            Difference::Extra { table } => (&mut found.extra, (sides.table_cell_row(table), Op::Delete)),
        };
        *count += 1;
        Ok(Some(mend))
    }

    fn keep(&mut self, sides: &Sides, mends: Vec<(u32, Op)>) -> Result<()> {
        if mends.is_empty() {
            return Ok(());
        }
        let (rows, ops): (Vec<u32>, Vec<Op>) = mends.into_iter().unzip();
        let is_delete: BooleanArray = ops.iter().map(|&op| Some(op == Op::Delete)).collect();
        let mut values = sides.cells.take(&rows)?;
        // A delete holds its key alone.
        for (column, values) in values.iter_mut().enumerate() {
            if !self.zipper.rules.key.contains(&column) {
                *values = nullif(values, &is_delete)?;
            }
        }
        self.comparison.add_mends(self.zipper, values, ops)
    }
}
