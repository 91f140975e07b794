//! What a copy finds at its destination: what it can keep, what it may replace, and what it must not touch.

use std::collections::{BTreeMap, HashSet};

use itertools::Itertools;
use uuid::Uuid;
use ziplake_lake::transfer::{Existing, Transfer};
use ziplake_lake::{Error, ErrorKind, Lake, Result, Table, TableName};
use ziplake_table::{LOG_SUFFIX, REJECTS_SUFFIX, SOURCE_SUFFIX, property, reachable, zipper_name};
use ziplake_wording::{operation, option};

use super::source::{Source, SourceTable};

/// In a table's folder, from before its first file is copied until the catalog has it.
const MARKER: &str = "copy-under-way";

/// What a copy is asked for, as far as that bears on its destination.
pub(super) struct Scope {
    pub is_whole: bool,
    pub overwrite: bool,
}

pub(super) struct Destination<'a> {
    pub targets: Vec<Target<'a>>,
    /// Copies of tables that have since been renamed or replaced, with their pointers.
    pub obsolete: Vec<(TableName, String)>,
    pub bytes_to_copy: u64,
    pub skipped: Vec<String>,
    pub warnings: Vec<String>,
}

/// One Iceberg table that is to be copied.
pub(super) struct Target<'a> {
    pub source: &'a SourceTable,
    /// The history, if this is a log.
    pub history: Option<&'a Table>,
    pub folder: String,
    pub old_pointer: Option<String>,
    pub existing: Existing,
    /// Whether a sidecar or such that is there already is taken for whole.
    pub believes_files: bool,
    /// Whether the destination has it as it is.
    pub is_current: bool,
    /// The destination's table, once it is current.
    pub copy: Option<Table>,
}

/// Refuses a destination that cannot hold a copy of this source.
pub(super) fn check(from: &Lake, to: &Lake) -> Result<()> {
    let [source, destination] = [from, to].map(|lake| format!("{}/", lake.store.root()));
    if source.starts_with(&destination) || destination.starts_with(&source) {
        return Err(Error::Invalid(format!(
            "a copy of {source} needs a place apart from it, but {destination} overlaps it"
        )));
    }
    if to.catalog.writes_metadata() {
        return Err(Error::Invalid("a copy needs a SQLite or PostgreSQL catalog at its destination".to_owned()));
    }
    match to.catalog.pointers()?.into_iter().find(|(_, pointer)| to.store.canonical(pointer).is_err()) {
        None => Ok(()),
        Some((name, pointer)) => Err(Error::Invalid(format!(
            "the destination's catalog has {name} at {pointer}, outside {destination}; a copy needs a catalog of its own"
        ))),
    }
}

/// Any commit adds to the metadata log, which a copy starts without.
fn is_untouched_copy(table: &Table) -> bool {
    table.text(property::COPIED_FROM).is_some() && table.metadata.metadata_log().is_empty()
}

fn folder_of(pointer: &str) -> &str {
    pointer.rsplit_once("/metadata/").map_or(pointer, |(folder, _)| folder)
}

fn refusal(what: String) -> Error {
    Error::Invalid(format!("{what}; {} replaces it, and its present contents are then lost", option("overwrite")))
}

/// Damage to a table at the destination is a refusal, since overwriting the table gets past it.
fn unreadable(name: &TableName, error: Error) -> Error {
    if error.is_damage() { refusal(format!("the destination's {name} cannot be read: {error}")) } else { error }
}

