//! The names that a user's tables and columns cannot have, since they are ziplake's own.

use ziplake_history::event::{ARRIVAL, OP, POSITION, TIME, UNCHANGED};
use ziplake_lake::{Error, Result, TableName};
use ziplake_table::{LOG_SUFFIX, REJECTS_SUFFIX};

/// The field that partitions the log.
const LOG_PARTITION: &str = "_event_time_month";

/// Refuses a name for a zipper table that looks like a log's or like that of rejects, or leaves no room for those.
pub(crate) fn check_table_name(name: &TableName) -> Result<()> {
    if let Some(suffix) = [LOG_SUFFIX, REJECTS_SUFFIX].into_iter().find(|suffix| name.table().ends_with(suffix)) {
        return Err(Error::Invalid(format!("{name}: names that end in {suffix} are ziplake's own")));
    }
    TableName::check(name.with_suffix(REJECTS_SUFFIX).table())
}

/// Whether the log needs this name for itself. Engines do not tell columns apart by their letter case. The
/// partition field is no column, so only its exact name collides.
pub(crate) fn is_reserved_by_log(column: &str) -> bool {
    let own = [OP, TIME, POSITION, ARRIVAL, UNCHANGED];
    column == LOG_PARTITION || own.iter().any(|own| own.eq_ignore_ascii_case(column))
}
