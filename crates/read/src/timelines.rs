//! Versions in memory, found by key and time, to answer many lookups at once.

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use arrow::array::{Array, AsArray, DictionaryArray, RecordBatch, RecordBatchOptions, new_null_array};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Schema, SchemaRef, UInt8Type};
use itertools::Itertools;
use rayon::prelude::*;
use ziplake_history::version::instants;
use ziplake_history::{Instant, Keys};
use ziplake_lake::file::{batch_bytes, columns_per_task, gather};
use ziplake_lake::{Error, Result};
use ziplake_table::{Side, Validity, View, Zipper};

use crate::scan::{Scan, ScanPart, When, plan_scan};
use crate::spans::{Place, Span, Spans};

/// What finding a version takes. For a moment it is twice that, before any fact is joined.
const INDEX_BYTES: usize = size_of::<Span>() + 4;
/// Work on so few rows is done by the thread that asks.
const SMALL_BATCH: usize = 8192;

pub(crate) struct Timelines {
    /// The history's.
    schema: SchemaRef,
    /// Its columns that the batches have, ascending. The key and the two of validity are among them.
    held: Vec<usize>,
    batches: Vec<RecordBatch>,
    spans: Spans,
}

impl Timelines {
    pub fn new(zipper: &Zipper, held: Vec<usize>, batches: Vec<RecordBatch>) -> Result<Timelines> {
        let place = |column: usize| held.partition_point(|&other| other < column);
        let key = zipper.rules.key.iter().map(|&column| place(column)).collect_vec();
        let keys_and_times = |batch: &RecordBatch| -> Result<_> {
            let times = |column| instants(batch.column(place(column)));
            Ok((
                Keys::of(batch, &key)?,
                Validity { starts: times(zipper.valid_from())?, ends: times(zipper.valid_to())? },
            ))
        };
        let spans = Spans::new(match batches.iter().map(RecordBatch::num_rows).sum() {
            ..=SMALL_BATCH => batches.iter().map(keys_and_times).collect::<Result<_>>()?,
            _ => batches.par_iter().map(keys_and_times).collect::<Result<_>>()?,
        });
        Ok(Timelines { schema: zipper.versions.clone(), held, batches, spans })
    }

    /// For each key, the row of its version at the instant beside it.
    pub fn find(&self, probes: &Keys, at: &[Option<Instant>]) -> Vec<Option<Place>> {
        self.spans.find(probes, at)
    }

    /// About what these rows take, all columns counted.
    pub fn bytes_of(&self, rows: &[Option<Place>]) -> usize {
        let row_bytes = self.batches.iter().map(|batch| batch_bytes(batch) / batch.num_rows().max(1)).collect_vec();
        rows.iter().flatten().map(|&(batch, _)| row_bytes[batch as usize]).sum()
    }

    /// Some `columns` of the `rows`, all null where there is no row.
    pub fn gather(&self, rows: Vec<Option<Place>>, columns: &[usize]) -> Result<RecordBatch> {
        let none = (self.batches.len(), 0);
        let rows = rows.into_iter().map(|place| place.map_or(none, |(batch, row)| (batch as usize, row as usize)));
        let rows = rows.collect_vec();
        let column = |&column: &usize| {
            let null = new_null_array(self.schema.field(column).data_type(), 1);
            let place = self.held.partition_point(|&other| other < column);
            let parts = self.batches.iter().map(|batch| batch.column(place)).collect_vec();
            let coded = parts.iter().map(|part| part.as_dictionary_opt::<UInt8Type>()).collect_vec();
            let rows = if coded.iter().any(Option::is_some) {
                Cow::Owned(in_dictionaries(&rows, &coded))
            } else {
                Cow::Borrowed(&rows[..])
            };
            let values = parts.iter().zip(coded).map(|(&part, coded)| coded.map_or(part, |coded| coded.values()));
            match &values.chain(rows.contains(&none).then_some(&null)).map(|part| &**part).collect_vec()[..] {
                [] => Ok(null.slice(0, 0)),
                parts => gather(parts, &rows),
            }
        };
        let gathered: std::result::Result<_, _> = match rows.len() {
            ..=SMALL_BATCH => columns.iter().map(column).collect(),
            count => columns.par_iter().with_min_len(columns_per_task(count)).with_max_len(1).map(column).collect(),
        };
        let fields = columns.iter().map(|&column| self.schema.field(column).clone().with_nullable(true));
        let schema = Arc::new(Schema::new(fields.collect_vec()));
        Ok(RecordBatch::try_new_with_options(
            schema,
            gathered?,
            &RecordBatchOptions::new().with_row_count(Some(rows.len())),
        )?)
    }
}

