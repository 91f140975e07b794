//! Drops columns for good. The log is written again without them, the history is made anew from it, and all older files go.

use std::collections::BTreeMap;

use iceberg::TableUpdate;
use itertools::Itertools;
use ziplake_lake::file::conform_batch;
use ziplake_lake::{Change, Error, Result, Staging};
use ziplake_read::Extent;
use ziplake_table::{Erasure, Side, Sort, View, Zipper, property, reachable};

use super::note::{self, Turn, new_erasure};
use super::purge::{check_possible, fenced, purge};
use super::rejects;
use crate::choices::same_name;
use crate::column_settings;
use crate::definition::{next_generation, set, source_column};
use crate::guesses::Guesses;
use crate::layout::{self, Properties};
use crate::masking::stored_masks;
use crate::retry::with_fresh_view;
use crate::rewrite_log::rewrite_log;
use crate::zip::zip;

/// A column that was dropped before is no error, so that an interrupted drop can be run again.
pub(crate) fn drop_columns(view: &View, names: &[String]) -> Result<()> {
    let _turn = Turn::wait(view)?;
    with_fresh_view(view, |view| {
        let columns = columns_named(view.zipper(), names)?;
        if columns.is_empty() {
            return Ok(());
        }
        check_possible(view, "the column")?;
        next_generation(view.zipper())?;
        remove_from_settings(view, &columns)?;
        let view = &view.refresh()?;
        let updates = updates(view, &columns_named(view.zipper(), names)?)?;
        rewrite_log(view, updates, |batch, after| conform_batch(batch, &after.events))
    })?;
    let view = view.refresh()?;
    let unfinished = Erasure::unfinished(&view.zipper().log).into_iter().filter(|erasure| !erasure.is_of_keys);
    let unfinished = unfinished.collect_vec();
    if unfinished.is_empty() { Ok(()) } else { finish(&view, &unfinished) }
}

/// All that follows the commit which takes the columns out of the log.
pub(super) fn finish(view: &View, erasures: &[Erasure]) -> Result<()> {
    check_possible(view, "the column")?;
    let lake = &view.reader.lake;
    let purge_side = |side| {
        let fence =
            |view: &View| Staging::new(lake, view.zipper().table(side)).commit(|_| Ok(fenced(Change::default())));
        purge(lake, view.zipper().table(side), || Ok((with_fresh_view(view, fence)?, 0)))
    };
    // A history that is made anew forgets its snapshots, and with them which of other engines' files it had.
    let former = reachable::of_snapshots(lake, &view.zipper().history).unwrap_or_default();
    zip(view, Extent::Pending, &|_, _| {})?.log_warnings();
    purge_side(Side::Log)?;
    purge_side(Side::History)?;
    let used = reachable::all(lake, &lake.reload(&view.zipper().history)?)?;
    lake.store.delete_all(&former.into_iter().filter(|path| !used.contains(path)).collect_vec())?;
    rejects::redact(&view.reader, view.zipper(), &stored_masks(view.zipper(), &[]))?;
    view.reader.forget();
    note::remove(view, erasures)
}

fn columns_named(zipper: &Zipper, names: &[String]) -> Result<Vec<usize>> {
    let is_dropped = |name: &&String| dropped(zipper).any(|dropped| same_name(dropped, name));
    let columns: Vec<usize> =
        names.iter().filter(|name| !is_dropped(name)).map(|name| source_column(zipper, name)).try_collect()?;
    for (column, name) in columns.iter().map(|column| (column, zipper.source[*column].name())) {
        if zipper.rules.key.contains(column) {
            return Err(Error::Invalid(format!("{name} is in the key, so it cannot be dropped")));
        }
        if name.contains(',') {
            return Err(Error::Invalid(format!(
                "{name:?} has a comma, so later inputs could not be kept from adding it again"
            )));
        }
    }
    Ok(columns.into_iter().unique().collect())
}

fn dropped(zipper: &Zipper) -> impl Iterator<Item = &str> {
    property::list(zipper.log.text(property::DROPPED_COLUMNS))
}

/// Takes the columns out of the sort order, the indexes and the retention.
fn remove_from_settings(view: &View, columns: &[usize]) -> Result<()> {
    let zipper = view.zipper();
    let goes = |name: &str| zipper.column(name).is_ok_and(|column| columns.contains(&column));
    let mut changed = BTreeMap::new();
    for (name, value) in column_settings::of(zipper.column_settings()) {
        let new_value = match name.strip_prefix(property::RETAIN_COLUMN) {
            Some(column) => goes(column).then(String::new),
            None if name == property::SORT => {
                let sort = Sort::of(zipper)?;
                let left = sort.columns().iter().copied().filter(|column| !columns.contains(column)).collect_vec();
                let is_zorder = matches!(sort, Sort::ZOrder(_)) && left.len() > 1;
                let has_changed = left.len() < sort.columns().len();
                has_changed.then(|| if is_zorder { Sort::ZOrder(left) } else { Sort::Columns(left) }.text(zipper))
            }
            None => {
                let names = || property::list(Some(&value));
                names().any(goes).then(|| names().filter(|name| !goes(name)).join(","))
            }
        };
        changed.extend(new_value.map(|value| (name, value)));
    }
    let unset = changed.extract_if(.., |_, value| value.is_empty()).map(|(name, _)| name).collect_vec();
    set(&view.reader.lake, zipper, &changed, &unset)
}

fn updates(view: &View, columns: &[usize]) -> Result<Vec<TableUpdate>> {
    let (zipper, log) = (view.zipper(), &view.zipper().log);
    let names = columns.iter().map(|&column| zipper.source[column].name().as_str()).collect_vec();
    let aliases = zipper.aliases().into_iter().filter(|(_, column)| names.contains(&column.as_str()));
    let aliases = aliases.map(|(alias, _)| alias).collect_vec();

    let fields = layout::source_fields(log).into_iter().filter(|field| !names.contains(&field.name.as_str()));
    let mut updates = layout::set_schema(log, layout::log_schema(fields.collect())?);
    let guesses = columns.iter().fold(Guesses::of(log), |guesses, &column| guesses.without(&zipper.source[column]));
    updates.extend(guesses.update(log));

    let untracked = property::list(log.text(property::UNTRACKED)).filter(|name| !names.contains(name)).join(",");
    let all_dropped = dropped(zipper).chain(names.iter().copied()).chain(aliases.iter().map(String::as_str));
    let properties = [
        (property::UNTRACKED, untracked),
        (property::DROPPED_COLUMNS, all_dropped.sorted().dedup().join(",")),
        // A release that does not know the list would add the columns again.
        (property::FORMAT, property::MASKING_FORMAT.to_string()),
    ];
    updates.extend([
        TableUpdate::SetProperties {
            updates: Properties::from(properties.map(|(name, value)| (name.to_owned(), value))),
        },
        TableUpdate::RemoveProperties {
            removals: aliases.iter().map(|alias| format!("{}{alias}", property::ALIAS)).collect(),
        },
        new_erasure(&view.reader.lake, false).addition(),
    ]);
    Ok(updates)
}
