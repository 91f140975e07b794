//! A warehouse that was moved, read under the paths that it had before.

use std::ops::Range;
use std::sync::Arc;
use std::time::SystemTime;

use bytes::Bytes;

use super::{NewFiles, Store, Upload, Version, below, outside};
use crate::{Error, Result};

pub struct Moved {
    store: Arc<dyn Store>,
    old_root: String,
}

/// Engines write `file:/a`, `file:///a` or `/a`, and `s3://` or `s3a://`.
fn without_scheme(path: &str) -> &str {
    let has_scheme = |(scheme, _): &(&str, &str)| !scheme.contains('/');
    path.split_once(':').filter(has_scheme).map_or(path, |(_, rest)| rest).trim_start_matches('/')
}

impl Moved {
    /// Finds where the warehouse was from the old path of one of its files. None if `store` has no such file.
    pub fn find(store: &Arc<dyn Store>, old_path: &str) -> Result<Option<Moved>> {
        for (slash, _) in old_path.rmatch_indices('/') {
            let (old_root, relative) = old_path.split_at(slash);
            let Ok(path) = store.canonical(&format!("{}{relative}", store.root())) else { break };
            match store.size(&path) {
                Err(Error::Missing(_)) => {}
                found => return found.map(|_| Some(Moved { store: store.clone(), old_root: old_root.to_owned() })),
            }
        }
        Ok(None)
    }

    fn relative<'a>(&self, path: &'a str) -> Result<&'a str> {
        below(without_scheme(&self.old_root), without_scheme(path)).ok_or_else(|| outside(&self.old_root, path))
    }

    fn now_at(&self, path: &str) -> Result<String> {
        Ok(format!("{}/{}", self.store.root(), self.relative(path)?))
    }

    fn only_read<T>(&self) -> Result<T> {
        Err(Error::Invalid(format!(
            "the warehouse is no longer at {}, so files under that old path are read-only",
            self.old_root
        )))
    }
}

impl Store for Moved {
    fn root(&self) -> &str {
        &self.old_root
    }

    fn is_remote(&self) -> bool {
        self.store.is_remote()
    }

    fn canonical(&self, path: &str) -> Result<String> {
        Ok(format!("{}/{}", self.old_root, self.relative(path)?))
    }

    fn read(&self, path: &str) -> Result<Bytes> {
        self.store.read(&self.now_at(path)?)
    }

    fn read_ranges(&self, path: &str, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        self.store.read_ranges(&self.now_at(path)?, ranges)
    }

    fn version(&self, path: &str) -> Result<Version> {
        self.store.version(&self.now_at(path)?)
    }

    fn bytes_read(&self) -> u64 {
        self.store.bytes_read()
    }

    fn write(&self, _: NewFiles) -> Result<()> {
        self.only_read()
    }

    fn upload(&self, _: &str) -> Result<Box<dyn Upload>> {
        self.only_read()
    }

    fn settle(&self, _: &[String]) -> Result<()> {
        self.only_read()
    }

    fn delete(&self, _: &str) -> Result<()> {
        self.only_read()
    }

    fn delete_folder(&self, _: &str) -> Result<()> {
        self.only_read()
    }

    fn list(&self, _: &str) -> Result<Vec<String>> {
        self.only_read()
    }

    fn list_dated(&self, _: &str) -> Result<Vec<(String, SystemTime)>> {
        self.only_read()
    }
}
