//! The sources' progress on a terminal: a line for each source, and a bar for each table that it is loading.

use std::collections::BTreeMap;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use ziplake_sources::{Sources, Status};

use crate::messages;
use crate::words::{count, number, printable, size};

const TICK: Duration = Duration::from_millis(120);
const STEPS: u64 = 1000;

/// Shows them while `work` runs, and takes them away after it.
pub fn during<T>(sources: &Sources, work: impl FnOnce() -> T) -> T {
    if !messages::shows_progress() {
        return work();
    }
    let (done, ended) = mpsc::channel::<()>();
    thread::scope(|scope| {
        scope.spawn(move || {
            let mut shown = BTreeMap::new();
            while ended.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
                shown = redraw(&sources.statuses(), shown);
            }
            shown.values().for_each(ProgressBar::finish_and_clear);
        });
        let _done = done;
        work()
    })
}

/// The bars are kept by the names of their sources and tables.
fn redraw(statuses: &[Status], mut before: BTreeMap<String, ProgressBar>) -> BTreeMap<String, ProgressBar> {
    let mut shown = BTreeMap::new();
    let mut show = |name: &str, template: &str, text: String, share: f64| {
        let bar = before.remove(name).unwrap_or_else(|| {
            let style = ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
            messages::add_bar(ProgressBar::new(STEPS).with_style(style))
        });
        bar.set_position((share * STEPS as f64) as u64);
        bar.set_message(printable(&text).into_owned());
        shown.insert(name.to_owned(), bar);
    };
    for status in statuses {
        show(&status.source, "{spinner} {wide_msg}", summary(status), 0.0);
        for load in status.database.iter().flat_map(|database| &database.loading) {
            let text = format!("{}, {}", load.table, count(load.rows, "row"));
            show(&load.table, "  {bar:32} {percent:>3}% {wide_msg}", text, load.share);
        }
    }
    before.values().for_each(ProgressBar::finish_and_clear);
    shown
}

fn summary(status: &Status) -> String {
    let mut parts = vec![status.state.name().to_owned()];
    if let Some(database) = &status.database {
        parts.push(format!("{} of {} current", number(database.current_tables), count(database.tables, "table")));
        parts.extend((!database.parked.is_empty()).then(|| format!("{} parked", database.parked.len())));
    }
    parts.push(count(status.events, "event"));
    parts.extend(status.lag_seconds.filter(|&lag| lag >= 1.0).map(|lag| format!("{lag:.0} s behind")));
    parts.extend(
        status
            .database
            .iter()
            .filter_map(|database| Some(format!("holding {} of WAL", size(database.retained_bytes?)))),
    );
    // A parked table's cause has been logged in full.
    parts.extend(
        status
            .cause
            .iter()
            .flat_map(|cause| cause.lines().last())
            .filter(|line| !line.contains(" is parked: "))
            .map(str::to_owned),
    );
    format!("{}: {}", status.source, parts.join(", "))
}
