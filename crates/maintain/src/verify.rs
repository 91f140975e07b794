//! Checks a table: its files, the invariants of its versions, and its history against the fold of its log.

use std::collections::BTreeMap;

use itertools::Itertools;
use rayon::prelude::*;
use roaring::RoaringBitmap;
use serde::Serialize;
use ziplake_history::Keys;
use ziplake_history::version::instants;
use ziplake_lake::{Error, Lake, Result, Table};
use ziplake_query::{Extent, Planned, Side, Sorter, View};

use crate::index;

/// Something that is wrong with a table.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Fault {
    pub fault: String,
    /// The command that mends it, or what else to do.
    pub mend: String,
}

impl Fault {
    /// A fault of one of the two tables of `name`. The history can be made again from the log; the log from nothing.
    #[doc(hidden)]
    pub fn of(name: &impl std::fmt::Display, side: Side, fault: String) -> Fault {
        let mend = match side {
            Side::History => format!("ziplake rebuild {name}"),
            Side::Log => "restore the file from a backup".to_owned(),
        };
        Fault { fault, mend }
    }
}

pub fn verify(view: &View) -> Result<Vec<Fault>> {
    let zipper = view.zipper();
    let name = zipper.name();
    view.reader.forget();
    [&zipper.history, &zipper.log].into_iter().try_for_each(|table| check_metadata(&view.reader.lake, table))?;
    let mut faults = Vec::new();
    for side in [Side::History, Side::Log] {
        for error in view.files(side).par_iter().filter_map(|file| check_file(view, file).err()).collect::<Vec<_>>() {
            match error {
                // It may have expired since the view was taken; the caller then starts again.
                Error::Missing(_) if zipper.newer(&view.reader.lake)?.is_some() => return Err(error),
                Error::Missing(_) | Error::Corrupt(_) => faults.push(Fault::of(name, side, error.to_string())),
                _ => return Err(error),
            }
        }
    }
    if faults.is_empty() {
        let mut found = check_versions(view)?;
        found.extend(check_against_log(view)?);
        faults.extend(found.into_iter().map(|fault| Fault::of(name, Side::History, fault)));
    }
    for side in [Side::History, Side::Log] {
        faults.extend(
            index::damaged(view, side)?
                .into_iter()
                .map(|fault| Fault { fault, mend: format!("ziplake maintain {name}") }),
        );
    }
    Ok(faults)
}

/// Drops this machine's copies of a remote table's files, from which the view may have been planned, and reads the
/// metadata from the store itself.
fn check_metadata(lake: &Lake, table: &Table) -> Result<()> {
    if lake.store.is_remote() {
        lake.store.forget(table.metadata.location());
        let uncached = Lake::new(lake.store.clone(), lake.catalog.clone());
        uncached.files(&uncached.load(&table.name)?)?;
    }
    Ok(())
}

/// Reads every page of a data file, and its delete files.
fn check_file(view: &View, file: &Planned) -> Result<()> {
    for entry in file.live.deletes.iter().chain([file.entry()]) {
        let size = view.reader.lake.store.size(entry.path())?;
        if size != entry.bytes() {
            return Err(Error::damaged(
                entry.path(),
                format!("it has {size} bytes, and its manifest says {}", entry.bytes()),
            ));
        }
    }
    view.read_all(file)?.try_for_each(|batch| batch.map(drop))
}

fn check_versions(view: &View) -> Result<Vec<String>> {
    let (zipper, schema) = (view.zipper(), view.read_schema(Side::History));
    let mut sorter = Sorter::new(view.reader.memory);
    view.sort_by_key(&mut sorter, 0, view.files(Side::History).iter().collect())?;
    let (mut empty, mut overlapping, mut open_twice) = (0, 0, 0);
    for chunk in sorter.chunks()? {
        let batch = chunk?.unsorted(0, &schema)?;
        let (keys, width) = (Keys::of(&batch, &zipper.rules.key)?, zipper.source.len());
        let (starts, ends) = (instants(batch.column(width))?, instants(batch.column(width + 1))?);
        for rows in keys.order().chunk_by(|&a, &b| keys.get(a as usize) == keys.get(b as usize)) {
            let spans = rows.iter().map(|&row| (starts[row as usize], ends[row as usize])).sorted().collect_vec();
            empty += spans.iter().filter(|(from, to)| from >= to).count();
            overlapping += spans.windows(2).filter(|pair| pair[0].1 > pair[1].0).count();
            open_twice += usize::from(spans.iter().filter(|(_, to)| *to == zipper.rules.open_end()).count() > 1);
        }
    }
    let counts = [
        (empty, "versions are empty"),
        (overlapping, "versions overlap the next"),
        (open_twice, "keys have several open versions"),
    ];
    Ok(counts.into_iter().filter(|&(count, _)| count > 0).map(|(count, what)| format!("{count} {what}")).collect())
}

/// Folding the whole log must change the history just as zipping what is pending would.
fn check_against_log(view: &View) -> Result<Option<String>> {
    let difference = |extent| {
        let (mut removed, mut added) = (BTreeMap::<u32, RoaringBitmap>::new(), 0);
        for step in view.refold(extent)? {
            let step = step?;
            step.removed.iter().for_each(|origin| _ = removed.entry(origin.file).or_default().insert(origin.row));
            added += step.added.num_rows();
        }
        Ok::<_, Error>((removed, added))
    };
    let (whole, pending) = (difference(Extent::Everything)?, difference(Extent::Pending)?);
    let rows = |removed: &BTreeMap<u32, RoaringBitmap>| removed.values().map(RoaringBitmap::len).sum::<u64>();
    let (wrong, lacking) = (rows(&whole.0).abs_diff(rows(&pending.0)), whole.1.abs_diff(pending.1));
    Ok((whole != pending).then(|| {
        format!("the history is not the fold of the log: {wrong} of its rows are wrong, and it lacks {lacking}")
    }))
}
