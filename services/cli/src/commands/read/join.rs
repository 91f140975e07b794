//! `join`: facts beside the versions of their times.

use std::path::PathBuf;

use clap::Args;
use ziplake_engine::spelling::names;

use super::shared::KnownAt;
use crate::args::{ReadingArgs, TableArg, open_inputs};
use crate::context::Context;
use crate::failure::{Exit, Result};

/// Give each row of a file the version that was valid at that row's time
///
/// The facts keep their order and columns. The table's other columns are added, prefixed with its name where they
/// clash.
#[derive(Args)]
#[command(after_help = "Examples:
  ziplake join shop.users orders.csv --on user_id --time-column ordered_at --out enriched.parquet")]
pub struct Join {
    #[command(flatten)]
    table: TableArg,
    /// Rows as CSV, JSON Lines or Parquet: files, folders, or - for standard input
    #[arg(required = true)]
    facts: Vec<PathBuf>,
    /// The facts' columns that hold the table's key, in the key's order; the key's own names match in any order
    #[arg(long, value_name = "COLS", required = true)]
    on: Vec<String>,
    /// The facts' column that holds their time
    #[arg(long, value_name = "COL")]
    time_column: String,
    /// Leave out facts that have no version; by default they get nulls
    #[arg(long)]
    inner: bool,
    #[command(flatten)]
    known_at: KnownAt,
    #[command(flatten)]
    reading: ReadingArgs,
}

impl Join {
    pub fn run(self, context: &Context) -> Result {
        let output = context.output()?;
        let view = self.known_at.apply(&context.table(&self.table.name)?.view()?)?;
        let facts = open_inputs(&self.facts)?;
        let mut join = ziplake_engine::Join::default();
        join.on = names(&self.on);
        join.time_column = self.time_column;
        join.inner = self.inner;
        join.reading = self.reading.into();
        output.stream(|sink| ziplake_engine::join(&view, &facts, &join, sink))?;
        Ok(Exit::Done)
    }
}
