//! Where a table stands with its source.

use std::fmt;

use serde::{Deserialize, Serialize};
use ziplake_engine::source::PARKED;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Standing {
    /// It is new, or has missed changes. Its changes are passed over until its load begins.
    Waiting,
    /// Its changes are taken while a snapshot's rows are added.
    Loading(Load),
    Following,
    /// Its changes are taken, but its rows have also changed in other ways.
    Stale(Reread),
    /// It has this fault. Its changes are passed over, so that it holds neither the other tables nor the log back.
    Parked(String),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Load {
    /// The time of its first snapshot, which tells it from the table's other loads.
    pub began: i64,
    pub kind: LoadKind,
    /// Set if the table became stale after the snapshot.
    pub again: Option<Reread>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum LoadKind {
    /// The table has had no event.
    First,
    /// The snapshot's rows take the place of the table's.
    Whole,
    /// Only the rows in which the two differ are added.
    Differences,
}

/// Why a table must be read again.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Reread {
    pub reason: String,
    /// Whether all its rows go to the log again. Otherwise it is compared with the source, at intervals, and only
    /// the differences do.
    pub is_whole: bool,
}

impl Reread {
    pub fn whole(reason: impl Into<String>) -> Reread {
        Reread { reason: reason.into(), is_whole: true }
    }

    pub fn differences(reason: impl Into<String>) -> Reread {
        Reread { reason: reason.into(), is_whole: false }
    }

    /// Whether reading the table for this reason also does what `other` needs.
    pub fn covers(&self, other: &Reread) -> bool {
        self.is_whole || !other.is_whole
    }
}

impl Standing {
    pub fn takes_changes(&self) -> bool {
        matches!(self, Standing::Loading(_) | Standing::Following | Standing::Stale(_))
    }

    /// What a checkpoint that says `self` must say before a table that stands at `now` commits. That commit may pass
    /// over the very change for which the table must be read again, so a run after a kill would not learn of it.
    pub fn before_commit_as(&self, now: &Standing) -> Standing {
        let needed = match (self, now) {
            (_, Standing::Stale(reread)) => reread.clone(),
            (Standing::Loading(saved), Standing::Loading(load)) if saved.began == load.began => return now.clone(),
            (_, Standing::Loading(load)) => {
                let is_compared = load.kind == LoadKind::Differences && load.again.iter().all(|again| !again.is_whole);
                Reread { reason: "its load was cut short".to_owned(), is_whole: !is_compared }
            }
            _ => return self.clone(),
        };
        match self {
            Standing::Waiting | Standing::Parked(_) => self.clone(),
            Standing::Stale(known) if known.covers(&needed) => self.clone(),
            Standing::Loading(load) if load.again.as_ref().is_some_and(|known| known.covers(&needed)) => self.clone(),
            Standing::Loading(load) => Standing::Loading(Load { again: Some(needed), ..load.clone() }),
            Standing::Following | Standing::Stale(_) => Standing::Stale(needed),
        }
    }
}

impl fmt::Display for Standing {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Standing::Waiting => write!(out, "waiting to be loaded"),
            Standing::Loading(_) => write!(out, "loading"),
            Standing::Following => write!(out, "current"),
            Standing::Stale(reread) => write!(out, "to be read again, as {}", reread.reason),
            Standing::Parked(cause) => write!(out, "{PARKED}: {cause}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_need_to_read_again_is_saved_before_the_table_commits() {
        let loading = |began, kind| Standing::Loading(Load { began, kind, again: None });
        let (whole, compared) = (Standing::Stale(Reread::whole("a")), Standing::Stale(Reread::differences("b")));
        let cut_short = Standing::Stale(Reread::whole("its load was cut short"));
        for (saved, now, expected) in [
            (&Standing::Following, &whole, &whole),
            (&Standing::Following, &loading(1, LoadKind::Whole), &cut_short),
            (&compared, &loading(1, LoadKind::Whole), &cut_short),
            (&compared, &loading(1, LoadKind::Differences), &compared),
            (&whole, &Standing::Following, &whole),
            (&Standing::Waiting, &loading(1, LoadKind::First), &Standing::Waiting),
            (&loading(1, LoadKind::First), &loading(1, LoadKind::First), &loading(1, LoadKind::First)),
        ] {
            assert_eq!(saved.before_commit_as(now), *expected, "{saved:?} and {now:?}");
        }
    }
}
