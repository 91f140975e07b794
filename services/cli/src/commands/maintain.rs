//! `maintain` and `advise`: the worker's jobs, run by hand.

use arrow::datatypes::DataType::{Float64, Int64, Utf8};
use clap::Args;
use itertools::Itertools;
use ziplake_engine::{Advice, Job, LOG_SUFFIX};

use super::each_table::{Outcomes, each_table};
use crate::args::{TableArg, TablesArg};
use crate::context::{Context, open_table};
use crate::failure::{Exit, Result};
use crate::output::{Columns, Format, table};
use crate::progress;
use crate::words::{facts, number, printable, size};

const JOB: Columns = &[
    ("job", Utf8),
    ("table", Utf8),
    ("partition", Utf8),
    ("reason", Utf8),
    ("files_in", Int64),
    ("files_out", Int64),
    ("rows", Int64),
    ("bytes_written", Int64),
    ("seconds", Float64),
];
const COLUMN_ADVICE: Columns =
    &[("column", Utf8), ("queries", Int64), ("distinct_values", Int64), ("index", Utf8), ("reason", Utf8)];

/// Do once what the worker would do now: zip, compact, index, expire
#[derive(Args)]
pub struct Maintain {
    #[command(flatten)]
    tables: TablesArg,
    /// List the jobs that are due, and run none
    #[arg(long)]
    dry_run: bool,
    /// Compact and index now, even if no threshold has been reached
    #[arg(long)]
    force: bool,
}

impl Maintain {
    pub fn run(self, context: &Context) -> Result {
        let output = context.output()?;
        let warehouse = context.warehouse()?;
        let mut options = ziplake_engine::Maintain::default();
        options.dry_run = self.dry_run;
        options.force = self.force;
        let Outcomes { done, exit } = each_table(&self.tables, &warehouse, |name| {
            let table = open_table(&warehouse, name)?;
            Ok(progress::during("maintaining", |_| table.maintain(&options))?.jobs)
        })?;
        let describe = |(table, jobs): &(String, Vec<Job>)| {
            let title = if self.tables.is_namespace() { format!("{}\n", printable(table)) } else { String::new() };
            match (jobs.is_empty(), self.dry_run) {
                (true, _) => format!("Nothing is due on {}.", printable(table)),
                (false, true) => title + &draw_due(jobs, table),
                (false, false) => title + &draw_done(jobs, table),
            }
        };
        let jobs = done.iter().flat_map(|(_, jobs)| jobs).collect_vec();
        output.report(&jobs, JOB, || done.iter().map(describe).join("\n"))?;
        Ok(exit)
    }
}

/// What a job works on, such as `history 2025-03`.
fn subject(job: &Job, history: &str) -> String {
    let table = match job.table.strip_prefix(history) {
        Some("") => "history",
        Some(LOG_SUFFIX) => "log",
        _ => "rejects",
    };
    job.partition.as_ref().map_or(table.to_owned(), |partition| format!("{table} {}", partition_name(partition)))
}

/// `2025-03` for `valid_to_month=2025-03`. With two fields, the names are needed to tell them apart.
pub fn partition_name(path: &str) -> &str {
    path.split_once('=').filter(|(_, value)| !value.contains('=')).map_or(path, |(_, value)| value)
}

pub fn draw_due(jobs: &[Job], history: &str) -> String {
    let rows = jobs.iter().map(|job| vec![job.job.clone(), subject(job, history), job.reason.clone()]);
    table::draw(&[("due", false), ("on", false), ("why", false)], rows)
}

fn draw_done(jobs: &[Job], history: &str) -> String {
    let rows = jobs.iter().map(|job| {
        let files = format!("{} → {}", number(job.files_in), number(job.files_out));
        let seconds = format!("{:.2}", job.seconds);
        vec![job.job.clone(), subject(job, history), job.reason.clone(), files, size(job.bytes_written), seconds]
    });
    let headings =
        [("job", false), ("on", false), ("why", false), ("files", true), ("written", true), ("seconds", true)];
    table::draw(&headings, rows)
}

/// Show the indexes and the sort order that a table's queries call for
///
/// Scans count the columns that they filter on, never the values. Maintenance builds the indexes by itself, but
/// re-sorts the files only after --apply.
#[derive(Args)]
pub struct Advise {
    #[command(flatten)]
    table: TableArg,
    /// Adopt the sort order; the worker or 'maintain' then rewrites the files in it
    #[arg(long)]
    apply: bool,
}

impl Advise {
    pub fn run(self, context: &Context) -> Result {
        let output = context.output()?;
        let advice = context.table(&self.table.name)?.advise(self.apply)?;
        let prose = || describe(&advice);
        match output.format() {
            Format::Json => output.report(&[&advice], &[], prose)?,
            _ => output.report(&advice.columns, COLUMN_ADVICE, prose)?,
        }
        Ok(Exit::Done)
    }
}

fn describe(advice: &Advice) -> String {
    let mut lines =
        vec![("sort", advice.sort.clone().unwrap_or_else(|| "no change".into())), ("why", advice.reason.clone())];
    if advice.applied {
        lines.push(("applied", "the worker or `ziplake maintain` rewrites the files in this order".into()));
    } else if advice.sort.is_some() {
        lines.push(("next", "--apply adopts this order".into()));
    }
    if advice.columns.is_empty() {
        return facts(&lines);
    }
    let rows = advice.columns.iter().map(|column| {
        let distinct = column.distinct_values.map_or("unknown".into(), number);
        let index = column.index.clone().unwrap_or_else(|| "none".into());
        vec![column.column.clone(), number(column.queries), distinct, index, column.reason.clone()]
    });
    let headings = [("column", false), ("queries", true), ("distinct", true), ("index", false), ("why", false)];
    format!("{}\n{}", table::draw(&headings, rows), facts(&lines))
}
