//! The change feed: the log's events in the order in which they were committed. Its cursor is an arrival, which
//! compaction keeps.

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::compute::{concat_batches, sort_to_indices, take_record_batch};
use arrow::datatypes::Int64Type;
use itertools::Itertools;
use ziplake_history::event::{ARRIVAL_ID, EventColumn, Events, arrival, commit_of};
use ziplake_lake::Result;
use ziplake_table::{Later, Side, TableFile, View, ranges};

use crate::later::known_rows;
use crate::stream::read_rows;

/// A page has fewer events than it was asked for if they would take more than this.
const PAGE_BYTES: usize = 64 << 20;

/// About `limit` events that arrived after `after`, and the cursor that follows them.
pub fn changes(view: &View, after: i64, limit: usize) -> Result<(RecordBatch, i64)> {
    let zipper = view.zipper();
    // What an expiry restated at its horizon belongs to no commit.
    let (floor, mut limit) = (after.max(arrival(1, 0) - 1), limit.max(1));
    let span =
        |file: &TableFile| match file.entry().span(ARRIVAL_ID).filter(|_| file.entry().nulls(ARRIVAL_ID) == Some(0)) {
            Some((least, greatest)) => (file.arrival(Some(least), 0), file.arrival(Some(greatest), 0)),
            None => (i64::MIN, arrival(file.live.sequence(), u32::MAX)),
        };
    let files = view.files(Side::Log);
    let recent = &files[files.partition_point(|file| file.live.sequence() < commit_of(floor))..];
    let column = Arc::new(zipper.events.project(&[EventColumn::Arrival.index(&zipper.events)])?);

    let (mut chosen, mut last) = (Vec::new(), i64::MAX);
    let has_more = |file: &&TableFile| span(file).1 > floor && view.later(file) != Later::All;
    for file in recent.iter().filter(has_more).sorted_by_key(|file| span(file).0) {
        if span(file).0 > last {
            break;
        }
        limit = limit.min(1 + PAGE_BYTES / view.reader.parquet(file.entry())?.row_bytes().max(1));
        let live = known_rows(view, file)?;
        let mut rows = live.iter().cloned().flatten();
        for batch in view.reader.read(file.entry(), &column, &live)? {
            let batch = batch?;
            let arrivals = batch.column(0).as_primitive::<Int64Type>().iter().zip(rows.by_ref());
            let arrivals = arrivals.map(|(stored, row)| (file.arrival(stored, row), file.index, row));
            chosen.extend(arrivals.filter(|&(arrival, ..)| arrival > floor && arrival <= last));
            if chosen.len() > limit {
                // Events that share an arrival cannot be parted by a cursor.
                last = chosen.select_nth_unstable(limit - 1).1.0;
                chosen.retain(|&(arrival, ..)| arrival <= last);
            }
        }
    }
    let next = chosen.iter().map(|&(arrival, ..)| arrival).max().unwrap_or(after);
    chosen.sort_unstable_by_key(|&(_, file, row)| (file, row));
    let mut batches = Vec::new();
    for rows in chosen.chunk_by(|a, b| a.1 == b.1) {
        let read = read_rows(view, &files[rows[0].1 as usize], ranges(rows.iter().map(|&(.., row)| row)))?;
        batches.extend(read.collect::<Result<Vec<_>>>()?);
    }
    let events = concat_batches(&zipper.events, &batches)?;
    let order = sort_to_indices(Events::of(&events)?.arrivals, None, None)?;
    Ok((take_record_batch(&events, &order)?, next))
}
