//! Cuts inputs into parts and works on those in parallel, keeping their order and a bound on memory.

use std::collections::VecDeque;
use std::ops::{ControlFlow, Range};
use std::sync::{Arc, mpsc};

use itertools::Itertools;
use ziplake_wording::option;

use crate::binary::WriterSchema;
use crate::binary::avro::file::AvroFile;
use crate::format::Reader;
use crate::format::messages::MessageReader;
use crate::format::parquet::{ColumnarInput, Slice};
use crate::input::Content;
use crate::limits::batch_rows;
use crate::reject_context::{Context, Rejects};
use crate::share::RecordGroup;
use crate::text::framing::Framing;
use crate::text::{Block, Text};
use crate::{BinaryFormat, Error, Format, Input, Options, Reject, Target};

/// Few enough that one commit's messages keep several cores busy.
const PART_MESSAGES: usize = 4096;

pub(crate) enum Part {
    Text(Arc<Reader>, Block),
    Columns(Arc<ColumnarInput>, Slice),
    Messages(Arc<MessageReader>, Range<usize>),
}

impl Part {
    /// Notes with each of its bad records how that was read.
    pub fn add_contexts(&self, rejects: &mut [Reject], options: &Options) {
        let context = |line| match self {
            Part::Text(reader, _) => reader.context(options),
            Part::Columns(file, _) => file.context(options),
            Part::Messages(reader, _) => reader.context(line, options),
        };
        let mut shared = None;
        for reject in rejects {
            reject.context = match self {
                _ if !reject.is_exact => Context::of_inexact_record(options).to_json(),
                Part::Messages(..) => context(reject.line).to_json(),
                _ => shared.get_or_insert_with(|| context(reject.line).to_json()).clone(),
            };
        }
    }

    pub fn input(&self) -> &Input {
        match self {
            Part::Text(reader, _) => &reader.input,
            Part::Columns(file, _) => &file.input,
            Part::Messages(reader, _) => &reader.input,
        }
    }
}

enum Open {
    Text(Arc<Reader>, Text, Framing),
    /// With the first block, until that is given.
    Avro(Arc<Reader>, Box<AvroFile>, Option<Block>),
    Columns(Arc<ColumnarInput>, Box<dyn Iterator<Item = Slice>>),
    /// With the records that are left, and the bytes so far once a block is given.
    Share(Arc<Reader>, VecDeque<RecordGroup>, Option<u64>),
    /// The share of an input that holds no message.
    Empty,
    /// With the number of the records that parts hold already.
    Rejects(Arc<Reader>, Arc<Rejects>, usize),
    /// With the number of those that parts hold already.
    Messages(Arc<MessageReader>, usize),
}

/// The parts of all inputs, each with the stored bytes read up to its end.
pub(crate) struct Parts<'a> {
    inputs: std::slice::Iter<'a, Input>,
    options: &'a Options,
    /// Asked for CSV, whose header it helps to find or stands in for, for the key of messages, and for a change feed.
    target: &'a dyn Fn() -> Option<Target>,
    columns: usize,
    open: Option<(&'a Input, Open)>,
    bytes_before: u64,
}

impl<'a> Parts<'a> {
    pub fn new(inputs: &'a [Input], options: &'a Options, target: &'a dyn Fn() -> Option<Target>) -> Self {
        Parts { inputs: inputs.iter(), options, target, columns: 0, open: None, bytes_before: 0 }
    }

    /// Sizes the parts for batches of this table.
    pub fn for_table(mut self, target: &Target) -> Self {
        self.columns = target.width();
        self
    }

