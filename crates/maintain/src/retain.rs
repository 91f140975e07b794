//! Retention: moves the horizons on with the clock, and takes out of the history what lies behind them.
//!
//! A horizon commits with the files that it changes, and the fold applies it too, so that `rebuild` and `verify` agree.

use std::collections::HashSet;
use std::time::Duration;

use arrow::array::{BooleanArray, RecordBatch};
use arrow::compute::{and, filter_record_batch, is_not_null, nullif};
use chrono::DateTime;
use itertools::Itertools;
use ziplake_history::event::{EARLIEST, TIME_ID, field_id};
use ziplake_history::version::{TO_ID, instants};
use ziplake_history::{Grain, Retention, Rules};
use ziplake_lake::{Change, Error, Result, Staging};
use ziplake_table::{Settings, Side, TableFile, View, Zipper, property};
use ziplake_write::{definition_lags, log_store};

use crate::job::{Job, Task};
use crate::rewrite::{check_no_new_deletes, rewrite};
use crate::shrink;

const DAY: Duration = Duration::from_secs(86_400);

/// How often a horizon moves: daily, or for a short retention four times within it.
fn step(keep: Duration) -> Duration {
    (keep / 4).clamp(Duration::from_secs(1), DAY)
}

fn horizon(rules: &Rules, now: i64, keep: Duration) -> i64 {
    let time = now.saturating_sub(keep.as_micros().try_into().unwrap_or(i64::MAX)).max(EARLIEST);
    match rules.grain {
        Grain::Day => rules.start_of(rules.instant(time)),
        Grain::Exact => time - time.rem_euclid(step(keep).as_micros() as i64),
    }
}

fn reason(what: &str, horizon: i64) -> String {
    format!(
        "{what} before {} have expired",
        DateTime::from_timestamp_micros(horizon).unwrap_or_default().format("%Y-%m-%d %H:%M:%S UTC")
    )
}

fn of_history(settings: &Settings) -> impl Iterator<Item = Duration> {
    settings.retain_history.into_iter().chain(settings.retain_columns.iter().map(|&(_, keep)| keep))
}

/// How soon a horizon moves again, at the latest.
pub(crate) fn retention_step(settings: &Settings) -> Option<Duration> {
    of_history(settings).chain(settings.retain_changes).map(|keep| step(keep) / 4).min()
}

/// Once the log has lost events, a fold can start only where the history is whole. So before either loses any, the
/// log stops taking events from before the latest horizon.
pub(crate) fn freeze_task(view: &View, settings: &Settings, now: i64) -> Option<Task> {
    let zipper = view.zipper();
    if zipper.stale || settings.retain_changes.is_none() && zipper.frozen.is_none() {
        return None;
    }
    let wanted =
        of_history(settings).chain(settings.retain_changes).map(|keep| horizon(&zipper.rules, now, keep)).max()?;
    let frozen = wanted.max(zipper.rules.start_of(zipper.retention.whole_from()));
    let job = Job::new("retain", &zipper.log, reason("events", frozen));
    (Some(frozen) > zipper.frozen).then(|| {
        Task::new(job, move |view, _| {
            let (zipper, lake) = (view.zipper(), &view.reader.lake);
            let _closed = log_store::close(view)?;
            Staging::new(lake, &zipper.log).commit(|log| {
                log_store::check_closed(lake, log)?;
                let files = lake.files(log)?;
                let mut pending = files.data.iter().filter(|file| file.sequence() > zipper.position.cursor);
                let too_old = pending.any(|file| file.data.span(TIME_ID).is_some_and(|(first, _)| first < frozen));
                if too_old || log.text(property::GENERATION) != zipper.log.text(property::GENERATION) {
                    return Err(Error::Conflict("old events are waiting to be zipped".to_owned()));
                }
                let frozen = log.property(property::FROZEN)?.map_or(frozen, |other: i64| other.max(frozen));
                let properties = [(property::FROZEN, frozen), (property::FROZEN_SEQUENCE, log.sequence())];
                Ok(Change {
                    properties: properties.map(|(name, value)| (name.to_owned(), value.to_string())).into(),
                    ..Change::default()
                })
            })?;
            Ok(false)
        })
    })
}

pub(crate) fn log_task(view: &View, settings: &Settings, now: i64) -> Result<Option<Task>> {
    let zipper = view.zipper();
    match settings.retain_changes.map(|keep| horizon(&zipper.rules, now, keep)) {
        Some(horizon) if Some(horizon) <= zipper.frozen => {
            shrink::expiry_task(view, horizon, reason("events", horizon))
        }
        _ => Ok(None),
    }
}

