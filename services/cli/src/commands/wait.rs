//! `wait`: how a scheduler learns that a span of time is complete.

use std::thread;
use std::time::{Duration, Instant};

use arrow::datatypes::DataType::Utf8;
use clap::Args;
use serde::Serialize;
use ziplake_engine::{Table, Time};

use crate::args::TableArg;
use crate::context::Context;
use crate::failure::{Exit, Result};
use crate::words::{printable, time};
use crate::{messages, progress};

const POLL: Duration = Duration::from_millis(250);

/// Wait until a table's watermark reaches a time
///
/// The watermark is the time of the latest zipped event or source heartbeat, less the property ziplake.lateness. A
/// scheduler waits for it before it starts a job that needs a whole day. Exits with 1 on a timeout.
#[derive(Args)]
#[command(after_help = "Examples:
  ziplake wait shop.users --until 2025-03-02 --timeout 2h && ./daily-report 2025-03-01")]
pub struct Wait {
    #[command(flatten)]
    table: TableArg,
    /// The time to wait for
    #[arg(long, value_name = "TIME")]
    until: String,
    /// Give up after this long, such as 30s or 2h
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = humantime::parse_duration)]
    timeout: Duration,
}

#[derive(Serialize)]
struct Reached {
    table: String,
    watermark: String,
}

impl Wait {
    pub fn run(self, context: &Context) -> Result {
        let output = context.output()?;
        let table = context.table(&self.table.name)?;
        let until = table.view()?.time(&self.until)?;
        let started = Instant::now();
        let watermark = progress::during("waiting", |_| {
            loop {
                let watermark = table.watermark()?;
                let left = self.timeout.saturating_sub(started.elapsed());
                if watermark >= Some(until) || left.is_zero() {
                    return ziplake_engine::Result::Ok(watermark);
                }
                thread::sleep(left.min(POLL));
            }
        })?;

        let name = table.name();
        let Some(watermark) = watermark.filter(|&watermark| watermark >= until) else {
            let cause = why_behind(&table, watermark, until)?;
            let (waited, until) = (humantime::format_duration(self.timeout), time(until));
            let stands = watermark.map_or("there is none yet".into(), |at| format!("it is {}", time(at)));
            messages::error(&format!("the watermark of {name} did not reach {until} in {waited}: {stands}; {cause}"));
            return Ok(Exit::Failed);
        };
        let reached = Reached { table: name, watermark: time(watermark) };
        output.report(&[&reached], &[("table", Utf8), ("watermark", Utf8)], || {
            format!("The watermark of {} is {}.", printable(&reached.table), reached.watermark)
        })?;
        Ok(Exit::Done)
    }
}

fn why_behind(table: &Table, watermark: Option<Time>, until: Time) -> ziplake_engine::Result<String> {
    let (view, lateness) = (table.last_view(), table.lateness()?);
    let arrived = watermark.and_then(|watermark| watermark.checked_add_signed(lateness));
    Ok(if let Some(arrived) = arrived.filter(|&arrived| arrived >= until) {
        format!(
            "the table has events or heartbeats up to {}, but the watermark stays {} behind them, to allow for late \
             events. If none come that late, lower it: ziplake alter {} --set ziplake.lateness=0s",
            time(arrived),
            humantime::format_duration(lateness.to_std().unwrap_or_default()),
            table.name()
        )
    } else if view.unflushed_events() > 0 {
        "pushes wait in the log store until the server's commit interval ends, or `ziplake maintain` runs".to_owned()
    } else if view.pending_events() > 0 {
        "events are pending: is a worker running?".to_owned()
    } else {
        "if the table is quiet, its source must send heartbeats with the database's own time".to_owned()
    })
}
