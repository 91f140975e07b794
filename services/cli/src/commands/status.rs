//! `status`: a table's shape and health.

use arrow::datatypes::DataType::{Float64, Int64, Utf8};
use clap::Args;
use itertools::{Itertools, MinMaxResult};
use serde::Serialize;
use ziplake_engine::{Column, LOG_SUFFIX, Partition, SourceStatus};

use super::maintain::{draw_due, partition_name};
use crate::context::Context;
use crate::failure::{Exit, Result};
use crate::output::{Columns, Format, table};
use crate::words::{count, facts, number, printable, size, some_of, time};

const PARTITION: Columns = &[
    ("table", Utf8),
    ("partition", Utf8),
    ("files", Int64),
    ("small_files", Int64),
    ("delete_files", Int64),
    ("indexed_files", Int64),
    ("rows", Int64),
    ("deleted_rows", Int64),
    ("bytes", Int64),
    ("mean", Float64),
    ("variance", Float64),
    ("deviation", Float64),
];

/// Show how every table is doing, the worst first; or one table's rules, its partitions, and the jobs that are due
///
/// For one table, JSON is one object, and CSV or Parquet a row for each partition of the history and of the log. For
/// several, each is a row for each table.
#[derive(Args)]
pub struct Status {
    /// The table, as namespace.table, or 'namespace.*'; by default all
    #[arg(value_name = "TABLE")]
    table: Option<String>,
}

#[derive(Serialize)]
struct Placed<'a> {
    table: &'a str,
    #[serde(flatten)]
    partition: &'a Partition,
}

impl Status {
    pub fn run(self, context: &Context) -> Result {
        let output = context.output()?;
        let Some(table) = self.table.as_ref().filter(|table| !table.contains('*')) else {
            return super::overview::show(context, output, self.table.as_deref());
        };
        let status = context.table(table)?.status()?;
        let prose = || describe(&status);
        if output.format() == Format::Json {
            output.report(&[&status], &[], prose)?;
        } else {
            let log = format!("{}{LOG_SUFFIX}", status.table);
            let of_history = status.partitions.iter().map(|partition| Placed { table: &status.table, partition });
            let of_log = status.log_partitions.iter().map(|partition| Placed { table: &log, partition });
            output.report(&of_history.chain(of_log).collect_vec(), PARTITION, prose)?;
        }
        Ok(Exit::Done)
    }
}

fn describe(status: &ziplake_engine::Status) -> String {
    let mut parts = vec![format!("{}\n{}", printable(&status.table), overview(status))];
    for (title, partitions) in [("history", &status.partitions), ("log", &status.log_partitions)] {
        if !partitions.is_empty() {
            parts.push(draw(title, partitions, status));
        }
    }
    parts.push(if status.due.is_empty() { "Nothing is due.".into() } else { draw_due(&status.due, &status.table) });
    parts.join("\n\n")
}

pub fn column_list(columns: &[Column]) -> String {
    some_of(&columns.iter().map(|column| format!("{} {}", column.name, column.r#type)).collect_vec(), 30)
}

fn overview(status: &ziplake_engine::Status) -> String {
    let bytes = |partitions: &[Partition]| size(partitions.iter().map(|partition| partition.bytes).sum());
    let mut rules =
        status.rules.iter().filter(|(_, value)| !value.is_empty()).map(|(name, value)| format!("{name}={value}"));
    let mut history = format!("{} in {}", count(status.versions, "version"), bytes(&status.partitions));
    if let Some(id) = &status.snapshot_id {
        history += &format!(", snapshot {id}");
    }
    let events = count(status.events, "event");
    let mut log = format!("{events} in {}, {} pending", bytes(&status.log_partitions), number(status.pending_events));
    if status.unflushed_events > 0 {
        log += &format!(", of which {} wait in the log store", number(status.unflushed_events));
    }
    if status.skipped_events > 0 {
        log += &format!(", {} skipped as invalid", number(status.skipped_events));
    }
    if status.reordered_events > 0 {
        log += &format!(", {} put in the order of the source's log", number(status.reordered_events));
    }
    let (files, target) = (count(status.min_files, "small file"), size(status.target_file_bytes));
    let trigger = match &status.trigger[..] {
        "off" => "off".to_owned(),
        "commits" => format!("small files from {} in a partition", count(status.trigger_commits, "commit")),
        _ => format!("{files} in a partition, with a deviation of {} from {target}", status.threshold),
    };
    let mut lines = vec![
        ("key", status.key.join(", ")),
        ("columns", column_list(&status.columns)),
        ("rules", rules.join(" ")),
        ("history", history),
        ("log", log),
        ("watermark", status.watermark.map_or("none yet".into(), time)),
        ("trigger", trigger),
    ];
    lines.extend(
        (status.rejected > 0).then(|| ("rejects", format!("{} set aside", count(status.rejected, "bad record")))),
    );
    lines.extend((status.barred_keys > 0).then(|| ("barred", count(status.barred_keys, "key"))));
    lines.extend(status.source.as_ref().map(|source| ("source", describe_source(source))));
    lines.extend(status.source.as_ref().and_then(|source| Some(("behind", source.behind.clone()?))));
    facts(&lines)
}

fn describe_source(source: &SourceStatus) -> String {
    let complete = source.complete_through.map(|through| format!("complete through {}", time(through)));
    let retained = source.retained_bytes.map(|bytes| format!("holding {} of WAL", size(bytes)));
    [format!("{} at {}", source.name, source.position)].into_iter().chain(complete).chain(retained).join(", ")
}

fn draw(title: &str, partitions: &[Partition], status: &ziplake_engine::Status) -> String {
    let side = |reached| if reached { '≥' } else { '<' };
    let rows = partitions.iter().map(|partition| {
        let sizes = match partition.file_sizes.iter().minmax() {
            MinMaxResult::NoElements => String::new(),
            MinMaxResult::OneElement(&only) => size(only),
            MinMaxResult::MinMax(&least, &most) => format!("{} to {}", size(least), size(most)),
        };
        let Partition { small_files, deviation, .. } = *partition;
        vec![
            partition_name(&partition.partition).to_owned(),
            number(partition.rows),
            number(partition.deleted_rows),
            number(partition.files),
            sizes,
            format!("{small_files} {} {}", side(small_files >= status.min_files), status.min_files),
            format!("{deviation:.2} {} {}", side(deviation >= status.threshold), status.threshold),
            format!("{}/{}", partition.indexed_files, partition.files),
        ]
    });
    let figures = ["rows", "deleted", "files", "sizes", "small", "deviation", "indexed"];
    table::draw(&[(title, false)].into_iter().chain(figures.map(|title| (title, true))).collect_vec(), rows)
}
