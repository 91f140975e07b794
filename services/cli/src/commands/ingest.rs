//! `ingest` and `import`: events into a table, and a summary of what they did.

use std::path::PathBuf;

use clap::Args;
use itertools::Itertools;
use serde::Serialize;
use ziplake::arrow::datatypes::DataType::{Boolean, Int64, Utf8};
use ziplake::{Ingested, Warehouse, Zipped};

use super::{next_steps, status};
use crate::args::{ReadingArgs, RuleArgs, TableArg, open_inputs, values};
use crate::context::Context;
use crate::failure::{Exit, Result};
use crate::output::{Columns, Format, Output};
use crate::words::{count, facts, number, printable, some_of};
use crate::{messages, progress};

/// Add change events or full dumps to a table, creating it if need be
///
/// Events may come in any order and more than once: the history depends only on which have arrived. One call is all
/// or nothing for each table. A file that was taken before is skipped.
#[derive(Args)]
#[command(after_help = "Examples:
  ziplake ingest shop.users changes.jsonl --key id
  ziplake ingest shop.users export.csv --key id --dump --at 2025-03-01 --grain day
  ziplake ingest shop.users fixed/ --replace 2025-03-04..2025-03-05
  ziplake ingest 'shop.*' binlog.jsonl.gz")]
pub struct Ingest {
    /// The table, as namespace.table; 'namespace.*' gives each source table of a stream its own
    table: String,
    #[command(flatten)]
    source: Source,
    /// The time of rows that carry none; on day grain, a bare date means that day's end
    #[arg(long, value_name = "TIME")]
    at: Option<String>,
    /// The input is the whole table at --at, so keys that it lacks are deleted
    #[arg(long, requires = "at")]
    dump: bool,
    /// The input replaces the logged events from FROM up to, but not including, TO
    #[arg(long, value_name = "FROM..TO")]
    replace: Option<String>,
    /// Take only this table from a stream of several
    #[arg(long, value_name = "DB.TABLE")]
    source_table: Option<String>,
    /// The column that says insert, update, upsert, delete or truncate; by default _event_op, or else all are upserts
    #[arg(long, value_name = "COL", help_heading = "Plain rows")]
    op_column: Option<String>,
    /// The column with the time of each change; by default _event_time
    #[arg(long, value_name = "COL", help_heading = "Plain rows")]
    time_column: Option<String>,
    /// The column that orders changes of the same time; by default _event_position
    #[arg(long, value_name = "COL", help_heading = "Plain rows")]
    sequence_column: Option<String>,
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
    /// Whether the day in --to-column is the version's last, or the first after it; by default exclusive
    #[arg(long, value_parser = ["inclusive", "exclusive"])]
    ends: Option<String>,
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
    /// The columns that identify a row; needed for a new table, unless the messages name them
    #[arg(long, value_name = "COLS", value_delimiter = ',')]
    key: Vec<String>,
    /// Store a source column under another name; repeatable
    #[arg(long, value_name = "SOURCE=COL", value_parser = values::pair)]
    rename: Vec<(String, String)>,
    /// Only append to the log; reads see the events at once, other engines after 'maintain' or the worker
    #[arg(long)]
    defer: bool,
    /// On a bad record, commit nothing, or keep it with its reason in TABLE__rejects and commit the rest
    #[arg(long, value_name = "ACTION", value_parser = ["fail", "quarantine"], default_value = "fail")]
    on_error: String,
}

impl Source {
    fn options(self, rules: RuleArgs, reading: ReadingArgs) -> ziplake::Ingest {
        let mut options = ziplake::Ingest::default();
        options.rules = rules.with_key(&self.key);
        options.reading = reading.into();
        options.rename = self.rename;
        options.defer = self.defer;
        options.quarantine = self.on_error == "quarantine";
        options
    }
}

impl Ingest {
    pub fn run(self, context: &Context) -> Result {
        let output = context.output()?;
        let inputs = open_inputs(&self.source.paths)?;
        let warehouse = context.warehouse_or_new()?;
        let mut options = self.source.options(self.rules, self.reading);
        options.at = self.at;
        options.dump = self.dump;
        options.replace = self.replace;
        options.source_table = self.source_table;
        options.op_column = self.op_column;
        options.time_column = self.time_column;
        options.sequence_column = self.sequence_column;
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
        let inputs = open_inputs(&self.source.paths)?;
        let warehouse = context.warehouse_or_new()?;
        let mut options = self.source.options(self.rules, self.reading);
        options.ends = self.ends;
        let table = progress::during("reading", |progress| {
            options.progress = progress;
            warehouse.import(&self.table.name, &inputs, &self.from_column, &self.to_column, &options)
        })?;
        summarize(context, &warehouse, output, &[table])
    }
}