    fn open(&self, input: &Input) -> Result<Open, Error> {
        if let Some(messages) = input.as_messages() {
            return Ok(Open::Messages(
                Arc::new(MessageReader::open(input, messages, self.options, (self.target)())?),
                0,
            ));
        }
        if let Some(rejects) = input.as_rejects() {
            let reader = Reader::of_rejects(input, &rejects.context, self.options, self.target)?;
            return Ok(Open::Rejects(Arc::new(reader), rejects.clone(), 0));
        }
        if input.as_batches().is_some() {
            return self.open_columns(input.clone());
        }
        if let Some(share) = input.as_share() {
            let Some(sample) = share.stream.sample.clone() else { return Ok(Open::Empty) };
            let reader = Reader::of_share(input, share, sample, self.options, self.target)?;
            return Ok(Open::Share(Arc::new(reader), share.all_groups(), None));
        }
        let content = input.content()?;
        let is_parquet = content.magic.starts_with(b"PAR1") && content.magic.get(4).is_none_or(u8::is_ascii_control);
        let is_avro = content.magic.starts_with(ziplake_avro::MAGIC);
        match self.options.format {
            None if self.options.binary_format == Some(BinaryFormat::Protobuf) => {
                Err(wrong_format(input, "Protobuf is read only from Kafka, with a schema registry"))
            }
            None if self.options.binary_format == Some(BinaryFormat::Avro) && !is_avro => {
                Err(wrong_format(input, "this is not an Avro file"))
            }
            None | Some(Format::Dms | Format::Parquet) if is_parquet => self.open_columns(if content.packed {
                Input::spool(input.name(), content.stream)?
            } else {
                input.clone()
            }),
            Some(Format::Parquet) => Err(wrong_format(input, "this is not a Parquet file")),
            Some(_) if is_parquet => Err(wrong_format(input, "this is a Parquet file")),
            None | Some(Format::Debezium | Format::Jsonl) if is_avro => self.open_avro(input, content),
            Some(_) if is_avro => Err(wrong_format(input, "this is an Avro file")),
            _ if let Some(kind) = foreign_kind(&content.magic) => Err(Error::invalid(
                input.name(),
                format_args!(
                    "this is {kind}, which cannot be read; save it as CSV, JSON, Avro or Parquet, plain or in gzip or zstd"
                ),
            )),
            _ => {
                let mut text = Text::open(input, content, self.options)?;
                let (reader, framing) = Reader::open(input, &mut text, self.options, self.target)?;
                Ok(Open::Text(Arc::new(reader), text, framing))
            }
        }
    }

    fn open_avro(&self, input: &Input, content: Content) -> Result<Open, Error> {
        let mut file = AvroFile::open(input, content)?;
        let schema = Arc::new(WriterSchema::avro(&file.schema_text(), &[]));
        let avro =
            schema.as_avro().ok_or_else(|| Error::invalid(input.name(), schema.failure().unwrap_or_default()))?;
        let first = file.next_block(avro, batch_rows(self.columns))?;
        let reader = Reader::of_avro(input, schema, &first, self.options, self.target)?;
        Ok(Open::Avro(Arc::new(reader), Box::new(file), Some(first)))
    }

    fn open_columns(&self, input: Input) -> Result<Open, Error> {
        let file = ColumnarInput::open(input, self.options, self.target, self.columns)?;
        let slices = Box::new(file.slices());
        Ok(Open::Columns(Arc::new(file), slices))
    }

    fn next_part(&mut self) -> Result<Option<(Part, u64)>, Error> {
        loop {
            let Some((input, open)) = &mut self.open else {
                let Some(input) = self.inputs.next() else { return Ok(None) };
                self.open = Some((input, self.open(input)?));
                continue;
            };
            let found = match open {
                Open::Text(reader, text, framing) => text
                    .next_block(framing, batch_rows(self.columns))?
                    .map(|block| (block.progress, Part::Text(reader.clone(), block))),
                Open::Avro(reader, file, first) => {
                    let block = match (first.take(), reader.writer_schema.as_ref().and_then(|schema| schema.as_avro()))
                    {
                        (None, Some(schema)) => Some(file.next_block(schema, batch_rows(self.columns))?)
                            .filter(|block| !block.records.is_empty()),
                        (first, _) => first,
                    };
                    block.map(|block| (block.progress, Part::Text(reader.clone(), block)))
                }
                Open::Columns(file, slices) => slices
                    .next()
                    .map(|slice| ((slice.share_read * input.size() as f64) as u64, Part::Columns(file.clone(), slice))),
                // Even a share without records gives a block, for the sake of the stream's heartbeat.
                Open::Share(reader, groups, read) if read.is_none() || !groups.is_empty() => {
                    let transcoded = input.as_share().is_some_and(|share| share.stream.transcoded);
                    let block = Block::of_groups(groups, transcoded, batch_rows(self.columns))?;
                    Some((*read.insert(read.unwrap_or_default() + block.progress), Part::Text(reader.clone(), block)))
                }
                Open::Share(..) | Open::Empty => None,
                Open::Rejects(reader, rejects, done) => {
                    let end = rejects.records.len().min(*done + batch_rows(self.columns));
                    let records = &rejects.records[std::mem::replace(done, end)..end];
                    (!records.is_empty())
                        .then(|| (input.size(), Part::Text(reader.clone(), Block::of_records(records))))
                }
                Open::Messages(reader, done) => {
                    let end = reader.len().min(*done + batch_rows(self.columns).min(PART_MESSAGES));
                    let range = std::mem::replace(done, end)..end;
                    (!range.is_empty()).then(|| (input.size(), Part::Messages(reader.clone(), range)))
                }
            };
            match found {
                Some((read, part)) => return Ok(Some((part, self.bytes_before + read))),
                None => (self.bytes_before, self.open) = (self.bytes_before + input.size(), None),
            }
        }
    }

