//! `ziplake.sort`: the order in which compaction lays out the history's rows.

use arrow::array::{ArrayRef, RecordBatch};
use itertools::Itertools;
use twox_hash::XxHash3_64;
use ziplake_history::Keys;
use ziplake_history::event::field_id;
use ziplake_lake::{Error, Result};
use ziplake_query::{Zipper, property};

use crate::index::ordered_column;

pub const SORT: &str = "ziplake.sort";
/// Ranks have 16 bits, so that those of this many columns fill a `u128`.
const MOST_DIMENSIONS: usize = 8;

/// Columns are indices among the history's.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Sort {
    Key,
    Columns(Vec<usize>),
    ZOrder(Vec<usize>),
}

impl Sort {
    pub fn of(zipper: &Zipper) -> Result<Sort> {
        let text = zipper.history.text(SORT).unwrap_or_default().trim();
        let invalid = |why: &str| Error::Invalid(format!("{SORT} cannot be {text:?}: {why}"));
        let (zorder, names) = match text.split_once('(') {
            Some((word, rest)) if word.trim().eq_ignore_ascii_case("zorder") => {
                (true, rest.strip_suffix(')').ok_or_else(|| invalid("it lacks a closing bracket"))?)
            }
            _ => (false, text),
        };
        let columns: Vec<usize> = property::list(Some(names))
            .map(|name| ordered_column(zipper, SORT, name))
            .try_collect()
            .map_err(|why| Error::Invalid(format!("{why}; write a sort order as a,b or as zorder(a,b)")))?;
        match columns.len() {
            _ if !columns.iter().all_unique() => Err(invalid("it names a column twice")),
            count if zorder && !(1..=MOST_DIMENSIONS).contains(&count) => {
                Err(invalid(&format!("a z-order takes 1 to {MOST_DIMENSIONS} columns")))
            }
            2.. if zorder => Ok(Sort::ZOrder(columns)),
            _ if zipper.rules.key.starts_with(&columns) => Ok(Sort::Key),
            _ => Ok(Sort::Columns(columns)),
        }
    }

    /// None for the key's order.
    pub fn columns(&self) -> &[usize] {
        match self {
            Sort::Key => &[],
            Sort::Columns(columns) | Sort::ZOrder(columns) => columns,
        }
    }

    /// Goes into the names of the files in this order, so it is the same in every release, and after a rename.
    pub fn fingerprint(&self, zipper: &Zipper) -> u32 {
        let ids = self.columns().iter().filter_map(|&column| field_id(zipper.versions.field(column))).join(",");
        let kind = if matches!(self, Sort::ZOrder(_)) { "zorder" } else { "sort" };
        XxHash3_64::oneshot(format!("{kind}({ids})").as_bytes()) as u32
    }

    /// `sample` has just [`Sort::columns`], in that order, for some of the rows to be sorted.
    pub fn curve(&self, sample: &[RecordBatch]) -> Result<Curve> {
        let Sort::ZOrder(columns) = self else { return Ok(Curve { scales: None }) };
        let scale = |column| {
            let parts: Vec<Keys> = sample.iter().map(|batch| Keys::of(batch, &[column])).try_collect()?;
            Ok(Scale::of(parts.iter().flat_map(Keys::iter).collect()))
        };
        Ok(Curve { scales: Some((0..columns.len()).map(scale).collect::<Result<_>>()?) })
    }
}

/// Turns rows into byte strings that sort in the wanted order.
pub struct Curve {
    /// One for each column of a z-order.
    scales: Option<Vec<Scale>>,
}

