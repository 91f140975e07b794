//! The Puffin container, on bytes alone, so that a reader can fetch the footer and then only the blob that it needs.

use std::collections::HashMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::{Damaged, Result};

const MAGIC: &[u8; 4] = b"PFA1";
/// The footer's length, its flags and the closing magic.
const TRAILER: usize = 12;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct BlobMetadata {
    #[serde(rename = "type")]
    pub blob_type: String,
    pub fields: Vec<i32>,
    pub snapshot_id: i64,
    pub sequence_number: i64,
    pub offset: u64,
    pub length: u64,
    #[serde(default)]
    pub properties: HashMap<String, String>,
}

impl BlobMetadata {
    pub fn range(&self) -> Range<u64> {
        self.offset..self.offset.saturating_add(self.length)
    }
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Footer {
    pub blobs: Vec<BlobMetadata>,
    #[serde(default)]
    pub properties: HashMap<String, String>,
}

impl Footer {
    /// How many of the file's last bytes [`Footer::parse`] needs, given at least its last twelve.
    pub fn size(tail: &[u8]) -> Result<usize> {
        match tail.last_chunk::<TRAILER>() {
            Some([a, b, c, d, 0, 0, 0, 0, magic @ ..]) if magic == MAGIC => {
                Ok(u32::from_le_bytes([*a, *b, *c, *d]) as usize + TRAILER + MAGIC.len())
            }
            _ => Err(Damaged("not a Puffin file")),
        }
    }

    pub fn parse(tail: &[u8]) -> Result<Footer> {
        let start = tail.len().checked_sub(Footer::size(tail)?).ok_or(Damaged("the footer is cut short"))?;
        serde_json::from_slice(&tail[start + MAGIC.len()..tail.len() - TRAILER]).map_err(|_| Damaged("a broken footer"))
    }
}

pub struct Writer {
    bytes: Vec<u8>,
    pub footer: Footer,
}

impl Default for Writer {
    fn default() -> Writer {
        Writer { bytes: MAGIC.to_vec(), footer: Footer::default() }
    }
}

impl Writer {
    /// Adds a blob, and fills in its offset and length.
    pub fn add(&mut self, metadata: BlobMetadata, blob: &[u8]) {
        self.footer.blobs.push(BlobMetadata { offset: self.bytes.len() as u64, length: blob.len() as u64, ..metadata });
        self.bytes.extend_from_slice(blob);
    }

    pub fn finish(mut self) -> Result<Vec<u8>> {
        let footer = serde_json::to_vec(&self.footer).map_err(|_| Damaged("a footer that is not JSON"))?;
        for part in [MAGIC, &footer[..], &(footer.len() as u32).to_le_bytes(), &[0; 4], MAGIC] {
            self.bytes.extend_from_slice(part);
        }
        Ok(self.bytes)
    }
}
