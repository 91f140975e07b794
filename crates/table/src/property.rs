//! The table properties that say what a zipper table is and how far it has come.
//!
//! The log owns the schema and the rules, so that they change in one commit. Those under `ziplake.state.` are
//! ziplake's own bookkeeping.

// Rules, on the log. The history has a copy, for people and other engines.
pub const KEY: &str = "ziplake.key";
pub const GRAIN: &str = "ziplake.grain";
pub const TIMEZONE: &str = "ziplake.timezone";
pub const ROLLOVER: &str = "ziplake.rollover";
pub const ON_DELETE: &str = "ziplake.on-delete";
pub const UNTRACKED: &str = "ziplake.untracked";
pub const ORDER: &str = "ziplake.order";
pub const VALID_COLUMNS: &str = "ziplake.valid-columns";
pub const EXCLUDE_COLUMNS: &str = "ziplake.exclude-columns";
pub const HASH_COLUMNS: &str = "ziplake.hash-columns";
pub const RULES: [&str; 10] =
    [KEY, GRAIN, TIMEZONE, ROLLOVER, ON_DELETE, UNTRACKED, ORDER, VALID_COLUMNS, EXCLUDE_COLUMNS, HASH_COLUMNS];
/// The rules that keep values out of a table. Only the tables that use them have these properties.
pub const MASKS: [&str; 2] = [EXCLUDE_COLUMNS, HASH_COLUMNS];

/// A setting on the log: the names of the columns that were dropped, whose values in later inputs are passed over.
pub const DROPPED_COLUMNS: &str = "ziplake.dropped-columns";

/// A setting on both tables. It bears on the history, which is made anew when the log's changes.
pub const SKEW: &str = "ziplake.skew";

/// The version of the stored format, on both tables.
pub const FORMAT: &str = "ziplake.format-version";
pub const CURRENT_FORMAT: u32 = 2;
/// Only tables with [`MASKS`] have this version, so that older releases can go on using the others.
pub const MASKING_FORMAT: u32 = 3;
/// On the log: this prefix and an input's name for a column, with the column's name as the value.
pub const ALIAS: &str = "ziplake.alias.";

// Settings, on the history.
pub const WRITE_MODE: &str = "ziplake.write-mode";
pub const LATENESS: &str = "ziplake.lateness";
pub const MAX_DELETED: &str = "ziplake.dump.max-deleted";
pub const TRIGGER: &str = "ziplake.compaction.trigger";
pub const THRESHOLD: &str = "ziplake.compaction.threshold";
pub const MIN_FILES: &str = "ziplake.compaction.min-files";
pub const COMMITS: &str = "ziplake.compaction.commits";
pub const DELETED_SHARE: &str = "ziplake.compaction.deleted-share";
pub const DELETE_FILES: &str = "ziplake.compaction.delete-files";
pub const INLINE: &str = "ziplake.compaction.inline";
pub const ENGINE: &str = "ziplake.compaction.engine";
pub const ZIP_COMMITS: &str = "ziplake.zip.commits";
pub const ZIP_BYTES: &str = "ziplake.zip.bytes";
pub const ZIP_DELAY: &str = "ziplake.zip.delay";
pub const ZIP_MAX_DELAY: &str = "ziplake.zip.max-delay";
pub const RETAIN_HISTORY: &str = "ziplake.retain.history";
pub const RETAIN_CHANGES: &str = "ziplake.retain.changes";
pub const RETAIN_COLUMN: &str = "ziplake.retain.column.";
pub const MAX_SNAPSHOTS: &str = "ziplake.expire.max-snapshots";
pub const SORT: &str = "ziplake.sort";
pub const INDEX_BLOOM: &str = "ziplake.index.bloom";
pub const INDEX_BITMAP: &str = "ziplake.index.bitmap";
pub const INDEX_AUTO: &str = "ziplake.index.auto";
/// On the history, for schedulers in other engines.
pub const WATERMARK: &str = "ziplake.watermark";

