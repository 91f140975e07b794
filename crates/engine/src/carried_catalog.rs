//! The catalog of a copy in a bucket: a SQLite file beside the tables, so that the copy needs nothing else to be restored.
//! SQLite cannot work there, so a copy takes the file down, and puts it back whole.

use std::path::PathBuf;
use std::sync::Arc;

use tempfile::TempDir;
use ziplake_lake::store::{Bucket, Location, Store};
use ziplake_lake::{Error, Lake, Result, catalog};
use ziplake_wording::option;

use crate::config::Config;

const FILE: &str = "catalog.db";

pub(crate) struct CarriedCatalog(TempDir);

impl CarriedCatalog {
    pub fn open(url: &str, config: &Config) -> Result<(Lake, CarriedCatalog)> {
        let bucket = Bucket::open(Location::parse(url)?, None)?;
        let failed = |error| Error::failed("cannot keep the copy's catalog in a temporary file", error);
        let carried = CarriedCatalog(tempfile::tempdir().map_err(failed)?);
        match bucket.read(&format!("{}/{FILE}", bucket.root())) {
            Err(Error::Missing(_)) if config.create => bucket.check()?,
            Err(Error::Missing(_)) => {
                return Err(Error::NotFound(format!(
                    "{url} has no {FILE}, as a copy would; name its catalog with {}",
                    option("catalog")
                )));
            }
            bytes => std::fs::write(carried.path(), bytes?).map_err(failed)?,
        }
        let catalog = catalog::open(&format!("sqlite:{}", carried.path().display()), url, true)?;
        Ok((Lake::new(Arc::new(bucket), catalog, config.cache_bytes), carried))
    }

    fn path(&self) -> PathBuf {
        self.0.path().join(FILE)
    }

    pub fn upload(&self, lake: &Lake) -> Result<()> {
        let bytes =
            std::fs::read(self.path()).map_err(|error| Error::failed("cannot read the copy's catalog", error))?;
        lake.store.put(&format!("{}/{FILE}", lake.store.root()), bytes.into())
    }
}
