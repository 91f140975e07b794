//! Makes the history again from the log: under new rules, or because it is damaged.

use iceberg::TableUpdate;
use rayon::prelude::*;
use uuid::Uuid;
use ziplake_history::Order;
use ziplake_history::event::POSITION_ID;
use ziplake_lake::catalog::Site;
use ziplake_lake::{Error, FENCE, Lake, RESTARTED, Result, Table, TableName};
use ziplake_read::{Extent, read_all};
use ziplake_table::{LOG_SUFFIX, Reader, Side, View, ZipPosition, Zipper, property, settings};
use ziplake_wording::{operation, option_with};

use crate::definition::{check_same_definition, next_generation, redefine_if, set};
use crate::masking::Masking;
use crate::{Choices, Zipped, layout, log_store, zip};

/// Makes the history again from the log, under new rules if any are given. It needs no file of the old history,
/// unless the log has expired in part.
pub fn rebuild(reader: &Reader, name: &TableName, choices: &Choices) -> Result<Zipped> {
    let mut zipper = load(&reader.lake, name)?;
    let mut rules = choices.changes(&zipper)?;
    if Masking::new(Some(&zipper), choices, &[])?.has_gains() {
        return Err(Error::Invalid(format!(
            "a rebuild reads no input, so it has nothing to exclude or hash; give the longer list to {}",
            operation("ingest", Some(&name.to_string()), &[])
        )));
    }
    if rules.contains_key(property::KEY) {
        return Err(Error::Invalid(format!(
            "the key of {name} cannot change; ingest its log into a new table instead"
        )));
    }
    let needs_positions = rules.contains_key(property::ORDER) && zipper.rules.order == Order::Time;
    let allows = |log: &Table| if needs_positions { check_positions(&reader.lake, name, log) } else { Ok(()) };
    let log = sound_log(reader, &zipper)?;
    let closed = needs_positions.then(|| log_store::close(&log)).transpose()?;
    allows(&closed.as_ref().map_or(&log, |(_, flushed)| flushed).zipper().log)?;
    set(&reader.lake, &zipper, &choices.settings, &[])?;
    // Which rules change was worked out from the table as it was.
    let current = zipper.reload(&reader.lake)?;
    check_same_definition(&zipper, &current.log)?;
    zipper = current;
    let in_place = rules.is_empty() && zipper.frozen.is_some();
    if !in_place {
        rules.extend([next_generation(&zipper)?]);
        let updates = [TableUpdate::SetProperties { updates: rules }];
        settings::check(&Zipper::new(zipper.log.with_updates(&updates)?, zipper.history.clone())?)?;
        redefine_if(reader, &zipper, &updates, allows)?;
    }
    let view = View::of(reader, zipper.reload(&reader.lake)?)?;
    zip(&view, if in_place { Extent::Everything } else { Extent::Pending }, &|_, _| {})
}

fn check_positions(lake: &Lake, name: &TableName, log: &Table) -> Result<()> {
    log_store::check_closed(lake, log)?;
    if lake.files(log)?.data.iter().all(|file| file.data.nulls(POSITION_ID) == Some(0)) {
        return Ok(());
    }
    Err(Error::Invalid(format!(
        "{position} needs a position on every event, and some of {name} have none",
        position = option_with("order", "position")
    )))
}

/// A view of the log alone, for a table that failed to load with `cause`. Refreshing it loads the history again.
pub fn without_history(reader: &Reader, name: &TableName, cause: &Error) -> Result<View> {
    let mut zipper = load(&reader.lake, name)?;
    zipper.history.pointer.clear();
    if zipper.frozen.is_some() { Err(cause.clone()) } else { log_alone(reader, zipper) }
}

fn log_alone(reader: &Reader, zipper: Zipper) -> Result<View> {
    View::of(reader, Zipper { stale: true, position: ZipPosition::default(), ..zipper })
}

/// Reads the log through before the history is given up, which may hold the last copy of what the log has lost.
fn sound_log(reader: &Reader, zipper: &Zipper) -> Result<View> {
    let (mut zipper, mut missing) = (zipper.clone(), None);
    loop {
        let read = log_alone(reader, zipper.clone()).and_then(|view| {
            let read = |file| read_all(&view, file)?.try_for_each(|batch| batch.map(drop));
            view.files(Side::Log).par_iter().try_for_each(read)?;
            Ok(view)
        });
        match read {
            // It may just have expired.
            Err(Error::Missing(path)) if missing.as_ref() != Some(&path) => missing = Some(path),
            read => return read,
        }
        zipper = zipper.reload(&reader.lake)?;
    }
}

/// The table; with an empty history if the metadata file of its own cannot be read.
///
/// That history bears the name of the unreadable file, so a commit on top of it takes that file's place in the catalog.
fn load(lake: &Lake, name: &TableName) -> Result<Zipper> {
    let cause = match Zipper::load(lake, name) {
        Err(error) if error.is_damage() => error,
        loaded => return loaded,
    };
    let (log, pointer) = (lake.load(&name.with_suffix(LOG_SUFFIX))?, lake.catalog.pointer(name)?.unwrap_or_default());
    let Some((location, _)) = pointer.rsplit_once("/metadata/").filter(|_| log.text(property::FROZEN).is_none()) else {
        return Err(cause);
    };
    // The log has a copy of every setting.
    let mut properties = log.metadata.properties().clone();
    properties.retain(|name, _| !name.starts_with(property::STATE) && !name.starts_with(property::ALIAS));
    let restart = [(RESTARTED, lake.clock.now().to_string()), (FENCE, Uuid::new_v4().to_string())];
    properties.extend(restart.map(|(name, value)| (name.to_owned(), value)));
    let site = Site { location: location.to_owned(), uuid: Uuid::new_v4() };
    let settings = layout::new_table(name, site, properties, layout::log_schema(Vec::new())?, Vec::new())?;
    let history = layout::new_history(&Zipper::new(log.clone(), settings)?)?;
    Zipper::new(log, Table { pointer, ..history })
}
