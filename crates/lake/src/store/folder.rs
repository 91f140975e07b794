//! A warehouse in a local folder, through opendal.
//!
//! Reads, listings and the writes of data files are direct: opendal copies the bytes and hands each call to another thread.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::SystemTime;

use bytes::Bytes;
use opendal::services::Fs;
use opendal::{ErrorKind, Operator};
use rayon::prelude::*;
use walkdir::WalkDir;

use super::{Store, Upload, Version, below, outside};
use crate::runtime::{block_on, block_on_all};
use crate::{Error, Result};

const SYNC_AHEAD: usize = 16 << 20;

pub struct Folder {
    operator: Operator,
    path: PathBuf,
    root: String,
    bytes_read: AtomicU64,
}

impl Folder {
    /// Makes the folder and those above it, where they are missing, so that they outlive a loss of power.
    pub fn make(path: &Path) -> std::io::Result<()> {
        let path = std::path::absolute(path)?;
        let missing = path.ancestors().take_while(|folder| !folder.exists()).count();
        std::fs::create_dir_all(&path)?;
        path.ancestors().skip(1).take(missing).try_for_each(|parent| File::open(parent)?.sync_all())
    }

    /// The folder must exist.
    pub fn open(path: &Path) -> Result<Folder> {
        let path = path.canonicalize().map_err(|error| Error::failed(path.display(), error))?;
        // Other engines read a location as a URL.
        let Some(text) = path.to_str().filter(|text| !text.contains(['#', '?'])) else {
            return Err(Error::Invalid(format!(
                "{}: a warehouse's path must be UTF-8, without # or ?",
                path.display()
            )));
        };
        let operator = Operator::new(Fs::default().root(text)).map_err(|error| failure(text, error))?;
        Ok(Folder {
            operator,
            root: format!("file://{}", text.trim_end_matches('/')),
            path,
            bytes_read: AtomicU64::new(0),
        })
    }

    fn relative<'a>(&self, path: &'a str) -> Result<&'a str> {
        let absolute = path.strip_prefix("file://").or(path.strip_prefix("file:")).unwrap_or(path);
        below(&self.root["file://".len()..], absolute).ok_or_else(|| outside(&self.root, path))
    }
}

fn failure(path: &str, error: opendal::Error) -> Error {
    let message = match (error.kind(), std::error::Error::source(&error)) {
        (ErrorKind::NotFound, _) => return Error::Missing(path.to_owned()),
        (_, Some(cause)) => format!("{path}: {cause}"),
        (_, None) => format!("{path}: {}", error.message()),
    };
    Error::Unavailable { message, source: Some(Arc::new(error)) }
}

fn local_failure(path: &str, error: std::io::Error) -> Error {
    match error.kind() {
        std::io::ErrorKind::NotFound => Error::Missing(path.to_owned()),
        _ => Error::failed(path, error),
    }
}

impl Store for Folder {
    fn root(&self) -> &str {
        &self.root
    }

    fn canonical(&self, path: &str) -> Result<String> {
        Ok(format!("{}/{}", self.root, self.relative(path)?))
    }

    fn read(&self, path: &str) -> Result<Bytes> {
        let bytes = std::fs::read(self.path.join(self.relative(path)?)).map_err(|error| local_failure(path, error))?;
        self.bytes_read.fetch_add(bytes.len() as u64, Relaxed);
        Ok(bytes.into())
    }

    fn read_ranges(&self, path: &str, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let failed = |error| local_failure(path, error);
        let mut file = File::open(self.path.join(self.relative(path)?)).map_err(failed)?;
        let size = file.metadata().map_err(failed)?.len();
        let read = |range: &Range<u64>| {
            let length = range.end.checked_sub(range.start).filter(|_| range.end <= size);
            let length = length.ok_or_else(|| Error::damaged(path, "it is cut short"))?;
            let mut bytes = Vec::with_capacity(length as usize);
            file.seek(SeekFrom::Start(range.start)).map_err(failed)?;
            (&file).take(length).read_to_end(&mut bytes).map_err(failed)?;
            self.bytes_read.fetch_add(length, Relaxed);
            Ok(bytes.into())
        };
        ranges.iter().map(read).collect()
    }

    fn bytes_read(&self) -> u64 {
        self.bytes_read.load(Relaxed)
    }

    fn version(&self, path: &str) -> Result<Version> {
        let metadata = self.path.join(self.relative(path)?).metadata();
        Ok(Version { size: metadata.map_err(|error| local_failure(path, error))?.len(), tag: None })
    }

    fn write(&self, files: Vec<(String, Bytes)>) -> Result<()> {
        let write = |(path, bytes): (String, Bytes)| {
            let (operator, relative) = (self.operator.clone(), self.relative(&path)?.to_owned());
            Ok(async move { operator.write(&relative, bytes).await.map_err(|error| failure(&path, error)) })
        };
        block_on_all(files.into_iter().map(write).collect::<Result<Vec<_>>>()?).map(drop)
    }

