//! `scan`: the whole table, or its rejects.

use clap::Args;
use itertools::Itertools;
use ziplake_engine::spelling::names;

use super::shared::{Access, KnownAt, time};
use crate::args::TableArg;
use crate::context::Context;
use crate::failure::{Exit, Failure, Result};

/// Show the whole table, now or at a time
///
/// Rows come in no promised order. TABLE__rejects shows the bad records that --on-error quarantine set aside.
#[derive(Args)]
#[command(after_help = "Examples:
  ziplake scan shop.users --at 2025-03-01 --where \"tier = 'gold'\" --select id,name
  ziplake scan shop.users --all --out history.parquet")]
pub struct Scan {
    #[command(flatten)]
    table: TableArg,
    /// The versions that were valid at this time; by default the open ones
    #[arg(long, value_name = "TIME")]
    at: Option<String>,
    /// Every version, as stored
    #[arg(long, conflicts_with = "at")]
    all: bool,
    /// Only rows for which this SQL condition holds, with text in single quotes
    #[arg(long = "where", value_name = "CONDITION", allow_hyphen_values = true)]
    filter: Option<String>,
    /// Only these columns
    #[arg(long, value_name = "COLS")]
    select: Option<Vec<String>>,
    /// Read this Iceberg snapshot of the history, without the events that are pending in the log
    #[arg(long, value_name = "ID", allow_negative_numbers = true, conflicts_with = "known_at")]
    snapshot: Option<i64>,
    #[command(flatten)]
    known_at: KnownAt,
    #[command(flatten)]
    access: Access,
}

impl Scan {
    pub fn run(self, context: &Context) -> Result {
        let output = context.output()?;
        if let Some(table) = self.table.name.strip_suffix("__rejects") {
            let has_time = self.at.is_some() || self.known_at.known_at.is_some();
            if has_time || self.filter.is_some() || self.select.is_some() || self.snapshot.is_some() {
                return Err(Failure::Usage(
                    "a table of rejects is scanned whole, without --at, --known-at, --where, --select or --snapshot"
                        .to_owned(),
                ));
            }
            let warehouse = context.warehouse()?;
            output.stream(|sink| warehouse.rejects(table, sink))?;
            return Ok(Exit::Done);
        }
        self.access.read(context, &self.table, |view| {
            let view = &self.known_at.apply(view)?;
            let mut scan = ziplake_engine::Scan::default();
            scan.at = time(view, self.at.as_deref())?;
            scan.all = self.all;
            scan.filter = self.filter;
            scan.select = self.select.as_deref().map(|list| names(list).into_iter().unique().collect());
            scan.snapshot = self.snapshot;
            output.stream(|sink| view.scan(&scan, sink))?;
            Ok(Exit::Done)
        })
    }
}
