//! Checks a table's files, and then its versions, and says for each fault what mends it.

mod versions;

use std::ops::ControlFlow;
use std::sync::Arc;

use rayon::prelude::*;
use serde::Serialize;
use ziplake_lake::{Error, Lake, Result, TableName};
use ziplake_read::read_all;
use ziplake_table::{Erasure, LOG_SUFFIX, Reader, Side, TableFile, View};
use ziplake_write::{read_rejects, without_history};

use crate::{index, unreadable};

/// How often the check starts again because files expired under it.
const ROUNDS: usize = 5;
const SIDES: [Side; 2] = [Side::Log, Side::History];

/// Something that is wrong with a table.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Fault {
    /// What is wrong, and in which file.
    pub fault: String,
    /// The command that mends it, or what else to do.
    pub mend: String,
}

#[derive(Clone, Copy)]
enum Mend {
    Backup,
    /// From a backup, or else by giving the file up.
    Salvage,
    Rebuild,
    Maintain,
    ClearRejects,
}

type Findings = Vec<(Error, Mend)>;

/// The faults, in the order in which to mend them.
pub fn verify(reader: &Reader, name: &TableName) -> Result<Vec<Fault>> {
    let mut missed = Vec::new();
    for _ in 0..ROUNDS {
        let findings = inspect(&uncached(reader, name)?, name)?;
        // A file may just have expired. If the table still names it in the next round, it is lost.
        let missing = findings.iter().filter(|(error, _)| matches!(error, Error::Missing(_)));
        let missing: Vec<_> = missing.map(|(error, _)| error.to_string()).collect();
        if missing.iter().all(|file| missed.contains(file)) {
            return Ok(findings.into_iter().map(|(error, mend)| describe(name, &error, mend)).collect());
        }
        missed.extend(missing);
    }
    Err(Error::Conflict(format!("the files of {name} expire faster than they can be verified")))
}

fn describe(name: &TableName, error: &Error, mend: Mend) -> Fault {
    // Programs read this field, so it is a command for a POSIX shell whichever front end asks.
    let table = name.to_string();
    let run = |verb| shlex::try_join(["ziplake", verb, &table]).unwrap_or_default();
    let mend = match mend {
        Mend::Backup => "restore the file from a backup".to_owned(),
        Mend::Salvage => {
            format!("restore the file from a backup, or see what giving it up would lose: {}", run("salvage"))
        }
        Mend::ClearRejects => run("rejects") + " --clear",
        Mend::Rebuild => run("rebuild"),
        Mend::Maintain => run("maintain"),
    };
    Fault { fault: error.to_string(), mend }
}

/// A reader that has nothing of the table in memory or in the disk cache, where a sound copy would hide damage.
pub(crate) fn uncached(reader: &Reader, name: &TableName) -> Result<Reader> {
    let Lake { store, catalog, .. } = &*reader.lake;
    for table in [name, &name.with_suffix(LOG_SUFFIX)] {
        if let Some((folder, _)) = catalog.pointer(table)?.unwrap_or_default().rsplit_once("/metadata/") {
            store.forget(folder);
        }
    }
    let mut reader = reader.clone();
    reader.lake = Arc::new(reader.lake.uncached());
    reader.forget();
    Ok(reader)
}

/// Parts damage, which is a finding, from failures, which end the check.
fn damage<T>(result: Result<T>) -> Result<Result<T>> {
    match result {
        Err(error) if !error.is_damage() => Err(error),
        result => Ok(result),
    }
}

fn inspect(reader: &Reader, name: &TableName) -> Result<Findings> {
    let view = match damage(View::load(reader, name))? {
        Ok(view) => view,
        Err(error) => {
            return match damage(without_history(reader, name, &error))? {
                Ok(log) => Ok([check_files(&log, Side::Log)?, vec![(error, Mend::Rebuild)]].concat()),
                Err(error) => Ok(vec![(error, Mend::Backup)]),
            };
        }
    };
    let mut findings = [check_files(&view, Side::Log)?, check_files(&view, Side::History)?].concat();
    let is_erasing = !Erasure::unfinished(&view.zipper().log).is_empty();
    if findings.is_empty() {
        findings = damage(check_versions(&view))?.unwrap_or_else(|error| vec![(error, mend_of(&view, Side::History))]);
    }
    // Halfway through an erasure, the history still has what the log has lost.
    if is_erasing {
        findings
            .iter_mut()
            .filter(|(error, _)| matches!(error, Error::Corrupt(_)))
            .for_each(|(_, mend)| *mend = Mend::Maintain);
    }
    findings.extend(damage(view.catch_up_with_log_store())?.err().map(|error| (error, Mend::Backup)));
    let rejects = read_rejects(reader, name, &mut |_| ControlFlow::Continue(()));
    findings.extend(damage(rejects)?.err().map(|error| (error, Mend::ClearRejects)));
    for side in SIDES {
        for part in unreadable::find(&reader.lake, view.zipper().table(side))? {
            findings.push((part.error, if part.removal.is_some() { Mend::Maintain } else { Mend::Backup }));
        }
        findings.extend(index::damaged(&view, side)?.into_iter().map(|why| (Error::Corrupt(why), Mend::Maintain)));
    }
    findings.sort_by_key(|&(_, mend)| mend as u8);
    Ok(findings)
}

/// The history can be made again from the log, while that is whole; the log from nothing.
fn mend_of(view: &View, side: Side) -> Mend {
    if side == Side::History && view.zipper().frozen.is_none() { Mend::Rebuild } else { Mend::Backup }
}

fn check_files(view: &View, side: Side) -> Result<Findings> {
    let errors =
        view.files(side).par_iter().filter_map(|file| damage(check_file(view, file)).map(Result::err).transpose());
    let mend = if side == Side::Log { Mend::Salvage } else { mend_of(view, side) };
    errors.map(|error| Ok((error?, mend))).collect()
}

/// Reads every page of a data file, and its delete files.
pub(crate) fn check_file(view: &View, file: &TableFile) -> Result<()> {
    for entry in file.live.deletes.iter().chain([file.entry()]) {
        let (size, listed) = (view.reader.lake.store.size(entry.path())?, entry.bytes());
        if size != listed {
            return Err(Error::damaged(entry.path(), format!("it has {size} bytes, and its manifest says {listed}")));
        }
    }
    read_all(view, file)?.try_for_each(|batch| batch.map(drop))
}

fn check_versions(view: &View) -> Result<Findings> {
    let departure = versions::against_log(view)?;
    // Where the log has expired in part, a rebuild reaches only what the fold does.
    let mend = if departure.is_some() { Mend::Rebuild } else { mend_of(view, Side::History) };
    let faults = versions::invariants(view)?.into_iter().chain(departure);
    Ok(faults.map(|fault| (Error::Corrupt(fault), mend)).collect())
}
