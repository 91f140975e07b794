//! Where files are kept. Paths are the absolute ones that Iceberg's metadata holds.

mod folder;

use std::ops::Range;
use std::time::SystemTime;

use bytes::Bytes;

pub use folder::Folder;

use crate::Result;

/// Paths, each with the whole of a file to be written there.
pub type NewFiles = Vec<(String, Bytes)>;

pub trait Store: Send + Sync {
    /// The warehouse's location. Nothing outside it is ever read or written.
    fn root(&self) -> &str;

    /// The one spelling of a path that engines spell in several ways; an error if it is outside the warehouse.
    fn canonical(&self, path: &str) -> Result<String>;

    fn read(&self, path: &str) -> Result<Bytes>;

    fn read_ranges(&self, path: &str, ranges: &[Range<u64>]) -> Result<Vec<Bytes>>;

    /// How much the two ways of reading have read so far.
    fn bytes_read(&self) -> u64;

    fn size(&self, path: &str) -> Result<u64>;

    fn modified(&self, path: &str) -> Result<SystemTime>;

    /// Writes whole files, all at once.
    fn write(&self, files: NewFiles) -> Result<()>;

    /// Starts a file that is written piece by piece.
    fn upload(&self, path: &str) -> Result<Box<dyn Upload>>;

    /// Makes sure that a crash cannot lose the names of these written files.
    fn settle(&self, paths: &[String]) -> Result<()>;

    /// A file that is gone already is no error.
    fn delete(&self, path: &str) -> Result<()>;

    /// Removes a folder with all that it holds.
    fn delete_folder(&self, folder: &str) -> Result<()>;

    /// The canonical path of every file below a folder.
    fn list(&self, folder: &str) -> Result<Vec<String>>;
}

pub trait Upload: Send {
    fn write(&mut self, bytes: Bytes) -> Result<()>;

    fn finish(&mut self) -> Result<()>;
}

/// The last part of a path.
pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}
