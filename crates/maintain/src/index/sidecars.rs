//! Reads and writes whole sidecars, past the cache that queries use.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, PoisonError};

use ziplake_index::{Blob, Block, BloomBuilder, Contents, Kind};
use ziplake_lake::store::{Store, file_name};
use ziplake_lake::{Entry, Error, Result};
use ziplake_table::{Reader, Side, View, sidecar_path};

/// A sidecar whose checksums all match.
pub(crate) struct Sidecar {
    pub contents: Contents,
    bytes: Vec<u8>,
}

impl Sidecar {
    pub fn blob<B: Blob>(&self, ids: &[i32]) -> Option<B> {
        self.part(ids, None)
    }

    /// For a file with so many rows.
    pub fn bloom(&self, ids: &[i32], rows: u64) -> Option<BloomBuilder> {
        let blooms = match Block::count(rows) {
            None => vec![self.blob(ids)?],
            Some(_) => Block::all(rows).map(|block| self.part(ids, Some(block))).collect::<Option<_>>()?,
        };
        Some(BloomBuilder { rows, blooms })
    }

    fn part<B: Blob>(&self, ids: &[i32], block: Option<Block>) -> Option<B> {
        let range = self.contents.range(B::KIND, ids, block)?;
        B::from_bytes(self.bytes.get(range.start as usize..range.end as usize)?).ok()
    }
}

/// The `_index/` folder of one side of a table.
pub(crate) struct Sidecars {
    reader: Reader,
    store: Arc<dyn Store>,
    pub folder: String,
    sound: Arc<Mutex<HashMap<String, HashSet<u64>>>>,
}

impl Sidecars {
    pub fn of(view: &View, side: Side) -> Result<Sidecars> {
        let store = view.reader.lake.store.clone();
        Ok(Sidecars {
            folder: store.canonical(&view.zipper().table(side).path("_index"))?,
            reader: view.reader.clone(),
            store,
            sound: view.reader.sound_sidecars.clone(),
        })
    }

    /// The names of the data files that have one. Unless it is `thorough`, this may miss what other processes have
    /// done in the last minutes.
    pub fn indexed_files(&self, thorough: bool) -> Result<HashSet<String>> {
        if thorough {
            self.reader.memo.forget(&self.folder);
        }
        Ok(self.listing()?.lock().unwrap_or_else(PoisonError::into_inner).clone())
    }

    fn listing(&self) -> Result<Arc<Mutex<HashSet<String>>>> {
        let data_file = |path: &String| file_name(path).strip_suffix(".puffin").map(str::to_owned);
        let list = || Ok(Mutex::new(self.store.list(&self.folder)?.iter().filter_map(data_file).collect()));
        self.reader.listing(&self.folder, list)
    }

    /// None before this process has looked at any.
    pub fn known_to_be_sound(&self) -> Option<HashSet<u64>> {
        self.sound.lock().unwrap_or_else(PoisonError::into_inner).get(&self.folder).cloned()
    }

    pub fn remember_as_sound(&self, sidecars: HashSet<u64>) {
        self.sound.lock().unwrap_or_else(PoisonError::into_inner).insert(self.folder.clone(), sidecars);
    }

    /// Has them all checked at the next look.
    pub fn distrust(&self) {
        self.remember_as_sound(HashSet::new());
    }

    /// None for a file that another engine added from outside the table's `data/`: readers would not find its sidecar.
    pub fn path(&self, file: &Entry) -> Option<String> {
        let path = self.store.canonical(&sidecar_path(file)?).ok()?;
        (path.rsplit_once('/')?.0 == self.folder).then_some(path)
    }

    /// None if there is no sidecar, or it has a large file's bloom filter in one piece, which reads do not use.
    pub fn read(&self, file: &Entry) -> Result<Option<ziplake_index::Result<Sidecar>>> {
        let bytes = match self.path(file).map(|path| self.store.read(&path)) {
            None | Some(Err(Error::Missing(_))) => return Ok(None),
            Some(bytes) => Vec::from(bytes?),
        };
        let contents = Contents::parse(file.name(), &bytes);
        if Block::count(file.rows()).is_some() && contents.as_ref().is_ok_and(|contents| contents.has_any(Kind::Bloom))
        {
            return Ok(None);
        }
        Ok(Some(contents.and_then(|contents| contents.verify(&bytes).map(|()| Sidecar { contents, bytes }))))
    }

    /// Returns the bytes written.
    pub fn write(&self, file: &Entry, sidecar: Vec<u8>) -> Result<u64> {
        let (Some(path), size) = (self.path(file), sidecar.len() as u64) else { return Ok(0) };
        self.store.put(&path, sidecar.into())?;
        // Bitmaps hold values, which must not outlive a file that `erase` deleted in the meantime.
        if let Err(Error::Missing(_)) = self.store.size(file.path()) {
            self.store.delete(&path)?;
        }
        if self.store.is_remote() {
            self.listing()?.lock().unwrap_or_else(PoisonError::into_inner).insert(file.name().to_owned());
        }
        Ok(size)
    }
}