    fn put(&self, path: &str, bytes: Bytes) -> Result<()> {
        let draft = format!("{path}.{}.draft", uuid::Uuid::new_v4());
        let (from, to) = (self.path.join(self.relative(&draft)?), self.path.join(self.relative(path)?));
        let written = self.write(vec![(draft, bytes)]);
        let moved = written.and_then(|()| std::fs::rename(&from, to).map_err(|error| local_failure(path, error)));
        moved.inspect_err(|_| _ = std::fs::remove_file(&from))
    }

    /// Only its owner may read the file.
    fn put_if_absent(&self, path: &str, bytes: Bytes) -> Result<()> {
        let local = self.path.join(self.relative(path)?);
        let write = || {
            let mut draft = tempfile::NamedTempFile::new_in(local.parent().unwrap_or(&self.path))?;
            draft.write_all(&bytes)?;
            draft.as_file().sync_all()?;
            draft.persist_noclobber(&local).map(drop).map_err(|failed| failed.error)
        };
        match write() {
            Err(error) if error.kind() != std::io::ErrorKind::AlreadyExists => Err(Error::failed(path, error)),
            _ => self.settle(&[path.to_owned()]),
        }
    }

    fn upload(&self, path: &str) -> Result<Box<dyn Upload>> {
        let local = self.path.join(self.relative(path)?);
        let file = local.parent().map_or(Ok(()), std::fs::create_dir_all).and_then(|()| File::create(&local));
        let file = file.map_err(|error| local_failure(path, error))?;
        Ok(Box::new(FolderUpload { file, path: path.to_owned(), local, unsynced: 0 }))
    }

    /// A file is synced as it is closed, but not the folders that name it.
    fn settle(&self, paths: &[String]) -> Result<()> {
        let mut folders = BTreeSet::new();
        for path in paths {
            folders.extend(Path::new(self.relative(path)?).ancestors().skip(1).map(|folder| self.path.join(folder)));
        }
        let sync = |folder: PathBuf| async move {
            let synced = async { tokio::fs::File::open(&folder).await?.sync_all().await };
            synced.await.map_err(|error| Error::failed(folder.display(), error))
        };
        block_on_all(folders.into_iter().map(sync)).map(drop)
    }

    fn delete(&self, path: &str) -> Result<()> {
        let relative = self.relative(path)?;
        block_on(async { self.operator.delete(relative).await.map_err(|error| failure(path, error)) })
    }

    fn delete_folder(&self, folder: &str) -> Result<()> {
        let relative = format!("{}/", self.relative(folder)?);
        block_on(async { self.operator.delete_with(&relative).recursive(true).await.map_err(|e| failure(folder, e)) })
    }

    fn list(&self, folder: &str) -> Result<Vec<String>> {
        let mut files = Vec::new();
        for entry in WalkDir::new(self.path.join(self.relative(folder)?)).min_depth(1) {
            match entry.map_err(|error| local_failure(folder, error.into())) {
                Ok(entry) if entry.file_type().is_file() => files.push(format!("file://{}", entry.path().display())),
                Ok(_) | Err(Error::Missing(_)) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(files)
    }

    fn list_dated(&self, folder: &str) -> Result<Vec<(String, SystemTime)>> {
        let dated = |path: String| {
            let modified = self.path.join(self.relative(&path).ok()?).metadata().ok()?.modified().ok()?;
            Some((path, modified))
        };
        Ok(self.list(folder)?.into_par_iter().filter_map(dated).collect())
    }
}

struct FolderUpload {
    file: File,
    path: String,
    local: PathBuf,
    unsynced: usize,
}

impl Upload for FolderUpload {
    fn write(&mut self, bytes: Bytes) -> Result<()> {
        self.unsynced += bytes.len();
        self.file.write_all(&bytes).map_err(|error| local_failure(&self.path, error))?;
        if self.unsynced > SYNC_AHEAD {
            // Only so that the disk works while the rest is encoded. It has its own handle, so that it cannot use up
            // the report of a failed write: the sync that counts is the last.
            let local = self.local.clone();
            _ = std::thread::Builder::new().spawn(move || File::open(local)?.sync_data());
            self.unsynced = 0;
        }
        Ok(())
    }

    fn finish(&mut self) -> Result<()> {
        self.file.sync_all().map_err(|error| local_failure(&self.path, error))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_path_is_one_file_and_none_is_outside() {
        let temp = tempfile::tempdir().unwrap();
        let store = Folder::open(temp.path()).unwrap();
        let (url, bare) = (format!("{}/a/b", store.root()), format!("{}/a/b", store.path.display()));
        store.write(vec![(url.clone(), Bytes::from("hello"))]).unwrap();
        for spelling in [&url, &bare, &format!("file:{bare}")] {
            assert_eq!(store.canonical(spelling).unwrap(), url);
            assert_eq!(store.read_ranges(spelling, &[1..3, 4..5]).unwrap(), ["el", "o"]);
        }
        assert_eq!(store.list(&format!("{}/a", store.root())).unwrap(), [url.as_str()]);
        for outside in
            [format!("{}/../x", store.root()), format!("{}x/y", store.root()), format!("{}//x", store.root())]
        {
            assert!(matches!(store.read(&outside), Err(Error::Invalid(_))), "{outside}");
        }
        assert!(matches!(store.read(&format!("{url}c")), Err(Error::Missing(_))));
    }
}
