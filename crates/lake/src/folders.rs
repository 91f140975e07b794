//! Which folder is which table's. A folder is named after its table, but stays when the table is renamed. So a name
//! alone never says that a folder is free to fill, or to delete.

use itertools::Itertools;
use uuid::Uuid;
use ziplake_wording::option;

use crate::catalog::interface::{Catalog, Site};
use crate::store::Store;
use crate::{Error, Result, Table, TableName};

pub(crate) struct Folders<'a> {
    pub store: &'a dyn Store,
    pub catalog: &'a dyn Catalog,
}

/// The canonical paths of tables' metadata files.
pub(crate) struct Occupants(Vec<String>);

impl Occupants {
    /// `folder` is canonical.
    pub fn any_in(&self, folder: &str) -> bool {
        self.0.iter().any(|pointer| pointer.strip_prefix(folder).is_some_and(|rest| rest.starts_with('/')))
    }
}

impl Folders<'_> {
    pub fn by_name(&self, name: &TableName) -> String {
        format!("{}/{}/{}", self.store.root(), name.namespace(), name.table())
    }

    pub fn site(&self, name: &TableName) -> Result<Site> {
        let usual = self.usual_site(name)?;
        if self.is_free(&usual.location)? || self.is_own(name, &usual.location)? {
            return Ok(usual);
        }
        // No name holds a dot, so this is no other table's usual folder.
        let location = format!("{}.{}", usual.location.trim_end_matches('/'), usual.uuid.simple());
        match self.catalog.stage(name, Some(&location))? {
            None => Ok(Site { location, ..usual }),
            Some(site) if self.is_free(&site.location)? => Ok(site),
            Some(site) => Err(Error::Invalid(format!(
                "the catalog puts {name} at {}, which holds another table's files",
                site.location
            ))),
        }
    }

    /// Where the catalog would put a table if that is in the warehouse, or else our own place for it.
    fn usual_site(&self, name: &TableName) -> Result<Site> {
        let location = self.by_name(name);
        let is_outside = |site: &Site| self.store.canonical(&site.location).is_err();
        let mut staged = self.catalog.stage(name, None)?;
        if staged.as_ref().is_some_and(is_outside) {
            let chosen = staged.map(|site| site.location).unwrap_or_default();
            let refusal = |cause: &dyn std::fmt::Display| {
                let root = self.store.root();
                Error::Invalid(format!("the catalog puts {name} at {chosen}, outside the warehouse {root}: {cause}"))
            };
            staged = self.catalog.stage(name, Some(&location)).map_err(|error| refusal(&error))?;
            if staged.as_ref().is_some_and(is_outside) {
                return Err(refusal(&format!(
                    "give {warehouse} a location that holds the catalog's tables",
                    warehouse = option("warehouse")
                )));
            }
        }
        Ok(staged.unwrap_or_else(|| Site { location, uuid: Uuid::new_v4() }))
    }

    /// What a crash has left in a folder is for the next table there to sweep up. But a REST catalog's listing can miss
    /// a table, so under such a catalog any metadata counts as a table's.
    fn is_free(&self, folder: &str) -> Result<bool> {
        let folder = self.canonical(folder)?;
        Ok(!self.has_metadata(&folder)? || !self.catalog.writes_metadata() && !self.occupants(&[])?.any_in(&folder))
    }

    /// Whether a table of this very name is in the folder. A creation will then lose to that table, and what it has
    /// written by then should lie where that table's sweep finds it.
    fn is_own(&self, name: &TableName, folder: &str) -> Result<bool> {
        let pointer = self.catalog.pointer(name)?.and_then(|pointer| self.store.canonical(&pointer).ok());
        Ok(Occupants(Vec::from_iter(pointer)).any_in(&self.canonical(folder)?))
    }

    /// While these new tables' files were written, a rival may have taken their name and folder, and been renamed.
    pub fn check_still_free(&self, tables: &[Table]) -> Result<()> {
        let names = tables.iter().map(|table| table.name.clone()).collect_vec();
        for table in tables {
            let folder = self.canonical(table.metadata.location())?;
            if self.has_metadata(&folder)? && self.occupants(&names)?.any_in(&folder) {
                return Err(Error::Conflict(format!("another table has taken the folder of {}", table.name)));
            }
        }
        Ok(())
    }

    /// Asked before the catalog is, since its cost does not grow with the number of tables.
    fn has_metadata(&self, folder: &str) -> Result<bool> {
        Ok(self.store.list(&format!("{folder}/metadata"))?.iter().any(|path| path.ends_with(".metadata.json")))
    }

    /// Of all tables but these.
    pub fn occupants(&self, but: &[TableName]) -> Result<Occupants> {
        let others = self.catalog.pointers()?.into_iter().filter(|(name, _)| !but.contains(name));
        Ok(Occupants(others.filter_map(|(_, pointer)| self.store.canonical(&pointer).ok()).collect()))
    }

    /// The folder that goes with a dropped table; None if that is not within the warehouse. `table` is None if there is
    /// none of this name, or it cannot be read.
    pub fn of_dropped(&self, name: &TableName, table: Option<Table>) -> Option<String> {
        let location = match table {
            Some(table) => Some(table.metadata.location().to_owned()),
            None => {
                let pointer = self.catalog.pointer(name).ok().flatten();
                pointer.and_then(|pointer| Some(pointer.rsplit_once("/metadata/")?.0.to_owned()))
            }
        };
        // An interrupted drop may have removed the table from the catalog already.
        self.canonical(&location.unwrap_or_else(|| self.by_name(name))).ok()
    }

    fn canonical(&self, folder: &str) -> Result<String> {
        self.store.canonical(folder.trim_end_matches('/'))
    }
}