/// A summary without its lists, for the formats that have columns.
#[derive(Serialize)]
struct Flat<'a> {
    table: &'a str,
    created: bool,
    events: u64,
    opened: Option<u64>,
    closed: Option<u64>,
    late: Option<u64>,
    unchanged: Option<u64>,
    rejected: u64,
    skipped_files: usize,
}

impl<'a> Flat<'a> {
    const COLUMNS: Columns<'static> = &[
        ("table", Utf8),
        ("created", Boolean),
        ("events", Int64),
        ("opened", Int64),
        ("closed", Int64),
        ("late", Int64),
        ("unchanged", Int64),
        ("rejected", Int64),
        ("skipped_files", Int64),
    ];

    fn new(ingested: &'a Ingested) -> Flat<'a> {
        let zipped = ingested.zipped.as_ref();
        Flat {
            table: &ingested.table,
            created: ingested.created,
            events: ingested.events,
            opened: zipped.map(|zipped| zipped.opened),
            closed: zipped.map(|zipped| zipped.closed),
            late: zipped.map(|zipped| zipped.late),
            unchanged: zipped.map(|zipped| zipped.unchanged),
            rejected: ingested.rejected,
            skipped_files: ingested.skipped_files.len(),
        }
    }
}

fn summarize(context: &Context, warehouse: &Warehouse, output: Output, tables: &[Ingested]) -> Result {
    for ingested in tables {
        ingested.warnings.iter().for_each(|text| messages::warning(&format!("{}: {text}", ingested.table)));
    }
    let prose = || {
        let created = tables.iter().find(|ingested| ingested.created);
        let next = created.and_then(|ingested| next_steps::suggest(context, warehouse, &ingested.table));
        let nothing = tables.is_empty().then(|| "The input has no events.".to_owned());
        tables.iter().map(|ingested| describe(ingested, warehouse)).chain(nothing).chain(next).join("\n")
    };
    match output.format() {
        Format::Json => output.report(tables, &[], prose)?,
        _ => output.report(&tables.iter().map(Flat::new).collect_vec(), Flat::COLUMNS, prose)?,
    }
    Ok(Exit::Done)
}

fn describe(ingested: &Ingested, warehouse: &Warehouse) -> String {
    let table = &ingested.table;
    let mut lines = match &ingested.zipped {
        Some(zipped) if zipped.events > 0 => zip_facts(zipped),
        None if ingested.events > 0 => {
            vec![("pending", "in the log, until `ziplake maintain` or the worker zips them".into())]
        }
        _ => Vec::new(),
    };
    if ingested.created {
        // The types were inferred, and now is when a wrong one is cheap to mend.
        lines.splice(..0, source_columns(warehouse, table).map(|columns| ("columns", columns)));
    } else if !ingested.added_columns.is_empty() {
        lines.push(("new columns", some_of(&ingested.added_columns, 10)));
    }
    if !ingested.skipped_files.is_empty() {
        let files = count(ingested.skipped_files.len() as u64, "file");
        lines.push(("skipped", format!("{files} already taken: {}", some_of(&ingested.skipped_files, 3))));
    }
    if ingested.rejected > 0 {
        lines.push(("rejected", format!("{}, kept in {table}__rejects", count(ingested.rejected, "record"))));
    }
    lines.extend(ingested.jobs.iter().map(|job| (job.job.as_str(), job.reason.clone())));

    let (table, events) = (printable(table), count(ingested.events, "event"));
    let title =
        if ingested.created { format!("Created {table} from {events}") } else { format!("Added {events} to {table}") };
    if lines.is_empty() { title } else { format!("{title}\n{}", facts(&lines)) }
}

fn source_columns(warehouse: &Warehouse, table: &str) -> ziplake::Result<String> {
    let table = warehouse.table(table)?;
    let [valid_from, _] = table.last_view().valid_columns();
    let mut columns = table.status()?.columns;
    columns.truncate(columns.iter().take_while(|column| column.name != valid_from).count());
    Ok(status::column_list(&columns))
}

/// What a zip did to the history.
pub fn zip_facts(zipped: &Zipped) -> Vec<(&'static str, String)> {
    let mut versions = format!("{} opened, {} closed", number(zipped.opened), number(zipped.closed));
    if zipped.corrected > 0 {
        versions += &format!(", {} corrected", number(zipped.corrected));
    }
    let mut events = format!("{} late, {} unchanged", number(zipped.late), number(zipped.unchanged));
    if zipped.skipped > 0 {
        events += &format!(", {} skipped as invalid", number(zipped.skipped));
    }
    vec![("versions", versions), ("events", events)]
}
