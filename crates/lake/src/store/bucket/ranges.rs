//! Chooses the requests that fetch several ranges of one object.

use std::ops::Range;

use bytes::Bytes;
use itertools::Itertools;

/// Bytes that nobody wants cost less than another request, up to about this many.
const GAP: u64 = 128 << 10;
/// One connection is slow, so ranges are merged only up to this length, and a longer one comes in pieces.
pub(super) const PIECE: u64 = 8 << 20;

/// Spans such that each range that is not empty lies within one. Their starts and their ends ascend.
pub(super) fn merge(ranges: impl Iterator<Item = Range<u64>>) -> Vec<Range<u64>> {
    let join = |a: Range<u64>, b: Range<u64>| {
        let near = b.start <= a.end.saturating_add(GAP) && b.end - a.start <= PIECE;
        if near || b.end <= a.end { Ok(a.start..a.end.max(b.end)) } else { Err((a, b)) }
    };
    ranges.filter(|range| !range.is_empty()).sorted_by_key(|range| range.start).coalesce(join).collect()
}

/// One of the ranges that were merged, out of the spans' bytes.
pub(super) fn cut(spans: &[Range<u64>], fetched: &[Bytes], range: &Range<u64>) -> Bytes {
    if range.is_empty() {
        return Bytes::new();
    }
    let at = spans.partition_point(|span| span.end < range.end);
    fetched[at].slice((range.start - spans[at].start) as usize..(range.end - spans[at].start) as usize)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn near_ranges_share_a_request_and_far_or_long_ones_do_not() {
        let far = 10 + 2 * GAP + 1;
        let ranges = [far + 5..far + 9, 0..4, 7..7, 4 + GAP..10 + GAP, far..far + 2, far + 9..far + PIECE + 1];
        assert_eq!(merge(ranges.into_iter()), [0..10 + GAP, far..far + 9, far + 9..far + PIECE + 1]);
    }

    #[test]
    fn any_ranges_get_their_own_bytes() {
        let mut random = fastrand::Rng::with_seed(7);
        let mut file = vec![0; 3 * PIECE as usize];
        random.fill(&mut file);
        let file = Bytes::from(file);
        let slice = |range: &Range<u64>| file.slice(range.start as usize..range.end as usize);
        for _ in 0..300 {
            let range = |_| {
                let (start, scale) = (random.u64(..PIECE), random.u32(..=24));
                start..start + random.u64(..1 << scale)
            };
            let ranges = (0..12).map(range).collect_vec();
            let spans = merge(ranges.iter().cloned());
            let fetched = spans.iter().map(slice).collect_vec();
            assert!(ranges.iter().all(|range| cut(&spans, &fetched, range) == slice(range)), "{ranges:?}");
        }
    }
}
