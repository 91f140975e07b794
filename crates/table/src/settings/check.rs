//! Refuses settings that cannot be read, before they are stored.

use std::time::Duration;

use ziplake_lake::file::{Layout, OPEN_CODEC, Role};
use ziplake_lake::{Error, GRACE, Result, grace};
use ziplake_wording::option;

use crate::property::{
    self, COMMITS, DELETE_FILES, DELETED_SHARE, ENGINE, INDEX_AUTO, INDEX_BITMAP, INDEX_BLOOM, INLINE, MAX_SNAPSHOTS,
    MIN_FILES, RETAIN_CHANGES, RETAIN_COLUMN, RETAIN_HISTORY, SORT, THRESHOLD, TRIGGER, ZIP_BYTES, ZIP_COMMITS,
    ZIP_DELAY, ZIP_MAX_DELAY,
};
use crate::settings::expiry::Expiry;
use crate::settings::indexes::IndexSettings;
use crate::settings::maintenance::{Settings, max_deleted};
use crate::settings::sort::Sort;
use crate::zipper::Zipper;

#[rustfmt::skip]
const KNOWN: [&str; 26] = [
    TRIGGER, THRESHOLD, MIN_FILES, COMMITS, DELETED_SHARE, DELETE_FILES, INLINE, ENGINE, ZIP_COMMITS, ZIP_BYTES,
    ZIP_DELAY, RETAIN_HISTORY, RETAIN_CHANGES, MAX_SNAPSHOTS, GRACE, SORT, INDEX_BLOOM, INDEX_BITMAP, INDEX_AUTO,
    property::WRITE_MODE, property::LATENESS, OPEN_CODEC, property::SKEW, property::MAX_DELETED, ZIP_MAX_DELAY,
    property::DROPPED_COLUMNS,
];

const DURATIONS: [&str; 7] =
    [ZIP_DELAY, ZIP_MAX_DELAY, RETAIN_HISTORY, RETAIN_CHANGES, GRACE, property::LATENESS, property::SKEW];

/// Refuses a table with a setting that cannot be read, or with a `ziplake.` property that does not exist.
pub fn check(zipper: &Zipper) -> Result<()> {
    let table = &zipper.history;
    table.metadata.properties().iter().try_for_each(|(name, text)| check_spelling(name, text))?;
    if grace(table)? < Duration::from_secs(1) {
        return Err(Error::Invalid(format!(
            "{GRACE} must be at least one second, because no write may take longer than half of it"
        )));
    }
    let mut dropped = property::list(zipper.log.text(property::DROPPED_COLUMNS));
    if let Some(name) = dropped.find(|name| zipper.column(name).is_ok()) {
        return Err(Error::Invalid(format!(
            "{} cannot name {name}, which is a column of the table; {} drops it",
            property::DROPPED_COLUMNS,
            option("drop-column")
        )));
    }
    Settings::of(zipper)?;
    max_deleted(zipper)?;
    Expiry::of(table)?;
    Layout::new(table, Role::Zip, &[])?;
    Sort::of(zipper)?;
    zipper.watermark()?;
    IndexSettings::of(zipper).map(drop)
}

/// Says what to write, where the parser of the value would only say what it stumbled on.
pub fn check_spelling(name: &str, text: &str) -> Result<()> {
    let own = [property::WATERMARK, property::FORMAT].iter().chain(&property::RULES);
    let is_known = own.chain(&KNOWN).any(|known| *known == name)
        || [RETAIN_COLUMN, property::STATE, property::ALIAS].iter().any(|prefix| name.starts_with(prefix));
    if name.starts_with("ziplake.") && !is_known {
        let known = KNOWN.join(", ");
        return Err(Error::Invalid(format!("there is no setting {name}; there are {known}, {RETAIN_COLUMN}NAME")));
    }
    if name == property::WRITE_MODE && !["mor", "cow"].contains(&text) {
        return Err(Error::Invalid(format!("{} cannot be {text:?}: use mor or cow", option("write-mode"))));
    }
    let text = text.trim();
    let is_size = name == ZIP_BYTES || name.starts_with("write.") && name.ends_with("-bytes");
    let form = if DURATIONS.contains(&name) || name.starts_with(RETAIN_COLUMN) {
        humantime::parse_duration(text).is_err().then_some("a duration with its unit, such as 15m or 400d")
    } else {
        (is_size && text.parse::<u64>().is_err()).then_some("a number of bytes without a unit, such as 67108864")
    };
    form.map_or(Ok(()), |form| Err(Error::Invalid(format!("{name} cannot be {text:?}: use {form}"))))
}