impl<'a> Destination<'a> {
    pub fn plan(transfer: &Transfer, source: &'a Source, scope: &Scope) -> Result<Destination<'a>> {
        let mut left = transfer.to.catalog.pointers()?;
        let mut plan = Destination {
            targets: Vec::new(),
            obsolete: Vec::new(),
            bytes_to_copy: 0,
            skipped: Vec::new(),
            warnings: Vec::new(),
        };
        for (name, own) in &source.tables {
            let is_plain = !source.names.contains(&zipper_name(name).with_suffix(LOG_SUFFIX));
            match transfer.snapshots(&own.table).and_then(|_| transfer.path(own.table.metadata.location())) {
                Err(error) if is_plain && error.kind() != ErrorKind::Unavailable && !error.is_stale() => {
                    plan.skipped.push(error.to_string())
                }
                folder => {
                    let history = name.without_suffix(LOG_SUFFIX).and_then(|name| source.tables.get(&name));
                    let history = history.map(|history| &history.table);
                    let (old_pointer, existing) = (left.remove(name), Existing::default());
                    plan.targets.push(Target {
                        source: own,
                        history,
                        folder: folder?,
                        old_pointer,
                        existing,
                        believes_files: !scope.overwrite,
                        is_current: false,
                        copy: None,
                    });
                }
            }
        }
        let mut former_names = plan.find_obsolete(transfer, source, left, scope)?;
        let copied: HashSet<Uuid> = plan.targets.iter().map(|target| target.source.table.metadata.uuid()).collect();
        // A table may have been renamed, and another have taken its name.
        for target in plan.targets.iter().filter(|target| target.is_new_folder(transfer.to)) {
            let Some(pointer) = &target.old_pointer else { continue };
            if let Ok(table) = transfer.to.load_at(&target.source.table.name, pointer) {
                former_names.insert(transfer.to.store.canonical(folder_of(pointer))?, table);
            }
        }
        for target in &mut plan.targets {
            target.inspect(transfer, former_names.get(&target.folder), &copied, scope.overwrite)?;
            if !target.is_current {
                plan.bytes_to_copy += target.bytes_to_copy(transfer)?;
            }
        }
        Ok(plan)
    }

    /// Goes through the destination's tables that are not copied now. Gives those that lie in the folder of one that is.
    fn find_obsolete(
        &mut self,
        transfer: &Transfer,
        source: &Source,
        others: BTreeMap<TableName, String>,
        scope: &Scope,
    ) -> Result<BTreeMap<String, Table>> {
        let by_folder: BTreeMap<&str, &Target> =
            self.targets.iter().map(|target| (&target.folder[..], target)).collect();
        let mut in_the_way = BTreeMap::new();
        for (name, pointer) in others {
            let folder = transfer.to.store.canonical(folder_of(&pointer))?;
            // The rejects of a table whose successor has none.
            let is_part = zipper_name(&name) != name && source.tables.contains_key(&zipper_name(&name));
            if let Some(target) = by_folder.get(&folder[..]) {
                let table = transfer.to.load_at(&name, &pointer).ok();
                let is_renamed = |table: &Table| {
                    is_untouched_copy(table) && table.metadata.uuid() == target.source.table.metadata.uuid()
                };
                if !scope.overwrite && !table.as_ref().is_some_and(is_renamed) {
                    return Err(refusal(format!(
                        "the destination's {name} lies in the folder that {} needs",
                        target.source.table.name
                    )));
                }
                in_the_way.extend(table.map(|table| (folder, table)));
                self.obsolete.push((name, pointer));
            } else if is_part {
                self.obsolete.push((name, pointer));
            } else if scope.is_whole && !source.names.contains(&name) && zipper_name(&name) == name {
                let drop = operation("drop", Some(&name.to_string()), &[]);
                self.warnings.push(format!(
                    "the destination keeps {name}, which the source does not have; there, {drop} removes it"
                ));
            }
        }
        Ok(in_the_way)
    }

    /// Deletes the files that only earlier copies needed, and with them whatever has been erased at the source.
    pub fn delete_unused(&self, to: &Lake) -> Result<()> {
        for target in &self.targets {
            let Some(copy) = &target.copy else { continue };
            let used = reachable::all(to, copy)?;
            let is_unused = |path: &&String| {
                **path == target.marker() || !used.contains(*path) && reachable::is_swept(&target.folder, path)
            };
            to.store.delete_all(&target.existing.paths.iter().filter(is_unused).cloned().collect_vec())?;
        }
        let pointers = to.catalog.pointers()?;
        let in_use: HashSet<String> =
            pointers.values().map(|pointer| to.store.canonical(folder_of(pointer))).try_collect()?;
        let replaced = self.targets.iter().filter_map(|target| target.old_pointer.as_ref());
        for pointer in replaced.chain(self.obsolete.iter().map(|(_, pointer)| pointer)) {
            let folder = to.store.canonical(folder_of(pointer))?;
            if !in_use.contains(&folder) {
                to.store.delete_folder(&folder)?;
            }
        }
        Ok(())
    }
}

impl Target<'_> {
    /// `renamed` is the destination's table of another name in the same folder. `copied` are all tables of this run.
    fn inspect(
        &mut self,
        transfer: &Transfer,
        renamed: Option<&Table>,
        copied: &HashSet<Uuid>,
        overwrite: bool,
    ) -> Result<()> {
        let (to, own) = (transfer.to, &self.source.table);
        self.existing.paths = to.store.list(&self.folder)?.into_iter().collect();
        if overwrite {
            return Ok(());
        }
        match renamed {
            Some(renamed) => self.believe(to, renamed)?,
            None if self.is_new_folder(to) => self.check_no_foreign_files()?,
            None => {}
        }
        let Some(pointer) = &self.old_pointer else { return Ok(()) };
        let earlier = to.load_at(&own.name, pointer).map_err(|error| unreadable(&own.name, error))?;
        let copied_from = earlier.text(property::COPIED_FROM).unwrap_or_default();
        // These two are made anew in the course of things, and hold no history.
        let is_replaceable = [REJECTS_SUFFIX, SOURCE_SUFFIX].iter().any(|suffix| own.name.table().ends_with(suffix))
            && copied_from.starts_with(&format!("{}/", transfer.from.store.root()));
        if !is_untouched_copy(&earlier) || !(is_replaceable || copied.contains(&earlier.metadata.uuid())) {
            let name = zipper_name(&own.name);
            return Err(refusal(format!(
                "the destination's {name} is not a copy of this table, or has been written to since"
            )));
        }
        if self.is_new_folder(to) {
            return Ok(());
        }
        self.believe(to, &earlier)?;
        let is_whole = self.existing.sound.keys().all(|path| self.existing.paths.contains(path));
        self.is_current = is_whole && copied_from == self.source.version();
        self.copy = self.is_current.then_some(earlier);
        Ok(())
    }

