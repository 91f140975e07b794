//! One source table's share of a stream of JSON messages, as [`split_by_table`](crate::split_by_table) leaves it.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::binary::WriterSchema;
use crate::options::Format;
use crate::spill::Piece;

#[derive(Debug)]
pub(crate) struct Share {
    pub stream: Arc<SplitStream>,
    /// The table's own records.
    pub groups: Vec<RecordGroup>,
}

/// What all shares of one input have in common.
#[derive(Debug, Default)]
pub(crate) struct SplitStream {
    /// None if the input is not JSON, and so has no messages.
    pub sample: Option<Arc<Sample>>,
    pub transcoded: bool,
    /// Set if the input is an Avro file.
    pub writer_schema: Option<Arc<WriterSchema>>,
    /// Of the whole input, if it was asked for. A table remembers that it has taken the file, not its share.
    pub digest: Option<u128>,
    pub heartbeat: Option<i64>,
    /// The bad records that name no table. They may be of any.
    pub strays: Vec<RecordGroup>,
}

/// Some records of one block of the input.
#[derive(Debug, Clone)]
pub(crate) struct RecordGroup {
    /// The line of the first.
    pub line: u64,
    pub count: usize,
    pub bytes: usize,
    /// For each record its line and its length, in 8 bytes each, and then its text.
    pub piece: Piece,
}

/// What the first records of a stream show of them all.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub(crate) struct Sample {
    pub format: Option<Format>,
    pub flattened: bool,
    pub marks_deletes: bool,
    /// Objects that are no connector's message.
    pub has_plain_rows: bool,
    /// Debezium's changes, sound or not, with their `before` and `after`.
    pub has_envelopes: bool,
    pub names: Vec<String>,
}

pub(crate) fn push_record(group: &mut Vec<u8>, line: u64, text: &[u8]) {
    group.extend([line, text.len() as u64].into_iter().flat_map(u64::to_le_bytes));
    group.extend_from_slice(text);
}

/// The line of each record in the bytes of some groups, and the place of its text.
pub(crate) fn records(groups: &[u8]) -> impl Iterator<Item = (u64, Range<usize>)> {
    let mut next = 0;
    let number = move |at: usize| Some(u64::from_le_bytes(*groups.get(at..)?.first_chunk()?));
    std::iter::from_fn(move || {
        let (line, start) = (number(next)?, next + 16);
        next = start + number(next + 8)? as usize;
        Some((line, start..next))
    })
}

impl Share {
    /// Its own records and the strays, nearly in the order of the input.
    pub fn all_groups(&self) -> VecDeque<RecordGroup> {
        self.groups.iter().merge_by(&self.stream.strays, |own, stray| own.line <= stray.line).cloned().collect()
    }
}
