//! What the pending events mean for the table as a whole.

use ziplake_history::{Cut, TableWide};

pub struct Tail {
    pub table_wide: TableWide,
    /// The time of the latest event once the tail is zipped.
    pub latest: Option<i64>,
    /// The cut of every key, if the tail bears on keys that it does not name: by a truncate, a retract, or a new month.
    pub everywhere: Option<Cut>,
    /// [`View::pending_from`](crate::View::pending_from), worked out once.
    pub pending_from: i64,
    /// Whether a pending file may hold events that are zipped already, as one that a compaction wrote may.
    pub repeats: bool,
}
