//! `status` for the whole warehouse: a line for each table, the worst first.

use arrow::datatypes::DataType::{Int64, Utf8};
use itertools::Itertools;
use serde::Serialize;
use ziplake_engine::Error;
use ziplake_engine::access::Access;
use ziplake_engine::failures::SOURCE;
use ziplake_engine::health::{Monitor, Overview, Severity, TableHealth, Worker};
use ziplake_engine::source::matches_pattern;

use crate::context::Context;
use crate::failure::{Exit, Result};
use crate::messages;
use crate::output::{Columns, Output, table};
use crate::words::{count, number, printable, size, time};

const COLUMNS: Columns = &[
    ("table", Utf8),
    ("severity", Utf8),
    ("problem", Utf8),
    ("versions", Int64),
    ("bytes", Int64),
    ("pending_events", Int64),
    ("pending_since", Utf8),
    ("rejected", Int64),
    ("reordered_events", Int64),
    ("last_commit", Utf8),
    ("watermark", Utf8),
];

#[derive(Serialize)]
struct Line<'a> {
    #[serde(flatten)]
    health: &'a TableHealth,
    /// The worst.
    problem: Option<&'a str>,
}

/// In `pattern`, `*` stands for any text.
pub fn show(context: &Context, output: Output, pattern: Option<&str>) -> Result {
    let overview = Monitor::new(&context.warehouse()?).read()?;
    let mut tables = overview.tables(&[], &Access::to_read_everything());
    let is_wanted = |table: &str| pattern.is_none_or(|pattern| matches_pattern(pattern, table));
    tables.retain(|health| is_wanted(&health.table));
    // A table that was parked before its first load has no line.
    let parked = overview.sources.values().filter(|source| !source.is_detached()).flat_map(|source| source.parked());
    for (table, cause) in parked.filter(|(table, _)| is_wanted(table)) {
        if !tables.iter().any(|health| health.table == table) {
            messages::warning(&format!("{table} is parked: {cause}"));
        }
    }
    if let Some(pattern) = pattern.filter(|_| tables.is_empty()) {
        return Err(Error::NotFound(format!("no table matches {pattern}; `ziplake tables` lists them")).into());
    }
    // Nor has a source that has made no table yet.
    for failure in overview.failures(&[]).filter(|failure| failure.job == SOURCE) {
        messages::warning(&format!(
            "the source {} has been failing since {}: {}",
            failure.name,
            time(failure.since),
            failure.error
        ));
    }
    let lines =
        tables.iter().map(|health| Line { health, problem: health.problems.first().map(|worst| &worst.message[..]) });
    output.report(&lines.collect_vec(), COLUMNS, || draw(&overview, &tables, &context.location()))?;
    Ok(Exit::Done)
}

fn draw(overview: &Overview, tables: &[TableHealth], warehouse: &str) -> String {
    if tables.is_empty() {
        return format!("There are no tables in {}.", printable(warehouse));
    }
    let rows = tables.iter().map(|health| {
        vec![
            health.table.clone(),
            word(health.severity).to_owned(),
            number(health.versions),
            size(health.bytes),
            number(health.pending_events),
            number(health.rejected),
            health.problems.iter().map(|problem| &problem.message).join(" "),
        ]
    });
    let figures = ["versions", "size", "pending", "rejects"].map(|title| (title, true));
    let headings = [("table", false), ("state", false)].into_iter().chain(figures).chain([("problems", false)]);
    let troubled = tables.iter().filter(|health| health.severity > Severity::Ok).count() as u64;
    let worker = match overview.worker {
        Worker::Running => " A worker is running.",
        Worker::None => " No worker is running.",
        Worker::Unknown => "",
    };
    let all = count(tables.len() as u64, "table");
    format!("{}\n{all}, {} with problems.{worker}", table::draw(&headings.collect_vec(), rows), number(troubled))
}

fn word(severity: Severity) -> &'static str {
    match severity {
        Severity::Failing => "failing",
        Severity::Warning => "warning",
        Severity::Note | Severity::Ok => "ok",
    }
}
