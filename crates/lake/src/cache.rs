//! One cache, bounded in bytes, for all that is read from files. Files never change, so nothing in it goes stale.

use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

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
pub enum Part {
    /// A parsed manifest or manifest list.
    Manifest,
    Footer,
    KeyPages,
    /// The keys in a page of the key column; and with them, the whole rows there under one schema.
    Keys(u32),
    Rows(u32, u64),
    /// One long row, under one schema.
    Row(u32, u64),
    /// The rows that a delete file deletes from this data file.
    Deleted(FileId),
    TableWide(u64),
    /// The hashes of a table's barred keys.
    Bar,
    Sidecar,
    /// A sidecar's blob, by a hash of its kind and fields, and its block if it has several.
    Blob(u64, u32),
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

/// A value that a view holds on to, so as to reach it without a lock. Its bytes come out of a budget, once for all its
/// clones.
pub struct Pinned<T> {
    pub value: Arc<T>,
    share: Arc<Share>,
}

impl<T> Clone for Pinned<T> {
    fn clone(&self) -> Pinned<T> {
        Pinned { value: self.value.clone(), share: self.share.clone() }
    }
}

struct Share {
    bytes: usize,
    budget: Arc<AtomicUsize>,
}

impl Drop for Share {
    fn drop(&mut self) {
        self.budget.fetch_add(self.bytes, Relaxed);
    }
}

pub struct Cache {
    pub(crate) capacity: u64,
    items: quick_cache::sync::Cache<(FileId, Part), Item, Bytes>,
    /// What is left of the share that views may pin.
    pinnable: Arc<AtomicUsize>,
    pinnable_at_most: usize,
}

impl Cache {
    pub fn new(bytes: u64) -> Cache {
        let pinnable = (bytes / 4).min(32 << 20);
        // No item may be larger than a shard, and a large file's footer takes megabytes. The library makes a shard for
        // every 32 items that it is told to expect, and grows its tables by itself.
        let expected_items = (bytes >> 20).max(1) as usize;
        let items = quick_cache::sync::Cache::with_weighter(expected_items, bytes - pinnable, Bytes);
        Cache {
            capacity: bytes,
            items,
            pinnable: Arc::new(AtomicUsize::new(pinnable as usize)),
            pinnable_at_most: pinnable as usize,
        }
    }

    /// None if the budget is spent. Indexes, which the cache can hold too, leave a quarter of it to pending events.
    pub fn pin_index<T>(&self, value: &Arc<T>, bytes: usize) -> Option<Pinned<T>> {
        self.pin_above(self.pinnable_at_most / 4, value, bytes)
    }

    /// None if the budget is spent.
    pub fn pin<T>(&self, value: &Arc<T>, bytes: usize) -> Option<Pinned<T>> {
        self.pin_above(0, value, bytes)
    }

    /// How many more bytes can be pinned.
    pub fn room_to_pin(&self) -> usize {
        self.pinnable.load(Relaxed)
    }

    fn pin_above<T>(&self, reserve: usize, value: &Arc<T>, bytes: usize) -> Option<Pinned<T>> {
        let take = |left: usize| left.checked_sub(bytes).filter(|&left| left >= reserve);
        self.pinnable.fetch_update(Relaxed, Relaxed, take).ok()?;
        Some(Pinned { value: value.clone(), share: Arc::new(Share { bytes, budget: self.pinnable.clone() }) })
    }

    #[inline]
    pub fn get<T: Any + Send + Sync>(&self, file: FileId, part: Part) -> Option<Arc<T>> {
        self.items.get(&(file, part))?.0.downcast().ok()
    }

    pub fn holds(&self, file: FileId, part: Part) -> bool {
        self.items.contains_key(&(file, part))
    }

    pub fn put<T: Any + Send + Sync>(&self, file: FileId, part: Part, value: T, bytes: usize) -> Arc<T> {
        let value = Arc::new(value);
        self.items.insert((file, part), Item(value.clone(), bytes));
        value
    }

    pub fn bytes(&self) -> u64 {
        self.items.weight() + (self.pinnable_at_most - self.pinnable.load(Relaxed)) as u64
    }

    pub fn remove(&self, file: FileId, part: Part) {
        self.items.remove(&(file, part));
    }

    pub fn clear(&self) {
        self.items.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pins_take_from_a_quarter_of_the_cache_and_give_it_back() {
        let (cache, value) = (Cache::new(400), Arc::new(()));
        let first = cache.pin(&value, 60);
        assert!(first.is_some() && cache.pin(&value, 60).is_none());
        drop(first);
        assert!(cache.pin(&value, 100).is_some());
        assert!(cache.pin_index(&value, 75).is_some() && cache.pin_index(&value, 76).is_none());
    }
}
