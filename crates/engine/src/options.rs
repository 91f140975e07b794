//! What a caller can ask for. Choices are spelled as on the command line.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use ziplake_formats::BinaryFormat;
use ziplake_lake::{Clock, Error, Result};
use ziplake_read::Filter;
use ziplake_table::property;
use ziplake_wording::option;
use ziplake_write::{Choices, Ends, Import, Overlaps, Progress, Request};

/// An instant, to the microsecond.
pub type Time = chrono::DateTime<chrono::Utc>;

/// What a table's history means. What is not given is the default for a new table, and the table's own otherwise.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Rules {
    /// The columns that identify a row. A new table needs them, unless its messages name them.
    pub key: Vec<String>,
    /// `exact` keeps the state of every instant, and `day` the last of each day.
    pub grain: Option<String>,
    /// The zone of days, and of times without an offset, such as `Asia/Shanghai`.
    pub timezone: Option<String>,
    /// `none`, or `monthly` to cut every version at each first of the month.
    pub rollover: Option<String>,
    /// Whether a delete ends the version (`close`), is dropped (`ignore`), or opens one with `is_deleted` (`flag`).
    pub on_delete: Option<String>,
    /// Columns whose changes update a version in place.
    pub untracked: Option<Vec<String>>,
    /// Columns that are never stored.
    pub exclude_columns: Option<Vec<String>>,
    /// Columns that are stored as a keyed hash of their values.
    pub hash_columns: Option<Vec<String>>,
    /// Whether the events of a key are ordered by `time` or by `position`.
    pub order: Option<String>,
    /// Other names for `valid_from` and `valid_to`.
    pub valid_columns: Option<Vec<String>>,
    /// Whether replaced rows get position deletes (`mor`), or their files are rewritten (`cow`).
    pub write_mode: Option<String>,
    /// Any Iceberg table properties.
    pub properties: BTreeMap<String, String>,
}

impl Rules {
    pub(crate) fn choices(&self) -> Choices {
        let list = |names: &Vec<String>| names.join(",");
        let rules = [
            (property::KEY, Some(&self.key).filter(|key| !key.is_empty()).map(list)),
            (property::GRAIN, self.grain.clone()),
            (property::TIMEZONE, self.timezone.clone()),
            (property::ROLLOVER, self.rollover.clone()),
            (property::ON_DELETE, self.on_delete.clone()),
            (property::UNTRACKED, self.untracked.as_ref().map(list)),
            (property::EXCLUDE_COLUMNS, self.exclude_columns.as_ref().map(list)),
            (property::HASH_COLUMNS, self.hash_columns.as_ref().map(list)),
            (property::ORDER, self.order.clone()),
            (property::VALID_COLUMNS, self.valid_columns.as_ref().map(list)),
        ];
        let write_mode = self.write_mode.as_ref().map(|mode| (property::WRITE_MODE.to_owned(), mode.to_lowercase()));
        Choices {
            rules: rules.into_iter().filter_map(|(rule, value)| Some((rule, value?))).collect(),
            settings: self.properties.clone().into_iter().chain(write_mode).collect(),
            optional: None,
        }
    }
}

/// How to read files. What is not given is told from their content.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Reading {
    /// `debezium`, `canal`, `maxwell`, `ogg`, `wal2json`, `dms`, `csv`, `jsonl`, `avro` or `parquet`.
    pub format: Option<String>,
    /// Of text, such as `gbk`. By default UTF-8, or what a byte-order mark says.
    pub encoding: Option<String>,
    /// What separates the fields of CSV.
    pub delimiter: Option<u8>,
    /// The header of a CSV file that has none.
    pub columns: Option<Vec<String>>,
    /// `dmy` or `mdy`, for dates such as 03/04/2025.
    pub date_order: Option<String>,
    /// Whether numbers are written as 1.234,50.
    pub decimal_comma: bool,
}

impl Reading {
    pub(crate) fn options(&self) -> Result<ziplake_formats::Options> {
        let (format, binary_format) = match self.format.as_deref() {
            None => (None, None),
            Some(name) if name.trim().eq_ignore_ascii_case("avro") => (None, Some(BinaryFormat::Avro)),
            Some(name) if name.trim().eq_ignore_ascii_case("protobuf") => (None, Some(BinaryFormat::Protobuf)),
            Some(name) => (Some(name.parse().map_err(Error::Invalid)?), None),
        };
        Ok(ziplake_formats::Options {
            format,
            binary_format,
            date_order: self.date_order.as_deref().map(str::parse).transpose().map_err(Error::Invalid)?,
            encoding: self.encoding.clone(),
            delimiter: self.delimiter,
            columns: self.columns.clone(),
            decimal_comma: self.decimal_comma,
            ..ziplake_formats::Options::default()
        })
    }
}

