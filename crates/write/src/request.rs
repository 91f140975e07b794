//! What a caller asks of an ingest, and what that means for a table with given rules.

use std::ops::Range;
use std::sync::Arc;

use ziplake_formats::{Options, parse_date, parse_time};
use ziplake_history::event::{EARLIEST, FUTURE};
use ziplake_history::{Grain, Order, Rules};
use ziplake_lake::{Error, FENCE, Result, TableName};
use ziplake_table::Zipper;
use ziplake_wording::{option, option_with};

use crate::{Checkpoint, Choices};

/// Hears of long work: what is being done, how much of it is done, and of how much.
pub type Progress = Arc<dyn Fn(&'static str, u64, u64) + Send + Sync>;

#[derive(Clone)]
pub struct Request {
    pub choices: Choices,
    /// Those that do not depend on the table.
    pub options: Options,
    pub at: Option<String>,
    pub replace: Option<String>,
    pub renames: Vec<(String, String)>,
    /// Whether the rules are given for a whole namespace, of which the table is one.
    pub of_namespace: bool,
    pub skip_taken: bool,
    /// Whether to count the events that follow the source's log against the times of others in the same input.
    pub count_reordered: bool,
    pub checkpoint: Option<Checkpoint>,
    /// Set if the inputs are the table's own rejects. Those that are still bad are then reported, and not stored again.
    pub replay: Option<Replaying>,
    pub now: i64,
    pub progress: Progress,
}

/// The log's fence from before the rejects were read.
#[derive(Clone)]
pub struct Replaying(pub(crate) Option<String>);

impl Replaying {
    /// A key that has been erased since then may be among the records that were read.
    pub(crate) fn check(&self, name: &TableName, table: Option<&Zipper>) -> Result<()> {
        match table.is_some_and(|zipper| zipper.log.text(FENCE) == self.0.as_deref()) {
            true => Ok(()),
            false => Err(Error::Conflict(format!("{name} was dropped, or a key erased from it, during the replay"))),
        }
    }
}

impl Request {
    /// The options for a table with these rules.
    pub(crate) fn options(&self, rules: &Rules, frozen: Option<i64>) -> Result<Options> {
        let at = |text: &String| {
            let time = parse_time(text, rules.timezone)
                .map_err(|cause| Error::Invalid(format!("{at}: {cause}", at = option("at"))))?;
            let whole_day = rules.grain == Grain::Day && parse_date(text).is_some();
            Ok::<_, Error>(if whole_day { rules.start_of(rules.instant(time) + 1) - 1 } else { time })
        };
        let hint = match frozen {
            Some(_) => "and events must lie between the horizon of ziplake.retain.changes and two days from now",
            None => "and events must lie between the year 1 and two days from now",
        };
        let options = Options {
            at: self.options.at.or(self.at.as_ref().map(at).transpose()?),
            timezone: rules.timezone,
            renames: self.renames.clone(),
            needs_position: rules.order == Order::Position,
            earliest: Some(frozen.unwrap_or(EARLIEST)),
            latest: Some(self.now + FUTURE),
            window_hint: hint.to_owned(),
            ..self.options.clone()
        };
        if options.dump && options.needs_position {
            return Err(Error::Invalid(format!(
                "a dump has no positions, so a table with {position} cannot take one",
                position = option_with("order", "position")
            )));
        }
        if options.dump && !options.at.is_some_and(|at| (frozen.unwrap_or(EARLIEST)..self.now + FUTURE).contains(&at)) {
            return Err(Error::Invalid(format!(
                "{dump} needs {at}, the time at which the table was dumped, {hint}",
                dump = option("dump"),
                at = option("at")
            )));
        }
        Ok(options)
    }

    /// The window of `--replace`.
    pub(crate) fn window(&self, zipper: &Zipper) -> Result<Option<Range<i64>>> {
        let Some(text) = &self.replace else { return Ok(None) };
        let invalid = |cause: &str| Error::Invalid(format!("{replace} {text}: {cause}", replace = option("replace")));
        let (from, to) =
            text.split_once("..").ok_or_else(|| invalid("use FROM..TO, such as 2025-03-01..2025-03-02"))?;
        let time = |text: &str| parse_time(text.trim(), zipper.rules.timezone).map_err(|cause| invalid(&cause));
        match time(from)?..time(to)? {
            window if window.is_empty() => Err(invalid("the window is empty; it includes FROM and excludes TO")),
            window if Some(window.start) < zipper.frozen => {
                Err(invalid("the log has expired for part or all of that window"))
            }
            window => Ok(Some(window)),
        }
    }
}

/// A failure to read an input counts as the input's fault: the same file would fail again.
pub fn input_error(error: ziplake_formats::Error) -> Error {
    Error::refused(error.to_string(), error)
}
