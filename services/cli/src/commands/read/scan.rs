//! `scan`: the whole table, its log, or its rejects.

use clap::Args;
use itertools::Itertools;
use ziplake_engine::LOG_SUFFIX;
use ziplake_engine::spelling::names;

use super::shared::{Access, KnownAt, time};
use crate::args::TableArg;
use crate::context::Context;
use crate::failure::{Exit, Failure, Result};

/// Show the whole table, now or at a time
///
/// Rows come in no promised order. TABLE__changes shows the events of the log, and TABLE__rejects the bad records
/// that --on-error quarantine set aside.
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
        let mut scan = ziplake_sql::Scan::default();
        scan.filter = self.filter;
        scan.select = self.select.as_deref().map(|list| names(list).into_iter().unique().collect());
        let has_time = self.at.is_some() || self.snapshot.is_some();
        if let Some(table) = self.table.name.strip_suffix("__rejects") {
            if has_time || self.known_at.known_at.is_some() {
                return Err(Failure::Usage("rejects are scanned without --at, --known-at or --snapshot".to_owned()));
            }
            let warehouse = context.warehouse()?;
            output.stream(|sink| ziplake_sql::scan_rejects(&warehouse, table, &scan, sink))?;
            return Ok(Exit::Done);
        }
        let log_of = self.table.name.strip_suffix(LOG_SUFFIX);
        if log_of.is_some() && has_time {
            return Err(Failure::Usage(
                "a log is scanned without --at or --snapshot; filter on _event_time".to_owned(),
            ));
        }
        let table = TableArg { name: log_of.unwrap_or(&self.table.name).to_owned() };
        self.access.read(context, &table, |view| {
            let view = &self.known_at.apply(view)?;
            (scan.at, scan.all, scan.snapshot) = (time(view, self.at.as_deref())?, self.all, self.snapshot);
            let read = if log_of.is_some() { ziplake_sql::scan_log } else { ziplake_sql::scan };
            output.stream(|sink| read(view, &scan, sink))?;
            Ok(Exit::Done)
        })
    }
}
