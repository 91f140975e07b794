//! The simulated store. As in a folder, a file that is written piece by piece can be left half done.

use std::ops::Range;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use ziplake_lake::store::{NewFiles, Store, Upload, Version};
use ziplake_lake::{Error, Result};

use super::link::Link;
use super::world::File;

impl Link {
    fn keep(&self, path: &str, bytes: Bytes) -> Result<()> {
        self.call("a write", || {
            let file = File { bytes, written: self.world.schedule.now(), settled: false };
            self.world.files.lock().unwrap().insert(path.to_owned(), file);
            Ok(())
        })
    }
}

impl Store for Link {
    fn root(&self) -> &str {
        &self.world.root
    }

    fn canonical(&self, path: &str) -> Result<String> {
        path.starts_with(self.root())
            .then(|| path.to_owned())
            .ok_or_else(|| Error::Invalid(format!("{path} is outside")))
    }

    fn read(&self, path: &str) -> Result<Bytes> {
        self.call("a read", || {
            let bytes = self.world.files.lock().unwrap().get(path).map(|file| file.bytes.clone());
            bytes.ok_or_else(|| Error::Missing(path.to_owned()))
        })
    }

    fn read_ranges(&self, path: &str, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let bytes = self.read(path)?;
        let part = |range: &Range<u64>| bytes.get(range.start as usize..range.end as usize).map(Bytes::copy_from_slice);
        ranges.iter().map(|range| part(range).ok_or_else(|| Error::damaged(path, "it is cut short"))).collect()
    }

    fn version(&self, path: &str) -> Result<Version> {
        Ok(Version { size: self.read(path)?.len() as u64, tag: None })
    }

    fn bytes_read(&self) -> u64 {
        0
    }

    fn write(&self, files: NewFiles) -> Result<()> {
        files.into_iter().try_for_each(|(path, bytes)| self.keep(&path, bytes))
    }

    fn put_if_absent(&self, path: &str, bytes: Bytes) -> Result<()> {
        self.call("a conditional write", || {
            let file = File { bytes, written: self.world.schedule.now(), settled: true };
            self.world.files.lock().unwrap().entry(path.to_owned()).or_insert(file);
            Ok(())
        })
    }

    fn upload(&self, path: &str) -> Result<Box<dyn Upload>> {
        Ok(Box::new(Pieces { link: self.clone(), path: path.to_owned(), bytes: Vec::new() }))
    }

    fn settle(&self, paths: &[String]) -> Result<()> {
        self.call("a sync", || {
            let mut files = self.world.files.lock().unwrap();
            paths.iter().for_each(|path| files.get_mut(path).into_iter().for_each(|file| file.settled = true));
            Ok(())
        })
    }

    fn delete(&self, path: &str) -> Result<()> {
        self.call("a deletion", || {
            self.world.delete(path);
            Ok(())
        })
    }

    fn delete_folder(&self, folder: &str) -> Result<()> {
        self.delete_all(&self.list(folder)?)
    }

    fn list(&self, folder: &str) -> Result<Vec<String>> {
        Ok(self.list_dated(folder)?.into_iter().map(|(path, _)| path).collect())
    }

    fn list_dated(&self, folder: &str) -> Result<Vec<(String, SystemTime)>> {
        self.call("a listing", || {
            let (files, folder) = (self.world.files.lock().unwrap(), format!("{folder}/"));
            let time = |file: &File| SystemTime::UNIX_EPOCH + Duration::from_micros(file.written as u64);
            let within = files.iter().filter(|(path, _)| path.starts_with(&folder));
            Ok(within.map(|(path, file)| (path.clone(), time(file))).collect())
        })
    }
}

struct Pieces {
    link: Link,
    path: String,
    bytes: Vec<u8>,
}

impl Upload for Pieces {
    fn write(&mut self, bytes: Bytes) -> Result<()> {
        self.bytes.extend(bytes);
        self.link.keep(&self.path, Bytes::copy_from_slice(&self.bytes[..self.bytes.len() / 2]))
    }

    fn finish(&mut self) -> Result<()> {
        self.link.keep(&self.path, std::mem::take(&mut self.bytes).into())
    }
}