pub const STATE: &str = "ziplake.state.";
/// Raised on the log when the history must be made anew; the history has the one that it was made from.
pub const GENERATION: &str = "ziplake.state.generation";
/// Raised on the log when the source renames columns. Until the history has the same, the log's copies of the settings
/// that name columns count.
pub const RENAMES: &str = "ziplake.state.renames";
/// On the history and in the summary of each zip: the last commit of the log that is zipped.
pub const CURSOR: &str = "ziplake.state.cursor";
/// Beside the cursor: the time of the latest zipped event.
pub const LATEST: &str = "ziplake.state.latest";
/// In the summary of each zip: how many milliseconds it took, until its commit began.
pub const ZIP_MILLIS: &str = "ziplake.zip-ms";
/// On the history: the sequence number of the snapshot that set the cursor.
pub const CURSOR_SEQUENCE: &str = "ziplake.state.cursor-sequence";
/// On the history: how many of the zipped events follow their source's log against their times.
pub const REORDERED: &str = "ziplake.state.reordered";
/// The time of the source's latest heartbeat: on the log as appended, on the history as zipped.
pub const HEARTBEAT: &str = "ziplake.state.heartbeat";
/// On the history: versions that ended before this time are dropped. With `.` and a field id: that column is blank.
pub const HORIZON: &str = "ziplake.state.horizon";
/// On the log: its events before this time are replaced by the state that they led to.
pub const EXPIRED: &str = "ziplake.state.expired";
/// On the log: that time, `:`, and the last time at which one of the replaced events was committed.
pub const EXPIRED_COMMIT: &str = "ziplake.state.expired-commit";
/// On the log: the history before this time cannot be folded again, and the commit that this holds from.
pub const FROZEN: &str = "ziplake.state.frozen";
pub const FROZEN_SEQUENCE: &str = "ziplake.state.frozen-sequence";
/// On the log: the columns whose types were guessed, each as its field id, `:` and what it has held.
pub const GUESSED: &str = "ziplake.state.guessed";
/// On the log: the fingerprint of the key with which its columns are hashed.
pub const HASH_KEY: &str = "ziplake.state.hash-key";
/// On the log: the spans of time, as `FIRST..LAST`, with key changes that still lack columns of their old keys.
pub const INCOMPLETE: &str = "ziplake.state.incomplete";
/// On the log: the commits of other engines whose files are live, each as its sequence number, `:` and milliseconds.
pub const FOREIGN_COMMITS: &str = "ziplake.state.foreign-commits";

/// On the history: the field ids of the columns that queries have earned an index.
pub const QUERIED: &str = "ziplake.state.queried";
/// On the log: the table that holds the record of the source that writes to it.
pub const FOLLOWS: &str = "ziplake.state.follows";
/// On that table: the record, as JSON.
pub const SOURCE_RECORD: &str = "ziplake.state.source-record";
/// On the log: the file with the digests of the inputs that it took long ago.
pub const TAKEN_FILE: &str = "ziplake.state.taken-file";

/// On the log: the file with the keyed hashes of the keys that the table no longer takes, and their number.
pub const BARRED_FILE: &str = "ziplake.state.barred-file";
pub const BARRED_KEYS: &str = "ziplake.state.barred-keys";
/// On the log: this prefix and an id, for each erasure that has begun and not ended.
pub const ERASURE: &str = "ziplake.state.erasure.";
/// On the tables of a warehouse that was moved: where it was at first.
pub const FIRST_PLACE: &str = "ziplake.state.first-place";
/// On each table of a copy, until it changes there: the version that it is a copy of.
pub const COPIED_FROM: &str = "ziplake.state.copied-from";
/// On the log: the names that the table had before it was renamed.
pub const FORMER_NAMES: &str = "ziplake.state.former-names";

/// Whether a property is a setting that names columns, in its value or in its own name.
pub fn names_columns(property: &str) -> bool {
    [SORT, INDEX_BLOOM, INDEX_BITMAP].contains(&property) || property.starts_with(RETAIN_COLUMN)
}

/// The names in a comma-separated property.
pub fn list(text: Option<&str>) -> impl Iterator<Item = &str> {
    text.unwrap_or_default().split(',').map(str::trim).filter(|name| !name.is_empty())
}
