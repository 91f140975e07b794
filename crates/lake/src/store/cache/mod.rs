//! Copies of remote files, and of ranges of them, on the local disk. Any number of processes may share the folder.
//!
//! No copy can be stale. One is kept only of a file that is never written twice, or under the tag of the version that
//! it was read from. An entry lies at `<shard>/<table>/<file>/<range>`, so that a table's or a file's can be removed.

mod shard;
#[cfg(test)]
mod tests;

use std::fs;
use std::io;
use std::ops::Range;
use std::path::Path;

use bytes::Bytes;
use twox_hash::XxHash3_128;
use uuid::Uuid;

use self::shard::{Shard, make_private};
use super::TABLE_SUBFOLDERS;

/// Each has its own lock and bound, so that making room looks at a small part of the cache.
const SHARDS: u64 = 16;
/// Changes with the layout.
const SUBFOLDER: &str = "objects-1";
/// Tells backup programs to pass over the folder.
const TAG: &str = "Signature: 8a477f597d28d172789f06886806bc55\n# ziplake's copies of remote files. Safe to delete.\n";
const WHOLE: &str = "whole";

#[derive(Clone)]
pub struct DiskCache {
    shards: Vec<Shard>,
    /// Tells equal paths at two endpoints apart.
    service: String,
}

/// The entries of one version of one file.
pub(super) struct CachedFile<'a> {
    cache: &'a DiskCache,
    stem: String,
}

impl DiskCache {
    /// Touches nothing in `folder` but a subfolder of its own.
    pub fn open(folder: &Path, capacity: u64) -> io::Result<DiskCache> {
        let folder = std::path::absolute(folder.join(SUBFOLDER))?;
        make_private(&folder)?;
        fs::write(folder.join("CACHEDIR.TAG"), TAG)?;
        let shard = |number| Shard { folder: folder.join(format!("{number:x}")), capacity: capacity / SHARDS };
        Ok(DiskCache { shards: (0..SHARDS).map(shard).collect(), service: String::new() })
    }

    pub(super) fn of_service(self, service: &str) -> DiskCache {
        DiskCache { service: service.to_owned(), ..self }
    }

    /// None for a file of which no copy may be kept. `path` is canonical.
    pub(super) fn file(&self, path: &str, tag: Option<&str>) -> Option<CachedFile<'_>> {
        let (table, folder) = table_and_folder(path)?;
        // Writers put a UUID in each name that they make up. Sidecars are named after such a file, but are rewritten.
        let written_once = matches!(folder, "data" | "metadata" | "_taken") && has_uuid(super::file_name(path));
        let version = tag.map(|tag| self.digest(tag)).or(written_once.then(|| "only".to_owned()))?;
        Some(CachedFile { cache: self, stem: format!("{}/{}/{version}", self.digest(table), self.digest(path)) })
    }

    pub(super) fn forget_file(&self, path: &str) {
        if let Some((table, _)) = table_and_folder(path) {
            self.remove(&format!("{}/{}", self.digest(table), self.digest(path)));
        }
    }

    pub(super) fn forget_table(&self, table: &str) {
        self.remove(&self.digest(table));
    }

    /// An empty entry marks the erasure as dealt with. If that is evicted, the table is only forgotten once more.
    pub(super) fn forget_table_once(&self, table: &str, erasure: &str) {
        let mark = format!("{}/erased/{}", self.digest(table), self.digest(erasure));
        if self.get(&mark).is_none() {
            self.forget_table(table);
            self.put(&mark, &[]);
        }
    }

    fn digest(&self, text: &str) -> String {
        format!("{:032x}", XxHash3_128::oneshot(format!("{} {text}", self.service).as_bytes()))
    }

    fn shard(&self, name: &str) -> &Shard {
        &self.shards[(XxHash3_128::oneshot(name.as_bytes()) as u64 % SHARDS) as usize]
    }

    fn get(&self, name: &str) -> Option<Bytes> {
        self.shard(name).get(name)
    }

    /// A full or failing disk makes reads slower, and nothing else.
    fn put(&self, name: &str, bytes: &[u8]) {
        if let Err(error) = self.shard(name).put(name, bytes) {
            tracing::debug!(%error, "the disk cache did not take an entry");
        }
    }

    fn remove(&self, folder: &str) {
        self.shards.iter().for_each(|shard| shard.remove(folder));
    }
}

impl CachedFile<'_> {
    pub fn whole(&self) -> Option<Bytes> {
        self.cache.get(&format!("{}-{WHOLE}", self.stem))
    }

    pub fn put_whole(&self, bytes: &[u8]) {
        self.cache.put(&format!("{}-{WHOLE}", self.stem), bytes);
    }

    /// Each range, if it was put as just that range or with the whole file.
    pub fn ranges(&self, ranges: &[Range<u64>]) -> Vec<Option<Bytes>> {
        let whole = self.whole();
        let find = |range: &Range<u64>| match &whole {
            Some(whole) if range.end <= whole.len() as u64 => {
                Some(whole.slice(range.start as usize..range.end as usize))
            }
            _ => self.cache.get(&self.name(range)),
        };
        ranges.iter().map(find).collect()
    }

    pub fn put_range(&self, range: &Range<u64>, bytes: &[u8]) {
        self.cache.put(&self.name(range), bytes);
    }

    fn name(&self, range: &Range<u64>) -> String {
        format!("{}-{}-{}", self.stem, range.start, range.end)
    }
}

/// The folder of the table that a file belongs to, and which of that table's folders it lies in.
fn table_and_folder(path: &str) -> Option<(&str, &str)> {
    let mut rest = path.rsplit_once('/')?.0;
    loop {
        // From the end, as a table may be named `data` itself. A partition's folder has `=` in its name.
        let (parent, folder) = rest.rsplit_once('/')?;
        if TABLE_SUBFOLDERS.contains(&folder) {
            return Some((parent, folder));
        }
        rest = parent;
    }
}

fn has_uuid(name: &str) -> bool {
    name.as_bytes().windows(uuid::fmt::Hyphenated::LENGTH).any(|window| Uuid::try_parse_ascii(window).is_ok())
}