/// How to take in events.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct Ingest {
    /// For a new table. For one that exists, those that are given must be its own.
    pub rules: Rules,
    /// How to read the inputs.
    pub reading: Reading,
    /// The column of plain rows that says insert, update or delete. By default `_event_op`, or else all are upserts.
    pub op_column: Option<String>,
    /// The column of plain rows that holds their time. By default `_event_time`.
    pub time_column: Option<String>,
    /// The column of plain rows that orders those of one time. By default `_event_position`.
    pub sequence_column: Option<String>,
    /// The column of plain rows that marks a delete, by being true or by holding a time.
    pub deleted_column: Option<String>,
    /// The time of rows that carry none.
    pub at: Option<String>,
    /// Whether the input is the whole table at `at`.
    pub dump: bool,
    /// `FROM..TO`: the input replaces the logged events of that half-open window.
    pub replace: Option<String>,
    /// The one table to take from a mixed stream. With `*` in it, all that match, as the shards of one table.
    pub source_table: Option<String>,
    /// The tables to leave out of a mixed stream. In each name, `*` stands for any text.
    pub exclude_tables: Vec<String>,
    /// Append to the log only, and leave the zip for later.
    pub defer: bool,
    /// Count the events that follow the source's log against the times of others in the same input, without a zip.
    pub count_reordered: bool,
    /// Keep bad records in `TABLE__rejects` instead of failing.
    pub quarantine: bool,
    /// The source's name for a column, and the name to store it under.
    pub rename: Vec<(String, String)>,
    /// Take an input even if it was taken before, and keep no record of it.
    pub retake: bool,
    /// For an import: `inclusive` if the day or instant in the end column is a version's last, or else `exclusive`.
    pub ends: Option<String>,
    /// For an import: whether versions that overlap are refused (`fail`), or each ends where the next starts (`cut`).
    pub overlaps: Option<String>,
    /// For ziplake's own services: the input is one batch of a stream to `namespace.*`, so the lists of columns in
    /// `rules` may name some of tables that it does not have.
    #[doc(hidden)]
    pub of_namespace_stream: bool,
    /// Hears how far the reading, the append and the zip are.
    pub progress: Option<Progress>,
    /// Set it to end early. Nothing is committed then, unless the events were in the log already.
    pub stop: Option<Arc<AtomicBool>>,
}

impl Ingest {
    pub(crate) fn import<'a>(&self, from_column: &'a str, to_column: &'a str) -> Result<Import<'a>> {
        let ends = match self.ends.as_deref().map(str::to_lowercase).as_deref() {
            None => None,
            Some("inclusive") => Some(Ends::Inclusive),
            Some("exclusive") => Some(Ends::Exclusive),
            Some(other) => {
                return Err(Error::Invalid(format!(
                    "{} cannot be {other:?}: use inclusive or exclusive",
                    option("ends")
                )));
            }
        };
        let overlaps = match self.overlaps.as_deref().map(str::to_lowercase).as_deref() {
            None | Some("fail") => Overlaps::Fail,
            Some("cut") => Overlaps::Cut,
            Some(other) => {
                return Err(Error::Invalid(format!("{} cannot be {other:?}: use fail or cut", option("overlaps"))));
            }
        };
        Ok(Import { from_column, to_column, ends, overlaps })
    }

    pub(crate) fn request(&self, clock: &dyn Clock) -> Result<Request> {
        let options = ziplake_formats::Options {
            op_column: self.op_column.clone(),
            time_column: self.time_column.clone(),
            sequence_column: self.sequence_column.clone(),
            deleted_column: self.deleted_column.clone(),
            dump: self.dump,
            source_table: self.source_table.clone(),
            excluded_tables: self.exclude_tables.clone(),
            quarantine: self.quarantine,
            ..self.reading.options()?
        };
        Ok(Request {
            choices: self.rules.choices(),
            options,
            at: self.at.clone(),
            replace: self.replace.clone(),
            renames: self.rename.clone(),
            of_namespace: self.of_namespace_stream,
            skip_taken: !self.retake,
            count_reordered: self.count_reordered,
            checkpoint: None,
            replay: None,
            now: clock.now(),
            progress: self.progress.clone().unwrap_or_else(|| Arc::new(|_, _, _| {})),
        })
    }
}

/// How to run maintenance.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Maintain {
    /// Only say what is due.
    pub dry_run: bool,
    /// Compact whatever the triggers say.
    pub force: bool,
    /// For a caller that comes again and again: leave a small, young tail unzipped, and look for orphans only hourly.
    pub patient: bool,
    /// Set it to end early. A job that is under way is abandoned.
    pub stop: Option<Arc<AtomicBool>>,
    /// The time that ages are counted from; by default the clock's. Files that seem old by it may be deleted.
    pub now: Option<Time>,
}

/// Which rows a scan gives. By default, all columns of the open versions.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Scan {
    /// The versions that were valid at this time.
    pub at: Option<Time>,
    /// Every row as stored, whatever `at` says.
    pub all: bool,
    /// Only the rows that it keeps.
    pub filter: Option<Filter>,
    /// Only these columns.
    pub select: Option<Vec<String>>,
    /// One snapshot of the history, without the log's tail.
    pub snapshot: Option<i64>,
}

/// The two states that a diff compares, and what it gives.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Diff {
    /// The time of the state before. Without one, it has the open versions.
    pub from: Option<Time>,
    /// Likewise for the state after.
    pub to: Option<Time>,
    /// When the state before was known. Without a time, it has all that the view knows.
    pub from_known_at: Option<Time>,
    /// Likewise for the state after.
    pub to_known_at: Option<Time>,
    /// Only the keys whose row before or after meets this condition.
    pub filter: Option<Filter>,
    /// Add `_old_NAME` for each column that is not in the key, with its value before.
    pub old_values: bool,
}

/// How facts meet a table.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Join {
    /// The facts' columns that hold the key, in the key's order; the key's own names match in any order. By default
    /// those of the same names.
    pub on: Vec<String>,
    /// The facts' column that holds their time.
    pub time_column: String,
    /// Leave out the facts that have no version.
    pub inner: bool,
    /// How to read the facts.
    pub reading: Reading,
}
