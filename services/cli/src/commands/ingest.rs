//! `ingest` and `import`: events into a table.

use std::path::{Path, PathBuf};

use clap::Args;
use ziplake_engine::Input;
use ziplake_engine::spelling::pair;

use super::summary::summarize;
use crate::args::{ReadingArgs, RoleArgs, RuleArgs, TableArg, open_inputs_to_commit};
use crate::context::Context;
use crate::failure::{Failure, Result};
use crate::progress;

const EXTENSIONS: [&str; 10] = ["csv", "tsv", "txt", "json", "jsonl", "ndjson", "avro", "parquet", "gz", "zst"];

/// Add change events or full dumps to a table, creating it if need be
///
/// Events may come late and more than once. A connector's events follow the source's log, and plain rows their times.
/// One call is all or nothing for each table. A file that was ingested before, with the same --at, is skipped, except
/// under --replace.
#[derive(Args)]
#[command(after_help = "Examples:
  ziplake ingest shop.users changes.jsonl --key id
  ziplake ingest shop.users rows.csv --key id --time-column updated_at
  ziplake ingest shop.users export.csv --key id --dump --at 2025-03-01 --grain day
  ziplake ingest shop.users fixed/ --replace 2025-03-04..2025-03-05
  ziplake ingest 'shop.*' binlog.jsonl.gz --key id")]
pub struct Ingest {
    /// The table, as namespace.table; 'namespace.*' gives each source table of a stream its own
    table: String,
    #[command(flatten)]
    source: Source,
    /// The time of rows that carry none; on day grain, a bare date means that day's end
    #[arg(long, value_name = "TIME")]
    at: Option<String>,
    /// The input, all its files together, is the whole table at --at, so keys that it lacks are deleted
    #[arg(long, requires = "at")]
    dump: bool,
    /// The input replaces the logged events from FROM up to, but not including, TO
    #[arg(long, value_name = "FROM..TO")]
    replace: Option<String>,
    /// Take only this table from a stream of several; a pattern such as 'events_*' takes all its shards into one table
    #[arg(long, value_name = "DB.TABLE")]
    source_table: Option<String>,
    /// Leave out the source tables that match, such as 'audit_*'; repeatable
    #[arg(long, value_name = "PATTERN")]
    exclude_table: Vec<String>,
    /// Ingest a file even if it was ingested before
    #[arg(long)]
    retake: bool,
    #[command(flatten)]
    roles: RoleArgs,
    #[command(flatten)]
    rules: RuleArgs,
    #[command(flatten)]
    reading: ReadingArgs,
}

/// Load an existing zipper table or dbt snapshot, as the events that would produce it
#[derive(Args)]
#[command(after_help = "Examples:
  ziplake import shop.users hive/ --key id --from-column start_date --to-column end_date --grain day
  ziplake import shop.users snapshot.parquet --key id --from-column dbt_valid_from --to-column dbt_valid_to")]
pub struct Import {
    #[command(flatten)]
    table: TableArg,
    #[command(flatten)]
    source: Source,
    /// The column with the start of each version
    #[arg(long, value_name = "COL")]
    from_column: String,
    /// The column with the end of each version; null or a time in the future for an open one
    #[arg(long, value_name = "COL")]
    to_column: String,
    /// Whether the day or instant in --to-column is the version's last, or the first after it; by default exclusive
    #[arg(long, value_parser = ["inclusive", "exclusive"], ignore_case = true)]
    ends: Option<String>,
    /// Where two versions of a key overlap, list them and commit nothing, or end the earlier where the later starts
    #[arg(long, value_name = "ACTION", value_parser = ["fail", "cut"], default_value = "fail", ignore_case = true)]
    overlaps: String,
    #[command(flatten)]
    rules: RuleArgs,
    #[command(flatten)]
    reading: ReadingArgs,
}

#[derive(Args)]
struct Source {
    /// Files, folders, or - for standard input
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    /// The columns that identify a row; needed for a new table, unless the input's messages name them
    #[arg(long, value_name = "COLS")]
    key: Vec<String>,
    /// Store a source column under another name; repeatable
    #[arg(long, value_name = "SOURCE=COL", value_parser = pair)]
    rename: Vec<(String, String)>,
    /// Only append to the log; reads see the events at once, other engines after 'maintain' or the worker
    #[arg(long)]
    defer: bool,
    /// On a bad record, commit nothing, or keep it with its reason in TABLE__rejects and commit the rest
    #[arg(long, value_name = "ACTION", value_parser = ["fail", "quarantine"], default_value = "fail", ignore_case = true)]
    on_error: String,
}

impl Source {
    /// `ziplake ingest *.csv` would otherwise name a table after the first file, and leave that file out.
    fn open(&self, table: &str) -> Result<Vec<Input>> {
        let path = Path::new(table);
        let extension = path.extension().unwrap_or_default();
        if path.is_file() && EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known)) {
            return Err(Failure::Usage(format!("{table} is a file; name the table first, and then its files")));
        }
        Ok(open_inputs_to_commit(&self.paths)?)
    }

    fn options(self, rules: RuleArgs, reading: ReadingArgs) -> ziplake_engine::Ingest {
        let mut options = ziplake_engine::Ingest::default();
        options.rules = rules.with_key(&self.key);
        options.reading = reading.into();
        options.rename = self.rename;
        options.defer = self.defer;
        options.quarantine = self.on_error.eq_ignore_ascii_case("quarantine");
        options
    }
}

impl Ingest {
    pub fn run(self, context: &Context) -> Result {
        let output = context.output()?;
        let inputs = self.source.open(&self.table)?;
        let warehouse = context.warehouse_or_new()?;
        let mut options = self.source.options(self.rules, self.reading);
        options.at = self.at;
        options.dump = self.dump;
        options.replace = self.replace;
        options.source_table = self.source_table;
        options.exclude_tables = self.exclude_table;
        self.roles.apply(&mut options);
        options.retake = self.retake;
        let tables = progress::during("reading", |progress| {
            options.progress = progress;
            warehouse.ingest(&self.table, &inputs, &options)
        })?;
        summarize(context, &warehouse, output, &tables)
    }
}

impl Import {
    pub fn run(self, context: &Context) -> Result {
        let output = context.output()?;
        let inputs = self.source.open(&self.table.name)?;
        let warehouse = context.warehouse_or_new()?;
        let mut options = self.source.options(self.rules, self.reading);
        options.ends = self.ends;
        options.overlaps = Some(self.overlaps);
        let table = progress::during("reading", |progress| {
            options.progress = progress;
            warehouse.import(&self.table.name, &inputs, &self.from_column, &self.to_column, &options)
        })?;
        summarize(context, &warehouse, output, &[table])
    }
}
