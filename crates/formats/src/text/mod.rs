//! Text as records, in blocks that can be decoded independently.

pub(crate) mod framing;
pub(crate) mod json;

use std::collections::VecDeque;
use std::io::Read;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;
use framing::Framing;
use ziplake_wording::option;

use crate::input::{Content, Stream};
use crate::limits::{MAX_RECORD_BYTES, RECORD_TOO_LONG};
use crate::share::{self, RecordGroup};
use crate::{Error, Input, Options};

/// Small enough that a file of a few megabytes keeps every core busy.
const BLOCK_BYTES: usize = 2 << 20;

/// An input's text in UTF-8, not yet validated.
pub(crate) struct Text {
    input: Input,
    stream: Stream,
    progress: Arc<AtomicU64>,
    pub transcoded: bool,
    pending: Vec<u8>,
    /// Where the text that no block holds yet starts in `pending`, and on which line.
    start: usize,
    pub line: u64,
    started: bool,
    ended: bool,
}

pub(crate) struct Record {
    pub span: Range<usize>,
    pub line: u64,
}

pub(crate) struct Block {
    bytes: Vec<u8>,
    pub transcoded: bool,
    pub records: Vec<Record>,
    /// The input's stored bytes read so far.
    pub progress: u64,
}

impl Block {
    pub fn new(bytes: Vec<u8>, records: Vec<Record>, progress: u64) -> Block {
        Block { bytes, transcoded: false, records, progress }
    }

    /// The next of a table's `groups`, as many as fit.
    pub fn of_groups(groups: &mut VecDeque<RecordGroup>, transcoded: bool, max_records: usize) -> Result<Block, Error> {
        let (mut bytes, mut count) = (Vec::new(), 0);
        while let Some(group) = groups.pop_front_if(|group| {
            count == 0 || bytes.len() + group.bytes <= BLOCK_BYTES && count + group.count <= max_records
        }) {
            bytes.extend_from_slice(&group.piece.read()?);
            count += group.count;
        }
        let records = share::records(&bytes).map(|(line, span)| Record { span, line }).collect();
        Ok(Block { progress: bytes.len() as u64, bytes, transcoded, records })
    }

    /// Each record is a line, and its text.
    pub fn of_records(texts: &[(u64, String)]) -> Block {
        let (mut bytes, mut records) = (Vec::new(), Vec::new());
        for (line, text) in texts {
            records.push(Record { span: bytes.len()..bytes.len() + text.len(), line: *line });
            bytes.extend_from_slice(text.as_bytes());
        }
        let progress = bytes.len() as u64;
        Block::new(bytes, records, progress)
    }

    pub fn bytes(&self, record: &Record) -> &[u8] {
        &self.bytes[record.span.clone()]
    }

    pub fn text(&self, record: &Record) -> Result<&str, String> {
        validate(self.bytes(record), self.transcoded)
    }
}

pub(crate) fn validate(bytes: &[u8], transcoded: bool) -> Result<&str, String> {
    match simdutf8::basic::from_utf8(bytes) {
        // The transcoder's mark for bytes that it could not read.
        Ok(text) if transcoded && text.contains(char::REPLACEMENT_CHARACTER) => Err(format!(
            "the text is not valid in this encoding; name the right one with {encoding}",
            encoding = option("encoding")
        )),
        Ok(text) => Ok(text),
        Err(_) => Err(format!(
            "the text is not UTF-8; name its encoding with {encoding}, such as windows-1252 or gbk",
            encoding = option("encoding")
        )),
    }
}

/// The encoding that the options name, or an error if there is none of that name.
pub fn named_encoding(options: &Options) -> Result<Option<&'static Encoding>, Error> {
    let named = options.encoding.as_deref().map(|label| {
        Encoding::for_label_no_replacement(label.as_bytes()).ok_or_else(|| {
            Error::Invalid(format!(
                "unknown {encoding} \"{label}\"; try utf-8, utf-16, windows-1252 or gbk",
                encoding = option("encoding")
            ))
        })
    });
    named.transpose()
}

