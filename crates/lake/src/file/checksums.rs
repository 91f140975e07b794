//! Checksums over every byte of the Parquet files that ziplake writes, so that damage is an error and never a wrong
//! answer. The Parquet library writes none, and Parquet's own would not cover the footer and page index.
//!
//! After the row groups stands a table with four bytes for each block of them, which other engines pass over. An entry
//! in the footer names the file, says where the table starts, and holds a hash of everything from there on.

use std::ops::Range;

use bytes::Bytes;
use parquet::file::metadata::{KeyValue, ParquetMetaData};
use twox_hash::XxHash3_64;

use super::Role;
use crate::store::file_name;
use crate::{Error, Result};

const KEY: &str = "ziplake.checksums";
const BLOCK: usize = 4 << 10;
const HASH_DIGITS: usize = 16;

fn sum(block: &[u8]) -> [u8; 4] {
    (XxHash3_64::oneshot(block) as u32).to_le_bytes()
}

/// The entry's value, up to the hash.
fn lead(path: &str, start: u64) -> String {
    format!("{} {start} ", file_name(path))
}

/// Where the hash stands in the end of a file, and what it should be: that of the bytes before and after it.
fn hash(tail: &[u8], lead: &str) -> Option<(Range<usize>, String)> {
    let start = memchr::memmem::rfind(tail, lead.as_bytes())? + lead.len();
    let hash = XxHash3_64::oneshot_with_seed(XxHash3_64::oneshot(&tail[..start]), tail.get(start + HASH_DIGITS..)?);
    Some((start..start + HASH_DIGITS, format!("{hash:016x}")))
}

/// Sums a file as it is written.
#[derive(Default)]
pub(super) struct Summer {
    table: Vec<u8>,
    /// The start of the next block.
    rest: Vec<u8>,
    bytes: u64,
}

impl Summer {
    pub fn add(&mut self, bytes: &[u8]) {
        self.bytes += bytes.len() as u64;
        let (first, bytes) = bytes.split_at(bytes.len().min(BLOCK - self.rest.len()));
        self.rest.extend_from_slice(first);
        if self.rest.len() == BLOCK {
            let (blocks, rest) = bytes.as_chunks::<BLOCK>();
            self.table.extend(sum(&self.rest));
            self.table.extend(blocks.iter().flat_map(|block| sum(block)));
            self.rest = rest.to_vec();
        }
    }

    /// The table, and the footer's entry with room for the hash.
    pub fn table(&self, path: &str) -> (Vec<u8>, KeyValue) {
        let table = self.table.iter().copied().chain(self.rest.chunks(BLOCK).flat_map(sum)).collect();
        (table, KeyValue::new(KEY.to_owned(), lead(path, self.bytes) + &"0".repeat(HASH_DIGITS)))
    }

    /// Puts the hash into `tail`, which is the file from the table on.
    pub fn sign(&self, path: &str, tail: &mut [u8]) {
        if let Some((place, hash)) = hash(tail, &lead(path, self.bytes)) {
            tail[place].copy_from_slice(hash.as_bytes());
        }
    }
}

pub(super) struct Checksums {
    table: Vec<[u8; 4]>,
    /// Where the summed bytes end.
    end: u64,
}

impl Checksums {
    /// Where the table starts, if the file has one. `tail` holds the footer, which is not safe to parse unchecked.
    pub fn start(path: &str, tail: &[u8]) -> Option<u64> {
        let name = format!("{} ", file_name(path));
        let rest = &tail[memchr::memmem::rfind(tail, name.as_bytes())? + name.len()..];
        str::from_utf8(rest.split(|&byte| byte == b' ').next()?).ok()?.parse().ok()
    }

    /// Refuses a file of ours that has the entry of another. A tool that copies entries gives the copy its own name.
    pub fn check_absent(path: &str, footer: &ParquetMetaData) -> Result<()> {
        let has_entry = footer.file_metadata().key_value_metadata().into_iter().flatten().any(|entry| entry.key == KEY);
        let name = file_name(path);
        match has_entry && (Role::of_name(name) != Role::Foreign || name.starts_with("deletes-")) {
            true => Err(Error::damaged(path, "its footer is that of another file")),
            false => Ok(()),
        }
    }

    /// Checks `tail`, which is the file from `start` on.
    pub fn of(path: &str, start: u64, tail: &[u8]) -> Result<Checksums> {
        let sound = hash(tail, &lead(path, start)).is_some_and(|(place, hash)| tail[place] == *hash.as_bytes());
        match tail.as_chunks().0.get(..start.div_ceil(BLOCK as u64) as usize) {
            Some(table) if sound => Ok(Checksums { table: table.to_vec(), end: start }),
            _ => Err(Error::damaged(path, "its footer does not match its checksum")),
        }
    }

    /// The bytes from here on were checked as the file was opened.
    pub fn end(&self) -> u64 {
        self.end
    }

    pub fn memory(&self) -> usize {
        self.table.len() * 4
    }

    /// The whole blocks that hold `range`.
    pub fn blocks(&self, range: &Range<u64>) -> Range<u64> {
        range.start - range.start % BLOCK as u64..range.end.next_multiple_of(BLOCK as u64).min(self.end).max(range.end)
    }

    /// Checks the bytes of [`Checksums::blocks`], and returns those of `range`.
    pub fn check(&self, path: &str, range: &Range<u64>, blocks: Bytes) -> Result<Bytes> {
        let (first, skipped) = (range.start as usize / BLOCK, range.start as usize % BLOCK);
        match blocks.chunks(BLOCK).zip(first..).find(|&(block, at)| self.table.get(at) != Some(&sum(block))) {
            None => Ok(blocks.slice(skipped..skipped + (range.end - range.start) as usize)),
            Some((_, at)) => Err(Error::damaged(path, format!("it fails its checksum from byte {}", at * BLOCK))),
        }
    }
}