    /// Runs `work` on every part, and gives each result to `deliver` on this thread, in order.
    ///
    /// This thread reads a bounded number of parts ahead, on which the pool works meanwhile. A failure to read comes in
    /// its turn, so that a fault earlier in the input is the one reported.
    pub fn process<T: Send>(
        mut self,
        work: impl Fn(&Part) -> T + Sync,
        mut deliver: impl FnMut(&Part, T, u64) -> Result<ControlFlow<()>, Error>,
    ) -> Result<(), Error> {
        let mut parts =
            std::iter::from_fn(|| self.next_part().transpose()).take_while_inclusive(Result::is_ok).fuse().peekable();
        let Some(first) = parts.next().transpose()? else { return Ok(()) };
        // A small request is answered sooner without a hand-over to the pool.
        if parts.peek().is_none() {
            return deliver(&first.0, work(&first.0), first.1).map(drop);
        }
        let (mut parts, work) = (std::iter::once(Ok(first)).chain(parts), &work);
        let weight = |part: &Part| if matches!(part, Part::Columns(..)) { 2 } else { 1 };
        rayon::in_place_scope_fifo(|scope| {
            let (mut under_way, mut load) = (VecDeque::new(), 0);
            loop {
                while load < 3 * rayon::current_num_threads().min(16)
                    && let Some(part) = parts.next()
                {
                    load += part.as_ref().map_or(0, |(part, _)| weight(part));
                    let (sender, receiver) = mpsc::channel();
                    scope.spawn_fifo(move |_| _ = sender.send(part.map(|(part, read)| (work(&part), part, read))));
                    under_way.push_back(receiver);
                }
                // A task that ends without a result has panicked, which the scope passes on.
                let Some((result, part, read)) = under_way.pop_front().and_then(receive).transpose()? else {
                    return Ok(());
                };
                load -= weight(&part);
                if deliver(&part, result, read)?.is_break() {
                    return Ok(());
                }
            }
        })
    }
}

/// Waits for a task. A thread of the pool works meanwhile, as the task may be queued behind it.
fn receive<T>(result: mpsc::Receiver<T>) -> Option<T> {
    loop {
        match result.try_recv() {
            Err(mpsc::TryRecvError::Empty) if rayon::yield_now() == Some(rayon::Yield::Executed) => {}
            ready => return ready.ok().or_else(|| result.recv().ok()),
        }
    }
}

fn wrong_format(input: &Input, cause: &str) -> Error {
    Error::invalid(input.name(), format_args!("{cause}; leave out {}", option("format")))
}

/// Files that people try by mistake, and that would otherwise be blamed on their encoding.
fn foreign_kind(magic: &[u8]) -> Option<&'static str> {
    match magic {
        [b'P', b'K', 3, 4, ..] => Some("a zip archive or a spreadsheet"),
        [0xd0, 0xcf, 0x11, 0xe0, ..] => Some("an Excel workbook"),
        [0xfd, b'7', b'z', b'X', b'Z', ..] | [b'B', b'Z', b'h', _, b'1', b'A', b'Y', ..] => Some("an xz or bzip2 file"),
        _ => None,
    }
}