pub(crate) fn history_task(view: &View, settings: &Settings, now: i64) -> Result<Option<Task>> {
    let zipper = view.zipper();
    let (rules, old) = (&zipper.rules, &zipper.retention);
    let wanted = |keep| horizon(rules, now, keep).min(zipper.frozen.unwrap_or(i64::MAX));
    let moved =
        |recorded: Option<i64>, keep| Some(rules.instant(wanted(keep))).filter(|&horizon| Some(horizon) > recorded);
    let recorded = |column: usize| old.columns.iter().find(|(other, _)| *other == column).map(|&(_, horizon)| horizon);
    let moves = Retention {
        versions: settings.retain_history.and_then(|keep| moved(old.versions, keep)),
        columns: settings
            .retain_columns
            .iter()
            .filter_map(|&(column, keep)| Some((column, moved(recorded(column), keep)?)))
            .collect(),
    };
    if moves == Retention::default() || definition_lags(zipper)? {
        return Ok(None);
    }
    let what = if moves.versions.is_some() { "versions that ended" } else { "values of versions that ended" };
    let job =
        Job::new("retain", &zipper.history, reason(what, rules.start_of(moves.versions.unwrap_or(moves.whole_from()))));
    Ok(Some(Task::new(job, move |view, job| apply(view, &moves, job))))
}

fn apply(view: &View, moves: &Retention, job: &mut Job) -> Result<bool> {
    let (zipper, lake) = (view.zipper(), &view.reader.lake);
    let id = |column: usize| field_id(&zipper.source[column]).unwrap_or_default();
    let has_values = |file: &TableFile, column| file.entry().nulls(id(column)) != Some(file.entry().rows());
    let (whole, rest): (Vec<_>, Vec<_>) =
        view.files(Side::History).iter().partition(|file| Some(file.span.1) < moves.versions);
    let reached = |file: &&TableFile| {
        Some(file.span.0) < moves.versions
            || moves.columns.iter().any(|&(column, horizon)| file.span.0 < horizon && has_values(file, column))
    };
    let partly = rest.into_iter().filter(reached).collect_vec();

    let staging = Staging::new(lake, &zipper.history);
    let mut change = rewrite(view, &staging, &partly, |batch| {
        view.reader.cancel.check().and_then(|()| expire_rows(zipper, moves, batch))
    })?;
    change.remove.extend(whole.iter().map(|file| file.entry().path().to_owned()));
    let columns =
        moves.columns.iter().map(|&(column, horizon)| (format!("{}.{}", property::HORIZON, id(column)), horizon));
    let horizons = columns.chain(moves.versions.map(|horizon| (property::HORIZON.to_owned(), horizon)));
    change.properties = horizons.map(|(name, horizon)| (name, zipper.rules.start_of(horizon).to_string())).collect();

    let seen: HashSet<&str> = view.files(Side::History).iter().map(|file| file.entry().path()).collect();
    staging.commit(|history| {
        let files = lake.files(history)?;
        check_no_new_deletes(view, &partly, &files)?;
        let mut new = files.data.iter().filter(|file| !seen.contains(file.data.path()));
        match new.any(|file| file.data.span(TO_ID).is_none_or(|(first, _)| first < moves.whole_from())) {
            true => Err(Error::Conflict("expired versions were written during the retention".to_owned())),
            false => Ok(change.clone()),
        }
    })?;
    job.count(&change);
    Ok(!change.remove.is_empty())
}

fn expire_rows(zipper: &Zipper, moves: &Retention, batch: RecordBatch) -> Result<RecordBatch> {
    let ends = instants(batch.column(zipper.valid_to()))?;
    let before = |horizon: i64| ends.iter().map(|&end| Some(end < horizon)).collect::<BooleanArray>();
    let (schema, mut columns, _) = batch.into_parts();
    // A row whose lineage has no sequence number of its last change inherits that of this commit.
    let last_change = (columns.len() > zipper.versions.fields().len()).then(|| columns.len() - 1);
    for &(column, horizon) in &moves.columns {
        let blanked = and(&before(horizon), &is_not_null(&columns[column])?)?;
        for column in [column].into_iter().chain(last_change) {
            columns[column] = nullif(&columns[column], &blanked)?;
        }
    }
    let kept = arrow::compute::not(&before(moves.versions.unwrap_or(i64::MIN)))?;
    Ok(filter_record_batch(&RecordBatch::try_new(schema, columns)?, &kept)?)
}
