//! Which folder is which table's. A folder is named after its table, but stays when the table is renamed. So a name
//! alone never says that a folder is free to fill, or to delete.

use itertools::Itertools;
use uuid::Uuid;
use ziplake_wording::option;

use crate::catalog::interface::{Catalog, Site, Staged};
use crate::store::{Store, TABLE_SUBFOLDERS};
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
        let own = Site { location: self.by_name(name), uuid: Uuid::new_v4() };
        let usual = match self.catalog.stage(name, None)? {
            Staged::Anywhere => own,
            Staged::At(chosen) if self.is_in_warehouse(&chosen.location) => chosen,
            Staged::At(chosen) => self.instead_of(name, chosen, own)?,
            Staged::Refused => {
                let wish = if self.is_free(&own.location)? { own.location.clone() } else { beside(&own) };
                let site = self.catalog.reserve(name, &wish)?.unwrap_or(own);
                return self.canonical(&site.location).map(|_| site);
            }
        };
        if self.is_free(&usual.location)? || self.is_own(name, &usual.location)? {
            return Ok(usual);
        }
        let location = beside(&usual);
        match self.catalog.stage(name, Some(&location))? {
            Staged::Anywhere | Staged::Refused => Ok(Site { location, ..usual }),
            Staged::At(site) if self.is_free(&site.location)? => Ok(site),
            Staged::At(site) => Err(Error::Invalid(format!(
                "the catalog puts {name} at {}, which holds another table's files",
                site.location
            ))),
        }
    }

    fn is_in_warehouse(&self, folder: &str) -> bool {
        let within = |path: &str| path.strip_prefix(self.store.root()).is_some_and(|rest| rest.starts_with('/'));
        self.canonical(folder).is_ok_and(|path| within(&path))
    }

    /// The catalog has `chosen` a place outside the warehouse, and is asked for our `own`. If it insists, a place in a
    /// bucket will do.
    fn instead_of(&self, name: &TableName, chosen: Site, own: Site) -> Result<Site> {
        let (site, cause) = match self.catalog.stage(name, Some(&own.location)) {
            Ok(Staged::Anywhere | Staged::Refused) => return Ok(own),
            Ok(Staged::At(site)) => {
                (site, format!("give {} a location that holds the catalog's tables", option("warehouse")))
            }
            Err(error) => (chosen, error.to_string()),
        };
        if self.canonical(&site.location).is_ok() {
            return Ok(site);
        }
        let (location, root) = (site.location, self.store.root());
        Err(Error::Invalid(format!("the catalog puts {name} at {location}, outside the warehouse {root}: {cause}")))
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

    /// The folder that goes with a dropped table; None if the store does not reach it. `table` is None if there is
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

    /// Deletes a dropped table's folder. Outside the warehouse, others may keep files there too, so only the
    /// subfolders of a table go.
    pub fn delete(&self, folder: &str) -> Result<()> {
        if self.is_in_warehouse(folder) {
            return self.store.delete_folder(folder);
        }
        TABLE_SUBFOLDERS.into_iter().try_for_each(|part| self.store.delete_folder(&format!("{folder}/{part}")))
    }

    fn canonical(&self, folder: &str) -> Result<String> {
        self.store.canonical(folder.trim_end_matches('/'))
    }
}

/// No name holds a dot, so this is no other table's usual folder.
fn beside(site: &Site) -> String {
    format!("{}.{}", site.location.trim_end_matches('/'), site.uuid.simple())
}
