//! A table's events in the [log store](ziplake_lake::catalog::log_store), as files in memory that reads take for the
//! log's newest.
//!
//! An event gets its arrival and its commit time as it enters the log store, and keeps both in the log. So no answer,
//! and no cursor of the change feed, changes with a flush. The arrival names the log's latest commit, which must have no
//! events of its own, and then counts on.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use arrow::ipc::MetadataVersion;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::{IpcWriteOptions, StreamWriter};
use ziplake_history::event::{ARRIVAL_ID, COMMITTED_ID, KIND_ID, LAST_COMMIT, POSITION_ID, TIME_ID};
use ziplake_lake::catalog::log_store::{FLUSHED, Row, STATE};
use ziplake_lake::file::{Role, conform_batch, in_memory};
use ziplake_lake::{Entry, Error, Lake, Result};
use zstd::bulk::Compressor;

use crate::Zipper;

const FLUSH_AT: &str = "ziplake.flush-at";
const HEARTBEAT: &str = "ziplake.heartbeat";
/// Files are not merged beyond this, since a push waits for the merge.
const LARGEST_MERGE: u64 = 8 << 20;

thread_local! {
    /// Making one takes longer than a small push does.
    static COMPRESSOR: RefCell<Compressor<'static>> = RefCell::default();
}

/// What a row of the log store holds.
pub struct StoredEvents {
    pub arrival: i64,
    /// With their arrivals and commit times. There is none if a connector sent only a heartbeat.
    pub events: RecordBatch,
    pub heartbeat: Option<i64>,
    /// When its server means to flush it, in microseconds.
    pub flush_at: i64,
}

impl StoredEvents {
    /// An Arrow IPC stream of one batch, in a zstd frame with a checksum.
    pub fn to_row(&self) -> Result<Row> {
        let times = [(FLUSH_AT, Some(self.flush_at)), (HEARTBEAT, self.heartbeat)];
        let times = times.into_iter().filter_map(|(name, time)| Some((name.to_owned(), time?.to_string())));
        let schema = self.events.schema_ref().as_ref().clone().with_metadata(times.collect());
        let options = IpcWriteOptions::try_new(8, false, MetadataVersion::V5)?;
        let mut stream = StreamWriter::try_new_with_options(Vec::new(), &schema, options)?;
        stream.write(&self.events)?;
        let stream = stream.into_inner()?;
        let compress = |compressor: &mut Compressor| {
            compressor.set_compression_level(1)?;
            compressor.include_checksum(true)?;
            compressor.compress(&stream)
        };
        let content =
            COMPRESSOR.with_borrow_mut(compress).map_err(|error| Error::failed("cannot compress events", error))?;
        Ok(Row { arrival: self.arrival, content })
    }

    fn from_row(Row { arrival, content }: &Row, zipper: &Zipper) -> Result<StoredEvents> {
        let damaged = |cause: &dyn std::fmt::Display| {
            let log = &zipper.log.name;
            Error::Corrupt(format!(
                "the row {arrival} of {log} in the catalog's ziplake_log_store is damaged: {cause}; you can delete \
                 that row, but its events are then lost"
            ))
        };
        let stream = zstd::decode_all(&content[..]).map_err(|error| damaged(&error))?;
        let mut stream = StreamReader::try_new(&stream[..], None).map_err(|error| damaged(&error))?;
        let events = stream.next().ok_or_else(|| damaged(&"it is empty"))?.map_err(|error| damaged(&error))?;
        let times: &HashMap<String, String> = events.schema_ref().metadata();
        let time = |name| times.get(name).and_then(|time| time.parse().ok());
        Ok(StoredEvents {
            arrival: *arrival,
            heartbeat: time(HEARTBEAT),
            flush_at: time(FLUSH_AT).unwrap_or_default(),
            events: conform_batch(&events, &zipper.events)?,
        })
    }
}

