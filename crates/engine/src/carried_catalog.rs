//! The catalog of a copy in a bucket: a SQLite file beside the tables, so that the copy needs nothing else to be restored.
//! SQLite cannot work there, so a copy takes the file down, and puts it back whole.
//!
//! It does so only if no other copy has put it back meanwhile. Each deletes files only after that, so of two copies that
//! overlap one fails, and the other's state is whole.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use bytes::Bytes;
use tempfile::TempDir;
use ziplake_lake::store::{Bucket, Location, Store};
use ziplake_lake::{Error, Lake, Result, catalog};
use ziplake_wording::option;

use crate::config::Config;

const FILE: &str = "catalog.db";
/// The four bytes of a SQLite file's header that are for the application's own use.
const USER_VERSION: std::ops::Range<usize> = 60..64;

pub(crate) struct CarriedCatalog {
    folder: TempDir,
    bucket: Arc<Bucket>,
    /// The file in the bucket, as it was last seen.
    stored: Mutex<Option<Bytes>>,
}

impl CarriedCatalog {
    pub fn open(url: &str, config: &Config) -> Result<(Lake, CarriedCatalog)> {
        let bucket = Arc::new(Bucket::open(Location::parse(url)?, None)?);
        let stored = match bucket.read(&format!("{}/{FILE}", bucket.root())) {
            Err(Error::Missing(_)) if config.create => bucket.check().map(|()| None)?,
            Err(Error::Missing(_)) => {
                return Err(Error::NotFound(format!(
                    "{url} has no {FILE}, as a copy would; name its catalog with {}",
                    option("catalog")
                )));
            }
            bytes => Some(bytes?),
        };
        let failed = |error| Error::failed("cannot keep the copy's catalog in a temporary file", error);
        let folder = tempfile::tempdir().map_err(failed)?;
        let carried = CarriedCatalog { folder, bucket: bucket.clone(), stored: Mutex::new(stored.clone()) };
        stored.map(|bytes| std::fs::write(carried.path(), bytes)).transpose().map_err(failed)?;
        let catalog = catalog::open(&format!("sqlite:{}", carried.path().display()), url, true)?;
        Ok((Lake::new(bucket, catalog, config.cache_bytes), carried))
    }

    fn path(&self) -> PathBuf {
        self.folder.path().join(FILE)
    }

    pub fn upload(&self) -> Result<()> {
        let mut bytes =
            std::fs::read(self.path()).map_err(|error| Error::failed("cannot read the copy's catalog", error))?;
        // A copy that changes no table still deletes files, so the others must be able to tell that it ran.
        bytes.get_mut(USER_VERSION).into_iter().for_each(fastrand::fill);
        let (bytes, root) = (Bytes::from(bytes), self.bucket.root());
        let mut stored = self.stored.lock().unwrap_or_else(PoisonError::into_inner);
        if !self.bucket.replace(&format!("{root}/{FILE}"), stored.as_ref(), &bytes)? {
            return Err(Error::Conflict(format!(
                "another copy to {root} finished while this one was running; run this copy again"
            )));
        }
        *stored = Some(bytes);
        Ok(())
    }
}
