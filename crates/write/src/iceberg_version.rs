//! Which of Iceberg's format versions a table is in. It is set like a property, but is a field of the metadata.

use iceberg::TableUpdate;
use iceberg::spec::FormatVersion;
use ziplake_lake::{Error, Result, Table};

pub(crate) const SETTING: &str = "format-version";

pub(crate) fn parse(text: &str) -> Result<FormatVersion> {
    match text.trim() {
        "2" => Ok(FormatVersion::V2),
        "3" => Ok(FormatVersion::V3),
        _ => Err(Error::Invalid(format!("{SETTING} cannot be {text:?}: use 2 or 3"))),
    }
}

pub(crate) fn of(table: &Table) -> &'static str {
    if table.is_v3() { "3" } else { "2" }
}

/// The update that brings a table to the version that `text` names.
pub(crate) fn upgrade(table: &Table, text: &str) -> Result<TableUpdate> {
    match parse(text)? {
        format_version if format_version >= table.metadata.format_version() => {
            Ok(TableUpdate::UpgradeFormatVersion { format_version })
        }
        _ => Err(Error::Invalid(format!(
            "{} is in Iceberg's format version {}, and Iceberg has no way back to an earlier one",
            table.name,
            of(table)
        ))),
    }
}
