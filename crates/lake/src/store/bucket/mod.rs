//! A warehouse in an object store, through opendal, behind a cache on the local disk.

mod client;
mod connect;
mod failure;
mod location;
mod ranges;
mod under_way;
mod upload;

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::SystemTime;

use bytes::Bytes;
use itertools::Itertools;
use opendal::{Entry, Operator};

use self::client::{Client, PART, SMALL};
pub(super) use self::connect::Connection;
pub use self::location::Location;
use self::upload::BucketUpload;
use super::cache::CachedFile;
use super::{DiskCache, NewFiles, Store, Upload, Version};
use crate::runtime::{block_on, block_on_all};
use crate::{Error, Result};

/// The most that S3 deletes in one request.
const DELETE_BATCH: usize = 1000;

pub struct Bucket {
    client: Arc<Client>,
    cache: Option<Arc<DiskCache>>,
    bytes_read: AtomicU64,
}

impl Bucket {
    /// Writes a file if it holds `old`, or with none, if it is absent. False if another has written it.
    pub fn replace(&self, path: &str, old: Option<&Bytes>, new: &Bytes) -> Result<bool> {
        let version = old.map(|_| self.version(path)).transpose()?;
        if old.is_some() && Some(&self.read(path)?) != old {
            return Ok(false);
        }
        match version {
            Some(Version { tag: None, .. }) => self.put(path, new.clone())?,
            _ => block_on(self.client.put_if(self.key(path)?, version.and_then(|version| version.tag), new.clone()))?,
        }
        // A write that was sent again is refused, though its first try may have succeeded.
        Ok(self.read(path)? == new)
    }

    /// Makes no request.
    pub fn open(location: Location, cache: Option<DiskCache>) -> Result<Bucket> {
        Bucket::through(&Connection::new()?, location, cache)
    }

    pub(super) fn through(connection: &Connection, location: Location, cache: Option<DiskCache>) -> Result<Bucket> {
        let client = Client::new(connection, location)?;
        let cache = cache.map(|cache| Arc::new(cache.of_service(&client.name)));
        Ok(Bucket { client, cache, bytes_read: AtomicU64::new(0) })
    }

    /// Asks whether the bucket is there, and takes the credentials.
    pub fn check(&self) -> Result<()> {
        block_on(self.client.send("open", "", self.client.quick.check()))
    }

    fn key<'a>(&self, path: &'a str) -> Result<&'a str> {
        self.client.location.relative(path)
    }

    /// In S3 Tables, a table's folder is a whole bucket.
    fn table_folder(&self, folder: &str) -> Result<String> {
        let folder = folder.trim_end_matches('/');
        if folder == self.root() { Ok(folder.to_owned()) } else { self.canonical(folder) }
    }

    fn cached(&self, key: &str, tag: Option<&str>) -> Option<CachedFile<'_>> {
        self.cache.as_ref()?.file(&self.client.location.absolute(key), tag)
    }

    fn count(&self, bytes: &Bytes) {
        self.bytes_read.fetch_add(bytes.len() as u64, Relaxed);
    }

    /// Takes from the cache what it has, and fetches the rest at once.
    fn fetch(&self, path: &str, tag: Option<&str>, wanted: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let key = self.key(path)?;
        if wanted.iter().any(|range| range.start > range.end) {
            return Err(Error::damaged(path, "it is cut short"));
        }
        let cached = self.cached(key, tag);
        let found = cached.as_ref().map_or_else(|| vec![None; wanted.len()], |file| file.ranges(wanted));
        let lacking = wanted.iter().zip(&found).filter(|(_, found)| found.is_none());
        let spans = ranges::merge(lacking.map(|(range, _)| range.clone()));
        let get = |span: &Range<u64>| self.client.clone().get(key.to_owned(), span.clone(), tag.map(str::to_owned));
        let fetched = block_on_all(spans.iter().map(get))?;
        let complete = |(range, found): (&Range<u64>, Option<Bytes>)| {
            found.unwrap_or_else(|| {
                let bytes = ranges::cut(&spans, &fetched, range);
                // The long ranges of scans and compactions would only push out the pages of lookups.
                if let Some(file) = cached.as_ref().filter(|_| tag.is_some() || bytes.len() <= SMALL) {
                    file.put_range(range, &bytes);
                }
                bytes
            })
        };
        Ok(wanted.iter().zip(found).map(complete).inspect(|bytes| self.count(bytes)).collect())
    }

    fn delete_with(&self, operator: &Operator, paths: &[String]) -> Result<()> {
        let keys: Vec<&str> = paths.iter().map(|path| self.key(path)).try_collect()?;
        let deleted = keys.chunks(DELETE_BATCH).try_for_each(|batch| {
            block_on(self.client.send("delete", batch[0], operator.delete_iter(batch.iter().copied())))
        });
        if let Some(cache) = &self.cache {
            keys.iter().for_each(|key| cache.forget_file(&self.client.location.absolute(key)));
        }
        deleted
    }

    /// opendal follows the listing's pages.
    fn objects(&self, folder: &str) -> Result<impl Iterator<Item = (String, Entry)>> {
        let prefix = format!("{}/", self.key(folder)?);
        let entries = block_on(self.client.send("list", &prefix, self.client.slow.list_with(&prefix).recursive(true)))?;
        let files = entries.into_iter().filter(|entry| entry.metadata().is_file());
        Ok(files.map(|entry| (self.client.location.absolute(entry.path()), entry)))
    }
}

