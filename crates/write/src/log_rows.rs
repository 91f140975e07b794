//! Makes pushed events into a row of the [log store](crate::log_store).

use std::time::Duration;

use arrow::compute::{concat_batches, min};
use ziplake_formats::Decoded;
use ziplake_history::event::Events;
use ziplake_lake::file::{batch_bytes, conform_batch};
use ziplake_lake::{Result, Table};
use ziplake_table::{StoredEvents, View};

use crate::bar::{Bar, without_barred};
use crate::key_changes::KeyChanges;
use crate::numbering::numbered;

/// A table whose unflushed events take so much memory is flushed at once. Every process that opens it holds them all.
const FLUSH_BYTES: u64 = 16 << 20;
/// Beyond this, as when flushes fail, its pushes are appended.
const MOST_BYTES: u64 = 4 * FLUSH_BYTES;

/// Whether the log store can take these events. Some are too large, and some need a look at the log, which only an
/// append has.
pub fn can_store(view: &View, decoded: &[Decoded]) -> Result<bool> {
    let (zipper, key_changes) = (view.zipper(), KeyChanges::new(&view.zipper().log));
    let bytes: usize = decoded.iter().map(|decoded| batch_bytes(&decoded.events)).sum();
    if bytes as u64 > FLUSH_BYTES || view.unflushed().bytes() > MOST_BYTES {
        return Ok(false);
    }
    for Decoded { events, .. } in decoded {
        let events = Events::of(events)?;
        let is_too_old = min(events.times).is_some_and(|earliest| Some(earliest) < zipper.frozen);
        if is_too_old || key_changes.has_work_in(&events) {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Makes one row of events that [`can_store`] has passed, to arrive from [`next_arrival`](crate::log_store::next_arrival) on.
pub fn to_store<'a>(
    view: &View,
    decoded: impl Iterator<Item = &'a Decoded>,
    arrival: i64,
    interval: Duration,
) -> Result<StoredEvents> {
    let (zipper, now) = (view.zipper(), view.reader.lake.clock.now());
    let (mut batches, mut heartbeat, bar) = (Vec::new(), None, Bar::of(&view.reader.lake, zipper)?);
    for decoded in decoded {
        batches.push(without_barred(bar.as_deref(), zipper, &conform_batch(&decoded.events, &zipper.events)?)?);
        heartbeat = heartbeat.max(decoded.heartbeat);
    }
    // As a snapshot's time is, so that a later append is never known before these events.
    let committed = (now / 1000).max(zipper.log.metadata.last_updated_ms()) * 1000;
    let events = numbered(&concat_batches(&zipper.events, &batches)?, arrival, committed)?;
    let is_full = view.unflushed().bytes() + batch_bytes(&events) as u64 > FLUSH_BYTES;
    let flush_at = if is_full { now } else { flush_time(&zipper.log, now, interval) };
    Ok(StoredEvents { arrival, events, heartbeat, flush_at })
}

/// Within `interval` from `now`. Each log has its own moment in the interval, so that the flushes of many tables are
/// spread over it: a commit makes the pushes that are on their way to that log try again.
fn flush_time(log: &Table, now: i64, interval: Duration) -> i64 {
    let interval = (interval.as_micros() as i64).max(1);
    let moment = (log.metadata.uuid().as_u64_pair().1 % interval as u64) as i64;
    let wait = (moment - now).rem_euclid(interval);
    now + if wait < interval / 10 { interval } else { wait }
}
