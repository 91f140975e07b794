//! What must hold for a history's rows: the invariants of versions, and that they are the fold of the log.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use arrow::array::RecordBatch;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use itertools::Itertools;
use roaring::RoaringBitmap;
use ziplake_history::Keys;
use ziplake_lake::Result;
use ziplake_read::{Extent, refold, sort_by_key};
use ziplake_sort::Sorter;
use ziplake_table::{Side, Validity, View};

use crate::job::counted;

/// A sentence for each invariant that is broken.
pub(super) fn invariants(view: &View) -> Result<Vec<String>> {
    let (zipper, schema) = (view.zipper(), view.read_schema(Side::History));
    let mut sorter = Sorter::new(view.reader.memory);
    sort_by_key(view, &mut sorter, 0, view.files(Side::History).iter().collect())?;
    let (mut empty, mut overlapping, mut open_twice) = (0, 0, 0);
    for chunk in sorter.chunks() {
        let batch = chunk?.unsorted(0, &schema)?;
        let keys = Keys::of(&batch, &zipper.rules.key)?;
        let Validity { starts, ends } = zipper.validity(&batch)?;
        for rows in keys.groups(&keys.order()) {
            let spans = rows.iter().map(|&row| (starts[row as usize], ends[row as usize])).sorted().collect_vec();
            empty += spans.iter().filter(|(from, to)| from >= to).count();
            overlapping += spans.windows(2).filter(|pair| pair[0].1 > pair[1].0).count();
            open_twice += usize::from(spans.iter().filter(|(_, to)| *to == zipper.rules.open_end()).count() > 1);
        }
    }
    let counts = [
        (empty, "empty version", ""),
        (overlapping, "version", " overlapping the next"),
        (open_twice, "key", " with several open versions"),
    ];
    let broken = counts.into_iter().filter(|&(count, ..)| count > 0);
    Ok(broken.map(|(count, noun, how)| format!("the history has {}{how}", counted(count, noun))).collect())
}

/// Folding the whole log must change the history just as zipping what is pending would.
pub(super) fn against_log(view: &View) -> Result<Option<String>> {
    let (whole, pending) = (Difference::of(view, Extent::Everything)?, Difference::of(view, Extent::Pending)?);
    Ok((!whole.leaves_same_rows(&pending, view)?).then(|| {
        let (wrong, lacking) =
            (whole.rows_removed().abs_diff(pending.rows_removed()), whole.added.abs_diff(pending.added));
        let how = match (wrong, lacking) {
            (0, 0) => "a version that a pending event follows is wrong".to_owned(),
            _ => format!("it has {} too many, and lacks {lacking}", counted(wrong as usize, "row")),
        };
        format!("the history does not match the log: {how}")
    }))
}

/// What a refold would change, in bounded memory.
#[derive(Default)]
struct Difference {
    removed: BTreeMap<u32, RoaringBitmap>,
    added: usize,
    /// Of the added rows, in any order.
    digest: u64,
}

impl Difference {
    fn of(view: &View, extent: Extent) -> Result<Difference> {
        let mut all = Difference::default();
        for step in refold(view, extent)? {
            let step = step?;
            step.add_removed_to(&mut all.removed);
            all.added += step.added.num_rows();
            all.digest ^= digest(&step.added)?;
        }
        Ok(all)
    }

    /// One of them may remove a row and add it again, as a refold in windows of time does around a truncate.
    fn leaves_same_rows(&self, other: &Difference, view: &View) -> Result<bool> {
        if self.added as u64 + other.rows_removed() != other.added as u64 + self.rows_removed() {
            return Ok(false);
        }
        let (mut unmatched, none) = (self.digest ^ other.digest, RoaringBitmap::new());
        let columns = (0..view.zipper().versions.fields().len()).collect_vec();
        for file in view.files(Side::History) {
            let [own, others] = [self, other].map(|difference| difference.removed.get(&file.index).unwrap_or(&none));
            let removed_by_one = ziplake_table::ranges(own ^ others);
            if !removed_by_one.is_empty() {
                for rows in ziplake_read::read_rows(view, file, removed_by_one)? {
                    unmatched ^= digest(&rows?.project(&columns)?)?;
                }
            }
        }
        Ok(unmatched == 0)
    }

    fn rows_removed(&self) -> u64 {
        self.removed.values().map(RoaringBitmap::len).sum()
    }
}

fn digest(rows: &RecordBatch) -> Result<u64> {
    let (options, mut hashers) = (FormatOptions::new().with_null("\0"), vec![DefaultHasher::new(); rows.num_rows()]);
    for column in rows.columns() {
        let values = ArrayFormatter::try_new(column, &options)?;
        hashers.iter_mut().enumerate().for_each(|(row, hasher)| values.value(row).to_string().hash(hasher));
    }
    Ok(hashers.iter().fold(0, |all, hasher| all ^ hasher.finish()))
}
