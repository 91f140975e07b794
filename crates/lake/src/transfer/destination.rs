//! What the destination of a transfer has, and what it has been given.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::Entry;

/// What the destination has in a table's folder.
#[derive(Default)]
pub struct Existing {
    pub paths: HashSet<String>,
    /// The files that are known to be whole, as those of an earlier copy are.
    pub sound: HashMap<String, Arc<Entry>>,
}

impl Existing {
    /// The file at `path`, if it is known to be whole and has not been deleted since.
    pub fn sound(&self, path: &str) -> Option<&Arc<Entry>> {
        self.sound.get(path).filter(|_| self.paths.contains(path))
    }
}

/// Counts what is copied.
pub struct Meter {
    pub files: AtomicU64,
    pub bytes: AtomicU64,
    /// Hears the bytes so far.
    progress: Box<dyn Fn(u64) + Send + Sync>,
}

impl Meter {
    pub fn new(progress: impl Fn(u64) + Send + Sync + 'static) -> Meter {
        Meter { files: AtomicU64::new(0), bytes: AtomicU64::new(0), progress: Box::new(progress) }
    }

    pub fn add_bytes(&self, bytes: u64) {
        (self.progress)(self.bytes.fetch_add(bytes, Relaxed) + bytes);
    }

    pub fn add_file(&self) {
        self.files.fetch_add(1, Relaxed);
    }
}
