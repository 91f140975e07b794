//! The log's files with events from connectors, whose order may differ from that of their times.

use itertools::Itertools;
use ziplake_history::Order;
use ziplake_table::{Side, TableFile, View};
/// The files in which arrivals bear on the order of the events.
pub(crate) fn connector_files<'a>(view: &View, files: &'a [TableFile]) -> Vec<&'a TableFile> {
    let by_time = view.zipper().rules.order == Order::Time;
    files.iter().filter(|file| by_time && file.may_have_connector_events()).collect()
}

/// The latest instant, up to `instant`, from which every key can be folded, as far as whole files tell. None if
/// there is none.
pub(crate) fn instant_between_connector_files(view: &View, mut instant: i64) -> Option<i64> {
    let (rules, files) = (&view.zipper().rules, connector_files(view, view.files(Side::Log)));
    while !connector_files(view, view.zipped()).is_empty() {
        let after = files.iter().filter(|file| rules.instant(file.span.1) >= instant).collect_vec();
        if after.iter().any(|file| file.may_have_snapshot_rows()) {
            return None;
        }
        let first_arrival = after.iter().map(|file| file.first_arrival()).min().unwrap_or(i64::MAX);
        match files.iter().filter(|file| file.last_arrival() >= first_arrival).map(|file| file.span.0).min() {
            Some(earliest) if rules.instant(earliest) < instant => instant = rules.instant(earliest),
            _ => break,
        }
    }
    Some(instant)
}
