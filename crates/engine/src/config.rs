//! How to open a warehouse, and the store that its location stands for.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ziplake_lake::catalog::Catalog;
use ziplake_lake::store::{Bucket, DiskCache, Folder, Location, Routed, Store};
use ziplake_lake::{Error, Lake, Result, catalog};
use ziplake_table::RowCache;
use ziplake_wording::{option, option_with};

/// How to open a warehouse.
#[derive(Clone)]
#[non_exhaustive]
pub struct Config {
    /// A `sqlite:` or `postgres:` URL, or that of an Iceberg REST catalog. By default, `catalog.db` in the warehouse's
    /// folder; a warehouse in an object store has no default.
    pub catalog: Option<String>,
    /// Whether to make the warehouse if there is none. True by default. A bucket is never made.
    pub create: bool,
    /// The most that decoded pages, footers and indexes may take. 512 MiB by default.
    pub cache_bytes: u64,
    /// About the most that one ingest, zip or compaction may take; larger ones sort through temporary files.
    /// 1 GiB by default.
    pub memory_bytes: u64,
    /// The folder for copies of what is read from an object store, which processes may share. By default, `ziplake`
    /// in `$XDG_CACHE_HOME` or `~/.cache`.
    pub disk_cache: Option<PathBuf>,
    /// The most that those copies may take; with 0, none are kept. 4 GiB by default.
    pub disk_cache_bytes: u64,
    /// The most that this process may keep in that folder of rows for lookups, whose pages did not fit in
    /// `cache_bytes`. It keeps none if this or `disk_cache_bytes` is 0. 4 GiB by default.
    pub row_cache_bytes: u64,
}

impl Default for Config {
    fn default() -> Config {
        Config {
            catalog: None,
            create: true,
            cache_bytes: 512 << 20,
            memory_bytes: 1 << 30,
            disk_cache: None,
            disk_cache_bytes: 4 << 30,
            row_cache_bytes: 4 << 30,
        }
    }
}

/// Shows only the scheme of the catalog's URL, which may hold a password.
impl fmt::Debug for Config {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Config { catalog, create, cache_bytes, memory_bytes, disk_cache, disk_cache_bytes, row_cache_bytes } = self;
        let scheme = |url: &String| format!("{}:...", url.split_once(':').unwrap_or_default().0);
        out.debug_struct("Config")
            .field("catalog", &catalog.as_ref().map(scheme))
            .field("create", create)
            .field("cache_bytes", cache_bytes)
            .field("memory_bytes", memory_bytes)
            .field("disk_cache", disk_cache)
            .field("disk_cache_bytes", disk_cache_bytes)
            .field("row_cache_bytes", row_cache_bytes)
            .finish()
    }
}

impl Config {
    pub(crate) fn open_folder(&self, folder: &Path) -> Result<Lake> {
        let url = self.catalog.clone().unwrap_or_else(|| format!("sqlite:{}", folder.join("catalog.db").display()));
        if self.create {
            let failed = |error| Error::unavailable(format!("cannot make the warehouse {}: {error}", folder.display()));
            Folder::make(folder).map_err(failed)?;
        }
        let catalog = catalog::open(&url, &folder.display().to_string(), self.create)?;
        Ok(self.lake(Arc::new(Folder::open(folder)?), catalog))
    }

    fn lake(&self, mut store: Arc<dyn Store>, catalog: Arc<dyn Catalog>) -> Lake {
        if let Some(locations) = catalog.locations() {
            let config = self.clone();
            store = Arc::new(Routed::new(store, locations, move || config.open_disk_cache()));
        }
        Lake::new(store, catalog, self.cache_bytes)
    }

    pub(crate) fn open_bucket(&self, url: &str) -> Result<Lake> {
        let location = Location::parse(url)?;
        let Some(catalog) = &self.catalog else {
            return Err(Error::Invalid(format!(
                "the warehouse {url} needs a catalog, which an object store cannot hold; name one with {catalog} or \
                 ZIPLAKE_CATALOG: postgres://USER@HOST/DATABASE, a REST catalog's URL, or for one machine sqlite:PATH",
                catalog = option("catalog")
            )));
        };
        let bucket = Bucket::open(location, self.open_disk_cache()?)?;
        // A writer should not find out after all its work. A reader finds out with its first request.
        if self.create {
            bucket.check()?;
        }
        Ok(self.lake(Arc::new(bucket), catalog::open(catalog, url, self.create)?))
    }

    /// Touches no file until a lookup has a page for it.
    pub(crate) fn row_cache(&self) -> RowCache {
        let folder = self.disk_cache.clone().or_else(usual_cache).filter(|_| self.disk_cache_bytes > 0);
        folder.map_or_else(RowCache::none, |folder| RowCache::new(folder, self.row_cache_bytes))
    }

    /// A folder that was asked for must work. The default one need not: a container's user often has no home.
    fn open_disk_cache(&self) -> Result<Option<DiskCache>> {
        let open = |folder: &Path| {
            DiskCache::open(folder, self.disk_cache_bytes).map_err(|error| {
                Error::unavailable(format!(
                    "cannot use {} as the disk cache: {error}; name another with {disk_cache}, or turn the cache off \
                     with {disk_cache_size}",
                    folder.display(),
                    disk_cache = option("disk-cache"),
                    disk_cache_size = option_with("disk-cache-size", "0")
                ))
            })
        };
        match &self.disk_cache {
            _ if self.disk_cache_bytes == 0 => Ok(None),
            Some(folder) => Ok(Some(open(folder)?)),
            None => {
                Ok(usual_cache().and_then(|folder| open(&folder).inspect_err(|error| tracing::warn!("{error}")).ok()))
            }
        }
    }
}

fn usual_cache() -> Option<PathBuf> {
    let named = std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|folder| folder.is_absolute());
    Some(named.or_else(|| Some(std::env::home_dir()?.join(".cache")))?.join("ziplake"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn printing_it_shows_no_password() {
        let config = Config { catalog: Some("postgres://ann:hunter2@db/lake".to_owned()), ..Config::default() };
        let printed = format!("{config:?}");
        assert!(printed.contains("postgres:") && !printed.contains("hunter2"), "{printed}");
    }
}
