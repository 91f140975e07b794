//! Erases keys or columns for good: from the log, the history and the rejects, and then from every older snapshot and file.
//!
//! That takes several commits. The first notes the erasure in the log and the last takes the note away, so whoever finds
//! one that nobody is working on can end it. Each step may be done twice.

mod columns;
mod keys;
mod note;
mod purge;
mod rejects;
mod rows;
mod search;

use ziplake_lake::Result;
use ziplake_table::View;

pub(crate) use self::columns::drop_columns;
pub use self::keys::{Erase, Erased, MOST_KEYS, absent_keys, erase, unbar};

/// Ends the erasures that were interrupted. False if there is none, or another process is at work on them.
pub fn finish_erasures(view: &View) -> Result<bool> {
    let Some(turn) = note::Turn::if_free(view)? else { return Ok(false) };
    let view = view.refresh()?;
    let (of_keys, of_columns): (Vec<_>, Vec<_>) =
        turn.abandoned(&view)?.into_iter().partition(|erasure| erasure.is_of_keys);
    if !of_columns.is_empty() {
        columns::finish(&view, &of_columns)?;
    }
    if !of_keys.is_empty() {
        keys::run(&view, &Erase::default(), &of_keys)?;
    }
    Ok(!of_keys.is_empty() || !of_columns.is_empty())
}
