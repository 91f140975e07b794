//! `verify`, `rebuild` and `salvage`: finding faults, and mending them.

use arrow::datatypes::DataType::{Boolean, Int64, Utf8};
use clap::Args;
use itertools::Itertools;
use serde::Serialize;
use ziplake_engine::{Fault, Salvaged};

use super::each_table::{Outcomes, each_table};
use super::summary::zip_facts;
use crate::args::{RuleArgs, TableArg, TablesArg};
use crate::context::{Context, with_similar_table};
use crate::failure::{Exit, Result};
use crate::output::{Columns, Format};
use crate::progress;
use crate::words::{count, facts, number, printable, time};

const LOSS: Columns = &[
    ("file", Utf8),
    ("cause", Utf8),
    ("events", Int64),
    ("zipped", Boolean),
    ("first_time", Utf8),
    ("last_time", Utf8),
    ("first_commit", Utf8),
    ("last_commit", Utf8),
    ("first_key", Utf8),
    ("last_key", Utf8),
];

/// Check a table's files, its invariants, and its history against its log
///
/// Prints each fault with the command that fixes it, and exits with 1 if there is any.
#[derive(Args)]
pub struct Verify {
    #[command(flatten)]
    tables: TablesArg,
}

/// A fault of one of a namespace's tables.
#[derive(Serialize)]
struct Placed<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    table: Option<&'a str>,
    #[serde(flatten)]
    fault: &'a Fault,
}

impl Verify {
    pub fn run(self, context: &Context) -> Result {
        let (output, warehouse) = (context.output()?, context.warehouse()?);
        let Outcomes { done, exit } = each_table(&self.tables, &warehouse, |name| {
            let faults = progress::during("verifying", |_| warehouse.verify(name));
            faults.map_err(|error| with_similar_table(&warehouse, name, error))
        })?;
        let is_namespace = self.tables.is_namespace();
        let faults = done.iter().flat_map(|(table, faults)| {
            faults.iter().map(move |fault| Placed { table: is_namespace.then_some(table), fault })
        });
        let (faults, columns) = (faults.collect_vec(), [("table", Utf8), ("fault", Utf8), ("mend", Utf8)]);
        output.report(&faults, &columns[usize::from(!is_namespace)..], || {
            done.iter().map(|(table, faults)| describe_faults(table, faults)).join("\n")
        })?;
        Ok(if faults.is_empty() { exit } else { Exit::Failed })
    }
}

fn describe_faults(table: &str, faults: &[Fault]) -> String {
    if faults.is_empty() {
        return format!("{} has no faults.", printable(table));
    }
    let mut each = faults.iter().map(|found| facts(&[("fault", found.fault.clone()), ("mend", found.mend.clone())]));
    format!("{} has {}:\n\n{}", printable(table), count(faults.len() as u64, "fault"), each.join("\n\n"))
}

/// Recompute the history from the log, under new rules if any are given
///
/// Rules that are not given stay as they are.
#[derive(Args)]
#[command(after_help = "Examples:
  ziplake rebuild shop.users --grain day --on-delete flag")]
pub struct Rebuild {
    #[command(flatten)]
    table: TableArg,
    #[command(flatten)]
    rules: RuleArgs,
}

impl Rebuild {
    pub fn run(self, context: &Context) -> Result {
        let output = context.output()?;
        let table = context.table(&self.table.name)?;
        let zipped = progress::during("rebuilding", |_| table.rebuild(&self.rules.with_key(&[])))?;
        let columns = ["events", "opened", "closed", "late", "unchanged", "disordered", "skipped", "reordered"];
        output.report(&[&zipped], &columns.map(|name| (name, Int64)), || {
            let events = count(zipped.events, "event");
            format!("Rebuilt {} from {events}\n{}", printable(&table.name()), facts(&zip_facts(&zipped)))
        })?;
        Ok(Exit::Done)
    }
}

/// Recover a table whose log has lost or damaged files that no backup has
///
/// It says what would be given up, and changes nothing without --give-up. Events that were not zipped are lost. What
/// the zipped ones made stays in the history.
#[derive(Args)]
pub struct Salvage {
    #[command(flatten)]
    table: TableArg,

    /// Take the files out of the log, and zip the rest
    #[arg(long)]
    give_up: bool,
}

impl Salvage {
    pub fn run(self, context: &Context) -> Result {
        let output = context.output()?;
        let table = context.table(&self.table.name)?;
        let found = progress::during("salvaging", |progress| table.salvage(self.give_up, progress.as_ref()))?;
        let prose = || describe_losses(&found);
        match output.format() {
            Format::Json => output.report(&[&found], &[], prose)?,
            _ => output.report(&found.files, LOSS, prose)?,
        }
        Ok(Exit::Done)
    }
}

fn describe_losses(found: &Salvaged) -> String {
    let table = printable(&found.table);
    if found.files.is_empty() {
        return format!("The log of {table} has lost no file.");
    }
    let span = |first: Option<String>, last: Option<String>| {
        first.zip(last).map_or("unknown".to_owned(), |(first, last)| format!("{first} to {last}"))
    };
    let mut parts = Vec::from_iter(found.files.iter().map(|loss| {
        facts(&[
            ("file", loss.file.clone()),
            ("cause", loss.cause.clone()),
            ("events", format!("{}, {}", number(loss.events), if loss.zipped { "zipped" } else { "not zipped" })),
            ("their times", span(loss.first_time.map(time), loss.last_time.map(time))),
            ("committed", span(loss.first_commit.map(time), loss.last_commit.map(time))),
            ("keys", span(loss.first_key.clone(), loss.last_key.clone())),
        ])
    }));
    let events = |zipped| found.files.iter().filter(|loss| loss.zipped == zipped).map(|loss| loss.events).sum::<u64>();
    let mut lines = Vec::new();
    if events(false) > 0 {
        lines.push(format!(
            "Lost: {} that the history never had. Push them again, ingest their files with `ziplake ingest \
             --retake`, or for a database run `ziplake sync --compare --repair`.",
            count(events(false), "event")
        ));
    }
    if events(true) > 0 {
        let history = match (found.versions_removed, found.versions_added) {
            (0, 0) if found.versions_unreadable > 0 => "The history's sound files stay as they are".to_owned(),
            (0, 0) => "The history stays as it is".to_owned(),
            (removed, added) => format!("The history loses {} and gains {}", count(removed, "version"), number(added)),
        };
        lines.push(format!(
            "Replaced: {} by {} made from the history. {history}. The change feed, --known-at and a rebuild under other \
             rules no longer see the original events.",
            count(events(true), "zipped event"),
            number(found.restated_events)
        ));
    }
    if found.versions_unreadable > 0 {
        lines.push(format!(
            "Lost: files of the history too, with {}. The history is rebuilt, without the versions that came from \
             the lost events.",
            count(found.versions_unreadable, "version")
        ));
    }
    lines.push(match found.given_up {
        true => format!("{table} continues without {}.", count(found.files.len() as u64, "file")),
        false => "Nothing was changed. If no backup has these files, run this again with --give-up.".to_owned(),
    });
    parts.push(lines.join("\n"));
    parts.join("\n\n")
}
