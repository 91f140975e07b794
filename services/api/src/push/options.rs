//! The options of `ziplake ingest`, as the parameters of a push.

use utoipa::IntoParams;
use ziplake_engine::Ingest;
use ziplake_engine::spelling::{delimiter, names, pair};

use crate::failure::{Failure, Reply};
use crate::request::{Parameters, restore_plus};

#[derive(IntoParams)]
#[into_params(parameter_in = Query, rename_all = "kebab-case")]
pub(crate) struct Options {
    /// `debezium`, `canal`, `maxwell`, `ogg`, `wal2json`, `dms`, `csv`, `jsonl`, `avro` or `parquet`; told from the content
    /// by default
    format: Option<String>,
    /// The column of plain rows that says insert, update or delete
    op_column: Option<String>,
    /// The column of plain rows that holds their time
    time_column: Option<String>,
    /// The column of plain rows that orders those of one time
    sequence_column: Option<String>,
    /// The column of plain rows that marks a delete, by being true or by holding a time
    deleted_column: Option<String>,
    /// The time of rows that carry none
    at: Option<String>,
    /// The body is the whole table at `at`
    #[param(required = false)]
    dump: bool,
    /// `FROM..TO`: the body replaces the logged events of that window
    replace: Option<String>,
    /// `DB.TABLE`: take one table of a mixed stream, or with `*` in it, all its shards
    source_table: Option<String>,
    /// Leave out the source tables that match this pattern
    #[param(required = false)]
    exclude_table: Vec<String>,
    /// `fail` or `quarantine`
    on_error: Option<String>,
    /// `SOURCE=COLUMN`: store a source column under another name
    #[param(required = false)]
    rename: Vec<String>,
    /// The encoding of text
    encoding: Option<String>,
    /// The character between CSV fields
    delimiter: Option<String>,
    /// The header of a CSV body that has none, separated by commas
    columns: Option<String>,
    /// `dmy` or `mdy`
    date_order: Option<String>,
    /// Numbers are written like 1.234,5
    #[param(required = false)]
    decimal_comma: bool,
    /// For a new table: its key columns, separated by commas
    key: Option<String>,
    /// For a new table: `exact` or `day`
    grain: Option<String>,
    /// For a new table: its time zone
    timezone: Option<String>,
    /// For a new table: `none` or `monthly`
    rollover: Option<String>,
    /// For a new table: `close`, `ignore` or `flag`
    on_delete: Option<String>,
    /// For a new table: the columns whose changes open no version
    untracked: Option<String>,
    /// The columns that are never stored. An existing table's list can gain columns that it does not have yet
    exclude_columns: Option<String>,
    /// The columns that are stored as a keyed hash. An existing table's list can gain columns that it does not have yet
    hash_columns: Option<String>,
    /// For a new table: `time` or `position`
    order: Option<String>,
    /// For a new table: other names for the two validity columns
    valid_columns: Option<String>,
    /// For a new table: `mor` or `cow`
    write_mode: Option<String>,
    /// For a new table: a property, as `NAME=VALUE`
    #[param(required = false)]
    set: Vec<String>,
}

impl Options {
    pub fn take(mut given: Parameters) -> Reply<Options> {
        let options = Options {
            format: given.one("format")?,
            op_column: given.one("op-column")?,
            time_column: given.one("time-column")?,
            sequence_column: given.one("sequence-column")?,
            deleted_column: given.one("deleted-column")?,
            at: given.time("at")?,
            dump: given.flag("dump")?,
            replace: given.one("replace")?.map(|window| {
                window.split("..").map(|time| restore_plus(time.to_owned())).collect::<Vec<_>>().join("..")
            }),
            source_table: given.one("source-table")?,
            exclude_table: given.all("exclude-table"),
            on_error: given.one("on-error")?,
            rename: given.all("rename"),
            encoding: given.one("encoding")?,
            delimiter: given.one("delimiter")?,
            columns: given.one("columns")?,
            date_order: given.one("date-order")?,
            decimal_comma: given.flag("decimal-comma")?,
            key: Some(given.all("key").join(",")).filter(|key| !key.is_empty()),
            grain: given.one("grain")?,
            timezone: given.one("timezone")?,
            rollover: given.one("rollover")?,
            on_delete: given.one("on-delete")?,
            untracked: given.one("untracked")?,
            exclude_columns: given.one("exclude-columns")?,
            hash_columns: given.one("hash-columns")?,
            order: given.one("order")?,
            valid_columns: given.one("valid-columns")?,
            write_mode: given.one("write-mode")?,
            set: given.all("set"),
        };
        // Every push is deferred, so saying so changes nothing.
        given.flag("defer")?;
        given.finish().map(|()| options)
    }

    pub fn into_ingest(self) -> Reply<Ingest> {
        let list = |list: String| names(&[list]);
        let mut ingest = Ingest::default();
        // The same bytes may well be sent twice on purpose: a value that changes and changes back.
        (ingest.defer, ingest.retake) = (true, true);
        ingest.op_column = self.op_column;
        ingest.time_column = self.time_column;
        ingest.sequence_column = self.sequence_column;
        ingest.deleted_column = self.deleted_column;
        ingest.at = self.at;
        ingest.dump = self.dump;
        ingest.replace = self.replace;
        ingest.source_table = self.source_table;
        ingest.exclude_tables = self.exclude_table;
        ingest.rename = self.rename.iter().map(|text| read("rename", text, pair)).collect::<Reply<_>>()?;
        ingest.quarantine = match self.on_error.map(|action| action.to_lowercase()).as_deref() {
            None | Some("fail") => false,
            Some("quarantine") => true,
            Some(other) => return Err(Failure::invalid(format!("on-error must be fail or quarantine, not {other:?}"))),
        };

        let reading = &mut ingest.reading;
        reading.format = self.format;
        reading.encoding = self.encoding;
        reading.delimiter = self.delimiter.map(|text| read("delimiter", &text, delimiter)).transpose()?;
        reading.columns = self.columns.map(list);
        reading.date_order = self.date_order;
        reading.decimal_comma = self.decimal_comma;

        let rules = &mut ingest.rules;
        rules.key = self.key.map(list).unwrap_or_default();
        rules.grain = self.grain;
        rules.timezone = self.timezone;
        rules.rollover = self.rollover;
        rules.on_delete = self.on_delete;
        rules.untracked = self.untracked.map(list);
        rules.exclude_columns = self.exclude_columns.map(list);
        rules.hash_columns = self.hash_columns.map(list);
        rules.order = self.order;
        rules.valid_columns = self.valid_columns.map(list);
        rules.write_mode = self.write_mode;
        rules.properties = self.set.iter().map(|text| read("set", text, pair)).collect::<Reply<_>>()?;
        Ok(ingest)
    }
}

/// Reads a value as the command line does.
fn read<T>(parameter: &str, text: &str, parse: fn(&str) -> Result<T, &'static str>) -> Reply<T> {
    parse(text).map_err(|hint| Failure::invalid(format!("{parameter} cannot be {text:?}: {hint}")))
}
