//! One cache, bounded in bytes, for all that is read from files. Files never change, so nothing in it goes stale.

use std::any::Any;
use std::sync::Arc;

use quick_cache::Weighter;
use twox_hash::XxHash3_128;

/// Stands for a file's path.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct FileId(u128);

impl FileId {
    pub fn of(path: &str) -> FileId {
        FileId(XxHash3_128::oneshot(path.as_bytes()))
    }
}

/// What is kept of a file.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Part {
    Footer,
    KeyPages,
    /// The keys in a page of the key column, and the whole rows there under one schema.
    Keys(u32),
    Rows(u32, u64),
    /// The rows that a delete file deletes from this data file.
    Deleted(FileId),
    TableWide(u64),
    Sidecar,
    /// A sidecar's blob, by a hash of its kind and fields.
    Blob(u64),
}

#[derive(Clone)]
struct Item(Arc<dyn Any + Send + Sync>, usize);

#[derive(Clone)]
struct Bytes;

impl Weighter<(FileId, Part), Item> for Bytes {
    fn weight(&self, _: &(FileId, Part), item: &Item) -> u64 {
        item.1 as u64 + 256
    }
}

pub(crate) struct Cache(quick_cache::sync::Cache<(FileId, Part), Item, Bytes>);

impl Cache {
    pub fn new(bytes: u64) -> Cache {
        Cache(quick_cache::sync::Cache::with_weighter((bytes >> 16).max(16) as usize, bytes, Bytes))
    }

    #[inline]
    pub fn get<T: Any + Send + Sync>(&self, file: FileId, part: Part) -> Option<Arc<T>> {
        self.0.get(&(file, part))?.0.downcast().ok()
    }

    pub fn put<T: Any + Send + Sync>(&self, file: FileId, part: Part, value: T, bytes: usize) -> Arc<T> {
        let value = Arc::new(value);
        self.0.insert((file, part), Item(value.clone(), bytes));
        value
    }

    pub fn bytes(&self) -> u64 {
        self.0.weight()
    }

    pub fn clear(&self) {
        self.0.clear();
    }
}
