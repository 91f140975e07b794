//! An Avro container file as blocks of records, which can be decoded independently. A record's number stands for its line.

use std::io::BufReader;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use ziplake_avro::Container;

use super::schema::Schema;
use crate::error::Error;
use crate::input::{Content, Input, Stream};
use crate::text::{Block, Record};

/// Avro is several times as dense as JSON.
const BLOCK_BYTES: usize = 512 << 10;

pub(crate) struct AvroFile {
    input: Input,
    container: Container<BufReader<Stream>>,
    progress: Arc<AtomicU64>,
    /// The unpacked block that is being cut, where its next record starts, and how many are left.
    pending: (Vec<u8>, usize, usize),
    records_read: u64,
}

impl AvroFile {
    pub fn open(input: &Input, content: Content) -> Result<AvroFile, Error> {
        let container = Container::open(BufReader::with_capacity(1 << 16, content.stream));
        let container = container.map_err(|cause| unreadable(input, &cause))?;
        let (input, pending) = (input.clone(), Default::default());
        Ok(AvroFile { input, container, progress: content.progress, pending, records_read: 0 })
    }

    pub fn schema_text(&self) -> std::borrow::Cow<'_, str> {
        String::from_utf8_lossy(&self.container.schema)
    }

    /// It has no records at the file's end.
    pub fn next_block(&mut self, schema: &Schema, max_records: usize) -> Result<Block, Error> {
        self.cut(schema, max_records).map_err(|cause| unreadable(&self.input, &cause))
    }

    fn cut(&mut self, schema: &Schema, max_records: usize) -> ziplake_avro::Result<Block> {
        let (mut bytes, mut records) = (Vec::with_capacity(BLOCK_BYTES + BLOCK_BYTES / 8), Vec::new());
        while records.len() < max_records && bytes.len() < BLOCK_BYTES && self.has_record()? {
            let (unpacked, start, left) = &mut self.pending;
            // Nothing but its schema tells where a record ends.
            let mut decoder = schema.decoder(&unpacked[*start..]);
            decoder.skip(&schema.root, 0)?;
            let end = unpacked.len() - decoder.cursor.0.len();
            self.records_read += 1;
            records.push(Record { span: bytes.len()..bytes.len() + end - *start, line: self.records_read });
            bytes.extend_from_slice(&unpacked[*start..end]);
            (*start, *left) = (end, *left - 1);
        }
        Ok(Block::new(bytes, records, self.progress.load(Ordering::Relaxed)))
    }

    fn has_record(&mut self) -> ziplake_avro::Result<bool> {
        const MISCOUNTED: &str = "a block does not hold as many records as it says";
        while let (unpacked, start, 0) = &self.pending {
            if *start < unpacked.len() {
                return Err(MISCOUNTED.into());
            }
            let Some(block) = self.container.next_block()? else { return Ok(false) };
            let count = block.records;
            self.pending = (block.into_records()?, 0, count);
            if count > self.pending.0.len() {
                return Err(MISCOUNTED.into());
            }
        }
        Ok(true)
    }
}

fn unreadable(input: &Input, cause: &str) -> Error {
    Error::invalid(input.name(), format_args!("the Avro file cannot be read: {cause}"))
}