impl Curve {
    /// `columns` are those of [`Sort::columns`]. Nulls come first.
    pub fn keys(&self, columns: &[ArrayRef]) -> Result<Keys> {
        let values: Vec<Keys> =
            columns.iter().map(|column| Keys::encode(std::slice::from_ref(column))).try_collect()?;
        let rows = 0..values.first().map_or(0, Keys::len);
        let Some(scales) = &self.scales else {
            let marked = |row| {
                let parts = values.iter().map(|values| values.get(row));
                parts
                    .flat_map(|value| [u8::from(!value.is_empty())].into_iter().chain(value.iter().copied()))
                    .collect_vec()
            };
            return Ok(rows.map(marked).collect());
        };
        let interleaved = |row| {
            let mut ranks = [0; MOST_DIMENSIONS];
            ranks
                .iter_mut()
                .zip(scales)
                .zip(&values)
                .for_each(|((rank, scale), values)| *rank = scale.rank(values.get(row)));
            let mut key = 0u128;
            for bit in (0..16).rev() {
                key = ranks.iter().take(scales.len()).fold(key, |key, rank| key << 1 | u128::from(rank >> bit & 1));
            }
            // To the front, where a sort compares first.
            key.rotate_right(16 * scales.len() as u32).to_be_bytes()
        };
        Ok(rows.map(interleaved).collect())
    }
}

/// Where values lie among those of a sample, from 0 to 65,535. Each bit of such a rank halves the rows, whatever the
/// type and the spread of the values; the values' own bits would mostly be equal.
struct Scale {
    /// The sample's distinct values, ascending.
    values: Keys,
    /// How much of the sample lies before each of them, and at the end its size.
    before: Vec<u64>,
}

impl Scale {
    fn of(mut sample: Vec<&[u8]>) -> Scale {
        sample.sort_unstable();
        let starts = (0..sample.len()).filter(|&row| row == 0 || sample[row - 1] != sample[row]).collect_vec();
        let values = starts.iter().map(|&row| sample[row]).collect();
        Scale { values, before: starts.into_iter().chain([sample.len()]).map(|row| row as u64).collect() }
    }

    /// A frequent value stands in the middle of its share, so that it falls on the side that most of its rows are on.
    fn rank(&self, value: &[u8]) -> u16 {
        let equal = self.values.find(value, self.values.len() / 2);
        let twice_the_middle = self.before[equal.start] + self.before[equal.end];
        ((twice_the_middle << 16) / (2 * self.before[self.values.len()] + 1)) as u16
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{Int64Array, StringArray};

    use super::*;

    fn order(sort: &Sort, columns: [ArrayRef; 2]) -> Vec<u32> {
        let sample = RecordBatch::try_from_iter(["a", "b"].into_iter().zip(columns.clone())).unwrap();
        sort.curve(&[sample]).unwrap().keys(&columns).unwrap().order()
    }

    #[test]
    fn a_null_sorts_first_within_its_own_column() {
        let first = StringArray::from(vec![Some("b"), Some("b"), None, None, Some("")]);
        let second = Int64Array::from(vec![Some(1), None, Some(2), Some(1), Some(0)]);
        assert_eq!(order(&Sort::Columns(vec![0, 1]), [Arc::new(first), Arc::new(second)]), [3, 2, 4, 1, 0]);
    }

    #[test]
    fn skewed_numbers_and_strings_with_one_prefix_cluster_alike() {
        let name = |row: u32| (row / 16 > 0).then(|| format!("a long shared prefix {:02}", row / 16));
        let (names, powers): (StringArray, Int64Array) =
            ((0..256).map(name).collect(), (0..256).map(|row| 10i64.pow(row % 16)).collect());
        for file in order(&Sort::ZOrder(vec![0, 1]), [Arc::new(names), Arc::new(powers)]).chunks(16) {
            assert_eq!(file.iter().map(|row| row / 16).unique().count(), 4);
            assert_eq!(file.iter().map(|row| row % 16).unique().count(), 4);
        }
    }

    #[test]
    fn values_beyond_the_sample_rank_at_its_ends() {
        let scale = Scale::of(vec![b"b", b"c", b"b"]);
        assert!([b"a", b"b", b"c", b"d"].map(|value| scale.rank(value)).is_sorted_by(|a, b| a < b));
        assert_eq!(Scale::of(Vec::new()).rank(b"a"), 0);
    }
}