impl Store for Bucket {
    fn root(&self) -> &str {
        &self.client.location.root
    }

    fn is_remote(&self) -> bool {
        true
    }

    fn canonical(&self, path: &str) -> Result<String> {
        Ok(self.client.location.absolute(self.key(path)?))
    }

    fn read(&self, path: &str) -> Result<Bytes> {
        let key = self.key(path)?;
        let cached = self.cached(key, None);
        let bytes = match cached.as_ref().and_then(CachedFile::whole) {
            Some(bytes) => bytes,
            None => {
                let bytes = block_on(self.client.send("read", key, self.client.quick.read(key)))?.to_bytes();
                cached.inspect(|file| file.put_whole(&bytes));
                bytes
            }
        };
        self.count(&bytes);
        Ok(bytes)
    }

    fn read_ranges(&self, path: &str, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        self.fetch(path, None, ranges)
    }

    fn version(&self, path: &str) -> Result<Version> {
        let object = block_on(self.client.stat(self.key(path)?))?;
        // A weak tag never satisfies If-Match.
        let tag = object.etag().filter(|tag| !tag.starts_with("W/"));
        Ok(Version { size: object.content_length(), tag: tag.map(str::to_owned) })
    }

    fn read_version(&self, path: &str, version: &Version, range: Range<u64>) -> Result<Bytes> {
        Ok(self.fetch(path, version.tag.as_deref(), &[range])?.pop().unwrap_or_default())
    }

    fn bytes_read(&self) -> u64 {
        self.bytes_read.load(Relaxed)
    }

    fn write(&self, files: NewFiles) -> Result<()> {
        let (large, small): (NewFiles, NewFiles) = files.into_iter().partition(|(_, bytes)| bytes.len() > PART);
        let small: Vec<_> = small.iter().map(|(path, bytes)| self.key(path).map(|key| (key, bytes))).try_collect()?;
        block_on_all(small.iter().map(|&(key, bytes)| self.client.clone().put(key.to_owned(), bytes.clone())))?;
        for (key, bytes) in small {
            self.cached(key, None).inspect(|file| file.put_whole(bytes));
        }
        large.into_iter().try_for_each(|(path, bytes)| {
            let mut upload = self.upload(&path)?;
            upload.write(bytes).and_then(|()| upload.finish())
        })
    }

    fn put_if_absent(&self, path: &str, bytes: Bytes) -> Result<()> {
        block_on(self.client.put_if(self.key(path)?, None, bytes))
    }

    fn upload(&self, path: &str) -> Result<Box<dyn Upload>> {
        Ok(Box::new(BucketUpload::new(self.client.clone(), self.cache.clone(), self.key(path)?.to_owned())))
    }

    /// An object is durable once its write is acknowledged.
    fn settle(&self, _paths: &[String]) -> Result<()> {
        Ok(())
    }

    fn delete(&self, path: &str) -> Result<()> {
        self.delete_with(&self.client.quick, &[path.to_owned()])
    }

    fn delete_all(&self, paths: &[String]) -> Result<()> {
        self.delete_with(&self.client.slow, paths)
    }

    fn discard(&self, paths: &[String]) -> Result<()> {
        self.delete_with(&self.client.once, paths)
    }

    fn delete_folder(&self, folder: &str) -> Result<()> {
        let prefix = format!("{}/", self.key(folder)?);
        self.forget(folder);
        block_on(self.client.send("delete", &prefix, self.client.slow.delete_with(&prefix).recursive(true)))
    }

    fn list(&self, folder: &str) -> Result<Vec<String>> {
        Ok(self.objects(folder)?.map(|(path, _)| path).collect())
    }

    fn list_dated(&self, folder: &str) -> Result<Vec<(String, SystemTime)>> {
        let dated = |(path, entry): (String, Entry)| Some((path, entry.metadata().last_modified()?.into()));
        Ok(self.objects(folder)?.filter_map(dated).collect())
    }

    fn forget(&self, folder: &str) {
        if let (Some(cache), Ok(folder)) = (&self.cache, self.table_folder(folder)) {
            cache.forget_table(&folder);
        }
    }

    fn forget_once(&self, folder: &str, erasure: &str) {
        if let (Some(cache), Ok(folder)) = (&self.cache, self.table_folder(folder)) {
            cache.forget_table_once(&folder, erasure);
        }
    }
}
