//! Finds and loads sidecars. One that is missing or damaged is no error: the read goes on without it.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, PoisonError};
use std::time::{Duration, Instant};

use ziplake_index::puffin::Footer;
use ziplake_index::{Bitmaps, Blob, Block, Bloom, Contents};
use ziplake_lake::store::Version;
use ziplake_lake::{Entry, FileId, Part};

use crate::Reader;

/// A sidecar appears, or gains an index, without a commit, so what it lacks is believed only this long.
const RECHECK: Duration = Duration::from_secs(2);
/// The same in an object store, where each look is a request that a lookup waits for.
const REMOTE_RECHECK: Duration = Duration::from_secs(60);
/// Enough for most footers, apart from the blocks of a large file's bloom filter.
const TAIL: u64 = 3 << 10;
/// The most that the footer takes for each of those blocks.
const BLOCK_ENTRY: u64 = 256;

/// `<table>/_index/<data file name>.puffin`, for a data file in `<table>/data/`. For another engine's file that lies
/// elsewhere, the result may be outside the warehouse.
pub fn sidecar_path(file: &Entry) -> Option<String> {
    // A partition's folder has `=` in its name, so the last `data` is the table's.
    let (table, _) = file.path().rsplit_once("/data/")?;
    Some(format!("{table}/_index/{}.puffin", file.name()))
}

enum Found<T> {
    Yes(Arc<T>),
    No(Instant),
}

/// The bloom filter that would have the value with this hash: the file's whole one, or a block of it.
#[inline]
pub fn bloom(reader: &Reader, file: &Entry, id: FileId, field_ids: &[i32], hash: u64) -> Option<Arc<Bloom>> {
    blob(reader, file, id, field_ids, Block::of(hash, file.rows()))
}

/// The same, if it need not be read.
pub fn bloom_in_memory(reader: &Reader, file: &Entry, id: FileId, field_ids: &[i32], hash: u64) -> Option<Arc<Bloom>> {
    let part = part_of::<Bloom>(field_ids, Block::of(hash, file.rows()));
    match reader.lake.cache.get::<Found<Bloom>>(id, part).as_deref() {
        Some(Found::Yes(bloom)) if reader.use_sidecars => Some(bloom.clone()),
        _ => None,
    }
}

#[inline]
fn part_of<B: Blob>(fields: &[i32], block: Option<Block>) -> Part {
    let mut name = DefaultHasher::new();
    (B::KIND, fields).hash(&mut name);
    Part::Blob(name.finish(), block.map_or(0, |block| block.index))
}

pub fn bitmaps(reader: &Reader, file: &Entry, field_id: i32) -> Option<Arc<Bitmaps>> {
    blob(reader, file, FileId::of(file.path()), &[field_id], None)
}

#[inline]
fn blob<B: Blob + Send + Sync + 'static>(
    reader: &Reader,
    file: &Entry,
    id: FileId,
    fields: &[i32],
    block: Option<Block>,
) -> Option<Arc<B>> {
    if !reader.use_sidecars {
        return None;
    }
    let part = part_of::<B>(fields, block);
    match reader.lake.cache.get::<Found<B>>(id, part).as_deref() {
        Some(Found::Yes(blob)) => return Some(blob.clone()),
        Some(Found::No(when)) if is_fresh(reader, *when) => return None,
        _ if reader.cached_only => return None,
        _ => {}
    }
    let loaded = sidecar_path(file).and_then(|path| {
        let (contents, version) = &*contents(reader, file, id, &path)?;
        let range = contents.range(B::KIND, fields, block).filter(|range| range.end < 1 << 31)?;
        let bytes = reader.lake.store.read_version(&path, version, range).ok()?;
        let blob = contents.decode(fields, block, &bytes).inspect_err(|error| tracing::debug!(%error, path));
        Some((Arc::new(blob.ok()?), bytes.len()))
    });
    match &loaded {
        Some((blob, bytes)) => reader.lake.cache.put(id, part, Found::Yes(Arc::<B>::clone(blob)), *bytes),
        None => reader.lake.cache.put(id, part, Found::No(Instant::now()), 0),
    };
    loaded.map(|(blob, _)| blob)
}

fn contents(reader: &Reader, file: &Entry, id: FileId, path: &str) -> Option<Arc<(Contents, Version)>> {
    type Read = (Instant, Option<Arc<(Contents, Version)>>);
    if let Some(read) = reader.lake.cache.get::<Read>(id, Part::Sidecar).filter(|read| is_fresh(reader, read.0)) {
        return read.1.clone();
    }
    let store = &reader.lake.store;
    let contents = store.version(path).ok().and_then(|version| {
        let size = version.size;
        let last = |bytes: u64| store.read_version(path, &version, size.saturating_sub(bytes)..size).ok();
        let tail = last(TAIL + BLOCK_ENTRY * u64::from(Block::count(file.rows()).unwrap_or(0)))?;
        let needed = Footer::size(&tail).ok()?;
        let tail = if needed > tail.len() { last(needed as u64)? } else { tail };
        Contents::parse(file.name(), &tail).ok().map(|contents| Arc::new((contents, version)))
    });
    let bytes = contents.as_ref().map_or(0, |contents| contents.0.memory());
    reader.lake.cache.put::<Read>(id, Part::Sidecar, (Instant::now(), contents), bytes).1.clone()
}

fn is_fresh(reader: &Reader, looked: Instant) -> bool {
    let recheck = if reader.lake.store.is_remote() { REMOTE_RECHECK } else { RECHECK };
    looked.elapsed() < recheck && looked > *reader.sidecars_changed.read().unwrap_or_else(PoisonError::into_inner)
}
