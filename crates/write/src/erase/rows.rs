//! Takes some keys' rows out of the log or the history, while others go on writing to it.
//!
//! Writing a large file again takes longer than the pause between two commits of a stream. So the work is kept, and
//! each try to commit only catches up with what has changed: new files are searched, and new deletes carried over.

use std::collections::{HashMap, HashSet};

use arrow::array::BooleanArray;
use arrow::compute::filter_record_batch;
use ziplake_history::Keys;
use ziplake_lake::file::Role;
use ziplake_lake::{Change, Entry, Error, Result, Staging, Table};
use ziplake_read::{probe, probe_stored};
use ziplake_sort::pipelined;
use ziplake_table::{Side, TableFile, View, Zipper, property};

use super::purge::fenced;
use crate::moves::Moves;
use crate::{Progress, merge, table_writer};
/// Makes one fenced commit, and gives the table after it with the number of live rows that it removed.
pub(super) fn remove_rows(view: &View, side: Side, keys: &Keys, progress: &Progress) -> Result<(Table, u64)> {
    let (began, staging) = (view.zipper(), Staging::new(&view.reader.lake, view.zipper().table(side)));
    let mut removal = Removal { staging: &staging, side, keys, progress, searched: HashMap::new() };
    // Twice before the commit's turn, which should be short: files may have been compacted during the first.
    removal.catch_up(view)?;
    let mut view = view.refresh()?;
    check_same_shape(began, view.zipper())?;
    removal.catch_up(&view)?;

    let table = staging.commit(|table| {
        let Zipper { log, history, .. } = view.zipper().clone();
        let zipper = match side {
            Side::Log => Zipper::new(table.clone(), history)?,
            Side::History => Zipper::new(log, table.clone())?,
        };
        check_same_shape(began, &zipper)?;
        view = view.advance(zipper)?;
        removal.catch_up(&view)?;
        removal.change(&view).map(fenced)
    })?;
    Ok((table, removal.searched.values().flatten().map(|file| file.removed_rows).sum()))
}

/// The files that were written so far have the columns of `began`.
fn check_same_shape(began: &Zipper, now: &Zipper) -> Result<()> {
    let shape = |zipper: &Zipper| {
        [&zipper.log, &zipper.history]
            .map(|table| (table.metadata.current_schema_id(), table.text(property::GENERATION).map(str::to_owned)))
    };
    match shape(began) == shape(now) && !now.stale {
        true => Ok(()),
        false => Err(Error::Conflict(format!("{} was altered or rebuilt during the erasure", now.name()))),
    }
}

struct Removal<'a> {
    staging: &'a Staging,
    side: Side,
    /// Sorted.
    keys: &'a Keys,
    progress: &'a Progress,
    /// The live files by their paths, each with what is to replace it if it has any of the keys.
    searched: HashMap<String, Option<Replacement>>,
}

struct Replacement {
    files: Vec<Entry>,
    moves: Moves,
    removed_rows: u64,
}

impl Removal<'_> {
    fn catch_up(&mut self, view: &View) -> Result<()> {
        let live: HashSet<&str> = view.files(self.side).iter().map(|file| file.entry().path()).collect();
        for (_, unneeded) in self.searched.extract_if(|path, _| !live.contains(&path[..])) {
            unneeded.inspect(|replacement| self.staging.discard(&replacement.files));
        }
        let stage = if self.side == Side::Log { "erasing from the log" } else { "erasing from the history" };
        let total = view.files(self.side).len() as u64;
        for file in view.files(self.side) {
            (self.progress)(stage, self.searched.len() as u64, total);
            if !self.searched.contains_key(file.entry().path()) {
                // A deleted row is still on the disk.
                let has_key = !probe_stored(view, file, self.keys, |_| true)?.is_empty();
                let replacement = has_key.then(|| self.write_without_keys(view, file)).transpose()?;
                self.searched.insert(file.entry().path().to_owned(), replacement);
            }
        }
        Ok(())
    }

    fn write_without_keys(&self, view: &View, file: &TableFile) -> Result<Replacement> {
        let (zipper, mut moves) = (view.zipper(), Moves::new(view, &[file])?);
        let role = if matches!(file.role, Role::Seal | Role::Flush) { file.role } else { Role::Compact };
        let mut writer = table_writer(self.staging, zipper, role)?;
        let (moving, columns) = view.for_moving(self.side);
        pipelined(merge(&moving, vec![file])?, |batch| {
            let keys = Keys::of(&batch, &zipper.rules.key)?;
            let others: BooleanArray = keys.iter().map(|key| Some(!contains(self.keys, key))).collect();
            let batch = filter_record_batch(&batch, &others)?;
            if self.side == Side::History {
                moves.note(&batch, &writer)?;
            }
            writer.write(&batch.project(&columns)?).map(|()| true)
        })?;
        let mut files = writer.finish()?;
        if self.side == Side::Log {
            // A file of the log is zipped or pending by its data sequence number.
            files = files.into_iter().map(|new| new.at_sequence(file.live.sequence())).collect();
        }
        Ok(Replacement { files, moves, removed_rows: probe(view, file, self.keys, |_| true)?.len() as u64 })
    }

    fn change(&self, view: &View) -> Result<Change> {
        let live = view.files(self.side).iter().map(|file| (file.entry().path(), &file.live)).collect();
        let mut change = Change::default();
        for (path, replacement) in &self.searched {
            let Some(Replacement { files, moves, .. }) = replacement else { continue };
            change.remove.insert(path.clone());
            change.add.extend(files.iter().cloned());
            change.add.extend(moves.carry_deletes(&view.reader, self.staging, &live, files)?);
        }
        Ok(change)
    }
}

fn contains(sorted: &Keys, key: &[u8]) -> bool {
    let place = sorted.partition_point(0..sorted.len(), |other| other < key);
    place < sorted.len() && sorted.get(place) == key
}
