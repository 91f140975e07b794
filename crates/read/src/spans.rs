//! A hash table from a key and an instant to the version that is valid then.
//!
//! A table of millions of versions is far larger than the processor's caches, so both building and probing are arranged
//! around their misses. It is built in shards, each small enough to stay in a cache; and it is probed in steps that each
//! go over many keys, so that their loads are under way together.

use std::hint::black_box;

use rayon::prelude::*;
use ziplake_history::{Instant, Keys};
use ziplake_table::Validity;

/// A batch, and a row there.
pub(crate) type Place = (u32, u32);

/// About so many versions make a shard.
const SHARD_SPANS: usize = 16_384;
const PROBES_PER_STEP: usize = 128;
/// A larger one is searched by halves.
const SMALL_BUCKET: usize = 8;
/// Fewer versions or probes than this are not worth another thread.
const TASK_ROWS: usize = 32_768;

#[derive(Clone, Copy, Default)]
pub(crate) struct Span {
    hash: u64,
    start: Instant,
    end: Instant,
    place: Place,
}

pub(crate) struct Spans {
    /// Chosen by the first bits of a hash.
    shards: Vec<Shard>,
    shard_bits: u32,
    /// For each batch. None if all keys have eight bytes, since their hashes then tell them apart.
    keys: Option<Vec<Keys>>,
}

struct Shard {
    /// Where each bucket's spans start, and then where the last one's end. The next bits of a hash choose the bucket.
    firsts: Vec<u32>,
    bucket_bits: u32,
    /// By hash, key and end.
    spans: Vec<Span>,
}

/// An odd factor loses nothing of eight bytes, and spreads numbers that follow one another over the first bits.
#[inline]
fn hash(key: &[u8]) -> u64 {
    match <[u8; 8]>::try_from(key) {
        Ok(bytes) => u64::from_be_bytes(bytes).wrapping_mul(0x9E37_79B9_7F4A_7C15),
        Err(_) => ziplake_index::hash(key),
    }
}

#[inline]
fn first_bits(hash: u64, bits: u32) -> usize {
    hash.checked_shr(64 - bits).unwrap_or(0) as usize
}

/// Orders `spans` by group in one pass, and gives where each group starts and then where the last one ends.
fn grouped(
    spans: impl Iterator<Item = Span> + Clone,
    groups: usize,
    group: impl Fn(&Span) -> usize,
) -> (Vec<Span>, Vec<u32>) {
    let mut firsts = vec![0_u32; groups + 2];
    spans.clone().for_each(|span| firsts[group(&span) + 2] += 1);
    (2..groups + 2).for_each(|at| firsts[at] += firsts[at - 1]);
    let mut ordered = vec![Span::default(); firsts[groups + 1] as usize];
    spans.for_each(|span| {
        let next = &mut firsts[group(&span) + 1];
        ordered[*next as usize] = span;
        *next += 1;
    });
    firsts.pop();
    (ordered, firsts)
}

impl Spans {
    /// From the keys and the times of each batch's versions.
    pub fn new(batches: Vec<(Keys, Validity)>) -> Spans {
        let count: usize = batches.iter().map(|(keys, _)| keys.len()).sum();
        let shard_bits = count.div_ceil(SHARD_SPANS).next_power_of_two().ilog2();
        let in_shards = |(batch, (keys, times)): (usize, &(Keys, Validity))| {
            let span = |row: usize| Span {
                hash: hash(keys.get(row)),
                start: times.starts[row],
                end: times.ends[row],
                place: (batch as u32, row as u32),
            };
            grouped((0..keys.len()).map(span), 1 << shard_bits, |span| first_bits(span.hash, shard_bits))
        };
        let is_large = count > TASK_ROWS;
        let by_batch: Vec<_> = match is_large {
            true => batches.par_iter().enumerate().with_max_len(1).map(in_shards).collect(),
            false => batches.iter().enumerate().map(in_shards).collect(),
        };

        let keys: Vec<Keys> = batches.into_iter().map(|(keys, _)| keys).collect();
        let is_eight = |keys: &Keys| keys.array().offsets().lengths().fold(true, |all, length| all & (length == 8));
        let are_all_eight = keys.iter().all(is_eight);
        let mut table = Spans { shards: Vec::new(), shard_bits, keys: (!are_all_eight).then_some(keys) };
        let shard = |shard: usize| {
            let own = by_batch.iter().map(|(spans, firsts)| &spans[firsts[shard] as usize..firsts[shard + 1] as usize]);
            let bucket_bits = own.clone().map(<[Span]>::len).sum::<usize>().max(1).ilog2();
            let bucket = |span: &Span| first_bits(span.hash << shard_bits, bucket_bits);
            let (mut spans, firsts) = grouped(own.flatten().copied(), 1 << bucket_bits, bucket);
            for bucket in firsts.windows(2).filter(|bucket| bucket[1] - bucket[0] > 1) {
                spans[bucket[0] as usize..bucket[1] as usize]
                    .sort_unstable_by_key(|span| (span.hash, table.key(span), span.end));
            }
            Shard { firsts, bucket_bits, spans }
        };
        table.shards = match is_large {
            true => (0..1 << shard_bits).into_par_iter().map(shard).collect(),
            false => (0..1 << shard_bits).map(shard).collect(),
        };
        table
    }

