//! Erases any number of keys, with one rewrite of each file that has any of them.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::ArrayRef;
use itertools::Itertools;
use serde::Serialize;
use ziplake_formats::parse_values;
use ziplake_history::Keys;
use ziplake_lake::{Change, Error, Result, Staging};
use ziplake_read::{Extent, probe};
use ziplake_table::{Erasure, Side, View, Zipper, property};
use ziplake_wording::option;

use super::note::{self, Turn, new_erasure};
use super::purge::{check_possible, purge};
use super::rejects;
use super::rows::remove_rows;
use crate::bar::Barring;
use crate::log_store;
use crate::masking::stored_masks;
use crate::request::Progress;
use crate::retry::with_fresh_view;
use crate::zip::zip;

/// They are all held in memory.
pub const MOST_KEYS: usize = 1_000_000;
/// How often an erasure starts again because its keys were written meanwhile.
const ROUNDS: usize = 10;

/// What to erase.
#[derive(Clone, Default)]
pub struct Erase {
    /// Each has one value for each of the key's columns, as text.
    pub keys: Vec<Vec<String>>,
    /// Whether to leave their events out from now on.
    pub bar: bool,
    pub progress: Option<Progress>,
}

/// What an erasure removed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Erased {
    /// Rows of the log.
    pub events: u64,
    /// Rows of the history.
    pub versions: u64,
    /// Rejected records that held the key, and have lost their text.
    pub rejects: u64,
}

/// Also ends the erasures of keys that were interrupted.
pub fn erase(view: &View, request: &Erase) -> Result<Erased> {
    key_columns(view.zipper(), &request.keys)?;
    check_hashed(view.zipper(), &request.keys)?;
    let turn = Turn::wait(view)?;
    let view = view.refresh()?;
    let abandoned = turn.abandoned(&view)?.into_iter().filter(|erasure| erasure.is_of_keys).collect_vec();
    run(&view, request, &abandoned)
}

/// The indices of the keys of which the table has no event and no version.
pub fn absent_keys(view: &View, texts: &[Vec<String>]) -> Result<Vec<usize>> {
    let view = &view.refresh_with_unflushed()?;
    let keys = Keys::encode(&key_columns(view.zipper(), texts)?)?;
    let (distinct, mut present) = (keys.distinct(), HashSet::new());
    for file in view.files(Side::Log).iter().chain(view.files(Side::History)) {
        present.extend(probe(view, file, &distinct, |_| true)?.into_iter().map(|(_, key)| distinct.get(key)));
    }
    Ok(keys.iter().positions(|key| !present.contains(key)).collect())
}

/// Lets the events of these keys in again, and says how many of them were barred.
pub fn unbar(view: &View, keys: &[Vec<String>]) -> Result<u64> {
    with_fresh_view(view, |view| {
        let (lake, zipper) = (&view.reader.lake, view.zipper());
        let columns = key_columns(zipper, keys)?;
        let Some(mut before) = zipper.log.property::<u64>(property::BARRED_KEYS)? else { return Ok(0) };
        let (barring, staging) = (Barring::new(lake, zipper, &columns)?, Staging::new(lake, &zipper.log));
        let log = staging.commit(|log| {
            before = log.property(property::BARRED_KEYS)?.unwrap_or_default();
            barring.remove_from(&staging, log)
        })?;
        Ok(before.saturating_sub(log.property(property::BARRED_KEYS)?.unwrap_or_default()))
    })
}

/// Erases the request's keys together with those of the `abandoned` erasures, which it takes over.
pub(super) fn run(view: &View, request: &Erase, abandoned: &[Erasure]) -> Result<Erased> {
    check_possible(view, "the key")?;
    let (erasure, texts) = with_fresh_view(view, |view| begin(view, request, abandoned))?;
    let view = &view.refresh()?;
    let (lake, log) = (&view.reader.lake, &view.zipper().log);
    lake.store.delete_all(&abandoned.iter().map(|erasure| log.path(&erasure.keys_file())).collect_vec())?;

    let progress = request.progress.clone().unwrap_or_else(|| Arc::new(|_, _, _| {}));
    let erased = if texts.is_empty() { Erased::default() } else { remove(view, &erasure, &texts, &progress)? };
    // The file first: a kill after the note had gone would leave the keys where no one looks for them.
    lake.store.delete(&log.path(&erasure.keys_file()))?;
    note::remove(view, &[erasure])?;
    Ok(erased)
}

