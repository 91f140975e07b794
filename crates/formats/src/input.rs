//! Files and buffers that can be read more than once, unpacked on the way.

use std::fs::{self, File};
use std::io::{self, Cursor, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use parquet::file::reader::Length;
use twox_hash::XxHash3_128;

use crate::batches::{Batches, serialize};
use crate::reject_context::Rejects;
use crate::share::Share;
use crate::unnamed::Unnamed;
use crate::{Error, Messages};

pub(crate) type Stream = Box<dyn Read + Send>;

/// A file, bytes in memory, a topic's messages, Arrow batches, or one table's share of a stream.
#[derive(Debug, Clone)]
pub struct Input {
    name: Arc<str>,
    size: u64,
    store: Store,
}

#[derive(Debug, Clone)]
enum Store {
    File(PathBuf),
    /// Such as a pipe's content, kept because a new table needs two passes.
    Unnamed(Unnamed),
    Memory(Bytes),
    Messages(Arc<Messages>),
    Batches(Arc<Batches>),
    Share(Arc<Share>),
    Rejects(Arc<Rejects>),
}

/// An input for readers that seek.
pub(crate) enum Seekable {
    File(File),
    Unnamed(Unnamed),
    Memory(Bytes),
}

/// An input's content, unpacked.
pub(crate) struct Content {
    pub stream: Stream,
    /// Its first bytes, which `stream` gives again.
    pub magic: Vec<u8>,
    pub packed: bool,
    /// How many stored bytes have been read.
    pub progress: Arc<AtomicU64>,
}

impl Input {
    /// A file, a pipe, `-` for standard input, or every data file under a folder.
    ///
    /// A folder's files come in name order, but DMS's full load first: by name it would follow the changes.
    pub fn open(path: &Path) -> Result<Vec<Input>, Error> {
        if path == Path::new("-") {
            return Ok(vec![Input::spool("stdin", io::stdin().lock())?]);
        }
        let mut inputs = Vec::new();
        collect(path, &mut Vec::new(), &mut inputs)?;
        if inputs.is_empty() {
            return Err(Error::invalid(path.display(), "the folder holds no data files"));
        }
        inputs.sort_by_key(|input| !input.is_full_load());
        Ok(inputs)
    }

    pub fn bytes(name: &str, content: impl Into<Vec<u8>>) -> Input {
        Input::shared(name, content.into().into())
    }

    pub fn shared(name: &str, content: Bytes) -> Input {
        Input { name: name.into(), size: content.len() as u64, store: Store::Memory(content) }
    }

    /// A temporary file that has no path, from its start.
    fn unnamed(name: &str, file: File) -> Result<Input, Error> {
        let file = Unnamed::new(file).map_err(Error::Io)?;
        Ok(Input { name: name.into(), size: file.len(), store: Store::Unnamed(file) })
    }

    pub fn messages(messages: Messages) -> Input {
        let size = messages.chosen.iter().map(|&index| messages.all[index].size() as u64).sum();
        Input { name: messages.name().into(), size, store: Store::Messages(Arc::new(messages)) }
    }

    pub fn batches(name: &str, batches: Batches) -> Input {
        Input { name: name.into(), size: batches.bytes as u64, store: Store::Batches(Arc::new(batches)) }
    }

    pub(crate) fn share(name: &str, share: Share) -> Input {
        let size = share.groups.iter().chain(&share.stream.strays).map(|group| group.bytes as u64).sum();
        Input { name: name.into(), size, store: Store::Share(Arc::new(share)) }
    }

    pub(crate) fn rejects(name: &str, rejects: Rejects) -> Input {
        let size = rejects.records.iter().map(|(_, text)| text.len() as u64).sum();
        Input { name: name.into(), size, store: Store::Rejects(Arc::new(rejects)) }
    }

    pub(crate) fn as_rejects(&self) -> Option<&Arc<Rejects>> {
        if let Store::Rejects(rejects) = &self.store { Some(rejects) } else { None }
    }

    pub(crate) fn as_batches(&self) -> Option<&Arc<Batches>> {
        if let Store::Batches(batches) = &self.store { Some(batches) } else { None }
    }

    /// Whether it is a live source's batches of [`LoggedChanges`](crate::LoggedChanges).
    pub fn is_logged(&self) -> bool {
        self.as_batches().is_some_and(|batches| crate::logged::logged_width(&batches.schema).is_some())
    }

    pub(crate) fn as_share(&self) -> Option<&Share> {
        if let Store::Share(share) = &self.store { Some(share) } else { None }
    }

    pub(crate) fn as_messages(&self) -> Option<&Arc<Messages>> {
        if let Store::Messages(messages) = &self.store { Some(messages) } else { None }
    }

    /// Names a file's line, or a partition's offset.
    pub(crate) fn place(&self, line: u64) -> String {
        format!("{}{}{line}", self.name, if self.as_messages().is_some() { ", offset " } else { ":" })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// The size as stored, before unpacking.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// The XXH3-128 hash of the stored bytes.
    pub fn digest(&self) -> Result<u128, Error> {
        if let Some(digest) = self.as_share().and_then(|share| share.stream.digest) {
            return Ok(digest);
        }
        let mut hasher = XxHash3_128::new();
        if let Some(batches) = self.as_batches() {
            for batch in &batches.batches {
                hasher.write(&serialize(&batch.read()?).map_err(|error| Error::invalid(&self.name, error))?);
            }
            return Ok(hasher.finish_128());
        }
        let mut stream = self.stored()?;
        let mut buffer = vec![0; 1 << 16];
        loop {
            match stream.read(&mut buffer) {
                Ok(0) => return Ok(hasher.finish_128()),
                Ok(count) => hasher.write(&buffer[..count]),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(Error::reading(&self.name, error)),
            }
        }
    }

    pub(crate) fn spool(name: &str, mut from: impl Read) -> Result<Input, Error> {
        let failed = |error: io::Error| {
            let folder = std::env::temp_dir();
            Error::Io(io::Error::other(format!(
                "cannot copy {name} to a temporary file in {}: {error}",
                folder.display()
            )))
        };
        let mut file = tempfile::tempfile().map_err(failed)?;
        io::copy(&mut from, &mut file).map_err(|error| match error.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded | io::ErrorKind::FileTooLarge => failed(error),
            _ => Error::reading(name, error),
        })?;
        Input::unnamed(name, file)
    }

    /// Whether the name is that of a DMS full load file, such as `LOAD0000000A.csv`.
    pub(crate) fn is_full_load(&self) -> bool {
        let file = self.name.rsplit(['/', '\\']).next().unwrap_or_default();
        let counter = file.strip_prefix("LOAD").and_then(|rest| rest.split('.').next());
        counter.is_some_and(|digits| digits.len() >= 3 && digits.bytes().all(|byte| byte.is_ascii_hexdigit()))
    }

    /// Opens the file anew each time, since clones of one handle would share an offset between threads.
    pub(crate) fn seekable(&self) -> Result<Seekable, Error> {
        match &self.store {
            Store::File(path) => {
                File::open(path).map(Seekable::File).map_err(|error| Error::reading(&self.name, error))
            }
            Store::Unnamed(file) => Ok(Seekable::Unnamed(file.clone())),
            Store::Memory(bytes) => Ok(Seekable::Memory(bytes.clone())),
            Store::Messages(_) | Store::Batches(_) | Store::Share(_) | Store::Rejects(_) => {
                Err(Error::invalid(&self.name, "this is not a file"))
            }
        }
    }

    fn stored(&self) -> Result<Stream, Error> {
        Ok(match self.seekable()? {
            Seekable::File(file) => Box::new(file),
            Seekable::Unnamed(file) => Box::new(file),
            Seekable::Memory(bytes) => Box::new(Cursor::new(bytes)),
        })
    }

    pub(crate) fn content(&self) -> Result<Content, Error> {
        let progress = Arc::new(AtomicU64::new(0));
        let stored = Counted { stream: self.stored()?, count: progress.clone() };
        let unpack = || {
            let (magic, stream) = peek(Box::new(stored))?;
            let unpacked: Stream = match magic[..] {
                [0x1f, 0x8b, ..] => Box::new(flate2::read::MultiGzDecoder::new(stream)),
                [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
                    Box::new(zstd::Decoder::new(stream)?)
                }
                _ => return Ok(Content { stream, magic, packed: false, progress }),
            };
            let (magic, stream) = peek(unpacked)?;
            Ok(Content { stream, magic, packed: true, progress })
        };
        unpack().map_err(|error| Error::reading(&self.name, error))
    }
}

/// `above` holds the enclosing folders, so that a link back to one of them is not followed for ever.
fn collect(path: &Path, above: &mut Vec<PathBuf>, inputs: &mut Vec<Input>) -> Result<(), Error> {
    let name = path.display().to_string();
    let failed = |error| Error::reading(&name, error);
    let metadata = fs::metadata(path).map_err(failed)?;
    if metadata.is_file() {
        inputs.push(Input { name: name.as_str().into(), size: metadata.len(), store: Store::File(path.into()) });
    } else if metadata.is_dir() {
        let folder = path.canonicalize().map_err(failed)?;
        if above.contains(&folder) {
            return Ok(());
        }
        let mut entries = fs::read_dir(path).and_then(Iterator::collect::<io::Result<Vec<_>>>).map_err(failed)?;
        entries.retain(|entry| !entry.file_name().to_string_lossy().starts_with(['.', '_']));
        entries.sort_by_key(|entry| entry.file_name());
        above.push(folder);
        entries.iter().try_for_each(|entry| collect(&entry.path(), above, inputs))?;
        above.pop();
    } else if above.is_empty() {
        inputs.push(Input::spool(&name, File::open(path).map_err(failed)?)?);
    }
    Ok(())
}

fn peek(mut stream: Stream) -> io::Result<(Vec<u8>, Stream)> {
    let mut magic = Vec::new();
    stream.by_ref().take(8).read_to_end(&mut magic)?;
    Ok((magic.clone(), Box::new(Cursor::new(magic).chain(stream))))
}

struct Counted {
    stream: Stream,
    count: Arc<AtomicU64>,
}

impl Read for Counted {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.stream.read(buffer)?;
        self.count.fetch_add(count as u64, Ordering::Relaxed);
        Ok(count)
    }
}
