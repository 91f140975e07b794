//! The one refold: the difference between the stored history and the true one. Zip commits that difference, reads
//! apply it, and `verify` compares two of them.

mod keys;
mod windows;

use arrow::array::{RecordBatch, UInt32Array};
use arrow::compute::take_record_batch;
use itertools::Itertools;
pub use keys::Step;
pub(crate) use keys::refold_keys;
use keys::{reaches, refold_events, run_fold};
use rayon::prelude::*;
use windows::refold_in_windows;
use ziplake_history::{Cut, Keys, Scope};
use ziplake_lake::{Error, Result};
use ziplake_sort::{Chunk, Keyed, Sorter};
use ziplake_table::{Later, Side, View};

use crate::stream::{in_turn, read_later, sort_by_key};
use crate::tail::tail;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Extent {
    /// What it changes to add the pending events and to leave out the later ones. The rest of the history is taken to
    /// be right.
    Pending,
    /// Every key, from as far back as the log goes.
    Everything,
}

type Steps<'a> = Box<dyn Iterator<Item = Result<Step>> + Send + 'a>;

/// The sorter's two inputs.
const EVENTS: usize = 0;
const VERSIONS: usize = 1;

/// The difference, in steps of bounded size and rising keys.
pub fn refold(view: &View, extent: Extent) -> Result<Steps<'_>> {
    let everywhere = match extent {
        Extent::Pending => tail(view)?.everywhere,
        Extent::Everything => Some(view.zipper().deepest_cut()),
    };
    everywhere.map_or_else(|| refold_pending_keys(view), |cut| refold_every_key(view, cut))
}

/// A streaming merge of both tables.
fn refold_every_key(view: &View, cut: Cut) -> Result<Steps<'_>> {
    let mut sorter = Sorter::new(view.reader.memory);
    let reaching = |side| view.files(side).iter().filter(|file| reaches(view, file, cut)).collect();
    sort_by_key(view, &mut sorter, EVENTS, reaching(Side::Log))?;
    sort_by_key(view, &mut sorter, VERSIONS, reaching(Side::History))?;
    let fold = move |mut shard: Chunk| {
        let events = shard.unsorted(EVENTS, &view.zipper().events)?;
        run_fold(view, &events, &shard.unsorted(VERSIONS, &view.read_schema(Side::History))?, Scope::All(cut))
    };
    let on_all_cores =
        move |chunk: Result<Chunk>| chunk?.shards().into_par_iter().map(fold).collect::<Result<Vec<_>>>();
    Ok(Box::new(sorter.chunks().map(on_all_cores).flatten_ok()))
}

/// The sorter bounds the pending events of a chunk. It cannot know how much their keys have stored: a delete takes a
/// few bytes, and the row that it ends may take thousands. So a chunk's fetches share an allowance, and the shards that
/// run out of it are done again in smaller parts.
fn refold_pending_keys(view: &View) -> Result<Steps<'_>> {
    let mut sorter = Sorter::new(view.reader.memory);
    let (wholly_later, partly_later): (Vec<_>, Vec<_>) =
        view.later_zipped().partition(|file| view.later(file) == Later::All);
    sort_by_key(view, &mut sorter, EVENTS, view.pending().iter().chain(wholly_later).collect())?;
    for batch in in_turn(partly_later, |file| read_later(view, file)) {
        let batch = batch?;
        sorter.push(EVENTS, Keyed { keys: Keys::of(&batch, &view.zipper().rules.key)?, batch })?;
    }
    let on_all_cores = move |chunk: Result<Chunk>| {
        let limited = with_allowance(view);
        let fold = |mut shard: Chunk| {
            let events = shard.unsorted(EVENTS, &view.zipper().events)?;
            match refold_events(&limited, events.clone(), true) {
                Err(Error::TooLarge) => refold_in_parts(view, events),
                step => Ok(Box::new(std::iter::once(Ok(step?))) as Steps),
            }
        };
        chunk?.shards().into_par_iter().map(fold).collect::<Result<Vec<_>>>()
    };
    let shards = sorter.chunks().map(on_all_cores).flatten_ok();
    Ok(steps_in_turn(shards))
}

/// The steps of one part after another, with a part's error in its place.
fn steps_in_turn<'a>(parts: impl Iterator<Item = Result<Steps<'a>>> + Send + 'a) -> Steps<'a> {
    Box::new(parts.flatten_ok().map(Result::flatten))
}

/// What is fetched is copied once to be folded and once into the result, while the step before is still being written.
fn with_allowance(view: &View) -> View {
    view.with_reader(|reader| reader.allow(reader.memory / 8))
}

/// Takes as many keys at a time as fit: half as many after each part that did not, and a few more after each that did.
fn refold_in_parts(view: &View, events: RecordBatch) -> Result<Steps<'_>> {
    let keys = Keys::of(&events, &view.zipper().rules.key)?;
    let order = keys.order();
    // The events of the key number `n` are `order[starts[n]..starts[n + 1]]`.
    let ends = keys.groups(&order).scan(0, |end, rows| {
        *end += rows.len();
        Some(*end)
    });
    let starts = [0].into_iter().chain(ends).collect_vec();
    let (all, mut done) = (starts.len() - 1, 0);
    let mut at_a_time = all.div_ceil(2);
    let mut next_part = move || -> Result<Option<Steps>> {
        while done < all {
            let count = at_a_time.min(all - done);
            let rows = UInt32Array::from(order[starts[done]..starts[done + count]].to_vec());
            let part = take_record_batch(&events, &rows)?;
            let steps: Steps = match refold_events(&with_allowance(view), part.clone(), true) {
                Err(Error::TooLarge) if count > 1 => {
                    at_a_time = count / 2;
                    continue;
                }
                Err(Error::TooLarge) => match refold_in_windows(view, &part)? {
                    Some(steps) => Box::new(steps),
                    None => Box::new(std::iter::once(refold_events(view, part, true))),
                },
                step => Box::new(std::iter::once(step)),
            };
            (done, at_a_time) = (done + count, count + count.div_ceil(8));
            return Ok(Some(steps));
        }
        Ok(None)
    };
    Ok(steps_in_turn(std::iter::from_fn(move || next_part().transpose())))
}
