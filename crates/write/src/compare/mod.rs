//! Compares a snapshot of a source's whole table with the table's current rows, and repairs what differs.
//!
//! Both sides go through one sort by key, so neither needs to fit in memory.

mod changed_keys;
mod comparison;
mod key_set;
mod matching;
mod unreadable_keys;

use std::cell::RefCell;

use arrow::array::RecordBatch;
use itertools::Itertools;
use ziplake_formats::Input;
use ziplake_history::Keys;
use ziplake_history::event::{Events, Op};
use ziplake_lake::{Error, Result};
use ziplake_sort::{Keyed, Sorter, pipelined};
use ziplake_table::{View, Zipper};

use self::changed_keys::ChangedKeys;
pub use self::comparison::{Comparison, repair};
use self::key_set::KeySet;
use self::matching::Matching;
use self::unreadable_keys::unreadable_keys;
use crate::attempt::Attempt;
use crate::bar::{Bar, without_barred};
use crate::live_rows::scan_live_rows;
use crate::{Request, destination, input_error};

/// The sorter's two inputs.
const SOURCE: usize = 0;
const TABLE: usize = 1;

/// Compares `rows` with the table as it is now. The keys with an event in a commit after `since` are excused.
pub fn compare(view: &View, rows: &[Input], request: &Request, since: u64) -> Result<Comparison> {
    let request = Request { skip_taken: false, ..request.clone() };
    let (name, compared) = (view.zipper().name(), RefCell::new(None));
    // The steps of an ingest, so that the rows are read exactly as one would read them.
    Attempt::run(&view.reader, name, rows, &request, |attempt| {
        if let Some(zipper) = &attempt.existing {
            compared.replace(Some(compare_once(&view.advance(zipper.clone())?, attempt, since)?));
        }
        Ok(())
    })?;
    compared.into_inner().ok_or_else(|| Error::NotFound(format!("there is no table {name}")))
}

fn compare_once(view: &View, attempt: &Attempt, since: u64) -> Result<Comparison> {
    let (zipper, memory) = (view.zipper(), view.reader.memory);
    let mut comparison = Comparison::new(zipper, memory / 8);
    // The rest is for the fold of the pending events, the mending events and the two sets of keys.
    let (mut sorter, mut unreadable) = (Sorter::new(memory / 2), KeySet::new(memory / 16));

    let target = destination::target(zipper, &attempt.request.renames);
    let bar = Bar::of(&view.reader.lake, zipper)?;
    let decoded = attempt.decode(&target, |decoded| {
        if Events::of(&decoded.events)?.ops.iter().any(|op| op != Some(Op::Upsert.name())) {
            return Err(Error::Invalid(format!("{}: a snapshot of a table can hold only upserts", decoded.file)));
        }
        comparison.rows += decoded.events.num_rows() as u64;
        comparison.unreadable += decoded.rejects.len() as u64;
        for keys in unreadable_keys(&decoded.rejects, &attempt.options, &target)? {
            unreadable.push(keys)?;
        }
        sorter.push(SOURCE, keyed_values(zipper, &without_barred(bar.as_deref(), zipper, &decoded.events)?)?)
    });
    decoded?.map_err(input_error)?;
    push_current_rows(view, &mut sorter)?;

    let changed = ChangedKeys::after(view, since, memory / 16)?;
    // A hashed key is redacted in bad records.
    let is_key_hashed =
        zipper.rules.key.iter().any(|&column| attempt.options.masks.hashes(zipper.source[column].name()));
    let unreadable = (!is_key_hashed || comparison.unreadable == 0).then(|| unreadable.into_sorted());
    let mut matching = Matching { zipper, changed, unreadable, comparison };
    let sorted = sorter.chunks().map(|chunk| {
        let mut chunk = chunk?;
        Ok((chunk.in_order(SOURCE)?, chunk.in_order(TABLE)?))
    });
    pipelined(sorted, |(source, table)| {
        view.reader.cancel.check()?;
        matching.compare(source, table).map(|()| true)
    })?;
    Ok(matching.comparison)
}

/// The open versions, with the pending events folded in. Retention blanks only versions that have ended, so these are
/// whole.
fn push_current_rows(view: &View, sorter: &mut Sorter) -> Result<()> {
    let zipper = view.zipper();
    let (columns, view) = ((0..zipper.source.len()).collect_vec(), view.with_reader(|reader| reader.memory /= 2));
    scan_live_rows(&view, zipper.rules.open_end() - 1, &columns, |rows| {
        sorter.push(TABLE, keyed_values(zipper, &rows)?)
    })
}

/// The source's columns of events or versions.
fn keyed_values(zipper: &Zipper, rows: &RecordBatch) -> Result<Keyed> {
    let batch = rows.project(&(0..zipper.source.len()).collect_vec())?;
    Ok(Keyed { keys: Keys::of(&batch, &zipper.rules.key)?, batch })
}