impl Text {
    pub fn open(input: &Input, content: Content, options: &Options) -> Result<Text, Error> {
        let encoding = Encoding::for_bom(&content.magic).map(|mark| mark.0).or(named_encoding(options)?);
        let encoding = encoding.filter(|&encoding| encoding != UTF_8);
        let mut decoder = DecodeReaderBytesBuilder::new();
        decoder.encoding(encoding).utf8_passthru(true).strip_bom(true);
        let mut text = Text {
            input: input.clone(),
            stream: Box::new(decoder.build(content.stream)),
            progress: content.progress,
            transcoded: encoding.is_some(),
            pending: Vec::new(),
            start: 0,
            line: 1,
            started: false,
            ended: false,
        };
        text.fill(BLOCK_BYTES)?;
        Ok(text)
    }

    /// The text ahead: about a block of it, and whether that is all.
    pub fn head(&self) -> (&[u8], bool) {
        (&self.pending[self.start..], self.ended)
    }

    /// Passes over a preamble of `count` bytes.
    pub fn skip(&mut self, count: usize, newline: u8) {
        self.line += count_lines(&self.pending[self.start..][..count], newline);
        self.start += count;
    }

    /// Doubles the text ahead, for a record that goes on beyond it.
    pub fn read_more(&mut self) -> Result<(), Error> {
        let held = self.pending.len() - self.start;
        if held > MAX_RECORD_BYTES {
            return Err(self.invalid(&format!("{RECORD_TOO_LONG}; is a quote or bracket left open?")));
        }
        self.fill(held.max(BLOCK_BYTES).min(MAX_RECORD_BYTES + 2 - held))
    }

    fn fill(&mut self, count: usize) -> Result<(), Error> {
        self.pending.drain(..std::mem::take(&mut self.start));
        self.pending.reserve(count.min(usize::try_from(self.input.size()).unwrap_or(count)));
        let read = self.stream.by_ref().take(count as u64).read_to_end(&mut self.pending);
        self.ended = read.map_err(|error| Error::reading(self.input.name(), error))? < count;
        Ok(())
    }

    fn invalid(&self, cause: &str) -> Error {
        Error::invalid(self.input.place(self.line), cause)
    }

    pub fn next_block(&mut self, framing: &mut Framing, max_records: usize) -> Result<Option<Block>, Error> {
        loop {
            let (first, mut records) = (self.start, Vec::new());
            while records.len() < max_records {
                let Some((length, end)) = framing.cut(&self.pending[self.start..], self.ended) else { break };
                if length > 0 {
                    let start = self.start - first;
                    records.push(Record { span: start..start + length, line: self.line });
                }
                match framing.is_lines() {
                    true => (self.line, self.start) = (self.line + 1, self.start + end),
                    false => self.skip(end, framing.newline()),
                }
            }
            // Even an input without records gives a block, since its header may have something to say.
            if !records.is_empty() || (self.ended && !self.started) {
                self.started = true;
                let bytes = self.take_from(first);
                let progress = self.progress.load(Ordering::Relaxed);
                return Ok(Some(Block { bytes, transcoded: self.transcoded, records, progress }));
            }
            match self.ended {
                true if framing.is_open() => {
                    return Err(self.invalid("the JSON array is not closed; is the file cut short?"));
                }
                true => return Ok(None),
                false => self.read_more()?,
            }
        }
    }

    /// Gives up the text from `first` to the end of the last record, copying whichever part is the smaller.
    fn take_from(&mut self, first: usize) -> Vec<u8> {
        if first > 0 || self.start < self.pending.len() / 2 {
            return self.pending[first..self.start].to_vec();
        }
        let rest = self.pending.split_off(std::mem::take(&mut self.start));
        std::mem::replace(&mut self.pending, rest)
    }
}

fn count_lines(bytes: &[u8], newline: u8) -> u64 {
    if bytes.is_empty() { 0 } else { memchr::memchr_iter(newline, bytes).count() as u64 }
}
