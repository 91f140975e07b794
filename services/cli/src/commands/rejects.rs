//! `rejects`: the bad records that were set aside.

use arrow::datatypes::DataType::{Int64, Utf8};
use clap::{ArgGroup, Args};
use serde::Serialize;
use ziplake_engine::Ingest;
use ziplake_engine::source::full_name;

use crate::args::{ReadingArgs, RoleArgs, TableArg};
use crate::context::{Context, with_similar_table};
use crate::failure::{Exit, Result};
use crate::words::{count, number, printable};
use crate::{messages, progress};

/// List, replay or clear the bad records that --on-error quarantine has set aside
///
/// A replay reads each record as it was read the first time, except for the options that are given. Those that the
/// table can now hold become events, and the others stay, with their present reason.
#[derive(Args)]
#[command(group = ArgGroup::new("action"), after_help = "Examples:
  ziplake rejects shop.users
  ziplake alter shop.users --retype id=string && ziplake rejects shop.users --replay
  ziplake rejects shop.users --replay --date-order dmy")]
pub struct Rejects {
    #[command(flatten)]
    table: TableArg,

    /// Read the bad records again, and ingest those that fit now
    #[arg(long, group = "action")]
    replay: bool,

    /// Discard all the bad records
    #[arg(long, group = "action")]
    clear: bool,

    /// The time of rows that carry none, and were given none
    #[arg(long, value_name = "TIME", requires = "replay")]
    at: Option<String>,

    #[command(flatten)]
    roles: RoleArgs,

    #[command(flatten)]
    reading: ReadingArgs,
}

#[derive(Serialize)]
struct Cleared<'a> {
    table: &'a str,
    cleared: u64,
}

impl Rejects {
    pub fn run(self, context: &Context) -> Result {
        let output = context.output()?;
        let (warehouse, name) = (context.warehouse()?, full_name(&self.table.name)?);
        let failure = |error| with_similar_table(&warehouse, &name, error);
        if self.clear {
            let cleared = warehouse.clear_rejects(&name).map_err(failure)?;
            output.report(&[Cleared { table: &name, cleared }], &[("table", Utf8), ("cleared", Int64)], || {
                format!("Cleared {} of {}.", count(cleared, "reject"), printable(&name))
            })?;
        } else if self.replay {
            let mut options = Ingest::default();
            (options.at, options.reading) = (self.at, self.reading.into());
            self.roles.apply(&mut options);
            let table = context.table(&name)?;
            let done = progress::during("replaying", |progress| {
                options.progress = progress;
                table.replay_rejects(&options)
            })?;
            done.warnings.iter().for_each(|warning| messages::warning(warning));
            let columns = [("table", Utf8), ("replayed", Int64), ("events", Int64), ("rejected", Int64)];
            output.report(&[&done], &columns, || {
                let (all, events) = (count(done.replayed + done.rejected, "reject"), count(done.events, "event"));
                format!("Replayed {} of {all} into {}, as {events}.", number(done.replayed), printable(&name))
            })?;
        } else {
            output.stream(|sink| warehouse.rejects(&name, sink).map_err(failure))?;
        }
        Ok(Exit::Done)
    }
}
