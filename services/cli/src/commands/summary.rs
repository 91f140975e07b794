//! What an ingest or an import did, for a person or for a program.

use arrow::datatypes::DataType::{Boolean, Int64, Utf8};
use itertools::Itertools;
use serde::Serialize;
use ziplake_engine::{Engine, Ingested, Zipped};

use super::{next_steps, status};
use crate::context::Context;
use crate::failure::{Exit, Result};
use crate::messages;
use crate::output::{Columns, Format, Output};
use crate::words::{count, facts, number, printable, some_of};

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
    reordered_events: u64,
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
        ("reordered_events", Int64),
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
            reordered_events: ingested.reordered_events,
        }
    }
}

pub fn summarize(context: &Context, warehouse: &Engine, output: Output, tables: &[Ingested]) -> Result {
    for ingested in tables {
        ingested.warnings.iter().for_each(|text| messages::warning(&format!("{}: {text}", ingested.table)));
    }
    let prose = || {
        let created = tables.iter().find(|ingested| ingested.created);
        let next = created.and_then(|ingested| next_steps::suggest(context, warehouse, &ingested.table));
        let nothing =
            tables.is_empty().then(|| "The input has no events of the source tables that were asked for.".to_owned());
        tables.iter().map(|ingested| describe(ingested, warehouse)).chain(nothing).chain(next).join("\n")
    };
    match output.format() {
        Format::Json => output.report(tables, &[], prose)?,
        _ => output.report(&tables.iter().map(Flat::new).collect_vec(), Flat::COLUMNS, prose)?,
    }
    Ok(Exit::Done)
}

fn describe(ingested: &Ingested, warehouse: &Engine) -> String {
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

fn source_columns(warehouse: &Engine, table: &str) -> ziplake_engine::Result<String> {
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
    if zipped.reordered > 0 {
        events += &format!(", {} put in the order of the source's log", number(zipped.reordered));
    }
    if zipped.skipped > 0 {
        events += &format!(", {} skipped as invalid", number(zipped.skipped));
    }
    vec![("versions", versions), ("events", events)]
}
