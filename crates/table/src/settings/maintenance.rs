//! The table properties that steer maintenance, with their defaults.

use std::num::NonZeroUsize;
use std::time::Duration;

use ziplake_history::Order;
use ziplake_lake::file::target_size;
use ziplake_lake::{Error, Result, Table};
use ziplake_wording::option_with;

use crate::property::{
    self, COMMITS, DELETE_FILES, DELETED_SHARE, ENGINE, INLINE, MIN_FILES, RETAIN_CHANGES, RETAIN_COLUMN,
    RETAIN_HISTORY, THRESHOLD, TRIGGER, ZIP_BYTES, ZIP_COMMITS, ZIP_DELAY, ZIP_MAX_DELAY,
};
use crate::settings::compaction::{Compaction, Trigger};
use crate::zipper::Zipper;

pub struct Settings {
    pub compaction: Compaction,
    /// Whether a writer runs the jobs that are due itself.
    pub inline: bool,
    /// Whether the history's files are left to Spark. The log's never are: only our rewrite keeps its rows' arrivals.
    pub spark_compacts: bool,
    pub zip: ZipTiming,
    pub retain_history: Option<Duration>,
    pub retain_changes: Option<Duration>,
    pub retain_columns: Vec<(usize, Duration)>,
}

/// When a worker zips.
#[derive(Debug, Clone, Copy)]
pub struct ZipTiming {
    /// A zip is ready once so many commits or bytes are pending, or the oldest has waited for `delay`.
    pub commits: usize,
    pub bytes: u64,
    pub delay: Duration,
    /// Under a stream a costly zip then waits, but at most until the oldest commit is this old.
    pub max_delay: Duration,
}

impl ZipTiming {
    fn of(table: &Table) -> Result<ZipTiming> {
        // A user who sets either of these has said when to zip, so a costly zip does not wait.
        let is_fixed = table.text(ZIP_DELAY).or(table.text(ZIP_COMMITS)).is_some();
        Ok(ZipTiming {
            commits: count(table, ZIP_COMMITS, 16)?,
            bytes: table.property(ZIP_BYTES)?.unwrap_or(32 << 20),
            delay: duration(table, ZIP_DELAY)?.unwrap_or(Duration::from_secs(1)),
            max_delay: duration(table, ZIP_MAX_DELAY)?.unwrap_or(Duration::from_secs(if is_fixed { 0 } else { 60 })),
        })
    }
}

fn duration(table: &Table, name: &str) -> Result<Option<Duration>> {
    Ok(table.property::<humantime::Duration>(name)?.map(Into::into))
}

pub(super) fn count(table: &Table, name: &str, default: usize) -> Result<usize> {
    Ok(table.property::<NonZeroUsize>(name)?.map_or(default, Into::into))
}

impl Settings {
    pub fn of(zipper: &Zipper) -> Result<Settings> {
        let table = &zipper.history;
        let share = |name, default| match table.property::<f64>(name)?.unwrap_or(default) {
            share @ 0.0..=1.0 => Ok(share),
            other => Err(Error::Invalid(format!("{name} cannot be {other}: use a number from 0 to 1"))),
        };
        let compaction = Compaction {
            trigger: table.property::<Trigger>(TRIGGER)?.unwrap_or(Trigger::Variance),
            target_bytes: target_size(table)?,
            threshold: share(THRESHOLD, 0.25)?,
            min_files: count(table, MIN_FILES, 8)?.max(2),
            commits: count(table, COMMITS, 5)?,
            deleted_share: share(DELETED_SHARE, 0.3)?,
            delete_files: count(table, DELETE_FILES, 4)?,
        };
        let mut retain_columns = Vec::new();
        for name in zipper.column_settings().metadata.properties().keys() {
            let Some(column) = name.strip_prefix(RETAIN_COLUMN) else { continue };
            let column = zipper.column(column).map_err(|cause| Error::Invalid(format!("{name}: {cause}")))?;
            if column >= zipper.source.len() || zipper.rules.key.contains(&column) {
                return Err(Error::Invalid(format!("{name}: the key and the validity columns cannot be blanked")));
            }
            retain_columns.extend(duration(zipper.column_settings(), name)?.map(|keep| (column, keep)));
        }
        let retain_changes = duration(table, RETAIN_CHANGES)?;
        if retain_changes.is_some() && zipper.rules.order == Order::Position {
            return Err(Error::Invalid(format!(
                "{RETAIN_CHANGES} needs {time}: a log in position order cannot be cut off at a time",
                time = option_with("order", "time")
            )));
        }
        let spark_compacts = match table.text(ENGINE) {
            None | Some("ziplake") => false,
            Some("spark") => true,
            Some(other) => return Err(Error::Invalid(format!("{ENGINE} cannot be {other:?}: use ziplake or spark"))),
        };
        Ok(Settings {
            compaction,
            spark_compacts,
            inline: table.property(INLINE)?.unwrap_or(false),
            zip: ZipTiming::of(table)?,
            retain_history: duration(table, RETAIN_HISTORY)?,
            retain_changes,
            retain_columns,
        })
    }
}

/// The share of the keys, from 0 to 1, that a dump of this table may end.
pub fn max_deleted(zipper: &Zipper) -> Result<Option<f64>> {
    let Some(text) = zipper.history.text(property::MAX_DELETED) else { return Ok(None) };
    let percent = text.trim().strip_suffix('%').and_then(|number| number.trim().parse::<f64>().ok());
    match percent {
        Some(percent @ 0.0..=100.0) => Ok(Some(percent / 100.0)),
        _ => {
            Err(Error::Invalid(format!("{} cannot be {text:?}: use a percentage, such as 20%", property::MAX_DELETED)))
        }
    }
}
