//! Where files are kept. Paths are the absolute ones that Iceberg's metadata holds.

mod bucket;
mod cache;
mod folder;
mod locations;
mod moved;
mod routed;

use std::ops::Range;
use std::sync::LazyLock;
use std::time::SystemTime;

pub use bucket::{Bucket, Location};
use bytes::Bytes;
pub use cache::DiskCache;
pub use folder::Folder;
pub(crate) use locations::{Access, Vended};
pub use locations::{TableLocations, is_kept_by_service};
pub use moved::Moved;
use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};
pub use routed::Routed;

use crate::{Error, Result};

/// Every folder that ziplake makes in a table's own.
pub(crate) const TABLE_SUBFOLDERS: [&str; 7] = ["data", "metadata", "_erase", "_index", "_stats", "_taken", "_trash"];

/// Paths, each with the whole of a file to be written there.
pub type NewFiles = Vec<(String, Bytes)>;

/// One state of a file that may be written again under its name.
#[derive(Debug, Clone)]
pub struct Version {
    pub size: u64,
    /// The service's entity tag, if it gives one.
    pub tag: Option<String>,
}

pub trait Store: Send + Sync {
    /// The warehouse's location. Nothing outside it is ever read or written, but the tables that a REST catalog
    /// keeps in other places in S3.
    fn root(&self) -> &str;

    /// Whether a request takes milliseconds and costs money.
    fn is_remote(&self) -> bool {
        false
    }

    /// The one spelling of a path that engines spell in several ways; an error if it is outside the warehouse.
    fn canonical(&self, path: &str) -> Result<String>;

    /// What follows the root in a path, from the slash on. A table outside the warehouse counts as lying in the folder
    /// of its name.
    fn relative(&self, path: &str) -> Result<String> {
        Ok(self.canonical(path)?.split_off(self.root().len()))
    }

    fn read(&self, path: &str) -> Result<Bytes>;

    /// Takes one round trip, however many ranges there are.
    fn read_ranges(&self, path: &str, ranges: &[Range<u64>]) -> Result<Vec<Bytes>>;

    /// The file as it is now; never from a cache.
    fn version(&self, path: &str) -> Result<Version>;

    /// A range of a file that may be written again. If it has been, the result is an error or the newer bytes.
    fn read_version(&self, path: &str, _version: &Version, range: Range<u64>) -> Result<Bytes> {
        Ok(self.read_ranges(path, &[range])?.pop().unwrap_or_default())
    }

    /// How much the three ways of reading have read so far.
    fn bytes_read(&self) -> u64;

    fn size(&self, path: &str) -> Result<u64> {
        Ok(self.version(path)?.size)
    }

    /// Writes whole files, all at once.
    fn write(&self, files: NewFiles) -> Result<()>;

    /// Writes a file that no commit announces. A reader finds all of it or none, even after a crash.
    fn put(&self, path: &str, bytes: Bytes) -> Result<()> {
        self.write(vec![(path.to_owned(), bytes)])
    }

    /// As [`Store::put`], unless the file exists, which is no error. Of writers that race, one's file stays for good.
    fn put_if_absent(&self, path: &str, _bytes: Bytes) -> Result<()> {
        Err(Error::Invalid(format!("this store cannot write {path} on the condition that it is new")))
    }

    /// Starts a file that is written piece by piece.
    fn upload(&self, path: &str) -> Result<Box<dyn Upload>>;

    /// Makes sure that a crash cannot lose the names of these written files.
    fn settle(&self, paths: &[String]) -> Result<()>;

    /// A file that is gone already is no error.
    fn delete(&self, path: &str) -> Result<()>;

    /// As [`Store::delete`], in as few requests as there can be.
    fn delete_all(&self, paths: &[String]) -> Result<()> {
        paths.par_iter().try_for_each(|path| self.delete(path))
    }

    /// Deletes what it can without trying again: this often follows a failure, whose report should not wait.
    fn discard(&self, paths: &[String]) -> Result<()> {
        paths.iter().map(|path| self.delete(path)).fold(Ok(()), Result::and)
    }

    /// Removes a folder with all that it holds.
    fn delete_folder(&self, folder: &str) -> Result<()>;

    /// The canonical path of every file below a folder.
    fn list(&self, folder: &str) -> Result<Vec<String>>;

    /// The same, each with the time at which it was written. A file whose time is not known is left out.
    fn list_dated(&self, folder: &str) -> Result<Vec<(String, SystemTime)>>;

    /// Removes this machine's copies of the files of the table in `folder`.
    fn forget(&self, _folder: &str) {}

    /// The same, unless that was done already for this erasure, which any machine may have made.
    fn forget_once(&self, _folder: &str, _erasure: &str) {}
}

/// Threads that mostly wait for replies. Without them, work stays on the usual ones.
static WAITERS: LazyLock<Option<ThreadPool>> =
    LazyLock::new(|| ThreadPoolBuilder::new().num_threads(32).thread_name(|_| "ziplake-wait".into()).build().ok());

impl dyn Store + '_ {
    /// Runs `work`, whose parallel iterators make small requests, with more of those under way than there are cores.
    pub fn overlap<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        match self.is_remote().then(|| WAITERS.as_ref()).flatten() {
            Some(waiters) => waiters.install(work),
            None => work(),
        }
    }
}

/// Dropping one that is not finished leaves nothing that [`Store::delete`] cannot remove.
pub trait Upload: Send {
    fn write(&mut self, bytes: Bytes) -> Result<()>;

    fn finish(&mut self) -> Result<()>;
}

/// The last part of a path.
pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// What follows `base` in a path, if no part of it could lead back out.
fn below<'a>(base: &str, path: &'a str) -> Option<&'a str> {
    let rest = path.strip_prefix(base)?.strip_prefix('/')?;
    rest.split('/').all(|part| !matches!(part.trim(), "" | "." | "..")).then_some(rest)
}

fn outside(root: &str, path: &str) -> Error {
    Error::Invalid(format!(
        "{path} is outside the warehouse {root}, and Iceberg stores absolute paths; if the warehouse was moved or copied \
         here, run {}",
        ziplake_wording::operation("relocate", None, &[])
    ))
}
