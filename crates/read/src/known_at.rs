//! A table as it was known at an earlier time: the same fold, over the events that were committed by then.
//!
//! Such a view has the same files as the state that it is made from, and shares what is cached of them. The later
//! events that are zipped are the mirror image of pending ones: the history has them and should not. So the refold
//! takes them as pending, to learn which keys to fold and from where, and leaves them out only as it runs the fold.

use chrono::{DateTime, SecondsFormat};
use ziplake_history::event::{Events, Kind};
use ziplake_history::{Rollover, SNAPSHOT_WINDOW};
use ziplake_lake::{Error, Result};
use ziplake_table::{Later, Side, View, property};

use crate::committed::{commit_span, last_expired_commit};
use crate::stream::read_later;
use crate::tail::latest_event;

/// The state as known at `time`, in microseconds. Fails if retention has taken away what that needs.
pub fn known_at(view: &View, time: i64) -> Result<View> {
    let time = view.known_time().map_or(time, |earlier| earlier.min(time));
    let known = view.without_later_events(time, |file| match commit_span(view, file) {
        (_, last) if last <= time => Later::None,
        (first, _) if first > time => Later::All,
        _ => Later::Some,
    });
    check_retention(&known, time)?;
    Ok(known)
}

/// The history before the frozen horizon cannot be folded again, so no later event may have a part in it.
fn check_retention(view: &View, time: i64) -> Result<()> {
    let zipper = view.zipper();
    let Some(frozen) = zipper.frozen else { return Ok(()) };
    let refusal = |remedy: String| {
        Error::Invalid(format!(
            "{} cannot be read as known at {}: {} has frozen its history before {}, which depends on events that \
             were committed later; {remedy}",
            zipper.name(),
            spell(time),
            property::RETAIN_CHANGES,
            spell(frozen),
        ))
    };
    let earliest = last_expired_commit(&zipper.log)?.max(last_later_commit_before(view, frozen)?);
    if let Some(earliest) = earliest.filter(|&earliest| earliest > time) {
        return Err(refusal(format!("give {} or a later time", spell(earliest))));
    }
    // Versions are cut at each month up to the latest event's, and later events have brought cuts into the frozen part.
    let rolls_over = zipper.rules.rollover == Rollover::Monthly;
    if rolls_over && view.later_zipped().next().is_some() && latest_event(view)? < Some(frozen) {
        return Err(refusal("give a time by which an event after that had been committed".to_owned()));
    }
    Ok(())
}

/// The last commit time among the later events that may take effect before `horizon`.
fn last_later_commit_before(view: &View, horizon: i64) -> Result<Option<i64>> {
    // A snapshot row may take effect some time before its stamp.
    let end = |is_snapshot: bool| if is_snapshot { horizon.saturating_add(SNAPSHOT_WINDOW) } else { horizon };
    let mut last = None;
    for file in view.files(Side::Log) {
        if view.later(file) == Later::None || file.span.0 >= end(file.may_have_snapshot_rows()) {
            continue;
        }
        for batch in read_later(view, file)? {
            let batch = batch?;
            let events = Events::of(&batch)?;
            let is_before =
                |&row: &usize| events.times.value(row) < end(events.kind(row).is_some_and(Kind::is_snapshot));
            let commits = (0..events.times.len()).filter(is_before).filter_map(|row| events.committed(row));
            last = last.max(commits.max());
        }
    }
    Ok(last)
}

fn spell(micros: i64) -> String {
    DateTime::from_timestamp_micros(micros).unwrap_or_default().to_rfc3339_opts(SecondsFormat::AutoSi, true)
}
