//! From input files to one table's log, with the markers of a dump or a replaced window.

use arrow::compute::{max, min};
use ziplake_formats::{ColumnsSeen, Input, Reject, Target, Warnings};
use ziplake_history::Reordered;
use ziplake_history::dumps::marker;
use ziplake_history::event::{Events, Op};
use ziplake_lake::{Error, Result, Staging, TableName};
use ziplake_table::Reader;
use ziplake_wording::option;

use crate::append::Appender;
use crate::attempt::{Attempt, Verdict};
use crate::destination::{self, Destination};
use crate::dump_guard::DumpGuard;
use crate::rejects::Rejects;
use crate::{Appended, Request, input_error, renamed};

/// Appends the inputs to the log of `name`: all of their events, or none.
pub fn ingest(reader: &Reader, name: &TableName, inputs: &[Input], request: &Request) -> Result<Appended> {
    Attempt::run(reader, name, inputs, request, append)
}

/// Most inputs fit their table, and are read once. One that does not is surveyed, and read again.
fn append(attempt: &mut Attempt) -> Result<()> {
    if attempt.options.dump && attempt.inputs.iter().all(|input| input.size() == 0) {
        return Err(Error::Invalid(
            "the dump is an empty file, and would delete every key; a truncate event does that".to_owned(),
        ));
    }
    let renames = &attempt.request.renames;
    // Only a survey shows whether the input has the columns that are newly masked.
    let as_it_is = attempt.existing.as_ref().filter(|_| !attempt.masking.has_gains());
    if let Some(target) = as_it_is.map(|zipper| destination::target(zipper, renames)) {
        let destination = attempt.destination(None)?;
        match append_to(attempt, &destination, &target)? {
            Err(error) if error.is_outgrown() => {}
            appended => return appended.map_err(input_error),
        }
    }
    match attempt.survey()? {
        None if attempt.existing.is_none() && attempt.request.checkpoint.is_some() => await_first_row(attempt),
        surveyed => {
            let destination = attempt.destination(surveyed.as_ref())?;
            let target = destination::surveyed_target(&destination.zipper, renames);
            append_to(attempt, &destination, &target)?.map_err(input_error)
        }
    }
}

/// A stream may well begin with no row. There is no log to hold its position yet, but its bad records are kept.
fn await_first_row(attempt: &mut Attempt) -> Result<()> {
    let mut rejects = Rejects::new(attempt.reader, attempt.request);
    attempt.decode(&Target::default(), |decoded| rejects.push(&decoded.rejects))?.map_err(input_error)?;
    (attempt.report.created, attempt.report.rejected) = (false, rejects.count);
    rejects.commit(attempt.reader, &attempt.report.table, None)
}

fn append_to(attempt: &mut Attempt, destination: &Destination, target: &Target) -> Result<Verdict> {
    let zipper = &destination.zipper;
    let staging = Staging::new(&attempt.reader.lake, &zipper.log);
    let (mut appender, mut rejects) =
        (Appender::new(attempt.reader, destination, &staging)?, Rejects::new(attempt.reader, attempt.request));
    let window = attempt.request.window(zipper)?;
    if let Some(window) = &window {
        appender.push(&marker(&zipper.events, Op::Retract, window.start, Some(window.end.into()))?)?;
    }
    if let Some(at) = attempt.options.at.filter(|_| attempt.options.dump) {
        appender.push(&marker(&zipper.events, Op::Truncate, at, None)?)?;
    }
    let (markers, mut strays, mut warnings) = (appender.events, false, Warnings::default());
    let (mut reordered, mut columns) = (Reordered::new(&zipper.rules), ColumnsSeen::default());
    let dumped_at = attempt.options.at.filter(|_| attempt.options.dump && attempt.existing.is_some());
    let mut guard = dumped_at.map(|at| DumpGuard::new(zipper, at));
    let decoded = attempt.decode(target, |mut decoded| {
        if let Some(bar) = &appender.bar {
            let given = decoded.rejects.len();
            decoded.rejects.retain(|reject| !bar.holds_reject(zipper, reject));
            appender.barred += given - decoded.rejects.len();
        }
        // A row without a key is of no key, so none ends for the lack of it.
        let ends_a_key = |reject: &&Reject| attempt.options.dump && !reject.keyless;
        if let Some(reject) = decoded.rejects.iter().find(ends_a_key) {
            let (file, line, reason) = (&reject.file, reject.line, &reject.reason);
            return Err(Error::Invalid(format!(
                "{file}:{line}: {reason}; a dump cannot set a row aside, because its key would then count as deleted"
            )));
        }
        if let Some(window) = &window {
            let times = Events::of(&decoded.events)?.times;
            strays |= [min(times), max(times)].into_iter().flatten().any(|time| !window.contains(&time));
        }
        appender.heartbeat = appender.heartbeat.max(decoded.heartbeat);
        if attempt.request.count_reordered {
            reordered.push(&decoded.events)?;
        }
        guard.iter_mut().try_for_each(|guard| guard.push(&decoded.events))?;
        columns.append(&decoded.columns);
        warnings.merge(decoded.warnings);
        rejects.push(&decoded.rejects)?;
        appender.push(&decoded.events)
    })?;
    if decoded.is_err() {
        return Ok(decoded);
    }
    attempt.report.events = (appender.events - markers).into();
    attempt.report.reordered = reordered.count()?;
    attempt.report.warnings.extend(warnings);
    attempt.report.warnings.extend(renamed::warnings(destination, &columns));
    if strays {
        let warning = format!(
            "some events lie outside the {replace} window: they were added, and replace nothing",
            replace = option("replace")
        );
        attempt.report.warnings.push(warning);
    }
    if attempt.report.events + rejects.count == 0 && appender.barred == 0 && attempt.request.checkpoint.is_none() {
        let warning = why_no_events(attempt)?;
        attempt.report.warnings.extend(warning);
    }
    if let Some(guard) = guard {
        attempt.report.warnings.extend(guard.check(attempt.reader)?);
    }
    attempt.commit(destination, appender, rejects).map(Ok)
}

/// A day may well bring no event of one table, so that is only a warning, unless a typo would end every key.
fn why_no_events(attempt: &Attempt) -> Result<Option<String>> {
    match attempt.missed_source_table() {
        Some(cause) if attempt.options.dump => {
            Err(Error::Invalid(format!("{cause}; as a dump, it would delete every key")))
        }
        None if attempt.options.dump && attempt.existing.is_some() => {
            Ok(Some("the dump has no rows, so it deletes every key".to_owned()))
        }
        warning => Ok(warning),
    }
}
