//! Brings rows of any number into key order in bounded memory: sorted runs, spilled if need be, then merged.
//!
//! The merge moves no row. It cuts all runs at the same key, and hands on the slices as a [`Chunk`].

use std::collections::VecDeque;
use std::io::{BufReader, BufWriter, Seek};
use std::sync::Arc;

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::compute::{concat, concat_batches, interleave};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use arrow::error::ArrowError;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use itertools::Itertools;
use rayon::prelude::*;
use ziplake_history::Keys;
use ziplake_lake::file::batch_bytes;
use ziplake_lake::{Error, Result};

/// A merge holds one batch of each spilled run.
const SPILLED_BATCH_BYTES: usize = 1 << 20;

/// Fewer rows than this are not worth a thread.
const SHARD_ROWS: usize = 1 << 10;

/// Rows, and the keys to sort them by.
#[derive(Clone)]
pub struct Keyed {
    pub keys: Keys,
    pub batch: RecordBatch,
}

impl Keyed {
    pub(crate) fn slice(&self, rows: std::ops::Range<usize>) -> Keyed {
        Keyed { batch: self.batch.slice(rows.start, rows.len()), keys: self.keys.slice(rows) }
    }

    fn bytes(&self) -> usize {
        batch_bytes(&self.batch) + self.keys.len() * 32
    }
}

/// Of each of a sorter's two inputs, every row in a range of keys, in no particular order.
#[derive(Default)]
pub struct Chunk([Vec<Keyed>; 2]);

impl Chunk {
    pub fn rows(&self, input: usize) -> usize {
        self.0[input].iter().map(|rows| rows.keys.len()).sum()
    }

    /// The same rows, cut by key into a few chunks for each core, if they are many and lie in sorted parts.
    pub fn shards(self) -> Vec<Chunk> {
        let parts = || self.0.iter().flatten();
        let count = ((self.rows(0) + self.rows(1)) / SHARD_ROWS).min(2 * rayon::current_num_threads());
        if count < 2 || !parts().all(|part| part.keys.is_sorted()) {
            return vec![self];
        }
        let sample = parts().flat_map(|part| part.keys.iter()).step_by(SHARD_ROWS / 64).sorted().collect_vec();
        let bound = |keys: &Keys, shard: usize| match sample.get(sample.len() * shard / count) {
            _ if shard == 0 => 0,
            Some(bound) => keys.partition_point(0..keys.len(), |key| key < *bound),
            None => keys.len(),
        };
        let shard = |shard: usize| {
            let slice = |part: &Keyed| part.slice(bound(&part.keys, shard)..bound(&part.keys, shard + 1));
            Chunk(self.0.each_ref().map(|parts| parts.iter().map(slice).filter(|part| !part.keys.is_empty()).collect()))
        };
        (0..count).map(shard).filter(|shard| shard.rows(0) + shard.rows(1) > 0).collect()
    }

    pub fn unsorted(&mut self, input: usize, schema: &SchemaRef) -> Result<RecordBatch> {
        Ok(concat_batches(schema, std::mem::take(&mut self.0[input]).iter().map(|rows| &rows.batch))?)
    }

    /// In order, in batches of moderate size. Rows with equal keys that were pushed in one run keep their order.
    pub fn sorted(&mut self, input: usize) -> Result<impl Iterator<Item = Result<Keyed>> + Send + use<>> {
        sort(std::mem::take(&mut self.0[input]), 16 << 20)
    }

    /// In order, as one batch; None if there is no row.
    pub fn in_order(&mut self, input: usize) -> Result<Option<Keyed>> {
        let parts: Vec<Keyed> = sort(std::mem::take(&mut self.0[input]), 1 << 32)?.try_collect()?;
        let Some(first) = parts.first() else { return Ok(None) };
        let batch = concat_batches(first.batch.schema_ref(), parts.iter().map(|part| &part.batch))?;
        Ok(Some(Keyed { keys: keys_of(&parts)?, batch }))
    }
}

fn keys_of(parts: &[Keyed]) -> Result<Keys> {
    let arrays = parts.iter().map(|part| part.keys.array() as &dyn Array).collect_vec();
    Ok(if parts.is_empty() { Keys::from_iter::<[&[u8]; 0]>([]) } else { concat(&arrays)?.as_binary().clone().into() })
}

