//! `get` and `history`: the reads of one key.

use clap::Args;

use super::shared::{Access, KnownAt, time};
use crate::args::{KeyArg, TableArg};
use crate::context::Context;
use crate::failure::{Exit, Result};
use crate::messages;
use crate::output::Format;

/// Show one key's row, now or at a time
///
/// Exits with 3 if the key had no row then.
#[derive(Args)]
#[command(after_help = "Examples:
  ziplake get shop.users 1
  ziplake get shop.users 1 --at '2025-03-01 08:00:00' -o json")]
pub struct Get {
    #[command(flatten)]
    table: TableArg,
    #[command(flatten)]
    key: KeyArg,
    /// The version that was valid at this time; by default the open one
    #[arg(long, value_name = "TIME")]
    at: Option<String>,
    #[command(flatten)]
    known_at: KnownAt,
    #[command(flatten)]
    access: Access,
}

impl Get {
    pub fn run(self, context: &Context) -> Result {
        let output = context.output()?;
        self.access.read(context, &self.table, |view| {
            let view = &self.known_at.apply(view)?;
            let Some(row) = view.get(&view.key(&self.key.parts())?, time(view, self.at.as_deref())?)? else {
                let when = self.at.as_ref().map_or("now".to_owned(), |at| format!("at {at}"));
                let known_at = self.known_at.phrase();
                messages::note(&format!("{} has no row for key {} {when}{known_at}", self.table.name, self.key));
                return Ok(Exit::NoRow);
            };
            output.rows(&row.to_batch())?;
            Ok(Exit::Done)
        })
    }
}

/// Show every version of one key, oldest first
///
/// The monthly pieces of a version are joined. For a key that never had a row, it exits with 3 if the output is a
/// table, and gives an empty result in the other formats.
#[derive(Args)]
#[command(after_help = "Examples:
  ziplake history shop.users 1
  ziplake history shop.users 1 --changes")]
pub struct History {
    #[command(flatten)]
    table: TableArg,
    #[command(flatten)]
    key: KeyArg,
    /// Show only what changed: a row for each column that took another value, with the old and the new one as text
    #[arg(long)]
    changes: bool,
    #[command(flatten)]
    known_at: KnownAt,
}

impl History {
    pub fn run(self, context: &Context) -> Result {
        let output = context.output()?;
        let view = self.known_at.apply(&context.table(&self.table.name)?.view()?)?;
        let key = view.key(&self.key.parts())?;
        let rows = if self.changes { ziplake_engine::column_changes(&view, &key)? } else { view.history(&key)? };
        if rows.num_rows() == 0 && output.format() == Format::Table {
            let known_at = self.known_at.phrase();
            messages::note(&format!("{} has no version of key {}{known_at}", self.table.name, self.key));
            return Ok(Exit::NoRow);
        }
        output.rows(&rows)?;
        Ok(Exit::Done)
    }
}
