//! Delta Lake's change feed: whole rows, each with the kind of its change and with its commit.
//!
//! An update is two rows, a preimage and a postimage. Nothing pairs them, and a commit's rows come in any order. So a
//! preimage is read as a delete, and a commit's deletes are put before its other rows. If the key stayed, its delete and
//! its upsert fall on one instant, and amount to an update. If it changed, the old key ends.

use ziplake_history::event::{self, Op};

use crate::letter_case::same;

/// The op, the time and the position.
pub(super) const COLUMNS: [&str; 3] = [CHANGE_TYPE, COMMIT_TIMESTAMP, "_commit_version"];
pub(super) const CHANGE_TYPE: &str = "_change_type";
pub(super) const COMMIT_TIMESTAMP: &str = "_commit_timestamp";

pub(super) const PREIMAGES_PASSED_OVER: &str = "update_preimage rows were skipped, so where an update changed a key, \
     the old key's row stays current; they are read only if the op is in \
     _change_type and the time in _commit_timestamp";

/// Whether these are the columns of a change feed. A lone `_change_type` may be anyone's.
pub(super) fn is_feed<'a>(columns: impl Iterator<Item = &'a str> + Clone) -> bool {
    let has = |name| columns.clone().any(|column| same(column, name));
    let [has_op, has_time, has_version] = COLUMNS.map(has);
    has_op && (has_time || has_version) && ![event::OP, event::TIME, event::POSITION].into_iter().any(has)
}

/// Two positions for each commit: that of its deletes, and then that of its other rows.
pub(super) fn position(version: i128, op: Op) -> i128 {
    version.saturating_mul(2).saturating_add((op == Op::Upsert).into())
}