fn sort(parts: Vec<Keyed>, batch_bytes: usize) -> Result<impl Iterator<Item = Result<Keyed>> + Send> {
    let keys = keys_of(&parts)?;
    if keys.is_sorted() {
        let sliced = parts.into_iter().flat_map(move |part| {
            let (rows, step) = (part.keys.len(), (part.keys.len() * batch_bytes / part.bytes().max(1)).max(1));
            (0..rows).step_by(step).map(move |start| Ok(part.slice(start..rows.min(start + step))))
        });
        return Ok(itertools::Either::Left(sliced));
    }
    let order = keys.order();
    let step = (order.len() * batch_bytes / parts.iter().map(Keyed::bytes).sum::<usize>()).max(1);
    let starts = parts.iter().scan(0, |end, part| Some(std::mem::replace(end, *end + part.keys.len()))).collect_vec();
    let part_of =
        parts.iter().zip(0u32..).flat_map(|(part, at)| std::iter::repeat_n(at, part.keys.len())).collect_vec();
    Ok(itertools::Either::Right((0..order.len()).step_by(step).map(move |start| {
        let rows = &order[start..order.len().min(start + step)];
        let locate = |&row: &u32| {
            let part = part_of[row as usize] as usize;
            (part, row as usize - starts[part])
        };
        let places = rows.iter().map(locate).collect_vec();
        let gather = |column| interleave(&parts.iter().map(|part| &**part.batch.column(column)).collect_vec(), &places);
        let columns =
            (0..parts[0].batch.num_columns()).into_par_iter().map(gather).collect::<std::result::Result<_, _>>()?;
        let keys = keys.take(rows.to_vec())?;
        Ok(Keyed { keys, batch: RecordBatch::try_new(parts[0].batch.schema(), columns)? })
    })))
}

struct Run<'a> {
    input: usize,
    /// None once it has ended.
    rest: Option<Box<dyn Iterator<Item = Result<Keyed>> + Send + 'a>>,
    ahead: VecDeque<Keyed>,
    last_key: Vec<u8>,
}

pub struct Sorter<'a> {
    memory: usize,
    buffers: Chunk,
    buffered: usize,
    runs: Vec<Run<'a>>,
}

impl<'a> Sorter<'a> {
    /// `memory` is the whole job's; the sorter leaves most of it to those who use its chunks.
    pub fn new(memory: usize) -> Sorter<'a> {
        Sorter { memory, buffers: Chunk::default(), buffered: 0, runs: Vec::new() }
    }

    pub fn push(&mut self, input: usize, rows: Keyed) -> Result<()> {
        if !rows.keys.is_empty() {
            self.buffered += rows.bytes();
            self.buffers.0[input].push(rows);
        }
        if self.buffered > self.memory * 2 / 5 {
            for (input, parts) in std::mem::take(&mut self.buffers).0.into_iter().enumerate() {
                if let Some(schema) = parts.first().map(|part| part.batch.schema()) {
                    self.add_sorted(input, spill(schema, sort(parts, SPILLED_BATCH_BYTES)?)?);
                }
            }
            self.buffered = 0;
        }
        Ok(())
    }

    /// Adds a large batch that is in order already, and gets it out of memory.
    pub fn push_run(&mut self, input: usize, rows: Keyed) -> Result<()> {
        let run = spill(rows.batch.schema(), sort(vec![rows], SPILLED_BATCH_BYTES)?)?;
        self.add_sorted(input, run);
        Ok(())
    }

    /// Adds rows that are in order already. They are not read before the merge reaches them.
    pub fn add_sorted(&mut self, input: usize, rows: impl Iterator<Item = Result<Keyed>> + Send + 'a) {
        self.runs.push(Run { input, rest: Some(Box::new(rows)), ahead: VecDeque::new(), last_key: Vec::new() });
    }

    /// All rows, in chunks of rising keys. No key is in two chunks.
    pub fn chunks(mut self) -> Result<impl Iterator<Item = Result<Chunk>> + Send + 'a> {
        let mut only = Some(std::mem::take(&mut self.buffers)).filter(|_| self.buffered > 0);
        if !self.runs.is_empty() || self.buffered > self.chunk_bytes() {
            for (input, parts) in only.take().unwrap_or_default().0.into_iter().enumerate() {
                self.add_sorted(input, sort(parts, self.chunk_bytes() / 4)?);
            }
        }
        Ok(only.map(Ok).into_iter().chain(std::iter::from_fn(move || self.next_chunk().transpose())))
    }

    /// All rows of the first input, in order.
    pub fn sorted(self) -> Result<impl Iterator<Item = Result<RecordBatch>> + Send + 'a> {
        Ok(self.chunks()?.map(|chunk| chunk?.sorted(0)).flatten_ok().map(|rows| Ok(rows??.batch)))
    }

    fn chunk_bytes(&self) -> usize {
        self.memory / 24
    }

    fn next_chunk(&mut self) -> Result<Option<Chunk>> {
        while !self.runs.is_empty() {
            let mut room = self.chunk_bytes().max(1);
            let mut frontier = None;
            while let Some(run) =
                self.runs.iter_mut().filter(|run| run.rest.is_some()).min_by(|a, b| a.last_key.cmp(&b.last_key))
            {
                if room == 0 {
                    frontier = Some(run.last_key.clone());
                    break;
                }
                match run.rest.as_mut().and_then(Iterator::next).transpose()? {
                    None => run.rest = None,
                    Some(rows) if rows.keys.is_empty() => {}
                    Some(rows) if rows.keys.get(0) < &run.last_key[..] || !rows.keys.is_sorted() => {
                        return Err(Error::Corrupt("a file that says it is sorted by key is not".to_owned()));
                    }
                    Some(rows) => {
                        room = room.saturating_sub(rows.bytes());
                        run.last_key = rows.keys.get(rows.keys.len() - 1).to_vec();
                        run.ahead.push_back(rows);
                    }
                }
            }
            // Every run that goes on has reached the frontier, so all rows below it are here.
            let mut chunk = Chunk::default();
            for run in &mut self.runs {
                while let Some(rows) = run.ahead.pop_front() {
                    let all = rows.keys.len();
                    let below = rows
                        .keys
                        .partition_point(0..all, |key| frontier.as_deref().is_none_or(|frontier| key < frontier));
                    chunk.0[run.input].extend((below > 0).then(|| rows.slice(0..below)));
                    if below < all {
                        run.ahead.push_front(rows.slice(below..all));
                        break;
                    }
                }
            }
            self.runs.retain(|run| run.rest.is_some() || !run.ahead.is_empty());
            if chunk.rows(0) + chunk.rows(1) > 0 {
                return Ok(Some(chunk));
            }
        }
        Ok(None)
    }
}

