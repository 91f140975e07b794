//! The sort keys that lay out the history's rows in the order of `ziplake.sort`.

use arrow::array::{ArrayRef, RecordBatch};
use itertools::Itertools;
use ziplake_history::Keys;
use ziplake_lake::Result;
use ziplake_table::{MOST_DIMENSIONS, Sort};

/// Turns rows into byte strings that sort in the wanted order.
pub(crate) struct Curve {
    /// One for each column of a z-order.
    scales: Option<Vec<Scale>>,
}

impl Curve {
    /// `sample` has just [`Sort::columns`], in that order, for some of the rows to be sorted.
    pub fn new(sort: &Sort, sample: &[RecordBatch]) -> Result<Curve> {
        let Sort::ZOrder(columns) = sort else { return Ok(Curve { scales: None }) };
        let scale = |column| {
            let parts: Vec<Keys> = sample.iter().map(|batch| Keys::of(batch, &[column])).try_collect()?;
            Ok(Scale::of(parts.iter().flat_map(Keys::iter).collect()))
        };
        Ok(Curve { scales: Some((0..columns.len()).map(scale).collect::<Result<_>>()?) })
    }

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
        Curve::new(sort, &[sample]).unwrap().keys(&columns).unwrap().order()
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
