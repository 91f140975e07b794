//! What sets a state as known at an earlier time apart from the state itself.

use std::sync::OnceLock;

use crate::tail::Tail;

/// How many of a log file's events were committed after the time that a view is known at.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Later {
    None,
    /// Only reading the file tells which, and it may turn out to be none or all.
    Some,
    All,
}

pub(crate) struct KnownAt {
    /// In microseconds.
    pub time: i64,
    /// For each of the log's files that the view has. It lacks the last ones, if they are later and not zipped.
    pub later: Vec<Later>,
    pub has_later_zipped: bool,
    /// The state's own tail counts the later events.
    pub tail: OnceLock<Tail>,
}
