//! What a table looks like to its maintenance, for people and for monitoring.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use chrono::{DateTime, Utc};
use serde::Serialize;
use ziplake_lake::Result;
use ziplake_read::skipped_events;
use ziplake_table::{Settings, Side, SourceRecord, Unflushed, View, property};
use ziplake_write::{rejects, type_name};

use crate::index::Indexes;
use crate::partitions::{Members, partitions};
use crate::policy::Policy;
use crate::{Job, Options, maintain};

/// The state of a zipper table.
#[derive(Debug, Clone, Default, Serialize)]
#[non_exhaustive]
pub struct Status {
    pub table: String,
    pub key: Vec<String>,
    /// Of the history.
    pub columns: Vec<Column>,
    /// By the names of their flags, such as `on-delete`.
    pub rules: BTreeMap<String, String>,
    /// Rows in the history, as of the last zip.
    pub versions: u64,
    /// Rows in the log.
    pub events: u64,
    /// Of both tables' live data and delete files.
    pub bytes: u64,
    /// Of the history. Text, since JSON numbers of this size lose digits in many readers.
    pub snapshot_id: Option<String>,
    /// The events that are not zipped yet, with the unflushed ones.
    pub pending_events: u64,
    /// The events that wait in the log store for their commit to the log.
    pub unflushed_events: u64,
    /// Rows that other engines appended to the log, and that are no valid events.
    pub skipped_events: u64,
    /// Zipped events that were put in the order of their source's log, against their times.
    pub reordered_events: u64,
    /// Bad records that were set aside, and have been neither replayed nor cleared.
    pub rejected: u64,
    /// Keys that were erased with a bar, and whose events are left out.
    pub barred_keys: u64,
    pub watermark: Option<DateTime<Utc>>,
    /// The database that the table follows, if any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<SourceStatus>,
    /// What has small files compacted: `variance`, `commits` or `off`.
    pub trigger: String,
    /// Under `commits`, how many of them in a partition do.
    pub trigger_commits: u64,
    /// The deviation at which a partition with `min_files` small files is compacted.
    pub threshold: f64,
    pub min_files: u64,
    pub target_file_bytes: u64,
    pub partitions: Vec<Partition>,
    pub log_partitions: Vec<Partition>,
    /// What maintenance would do now.
    pub due: Vec<Job>,
}

/// How far a table's source database has been read, as of the source's last checkpoint.
#[derive(Debug, Clone, Default, Serialize)]
#[non_exhaustive]
pub struct SourceStatus {
    pub name: String,
    /// In the database's log.
    pub position: String,
    /// The source's current tables have every transaction up to this time.
    pub complete_through: Option<DateTime<Utc>>,
    /// The WAL that PostgreSQL keeps for the source's slot.
    pub retained_bytes: Option<u64>,
    /// Why this table is not current: it is loading, parked, or no longer followed.
    pub behind: Option<String>,
}

/// What a source's record says of one of its tables.
pub fn source_status(record: &SourceRecord, table: &str) -> SourceStatus {
    let unlisted = (!record.current.contains(table)).then(|| "no longer followed".to_owned());
    SourceStatus {
        name: record.source.clone(),
        position: record.position.clone(),
        complete_through: record.complete_through.and_then(DateTime::from_timestamp_micros),
        retained_bytes: record.retained_bytes,
        behind: record.behind.get(table).cloned().or(unlisted),
    }
}

/// A column, with its type as `create --columns` spells it.
#[derive(Debug, Clone, Default, Serialize)]
#[non_exhaustive]
pub struct Column {
    pub name: String,
    pub r#type: String,
}

/// One partition of the history or the log.
#[derive(Debug, Clone, Default, Serialize)]
#[non_exhaustive]
pub struct Partition {
    pub partition: String,
    pub files: u64,
    /// Those under three quarters of the target size. `mean`, `variance` and `deviation` are of their sizes.
    pub small_files: u64,
    /// The commits that added the small files which no compaction has written.
    pub commits: u64,
    pub delete_files: u64,
    pub indexed_files: u64,
    /// With the deleted ones.
    pub rows: u64,
    pub deleted_rows: u64,
    pub bytes: u64,
    pub file_sizes: Vec<u64>,
    pub mean: f64,
    pub variance: f64,
    pub deviation: f64,
}