/// The first commit, which notes the erasure and raises the bar. Gives all the keys that are to be erased.
fn begin(view: &View, request: &Erase, abandoned: &[Erasure]) -> Result<(Erasure, Vec<Vec<String>>)> {
    let (lake, zipper) = (&view.reader.lake, view.zipper());
    let barring = request.bar.then(|| Barring::new(lake, zipper, &key_columns(zipper, &request.keys)?)).transpose()?;
    let taken_over = abandoned.iter().filter(|erasure| erasure.is_in(&zipper.log)).collect_vec();
    let mut texts = request.keys.clone();
    for erasure in &taken_over {
        texts.extend(noted_keys(view, erasure)?);
    }

    let (erasure, staging) = (new_erasure(lake, true), Staging::new(lake, &zipper.log));
    let json = serde_json::to_vec(&texts).map_err(|error| Error::Invalid(error.to_string()))?;
    lake.store.write(vec![(staging.claim(&erasure.keys_file()), json.into())])?;
    staging.commit(|log| {
        // Its keys may have been written again since it ended, and must then stay.
        if !taken_over.iter().all(|erasure| erasure.is_in(log)) {
            return Err(Error::Conflict(format!("another process has finished an erasure from {}", zipper.name())));
        }
        let mut change = barring.as_ref().map_or(Ok(Change::default()), |barring| barring.add_to(&staging, log))?;
        change.updates.extend(taken_over.iter().map(|erasure| erasure.removal()).chain([erasure.addition()]));
        Ok(change)
    })?;
    Ok((erasure, texts))
}

/// Those that the table can still hold: a key's column may have got another type since.
fn noted_keys(view: &View, erasure: &Erasure) -> Result<Vec<Vec<String>>> {
    let (zipper, path) = (view.zipper(), view.zipper().log.path(&erasure.keys_file()));
    let mut keys: Vec<Vec<String>> = match view.reader.lake.store.read(&path) {
        // Only its note was left to remove.
        Err(Error::Missing(_)) => Vec::new(),
        json => serde_json::from_slice(&json?).map_err(|error| Error::damaged(&path, error))?,
    };
    if key_columns(zipper, &keys).is_err() {
        keys.retain(|key| key_columns(zipper, std::slice::from_ref(key)).is_ok());
    }
    Ok(keys)
}

fn key_columns(zipper: &Zipper, keys: &[Vec<String>]) -> Result<Vec<ArrayRef>> {
    let fields = zipper.rules.key.iter().map(|&column| &zipper.source[column]).collect_vec();
    if let Some(key) = keys.iter().find(|key| key.len() != fields.len()) {
        let (name, columns, given) = (zipper.name(), fields.iter().map(|field| field.name()).join(", "), key.len());
        return Err(Error::Invalid(format!("the key of {name} is ({columns}): give one value for each, not {given}")));
    }
    let column = |part: usize| {
        let texts = keys.iter().map(|key| Some(key[part].as_str())).collect_vec();
        let values = parse_values(&texts, fields[part], zipper.rules.timezone);
        values.map_err(|cause| Error::Invalid(format!("{}: {cause}", fields[part].name())))
    };
    (0..fields.len()).map(column).collect()
}

/// A clear value of a hashed column would find nothing, and so seem to be erased.
fn check_hashed(zipper: &Zipper, keys: &[Vec<String>]) -> Result<()> {
    let masks = stored_masks(zipper, &[]);
    let is_hash = |text: &str| text.len() == 64 && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
    for (part, name) in zipper.rules.key.iter().map(|&column| zipper.source[column].name()).enumerate() {
        if masks.hashes(name) && !keys.iter().all(|key| is_hash(&key[part])) {
            return Err(Error::Invalid(format!(
                "{name} is hashed: give the hashes that the table holds, not the values"
            )));
        }
    }
    Ok(())
}

fn remove(view: &View, erasure: &Erasure, texts: &[Vec<String>], progress: &Progress) -> Result<Erased> {
    let keys_in = |view: &View| Ok::<_, Error>(Keys::encode(&key_columns(view.zipper(), texts)?)?.distinct());
    let erase_from = |side| {
        let remove = |view: &View| match erasure.is_in(&view.zipper().log) {
            true => remove_rows(view, side, &keys_in(view)?, progress).map(Some),
            false => Ok(None),
        };
        // Whoever has taken it over may have ended it, and nothing would mend what this one left half done.
        let taken_over =
            || Error::Conflict(format!("another process has taken over the erasure from {}", view.zipper().name()));
        purge(&view.reader.lake, view.zipper().table(side), || with_fresh_view(view, remove)?.ok_or_else(taken_over))
    };

    log_store::flush(view)?;
    let rejects = rejects::blank(&view.reader, view.zipper(), &keys_in(view)?, texts)?;
    let mut erased = Erased { rejects, ..Erased::default() };
    for _ in 0..ROUNDS {
        zip(view, Extent::Pending, &|done, total| progress("zipping", done, total))?;
        // The log first: a zip that starts after that cannot bring a key back, and one under way hits the fence.
        erased.events += erase_from(Side::Log)?;
        erased.versions += erase_from(Side::History)?;
        // New events of a key that were zipped in between have just lost their versions, so they must go too.
        let is_back = with_fresh_view(view, |view| is_any_zipped(view, &keys_in(view)?))?;
        view.reader.forget();
        if !is_back {
            return Ok(erased);
        }
    }
    Err(Error::Conflict(format!(
        "events of the keys keep arriving in {}; erase them with {}, or once they have stopped",
        view.zipper().name(),
        option("bar")
    )))
}

fn is_any_zipped(view: &View, keys: &Keys) -> Result<bool> {
    let holds_any = |file| Ok(!probe(view, file, keys, |_| true)?.is_empty());
    view.zipped().iter().map(holds_any).process_results(|mut files| files.contains(&true))
}