    /// None where the hash stands for it.
    #[inline]
    fn key(&self, span: &Span) -> Option<&[u8]> {
        self.keys.as_ref().map(|keys| keys[span.place.0 as usize].get(span.place.1 as usize))
    }

    /// For each key, the version at the instant beside it.
    pub fn find(&self, probes: &Keys, at: &[Option<Instant>]) -> Vec<Option<Place>> {
        let mut found = vec![None; probes.len()];
        let step =
            |(step, found): (usize, &mut [Option<Place>])| self.find_some(probes, at, step * PROBES_PER_STEP, found);
        if probes.len() > TASK_ROWS {
            found.par_chunks_mut(PROBES_PER_STEP).enumerate().for_each(step);
        } else {
            found.chunks_mut(PROBES_PER_STEP).enumerate().for_each(step);
        }
        found
    }

    fn find_some(&self, probes: &Keys, at: &[Option<Instant>], first: usize, found: &mut [Option<Place>]) {
        // The loops that wait for memory do nothing else, so that the processor gets far ahead in them.
        let mut places: [(u64, &[Span], &[u32; 2]); PROBES_PER_STEP] = [(0, &[], &[0, 0]); PROBES_PER_STEP];
        for (place, probe) in places.iter_mut().zip(first..first + found.len()) {
            let hash = hash(probes.get(probe));
            let shard = &self.shards[first_bits(hash, self.shard_bits)];
            let bounds = shard.firsts[first_bits(hash << self.shard_bits, shard.bucket_bits)..].first_chunk();
            *place = (hash, &shard.spans, bounds.unwrap_or(&[0, 0]));
        }
        black_box(places.iter().fold(0, |all, (.., bounds)| all ^ bounds[0]));
        let buckets = places.map(|(hash, spans, &[start, end])| (hash, &spans[start as usize..end as usize]));
        let ends = buckets.iter().filter_map(|(_, spans)| Some(spans.first()?.hash ^ u64::from(spans.last()?.place.0)));
        black_box(ends.fold(0, |all, one| all ^ one));

        for ((found, &(hash, spans)), probe) in found.iter_mut().zip(&buckets).zip(first..) {
            let key = probes.get(probe);
            let Some(at) = at[probe].filter(|_| self.keys.is_some() || key.len() == 8) else { continue };
            *found = self.find_in(spans, hash, self.keys.as_ref().map(|_| key), at);
        }
    }

    #[inline]
    fn find_in(&self, bucket: &[Span], hash: u64, key: Option<&[u8]>, at: Instant) -> Option<Place> {
        if key.is_none() && bucket.len() <= SMALL_BUCKET {
            // Without a branch for each span, which would mostly be guessed wrong.
            let is_valid = |span: &Span| (span.hash == hash) & (span.start <= at) & (at < span.end);
            let number = bucket
                .iter()
                .zip(1..)
                .fold(0, |found, (span, number)| (usize::from(is_valid(span)) * number).max(found));
            return bucket.get(number.wrapping_sub(1)).map(|span| span.place);
        }
        let ended = bucket.partition_point(|span| (span.hash, self.key(span), span.end) <= (hash, key, at));
        let valid = bucket.get(ended).filter(|span| span.hash == hash && span.start <= at && self.key(span) == key);
        valid.map(|span| span.place)
    }
}
