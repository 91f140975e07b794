//! `diff`: the net change between two times, or between what was known at two times.

use clap::Args;

use super::shared::{KnownAt, time};
use crate::args::TableArg;
use crate::context::Context;
use crate::failure::{Exit, Result};

/// Show the net change between two times
///
/// Gives a row for each key that differs, with a column _change: insert, update or delete. With --from-known-at it
/// compares what was known then with what is known now, and so shows what late events have changed.
#[derive(Args)]
#[command(after_help = "Examples:
  ziplake diff shop.users --from 2025-02-01 --to 2025-04-01
  ziplake diff shop.users --from 2025-02-01 --to 2025-04-01 --where \"tier = 'gold'\" --old-values
  ziplake diff shop.users --at 2025-03-01 --from-known-at '2025-03-03 09:00:00'")]
pub struct Diff {
    #[command(flatten)]
    table: TableArg,
    /// The time of the state before
    #[arg(long, value_name = "TIME", requires = "to", required_unless_present = "from_known_at")]
    from: Option<String>,
    /// The time of the state after
    #[arg(long, value_name = "TIME", requires = "from", required_unless_present = "from_known_at")]
    to: Option<String>,
    /// With --from-known-at, the time of both states; by default both have the open versions
    #[arg(long, value_name = "TIME", conflicts_with_all = ["from", "to"], requires = "from_known_at")]
    at: Option<String>,
    /// Take the state before from only the events that ziplake had committed by this time
    #[arg(long, value_name = "TIME", conflicts_with = "known_at")]
    from_known_at: Option<String>,
    /// Like --from-known-at, for the state after; by default it has all events
    #[arg(long, value_name = "TIME", conflicts_with = "known_at", requires = "from_known_at")]
    to_known_at: Option<String>,
    #[command(flatten)]
    known_at: KnownAt,
    /// Only keys whose row before or after meets this SQL condition, with text in single quotes
    #[arg(long = "where", value_name = "CONDITION", allow_hyphen_values = true)]
    filter: Option<String>,
    /// Add the values before, as _old_NAME for each column that is not in the key
    #[arg(long)]
    old_values: bool,
}

impl Diff {
    pub fn run(self, context: &Context) -> Result {
        let output = context.output()?;
        let view = self.known_at.apply(&context.table(&self.table.name)?.view()?)?;
        let mut diff = ziplake_engine::Diff::default();
        diff.from = time(&view, self.from.as_deref().or(self.at.as_deref()))?;
        diff.to = time(&view, self.to.as_deref().or(self.at.as_deref()))?;
        diff.from_known_at = time(&view, self.from_known_at.as_deref())?;
        diff.to_known_at = time(&view, self.to_known_at.as_deref())?;
        diff.filter = self.filter.map(|sql| ziplake_sql::filter(&view, &sql)).transpose()?;
        diff.old_values = self.old_values;
        output.stream(|sink| view.diff_with(&diff, sink))?;
        Ok(Exit::Done)
    }
}
