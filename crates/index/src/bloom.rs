//! Bloom filters. Stored as the number of hashes (4 bytes), then the bits in words of 8 bytes, all little-endian.

use fastbloom::BloomFilter;
use twox_hash::XxHash3_64;

use crate::{Blob, Damaged, Kind, Result};

/// About one false positive in 400, so that a lookup over some hundred files still opens hardly any in vain. The filter
/// is sparser than that rate needs: most absent values then fail at their first bit, for one miss of the CPU's cache.
const BITS_PER_VALUE: usize = 16;
const HASHES: u32 = 4;

/// The hash that filters are fed: XXH3, which is the same on every machine and in every release.
pub fn hash(value: &[u8]) -> u64 {
    XxHash3_64::oneshot(value)
}

pub struct Bloom(BloomFilter);

impl Bloom {
    pub fn with_capacity(values: usize) -> Bloom {
        Bloom::from_words(vec![0; (values * BITS_PER_VALUE).div_ceil(64).max(8)], HASHES)
    }

    fn from_words(words: Vec<u64>, hashes: u32) -> Bloom {
        Bloom(BloomFilter::from_vec(words).seed(&0).hashes(hashes))
    }

    pub fn insert(&mut self, hash: u64) {
        self.0.insert_hash(hash);
    }

    #[inline]
    pub fn may_contain(&self, hash: u64) -> bool {
        self.0.contains_hash(hash)
    }

    pub fn memory(&self) -> usize {
        self.0.num_bits() / 8
    }
}

impl Blob for Bloom {
    const KIND: Kind = Kind::Bloom;

    fn to_bytes(&self) -> Vec<u8> {
        self.0.num_hashes().to_le_bytes().into_iter().chain(self.0.iter().flat_map(u64::to_le_bytes)).collect()
    }

    fn from_bytes(bytes: &[u8]) -> Result<Bloom> {
        match bytes.split_first_chunk().map(|(hashes, bits)| (u32::from_le_bytes(*hashes), bits.as_chunks())) {
            Some((hashes @ 1..=32, (words @ [_, ..], []))) => {
                Ok(Bloom::from_words(words.iter().map(|word| u64::from_le_bytes(*word)).collect(), hashes))
            }
            _ => Err(Damaged("not a bloom filter")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn filter(values: std::ops::Range<u64>) -> Bloom {
        let mut bloom = Bloom::with_capacity(values.clone().count());
        values.for_each(|value| bloom.insert(hash(&value.to_be_bytes())));
        bloom
    }

    #[test]
    fn the_stored_bytes_never_change() {
        let bytes: String = filter(0..3).to_bytes().iter().map(|byte| format!("{byte:02x}")).collect();
        let golden = "0400000010002008000000000000000000000010000000000000000000000000000000000000000000002000\
                      000000000004000800500000000000000002004040000000";
        assert_eq!(bytes, golden);
    }

    #[test]
    fn it_finds_all_that_it_holds_and_little_else() {
        let bloom = Bloom::from_bytes(&filter(0..10_000).to_bytes()).unwrap();
        let found = |values: std::ops::Range<u64>| values.filter(|v| bloom.may_contain(hash(&v.to_be_bytes()))).count();
        assert_eq!(found(0..10_000), 10_000);
        assert!(found(10_000..110_000) < 500);
    }
}
