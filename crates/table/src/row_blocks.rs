//! A page's rows in key order, in small packed blocks, with an index that stays in memory.
//!
//! An entry of a block is the lengths of its key and its values and its row in the page, each in 4 bytes, and then the
//! key and the values. Nothing but the process that wrote a block reads it.

use std::io;

use arrow::row::Rows;
use twox_hash::XxHash3_64;
use ziplake_history::Keys;

/// Before it is packed. A lookup unpacks one, and the index has an entry for each.
const BLOCK_BYTES: usize = 4 << 10;

pub(crate) struct Blocks {
    last_keys: Keys,
    /// Of each block, its end and its checksum.
    ends: Vec<(u32, u32)>,
}

fn checksum(block: &[u8]) -> u32 {
    XxHash3_64::oneshot(block) as u32
}

/// The bytes to store, and their index.
pub(crate) fn encode(keys: &Keys, values: &Rows) -> io::Result<(Vec<u8>, Blocks)> {
    let (mut packed, mut block, mut last_keys, mut ends) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    let (order, mut packer) = (keys.order(), snap::raw::Encoder::new());
    for (place, &row) in order.iter().enumerate() {
        let (key, values) = (keys.get(row as usize), values.row(row as usize).data());
        block.extend([key.len() as u32, values.len() as u32, row].into_iter().flat_map(u32::to_le_bytes));
        block.extend_from_slice(key);
        block.extend_from_slice(values);
        if block.len() >= BLOCK_BYTES || place + 1 == order.len() {
            let bytes = packer.compress_vec(&block)?;
            packed.extend_from_slice(&bytes);
            ends.push((u32::try_from(packed.len()).map_err(io::Error::other)?, checksum(&bytes)));
            last_keys.push(key);
            block.clear();
        }
    }
    ends.shrink_to_fit();
    Ok((packed, Blocks { last_keys: last_keys.into_iter().collect(), ends }))
}

impl Blocks {
    /// Gives `found` the row and the values of each entry with this key. `read` fills a buffer from an offset.
    pub fn find(
        &self,
        key: &[u8],
        read: impl Fn(&mut [u8], u64) -> io::Result<()>,
        mut found: impl FnMut(u32, &[u8]),
    ) -> io::Result<()> {
        let first = self.last_keys.partition_point(0..self.ends.len(), |last| Keys::compare(last, key).is_lt());
        for (block, &(end, sum)) in self.ends.iter().enumerate().skip(first) {
            let start = block.checked_sub(1).map_or(0, |before| self.ends[before].0);
            let mut packed = vec![0; (end - start) as usize];
            read(&mut packed, start.into())?;
            if checksum(&packed) != sum {
                return Err(io::Error::other("a block fails its checksum"));
            }
            let entries = snap::raw::Decoder::new().decompress_vec(&packed)?;
            let mut rest = &entries[..];
            while let Some((row, own_key, values)) = take_entry(&mut rest) {
                if own_key == key {
                    found(row, values);
                }
            }
            if self.last_keys.get(block) != key {
                break;
            }
        }
        Ok(())
    }
}

fn take_entry<'a>(block: &mut &'a [u8]) -> Option<(u32, &'a [u8], &'a [u8])> {
    let mut number = || Some(u32::from_le_bytes(block.split_off(..4)?.try_into().ok()?));
    let (key_length, values_length, row) = (number()? as usize, number()? as usize, number()?);
    Some((row, block.split_off(..key_length)?, block.split_off(..values_length)?))
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{ArrayRef, Int64Array};
    use arrow::datatypes::DataType;
    use arrow::row::{RowConverter, SortField};
    use itertools::Itertools;

    use super::*;

    fn rows_of(bytes: &[u8], blocks: &Blocks, key: &[u8]) -> io::Result<Vec<u32>> {
        let mut rows = Vec::new();
        let read = |block: &mut [u8], offset: u64| {
            block.copy_from_slice(&bytes[offset as usize..][..block.len()]);
            Ok(())
        };
        blocks.find(key, read, |row, _| rows.push(row)).map(|()| rows.into_iter().sorted().collect())
    }

    #[test]
    fn a_key_is_found_in_every_block_that_has_it_and_damage_is_an_error() {
        // Unsorted, and with one key that fills several blocks.
        let ids = (0..2000).map(|row| if row % 3 == 0 { 700 } else { (row * 7919) % 1500 * 2 + 1 }).collect_vec();
        let column: ArrayRef = Arc::new(Int64Array::from(ids.clone()));
        let values = RowConverter::new(vec![SortField::new(DataType::Int64)]).unwrap();
        let columns = std::slice::from_ref(&column);
        let (mut bytes, blocks) =
            encode(&Keys::encode(columns).unwrap(), &values.convert_columns(columns).unwrap()).unwrap();
        let key = |id: i64| Keys::encode(&[Arc::new(Int64Array::from(vec![id]))]).unwrap().get(0).to_vec();
        for id in -1..3002 {
            let expected = ids.iter().positions(|&other| other == id).map(|row| row as u32).collect_vec();
            assert_eq!(rows_of(&bytes, &blocks, &key(id)).unwrap(), expected, "{id}");
        }
        bytes[20] ^= 1;
        assert!(rows_of(&bytes, &blocks, &key(1)).is_err());
    }
}
