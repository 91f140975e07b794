//! A key's versions with what the log tells of each.

use arrow::array::RecordBatch;
use serde::Serialize;
use ziplake_history::Keys;
use ziplake_lake::Result;

use crate::options::Time;
use crate::view::{Key, View};

/// Every version of one key, oldest first.
pub struct Timeline {
    pub versions: RecordBatch,
    /// One for each version.
    pub marks: Vec<Marks>,
    /// If a time was asked about: how many versions had begun by then, and whether the last of those was valid then.
    pub begun: Option<(usize, bool)>,
}

/// How a version began and ended.
#[derive(Debug, Clone, Copy, Serialize)]
pub struct Marks {
    /// When the event that opened it was committed, if the log still tells.
    pub committed: Option<Time>,
    /// Whether that event was committed after one of its key with a later time.
    pub late: bool,
    /// Whether it ended without a next version.
    pub deleted: bool,
    pub deleted_late: bool,
}

impl Timeline {
    pub fn of(view: &View, key: &Key, at: Option<Time>) -> Result<Timeline> {
        let (zipper, versions) = (view.inner.zipper(), view.history(key)?);
        let validity = zipper.validity(&versions)?;
        let arrivals = ziplake_read::arrivals(&view.inner, &Keys::from_iter([&key.0]))?;
        let arrival_at = |instant| arrivals.get(&instant).copied().unwrap_or_default();
        let marks = (0..versions.num_rows()).map(|row| {
            let (opening, end) = (arrival_at(validity.starts[row]), validity.ends[row]);
            let deleted = end < zipper.rules.open_end() && validity.starts.get(row + 1) != Some(&end);
            Marks {
                committed: opening.committed.and_then(Time::from_timestamp_micros),
                late: opening.is_late,
                deleted,
                deleted_late: deleted && arrival_at(end).is_late,
            }
        });
        let begun = at.map(|at| {
            let instant = view.instant(Some(at.timestamp_micros()));
            let begun = validity.starts.partition_point(|&start| start <= instant);
            (begun, begun > 0 && instant < validity.ends[begun - 1])
        });
        Ok(Timeline { marks: marks.collect(), begun, versions })
    }
}
