//! `sync --compare`: the stored rows against the database's.

use arrow::datatypes::DataType::{Int64, Utf8};
use itertools::Itertools;
use ziplake_engine::Engine;
use ziplake_sources::{Compared, Sources};

use super::run::zip_all;
use crate::context::Context;
use crate::failure::{Exit, Failure, Result};
use crate::output::{Columns, table};
use crate::progress;
use crate::words::{count, number, printable};

const COMPARED: Columns = &[
    ("table", Utf8),
    ("rows", Int64),
    ("missing", Int64),
    ("extra", Int64),
    ("different", Int64),
    ("duplicates", Int64),
    ("changed_meanwhile", Int64),
    ("repaired", Int64),
    ("skipped", Utf8),
];

pub fn run(context: &Context, warehouse: &Engine, sources: &Sources, repairs: bool) -> Result {
    let (output, mut tables) = (context.output()?, Vec::new());
    for source in sources.databases() {
        tables.extend(progress::during("comparing", |_| source.compare(repairs)).map_err(Failure::Source)?);
    }
    // No worker may be running, and other engines see only what is zipped.
    zip_all(
        warehouse,
        &tables.iter().filter(|table| table.repaired > 0).map(|table| table.table.clone()).collect_vec(),
    )?;
    output.report(&tables, COMPARED, || describe(&tables))?;
    Ok(if tables.iter().any(Compared::is_wrong) { Exit::Failed } else { Exit::Done })
}

fn describe(tables: &[Compared]) -> String {
    let compared = || tables.iter().filter(|table| table.skipped.is_none());
    let row = |table: &Compared| {
        let figures = [table.rows, table.missing, table.extra, table.different, table.changed_meanwhile];
        [table.table.clone()].into_iter().chain(figures.map(number)).collect_vec()
    };
    let figures = ["rows", "missing", "extra", "different", "changed meanwhile"].map(|title| (title, true));
    let drawn = table::draw(&[("table", false)].into_iter().chain(figures).collect_vec(), compared().map(row));

    let notes = tables.iter().flat_map(|table| {
        let skipped = table.skipped.iter().map(|cause| format!("not compared: {cause}"));
        let duplicates =
            (table.duplicates > 0).then(|| format!("{} with a duplicate key", count(table.duplicates, "row")));
        skipped
            .chain(duplicates)
            .chain(table.examples.iter().cloned())
            .map(|note| printable(&format!("{}: {note}", table.table)).into_owned())
    });
    let total = |figure: fn(&Compared) -> u64| tables.iter().map(figure).sum::<u64>();
    let verdict = match (total(|table| table.missing + table.extra + table.different), total(|table| table.repaired)) {
        (0, _) if tables.iter().any(Compared::is_wrong) => "Not every table could be checked.".to_owned(),
        (0, _) => format!("No difference in {}.", count(compared().count() as u64, "table")),
        (differences, 0) => format!("Found {}; --repair fixes them.", count(differences, "difference")),
        (_, repaired) => format!("Repaired {}.", count(repaired, "row")),
    };
    [drawn].into_iter().chain(notes).chain([verdict]).join("\n")
}