/// All that the log store holds for one version of a log.
#[derive(Clone, Default)]
pub struct Unflushed {
    /// In the order of their arrivals. Each is more than twice as large as the next, so there are few.
    pub(crate) files: Vec<Arc<Entry>>,
    /// The arrivals of the first and the last row. None if there is no row.
    pub arrivals: Option<(i64, i64)>,
    /// The lowest arrival that no event here has.
    pub next_arrival: i64,
    pub heartbeat: Option<i64>,
    /// The earliest time at which a row is to be flushed.
    pub flush_at: Option<i64>,
}

impl Unflushed {
    /// Reads the rows that `self` lacks. None if the log has moved on from `zipper`.
    pub(crate) fn read_on(mut self, lake: &Lake, zipper: &Zipper) -> Result<Option<Unflushed>> {
        let Some(log_store) = zipper.log.text(STATE).and(lake.catalog.log_store()) else { return Ok(Some(self)) };
        let Some(rows) = log_store.rows_after(&zipper.log, self.last_arrival().unwrap_or(0))? else { return Ok(None) };
        for row in &rows {
            self.push(StoredEvents::from_row(row, zipper)?)?;
        }
        Ok(Some(self))
    }

    /// From all the rows that a log had in the log store at this version.
    pub fn of_rows(rows: &[Row], zipper: &Zipper) -> Result<Unflushed> {
        let mut unflushed = Unflushed::default();
        rows.iter().try_for_each(|row| unflushed.push(StoredEvents::from_row(row, zipper)?))?;
        Ok(unflushed)
    }

    /// Whether what was read for the log of `earlier` holds for that of `later` too.
    pub(crate) fn carries_over(earlier: &Zipper, later: &Zipper) -> bool {
        let [earlier, later] = [earlier, later]
            .map(|Zipper { log, .. }| (log.metadata.uuid(), log.metadata.current_schema_id(), log.text(FLUSHED)));
        earlier == later
    }

    /// `stored` must follow the rows so far, and have the same columns.
    pub fn push(&mut self, stored: StoredEvents) -> Result<()> {
        let StoredEvents { arrival, events, heartbeat, flush_at } = stored;
        self.arrivals = Some((self.arrivals.map_or(arrival, |(first, _)| first), arrival));
        self.next_arrival = arrival + events.num_rows().max(1) as i64;
        self.heartbeat = self.heartbeat.max(heartbeat);
        self.flush_at = Some(self.flush_at.map_or(flush_at, |earlier| earlier.min(flush_at)));
        if events.num_rows() == 0 {
            return Ok(());
        }
        let (mut kept, mut rows) = (self.files.len(), events.num_rows() as u64);
        while let [.., last] = &self.files[..kept]
            && last.rows() <= 2 * rows
            && last.bytes() < LARGEST_MERGE
        {
            (kept, rows) = (kept - 1, rows + last.rows());
        }
        let merged = self.files[kept..].iter().filter_map(|file| file.rows_in_memory()).chain([&events]);
        let merged = concat_batches(events.schema_ref(), merged)?;
        let file = in_memory(merged, Role::Flush, &[TIME_ID, POSITION_ID, ARRIVAL_ID, KIND_ID, COMMITTED_ID])?;
        self.files.truncate(kept);
        // No cursor ever reaches it, so it counts as pending.
        self.files.push(Arc::new(file.at_sequence(LAST_COMMIT)));
        Ok(())
    }

    pub fn last_arrival(&self) -> Option<i64> {
        self.arrivals.map(|(_, last)| last)
    }

    /// In the order of their arrivals.
    pub fn batches(&self) -> impl Iterator<Item = &RecordBatch> {
        self.files.iter().filter_map(|file| file.rows_in_memory())
    }

    pub fn events(&self) -> u64 {
        self.files.iter().map(|file| file.rows()).sum()
    }

    pub fn bytes(&self) -> u64 {
        self.files.iter().map(|file| file.bytes()).sum()
    }
}
