//! A roaring bitmap of row positions for each value of a column.
//!
//! Stored as, for each value in order: its length (4 bytes, little-endian), its bytes, and its bitmap in roaring's
//! portable format.

use std::collections::BTreeMap;

use roaring::RoaringBitmap;

use crate::{Blob, Damaged, Kind, Result};

#[derive(Debug, Default, PartialEq)]
pub struct Bitmaps(BTreeMap<Vec<u8>, RoaringBitmap>);

impl Bitmaps {
    pub fn insert(&mut self, value: &[u8], row: u32) {
        match self.0.get_mut(value) {
            Some(rows) => _ = rows.insert(row),
            None => _ = self.0.insert(value.to_vec(), RoaringBitmap::from([row])),
        }
    }

    pub fn rows(&self, value: &[u8]) -> Option<&RoaringBitmap> {
        self.0.get(value)
    }
}

impl Blob for Bitmaps {
    const KIND: Kind = Kind::Bitmap;

    fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        for (value, rows) in &self.0 {
            bytes.extend((value.len() as u32).to_le_bytes());
            bytes.extend(value);
            // Writing to a vector cannot fail.
            _ = rows.serialize_into(&mut bytes);
        }
        bytes
    }

    fn from_bytes(mut bytes: &[u8]) -> Result<Bitmaps> {
        let mut bitmaps = Bitmaps::default();
        while !bytes.is_empty() {
            let value =
                bytes.split_first_chunk().and_then(|(n, rest)| rest.split_at_checked(u32::from_le_bytes(*n) as usize));
            let (value, rest) = value.ok_or(Damaged("a bitmap's value is cut short"))?;
            bytes = rest;
            let rows = RoaringBitmap::deserialize_from(&mut bytes).map_err(|_| Damaged("not a bitmap"))?;
            bitmaps.0.insert(value.to_vec(), rows);
        }
        Ok(bitmaps)
    }
}
