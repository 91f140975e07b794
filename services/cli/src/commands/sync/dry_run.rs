//! `sync --dry-run`: the tables that would be taken, and every obstacle at once.

use arrow::datatypes::DataType::Utf8;
use itertools::Itertools;
use ziplake_sources::{InspectedTable, Sources};

use crate::context::Context;
use crate::failure::{Exit, Failure, Result};
use crate::messages;
use crate::output::{Columns, table};
use crate::words::{count, printable};

const INSPECTED: Columns =
    &[("source_table", Utf8), ("table", Utf8), ("key", Utf8), ("obstacle", Utf8), ("caveat", Utf8), ("parked", Utf8)];

pub fn run(context: &Context, sources: &Sources) -> Result {
    let (output, mut obstacles, mut tables) = (context.output()?, Vec::new(), Vec::new());
    for source in sources.databases() {
        let inspection = source.inspect().map_err(Failure::Source)?;
        obstacles.extend(inspection.obstacles);
        tables.extend(inspection.tables);
    }
    output.report(&tables, INSPECTED, || describe(&tables, obstacles.is_empty()))?;
    obstacles.iter().for_each(|obstacle| messages::error(obstacle));
    let is_clear = obstacles.is_empty() && tables.iter().all(|table| table.obstacle.is_none());
    Ok(if is_clear { Exit::Done } else { Exit::Failed })
}

fn describe(tables: &[InspectedTable], is_server_ready: bool) -> String {
    let row = |table: &InspectedTable| {
        let state = match (&table.obstacle, &table.parked) {
            (Some(_), _) => "parked",
            (None, Some(_)) => "tried again",
            (None, None) => "ready",
        };
        vec![table.source_table.clone(), table.table.clone(), table.key.clone(), state.to_owned()]
    };
    let titles = ["source table", "table", "key", "would be"].map(|title| (title, false));
    let parked =
        tables.iter().filter_map(|table| Some(format!("{}: {}", table.source_table, table.obstacle.as_ref()?)));
    let parked = parked.map(|line| printable(&line).into_owned()).collect_vec();
    let failed =
        tables.iter().filter_map(|table| Some(format!("{} is parked: {}", table.source_table, table.parked.as_ref()?)));
    let failed = failed.map(|line| printable(&line).into_owned()).collect_vec();
    let ready = count((tables.len() - parked.len() - failed.len()) as u64, "table");
    let verdict = match (is_server_ready, parked.len(), failed.len()) {
        (true, 0, 0) => format!("Nothing is in the way of syncing {ready}."),
        (true, parked, 0) => format!("A sync would take {ready}, and park {parked} until fixed."),
        (true, 0, failed) => format!("A sync would take {ready}, and try {failed} again."),
        (true, parked, failed) => {
            format!("A sync would take {ready}, try {failed} again, and park {parked} until fixed.")
        }
        (false, ..) => "A sync cannot start yet.".to_owned(),
    };
    let drawn = (!tables.is_empty()).then(|| table::draw(&titles, tables.iter().map(row)));
    let caveats = tables.iter().filter_map(|table| Some(format!("{}: {}", table.source_table, table.caveat.as_ref()?)));
    let caveats = caveats.map(|line| printable(&line).into_owned());
    drawn.into_iter().chain(caveats).chain(parked).chain(failed).chain([verdict]).join("\n")
}
