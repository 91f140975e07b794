//! The sorting and searching that [`Keys`](crate::Keys) rests on.

use std::ops::Range;

/// By the first of each pair.
pub(crate) fn sort_stably(pairs: &mut Vec<(u64, u32)>) {
    const DIGIT: u32 = 11;
    let runs = 1 + pairs.windows(2).filter(|two| two[0].0 > two[1].0).count();
    let varying = pairs.iter().fold(0, |bits, pair| bits | pair.0 ^ pairs[0].0);
    let digits = (u64::BITS - varying.leading_zeros()).div_ceil(DIGIT);
    // The library's sort merges the runs that it finds, with a pass for each halving of their number.
    if runs.ilog2() <= digits || pairs.len() < 1 << DIGIT {
        return pairs.sort_by_key(|pair| pair.0);
    }
    let mut spare = vec![(0, 0); pairs.len()];
    for shift in (0..digits).map(|digit| digit * DIGIT) {
        let (digit, mut places) = (|pair: &(u64, u32)| (pair.0 >> shift) as usize % (1 << DIGIT), [0; 1 << DIGIT]);
        pairs.iter().for_each(|pair| places[digit(pair)] += 1);
        places.iter_mut().fold(0, |start, place| start + std::mem::replace(place, start));
        for pair in pairs.iter() {
            spare[places[digit(pair)]] = *pair;
            places[digit(pair)] += 1;
        }
        std::mem::swap(pairs, &mut spare);
    }
}

/// The first of `places` that is not `before`.
#[inline]
pub(crate) fn bisect(places: Range<usize>, before: impl Fn(usize) -> bool) -> usize {
    let (mut low, mut high) = (places.start, places.end);
    while low < high {
        let middle = (low + high) / 2;
        if before(middle) { low = middle + 1 } else { high = middle }
    }
    low
}

/// As [`bisect`], for an answer that is likely near the start.
#[inline]
pub(crate) fn leap(places: Range<usize>, before: impl Fn(usize) -> bool) -> usize {
    let (mut low, mut step) = (places.start, 1);
    while low + step <= places.end && before(low + step - 1) {
        (low, step) = (low + step, step * 4);
    }
    bisect(low..places.end.min(low + step - 1), before)
}