/// Writes a run to a temporary file without a name, which no crash can leave behind, and reads it back.
fn spill(
    schema: SchemaRef,
    run: impl Iterator<Item = Result<Keyed>>,
) -> Result<impl Iterator<Item = Result<Keyed>> + Send> {
    let failed = |error: std::io::Error| {
        Error::Unavailable(format!("a temporary file in {}: {error}", std::env::temp_dir().display()))
    };
    let unwritten = |error| if let ArrowError::IoError(_, error) = error { failed(error) } else { error.into() };
    let key = Arc::new(Field::new("_key", DataType::LargeBinary, false));
    let stored = Arc::new(Schema::new([&schema.fields()[..], &[key]].concat()));
    let mut file = tempfile::tempfile().map_err(failed)?;
    let mut writer = StreamWriter::try_new(BufWriter::new(&file), &stored).map_err(unwritten)?;
    for rows in run {
        let rows = rows?;
        let columns = [rows.batch.columns(), &[Arc::new(rows.keys.array().clone())]].concat();
        writer.write(&RecordBatch::try_new(stored.clone(), columns)?).map_err(unwritten)?;
    }
    writer.into_inner().map_err(unwritten)?.into_inner().map_err(|error| failed(error.into_error()))?;
    file.rewind().map_err(failed)?;
    Ok(StreamReader::try_new(BufReader::new(file), None)?.map(move |batch| {
        let mut batch = batch?;
        let keys = batch.remove_column(schema.fields().len()).as_binary().clone().into();
        Ok(Keyed { keys, batch: batch.with_schema(schema.clone())? })
    }))
}

#[cfg(test)]
mod tests {
    use arrow::array::{ArrayRef, Int64Array};
    use arrow::datatypes::Int64Type;

    use super::*;

    fn keyed(values: Vec<i64>) -> Keyed {
        let batch = RecordBatch::try_from_iter([("id", Arc::new(Int64Array::from(values)) as ArrayRef)]).unwrap();
        Keyed { keys: Keys::of(&batch, &[0]).unwrap(), batch }
    }

    #[test]
    fn spilled_and_streamed_rows_merge_and_no_key_is_split() {
        let mut sorter = Sorter::new(10_000);
        let scrambled = (0..5_000).map(|n| n * 7919 % 1_000).collect_vec();
        scrambled.chunks(30).for_each(|values| sorter.push(0, keyed(values.to_vec())).unwrap());
        sorter.add_sorted(0, (0..100).map(|tens| Ok(keyed((tens * 10..tens * 10 + 10).collect()))));

        let values = |chunk: Result<Chunk>| {
            let batches = chunk.unwrap().sorted(0).unwrap().map(|rows| rows.unwrap().batch);
            batches.flat_map(|batch| batch.column(0).as_primitive::<Int64Type>().values().to_vec()).collect_vec()
        };
        let chunks = sorter.chunks().unwrap().map(values).collect_vec();
        assert!(chunks.len() > 5 && chunks.iter().tuple_windows().all(|(a, b)| a.last() < b.first()));
        assert_eq!(chunks.concat(), (0..1_000).flat_map(|value| [value; 6]).collect_vec());
    }
}
