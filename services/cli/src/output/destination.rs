//! Where a result's bytes go: standard output, or a file that appears only once it is whole.

use std::fs::{self, File, Permissions};
use std::io::{self, IsTerminal, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tempfile::TempPath;

use crate::failure::{Failure, Result};
use crate::signals;

pub struct Destination {
    place: String,
    writer: Box<dyn Write>,
    terminal: bool,
    /// The reader has closed its end of the pipe, as `head` does. That is no failure.
    closed: bool,
    /// The file being written, which goes when this is dropped, and the name that it gets when whole.
    draft: Option<(TempPath, PathBuf)>,
}

impl Destination {
    pub fn stdout() -> Destination {
        Destination::new("standard output".into(), io::stdout(), None)
    }

    pub fn file(path: &Path) -> Result<Destination> {
        let place = path.display().to_string();
        let (file, draft) = open(path).map_err(|source| Failure::Write { place: place.clone(), source })?;
        if let Some((draft, _)) = &draft {
            signals::remove_on_signal(draft.to_path_buf())?;
        }
        Ok(Destination::new(place, file, draft))
    }

    fn new(place: String, writer: impl Write + IsTerminal + 'static, draft: Option<(TempPath, PathBuf)>) -> Self {
        Destination { place, terminal: writer.is_terminal(), writer: Box::new(writer), closed: false, draft }
    }

    pub fn is_terminal(&self) -> bool {
        self.terminal
    }

    pub fn is_closed(&self) -> bool {
        self.closed
    }

    /// Unbuffered: callers hand over whole batches.
    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        if self.closed {
            return Ok(());
        }
        match self.writer.write_all(bytes).and_then(|()| self.writer.flush()) {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => self.closed = true,
            written => written.map_err(|source| Failure::Write { place: self.place.clone(), source })?,
        }
        Ok(())
    }

    pub fn finish(self) -> Result<()> {
        let Some((draft, path)) = self.draft else { return Ok(()) };
        draft.persist(path).map_err(|failed| Failure::Write { place: self.place, source: failed.error })
    }
}

fn open(path: &Path) -> io::Result<(File, Option<(TempPath, PathBuf)>)> {
    let existing = fs::metadata(path).ok();
    // A pipe or a device is written to, never replaced. /dev/stdout may lead to a file that the shell holds open.
    if existing.as_ref().is_some_and(|found| !found.is_file() || path.starts_with("/dev/fd") || path == "/dev/stdout") {
        return Ok((File::options().append(true).open(path)?, None));
    }
    let path = if existing.is_some() { fs::canonicalize(path)? } else { std::path::absolute(path)? };
    let folder = path.parent().unwrap_or(&path);
    let permissions = existing.map_or(Permissions::from_mode(0o666), |found| found.permissions());
    let draft = tempfile::Builder::new().prefix(".ziplake-").permissions(permissions).tempfile_in(folder);
    // The error would name the draft, which the user knows nothing of.
    let (file, draft) = draft.map_err(|error| io::Error::from(error.kind())).map_err(name_the_folder)?.into_parts();
    Ok((file, Some((draft, path))))
}

fn name_the_folder(error: io::Error) -> io::Error {
    if error.kind() == io::ErrorKind::NotFound { io::Error::other("its folder does not exist") } else { error }
}
