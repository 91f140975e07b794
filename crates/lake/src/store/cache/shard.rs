//! One share of the disk cache: a folder of entries whose total size is bounded, among all processes that use it.
//!
//! A file holds a count that is never below that total. Writers hold its lock, and raise it before they write, so a
//! crash or a removal only makes it too high. When it would pass the bound, the entries are counted anew and the
//! least recently used are removed. Readers take no lock: an entry that is half written fails its checksum.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use twox_hash::XxHash3_128;

const BLOCK: u64 = 4 << 10;
const CHECKSUM: usize = size_of::<u128>();
/// In milliseconds. The holder may be a process that is suspended, and a read must not wait for that.
const LOCK_PATIENCE: u32 = 200;

#[derive(Clone)]
pub(super) struct Shard {
    pub folder: PathBuf,
    pub capacity: u64,
}

/// Covers the entry's name too, so that a file in the wrong place fails.
fn checksum(name: &str, bytes: &[u8]) -> [u8; CHECKSUM] {
    XxHash3_128::oneshot_with_seed(XxHash3_128::oneshot(name.as_bytes()) as u64, bytes).to_le_bytes()
}

/// An entry takes whole blocks, and may have a folder to itself.
fn cost(length: u64) -> u64 {
    length.next_multiple_of(BLOCK) + BLOCK
}

impl Shard {
    /// None if the entry is absent or damaged; the next `put` then replaces it.
    pub fn get(&self, name: &str) -> Option<Bytes> {
        let mut file = File::open(self.folder.join(name)).ok()?;
        let mut stored = Vec::new();
        file.read_to_end(&mut stored).ok()?;
        let (sum, bytes) = stored.split_first_chunk()?;
        if *sum != checksum(name, bytes) {
            return None;
        }
        _ = file.set_modified(SystemTime::now());
        Some(Bytes::from(stored).slice(CHECKSUM..))
    }

    pub fn put(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        let cost = cost((CHECKSUM + bytes.len()) as u64);
        if cost > self.capacity / 4 {
            return Ok(());
        }
        let mut counter = self.lock()?;
        let used = match read_count(&mut counter).filter(|used| used.saturating_add(cost) <= self.capacity) {
            Some(used) => used,
            None => self.shrink()?,
        };
        write_count(&mut counter, used + cost)?;
        let path = self.folder.join(name);
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        let mut file = File::create(&path)?;
        let written = file.write_all(&checksum(name, bytes)).and_then(|()| file.write_all(bytes));
        written.inspect_err(|_| _ = fs::remove_file(&path))
    }

    /// Removes a folder of entries.
    pub fn remove(&self, name: &str) {
        let folder = self.folder.join(name);
        if folder.exists() {
            let _writers_wait = self.lock();
            match fs::remove_dir_all(&folder) {
                Err(error) if error.kind() != io::ErrorKind::NotFound => {
                    tracing::warn!(%error, "cannot delete the cached copies in {}", folder.display());
                }
                _ => {}
            }
        }
    }

    /// The file of the count, locked until it is dropped.
    fn lock(&self) -> io::Result<File> {
        let open =
            || File::options().read(true).write(true).create(true).truncate(false).open(self.folder.join("used"));
        let counter = open().or_else(|_| make_private(&self.folder).and_then(|()| open()))?;
        for _ in 0..LOCK_PATIENCE {
            match counter.try_lock() {
                Ok(()) => return Ok(counter),
                Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(1)),
                Err(TryLockError::Error(error)) => return Err(error),
            }
        }
        Err(io::ErrorKind::WouldBlock.into())
    }

    /// Frees a quarter of the capacity, so that this is seldom needed, and returns what is still used.
    fn shrink(&self) -> io::Result<u64> {
        let mut entries = Vec::new();
        for file in children(&self.folder).flat_map(|table| children(&table)) {
            for path in children(&file) {
                if let Ok(entry) = path.metadata() {
                    entries.push((entry.modified()?, cost(entry.len()), path));
                }
            }
        }
        entries.sort_unstable();
        let mut used: u64 = entries.iter().map(|(_, cost, _)| cost).sum();
        for (_, cost, path) in entries {
            if used <= self.capacity / 4 * 3 {
                break;
            }
            fs::remove_file(&path)?;
            used -= cost;
            // This fails at the first folder that holds more.
            _ = path.ancestors().skip(1).take(2).try_for_each(fs::remove_dir);
        }
        Ok(used)
    }
}

fn children(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|child| child.path())
}

/// The count is stored with its complement, so that damage is noticed.
fn read_count(counter: &mut File) -> Option<u64> {
    let mut words = [[0; 8]; 2];
    counter.read_exact(words.as_flattened_mut()).ok()?;
    let [count, complement] = words.map(u64::from_le_bytes);
    (count == !complement).then_some(count)
}

fn write_count(counter: &mut File, count: u64) -> io::Result<()> {
    counter.rewind()?;
    counter.write_all([count, !count].map(u64::to_le_bytes).as_flattened())
}

/// Entries are the tables' rows, which other users of the machine may have no right to.
pub(super) fn make_private(folder: &Path) -> io::Result<()> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(folder)
}