    /// Takes the files of an earlier copy for sound.
    fn believe(&mut self, to: &Lake, earlier: &Table) -> Result<()> {
        for snapshot in earlier.metadata.snapshots() {
            let files = to.files_of(earlier, snapshot).map_err(|error| unreadable(&earlier.name, error))?;
            self.existing.sound.extend(files.entries().map(|entry| (entry.path().to_owned(), entry.clone())));
        }
        Ok(())
    }

    fn marker(&self) -> String {
        format!("{}/{MARKER}", self.folder)
    }

    /// Says whose files those in a folder are that no catalog has a table for yet.
    pub fn mark(&mut self, to: &Lake) -> Result<()> {
        if self.is_new_folder(to) && self.existing.paths.insert(self.marker()) {
            to.store.put(&self.marker(), "ziplake is copying a table to this folder\n".into())?;
        }
        Ok(())
    }

    fn is_new_folder(&self, to: &Lake) -> bool {
        let old_folder = self.old_pointer.as_deref().and_then(|pointer| to.store.canonical(folder_of(pointer)).ok());
        old_folder.as_ref() != Some(&self.folder)
    }

    /// The copy would delete them, and they may be a table of another catalog, or no table at all.
    fn check_no_foreign_files(&self) -> Result<()> {
        match self.existing.paths.iter().filter(|path| reachable::is_swept(&self.folder, path)).min() {
            Some(path) if !self.existing.paths.contains(&self.marker()) => Err(refusal(format!(
                "{} holds files that the destination's catalog does not know, such as {path}; {} names another catalog",
                self.folder,
                option("to-catalog")
            ))),
            _ => Ok(()),
        }
    }

    fn bytes_to_copy(&self, transfer: &Transfer) -> Result<u64> {
        let snapshots = transfer.snapshots(&self.source.table)?;
        let files =
            snapshots.iter().flat_map(|(_, files)| &files.data).map(|file| &file.data).unique_by(|data| data.path());
        let is_missing = |path: &str| transfer.path(path).is_ok_and(|path| !self.existing.paths.contains(&path));
        Ok(files.filter(|data| is_missing(data.path())).map(|data| data.bytes()).sum())
    }
}