/// For the batches that have a dictionary, each row's place there. A null goes to the batch after the last.
fn in_dictionaries(rows: &[(usize, usize)], coded: &[Option<&DictionaryArray<UInt8Type>>]) -> Vec<(usize, usize)> {
    let codes = coded.iter().map(|coded| coded.map(DictionaryArray::keys)).collect_vec();
    let place = |&(batch, row): &(usize, usize)| match codes.get(batch) {
        Some(Some(codes)) if codes.is_null(row) => (coded.len(), 0),
        Some(Some(codes)) => (batch, codes.value(row).into()),
        _ => (batch, row),
    };
    rows.iter().map(place).collect()
}

/// Text of few values, such as a status, takes a byte a row. It then stays in the processor's caches as the facts pass.
fn with_dictionaries(batch: &RecordBatch, is_key: impl Fn(usize) -> bool) -> Result<RecordBatch> {
    let coded = DataType::Dictionary(Box::new(DataType::UInt8), Box::new(DataType::Utf8));
    let columns = batch.columns().iter().enumerate().map(|(place, column)| {
        let is_text = *column.data_type() == DataType::Utf8 && !is_key(place);
        // The cast gives up at the 257th value.
        (
            batch.schema_ref().field(place).name(),
            is_text.then(|| cast(column, &coded).ok()).flatten().unwrap_or_else(|| column.clone()),
        )
    });
    Ok(RecordBatch::try_from_iter(columns)?)
}

/// These columns of the whole table, if that fits in two thirds of the memory.
pub(crate) fn timelines(view: &View, columns: &[usize]) -> Result<Option<Timelines>> {
    let zipper = view.zipper();
    let needed = [columns, &zipper.rules.key, &[zipper.valid_from(), zipper.valid_to()]].concat();
    let (held, room) = (needed.into_iter().sorted().dedup().collect_vec(), view.reader.memory / 3 * 2);
    let rows = view.files(Side::History).iter().map(|file| file.entry().rows() - file.live.deleted_rows());
    if rows.sum::<u64>() as usize * (INDEX_BYTES + 4 * held.len()) > room {
        return Ok(None);
    }
    let taken = AtomicUsize::new(0);
    let within_room = |batch: Result<RecordBatch>| {
        let batch = with_dictionaries(&batch?, |place| zipper.rules.key.contains(&held[place]))?;
        let bytes = batch_bytes(&batch) + batch.num_rows() * INDEX_BYTES;
        if taken.fetch_add(bytes, Relaxed) + bytes > room { Err(Error::TooLarge) } else { Ok(batch) }
    };
    let parts = plan_scan(view, &Scan { when: When::Always, filter: None, columns: &held })?;
    let parts = parts.into_iter().flat_map(|whole| whole.split(usize::MAX)).collect_vec();
    let read = |part: ScanPart| part.open()?.map(within_room).collect::<Result<Vec<_>>>();
    match view.reader.lake.store.overlap(|| parts.into_par_iter().with_max_len(1).map(read).collect::<Result<Vec<_>>>())
    {
        Err(Error::TooLarge) => Ok(None),
        batches => Timelines::new(zipper, held, batches?.concat()).map(Some),
    }
}
