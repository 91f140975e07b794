//! What calls report back.

use serde::Serialize;
use ziplake_maintain::Job;
use ziplake_write::Appended;

/// What an ingest did to one table.
#[derive(Debug, Clone, Default, Serialize)]
#[non_exhaustive]
pub struct Ingested {
    /// As `namespace.table`.
    pub table: String,
    /// Whether this call created it.
    pub created: bool,
    /// Events added to the log.
    pub events: u64,
    /// Bad records that went to `TABLE__rejects`.
    pub rejected: u64,
    /// Events that were put in the order of their source's log, against their times: as the zip counted them, or
    /// else as [`Ingest::count_reordered`](crate::Ingest::count_reordered) did.
    pub reordered_events: u64,
    /// The inputs that the table had taken before.
    pub skipped_files: Vec<String>,
    /// The columns that the input brought, and the table lacked.
    pub added_columns: Vec<String>,
    /// None if the zip was deferred, or failed; the events are safe in the log either way.
    pub zipped: Option<Zipped>,
    /// The maintenance that ran inline.
    pub jobs: Vec<Job>,
    /// What went through, but may not be what was meant.
    pub warnings: Vec<String>,
}

impl Ingested {
    pub(crate) fn of(appended: Appended) -> Ingested {
        let Appended { table, created, events, rejected, reordered, skipped_files, added_columns, warnings, .. } =
            appended;
        Ingested {
            table: table.to_string(),
            created,
            events,
            rejected,
            reordered_events: reordered,
            skipped_files,
            added_columns,
            warnings,
            ..Ingested::default()
        }
    }
}

/// What a zip did.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Zipped {
    /// Rows of the log that were pending.
    pub events: u64,
    /// Versions opened.
    pub opened: u64,
    /// Versions closed.
    pub closed: u64,
    /// Stored versions that got other values, or that turned out never to have been.
    pub corrected: u64,
    /// Events that came before one of their key that was zipped already.
    pub late: u64,
    /// Events that opened and closed nothing.
    pub unchanged: u64,
    /// Events from a connector that were put in the order of its log, against their times.
    pub reordered: u64,
    /// Neighbouring plain rows whose times and positions disagree on which came first.
    pub disordered: u64,
    /// Rows from other engines that are no valid events.
    pub skipped: u64,
}

impl Zipped {
    pub(crate) fn of(&ziplake_write::Zipped { events, skipped, tally, .. }: &ziplake_write::Zipped) -> Zipped {
        let ziplake_history::Tally { opened, closed, corrected, late, unchanged, disordered, reordered } = tally;
        Zipped { events, opened, closed, corrected, late, unchanged, reordered, disordered, skipped }
    }

    /// The warnings go to the log, since this has no place for them.
    pub(crate) fn logged(zipped: &ziplake_write::Zipped) -> Zipped {
        zipped.log_warnings();
        Zipped::of(zipped)
    }
}

/// Totals since the warehouse was opened.
#[derive(Debug, Clone, Copy, Default, Serialize)]
#[non_exhaustive]
pub struct Counters {
    /// Data files opened.
    pub files_read: u64,
    /// Bytes read from every kind of file.
    pub bytes_read: u64,
    /// Pages, footers and indexes that were found in the cache.
    pub cache_hits: u64,
    /// Those that were not.
    pub cache_misses: u64,
    /// Bloom filters asked.
    pub bloom_checks: u64,
    /// Checks that ruled a file out.
    pub bloom_skips: u64,
    /// What the cache holds now.
    pub cache_bytes: u64,
    /// Pages that were not in the cache, and that the row cache on the local disk had.
    pub row_cache_hits: u64,
    /// What the row cache holds now.
    pub row_cache_bytes: u64,
}
