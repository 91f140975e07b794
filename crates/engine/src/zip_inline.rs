//! What follows an ingest's append: the zip, the maintenance, and the warnings that they give rise to.

use std::sync::Arc;

use itertools::Itertools;
use ziplake_history::Order;
use ziplake_lake::Result;
use ziplake_table::{Settings, Zipper};
use ziplake_wording::{operation, option};
use ziplake_write::Appended;

use crate::options::{Ingest, Maintain};
use crate::owner::Owner;
use crate::report::{Ingested, Zipped};
use crate::table::Table;

/// The events are safe by now, so a failure here is only a warning.
pub(crate) fn finish(owner: Arc<Owner>, memory: usize, appended: Appended, options: &Ingest) -> Ingested {
    let mut report = Ingested::of(appended);
    if options.defer {
        owner.trim_log();
    } else if let Err(error) =
        Table::open(owner).and_then(|table| zip_and_maintain(&table.with_memory(memory), options, &mut report))
    {
        let step = if report.zipped.is_some() { "maintenance" } else { "the zip" };
        let again = operation("maintain", Some(&report.table), &[]);
        report
            .warnings
            .push(format!("the events are safe in the log, but {step} failed; {again} tries again: {error}"));
    }
    report
}

fn zip_and_maintain(table: &Table, options: &Ingest, report: &mut Ingested) -> Result<()> {
    let table = &options.stop.clone().map_or_else(|| table.clone(), |stop| table.cancelled_by(stop));
    let state = table.state();
    let done = table.zip_with(options.progress.as_ref())?;
    let zipped = report.zipped.insert(Zipped::of(&done));
    report.reordered_events = zipped.reordered;
    report.warnings.extend(done.warnings);
    report.warnings.extend(disorder(zipped, state.zipper()));
    if report.created && options.at.is_some() && options.time_column.is_none() && options.op_column.is_none() {
        report.warnings.extend(repeated_keys(zipped, u64::from(options.dump), state.zipper()));
    }
    if Settings::of(state.zipper())?.inline {
        report.jobs = table.run_maintenance(&Maintain::default(), false)?.jobs;
    }
    Ok(())
}

fn disorder(zipped: &Zipped, zipper: &Zipper) -> Option<String> {
    (zipped.disordered > 0 && zipper.rules.order == Order::Time).then(|| {
        format!(
            "time and log position disagree on the order of some events ({} times); if the source's clock steps back, \
             {} follows the log",
            zipped.disordered,
            operation("rebuild", Some(&zipper.name().to_string()), &[("order", "position")])
        )
    })
}

/// In a first load of rows that all have one time, each key opens one version. Rows that opened none are the sign of
/// a key that lacks a column, which would otherwise pass unseen.
fn repeated_keys(zipped: &Zipped, markers: u64, zipper: &Zipper) -> Option<String> {
    let replaced = zipped.events.saturating_sub(markers + zipped.opened + zipped.unchanged);
    let key = zipper.rules.key.iter().map(|&column| zipper.source[column].name()).join(", ");
    (replaced > 0 && zipped.closed == 0).then(|| {
        format!(
            "the last row of each key is kept, and {replaced} more had the same key and time; if ({key}) does not \
             identify a row, run {} and give another {key_option}",
            operation("drop", Some(&zipper.name().to_string()), &[]),
            key_option = option("key")
        )
    })
}