/// `source` must be no newer than `view`.
pub fn status(view: &View, source: Option<&SourceRecord>, now: i64) -> Result<Status> {
    let with_unflushed = view.refresh_with_unflushed()?;
    let view = &with_unflushed.with_unflushed(Unflushed::default());
    let (zipper, unflushed_events) = (view.zipper(), with_unflushed.unflushed().events());
    let policy = Settings::of(zipper)?.compaction;
    let of_side = |side| {
        let unindexed = Indexes::of(view, side, true)?.missing(view, side, true)?;
        let unindexed: HashSet<&str> = unindexed.iter().map(|file| file.path()).collect();
        let describe = |Members { label, planned, files, .. }| {
            let deletes: BTreeMap<_, _> =
                planned.iter().flat_map(|file| &file.live.deletes).map(|file| (file.path(), file.bytes())).collect();
            let spread = Policy(policy).spread(&files);
            Partition {
                partition: label,
                files: files.len() as u64,
                small_files: spread.files as u64,
                commits: Policy(policy).commits(&files) as u64,
                delete_files: deletes.len() as u64,
                indexed_files: planned.iter().filter(|file| !unindexed.contains(file.entry().path())).count() as u64,
                rows: files.iter().map(|file| file.rows).sum(),
                deleted_rows: files.iter().map(|file| file.deleted_rows).sum(),
                bytes: files.iter().map(|file| file.bytes).chain(deletes.into_values()).sum(),
                file_sizes: files.iter().map(|file| file.bytes).collect(),
                mean: spread.mean,
                variance: spread.variance,
                deviation: spread.deviation,
            }
        };
        Ok::<Vec<_>, ziplake_lake::Error>(partitions(view, side, view.files(side))?.into_iter().map(describe).collect())
    };
    let (history, log) = (of_side(Side::History)?, of_side(Side::Log)?);
    let live_rows =
        |partitions: &[Partition]| partitions.iter().map(|partition| partition.rows - partition.deleted_rows).sum();
    let rule = |name: &&str| Some((name.strip_prefix("ziplake.")?.to_owned(), zipper.log.text(name)?.to_owned()));
    let write_mode = ("write-mode".to_owned(), zipper.history.text(property::WRITE_MODE).unwrap_or("mor").to_owned());
    let mut rules: BTreeMap<_, _> = property::RULES[1..].iter().filter_map(rule).chain([write_mode]).collect();
    if let Some(left_out) = source.and_then(|source| source.excluded_columns.get(&zipper.name().to_string())) {
        let own = property::list(zipper.log.text(property::EXCLUDE_COLUMNS));
        let all: BTreeSet<&str> = own.chain(left_out.iter().map(String::as_str)).collect();
        rules.insert("exclude-columns".to_owned(), Vec::from_iter(all).join(","));
    }
    let dropped = zipper.log.text(property::DROPPED_COLUMNS);
    rules.extend(dropped.map(|names| ("dropped-columns".to_owned(), names.to_owned())));
    let look =
        Options { dry_run: true, force: false, patient: false, orphans: false, is_looked_after: false, clock: &|| now };
    let watermark = source.map_or_else(|| zipper.watermark(), |source| source.watermark(view))?;
    Ok(Status {
        table: zipper.name().to_string(),
        key: zipper.rules.key.iter().map(|&column| zipper.source[column].name().clone()).collect(),
        columns: zipper
            .versions
            .fields()
            .iter()
            .map(|field| Column { name: field.name().clone(), r#type: type_name(field.data_type()) })
            .collect(),
        rules,
        versions: live_rows(&history),
        events: live_rows(&log),
        bytes: history.iter().chain(&log).map(|partition| partition.bytes).sum(),
        snapshot_id: zipper.history.metadata.current_snapshot_id().map(|id| id.to_string()),
        pending_events: with_unflushed.pending_events(),
        unflushed_events,
        skipped_events: skipped_events(view, view.files(Side::Log))?,
        reordered_events: zipper.reordered_events(),
        watermark: watermark.and_then(DateTime::from_timestamp_micros),
        source: source.map(|source| source_status(source, &zipper.name().to_string())),
        rejected: rejects::count(&view.reader.lake, zipper.name())?,
        barred_keys: zipper.log.property(property::BARRED_KEYS)?.unwrap_or_default(),
        trigger: policy.trigger.name().to_owned(),
        trigger_commits: policy.commits as u64,
        threshold: policy.threshold,
        min_files: policy.min_files as u64,
        target_file_bytes: policy.target_bytes,
        partitions: history,
        log_partitions: log,
        due: maintain(&with_unflushed, &look)?.jobs,
    })
}
