//! Finds a position in the binlog of the server that answers now, with exactly the GTIDs that lie before it there.
//!
//! The server could skip transactions by their GTIDs itself. But then its offsets would not tell what has been read,
//! and MariaDB would pass over a gap in silence. So we find the file by the lists of GTIDs that head the files, and
//! the offset by reading that file.

use std::time::Duration;

use super::stream::Stream;
use crate::Result;
use crate::mysql::gtid::GtidSet;
use crate::mysql::lost::Lost;
use crate::mysql::position::{Mark, Place, Position};
use crate::mysql::server::Server;

const FIRST_OFFSET: u64 = 4;
const COMMIT_POLL: Duration = Duration::from_millis(20);
const COMMIT_POLLS: u32 = 100;

pub(super) type Found<T> = Result<std::result::Result<T, Lost>>;

/// On another server, it is the place before the first transaction that `position` lacks.
pub(super) fn locate(server: &Server, position: &Position) -> Found<Position> {
    let mut connection = server.connect()?;
    let files = server.files(&mut connection)?;
    server.close(connection)?;
    if position.server != server.settings.identity {
        return match check_logged(server, position)? {
            Ok(()) => by_gtids(server, position.gtids.as_ref().unwrap_or(&GtidSet::default()), &files),
            Err(lost) => Ok(Err(lost)),
        };
    }
    let mark = &position.mark;
    if files.first().is_some_and(|first| first.place.0 > mark.place.0) {
        return Ok(Err(Lost::Purged(mark.to_string())));
    }
    if !files.iter().any(|end| end.file == mark.file && end.place >= mark.place) {
        return Ok(Err(Lost::Reset(mark.file.clone())));
    }
    // What MySQL calls its end has the transactions that are logged, but its GTIDs only those that have committed.
    let is_exact = position.gtids.is_some() && (server.settings.is_mariadb || mark.begun.is_some());
    if is_exact || !server.settings.has_gtids {
        return Ok(Ok(server.position(mark.clone(), position.gtids.clone())));
    }
    match open_file(server, mark)? {
        Ok(stream) => read_to(stream, mark.place).map(Ok),
        Err(lost) => Ok(Err(lost)),
    }
}

/// The end of the binlog. Where it can, it spares `locate` a read of the last file.
pub(super) fn end(server: &Server) -> Found<Position> {
    let mut connection = server.connect()?;
    let first = server.end(&mut connection)?;
    if server.settings.is_mariadb || first.gtids.is_none() {
        return server.close(connection).map(|()| Ok(first));
    }
    // Once the transactions under way have committed, the server's GTIDs have all before `first`, and none after
    // `second`. Those that they lack are read between the two.
    let committing = server.committing_gtids(&mut connection)?;
    for _ in 0..COMMIT_POLLS {
        let second = server.end(&mut connection)?;
        if second.gtids.as_ref().is_some_and(|committed| committed.includes(&committing)) {
            server.close(connection)?;
            return match Stream::open(server, Position { gtids: second.gtids, ..first }, None)? {
                Ok(stream) => read_to(stream, second.mark.place).map(Ok),
                Err(lost) => Ok(Err(lost)),
            };
        }
        server.pause(COMMIT_POLL)?;
    }
    server.close(connection).map(|()| Ok(first))
}

/// Whether the server has every transaction before a position that is another server's.
pub(super) fn check_logged(server: &Server, position: &Position) -> Found<()> {
    let now = server.settings.identity.clone();
    // Any server at all would match an empty set.
    let Some(read) = position.gtids.as_ref().filter(|gtids| !gtids.is_empty() && server.settings.has_gtids) else {
        return Ok(Err(Lost::NoGtids { now, then: position.server.clone() }));
    };
    let mut connection = server.connect()?;
    let has_all = server.has_executed(&mut connection, read)?;
    server.close(connection)?;
    Ok(if has_all { Ok(()) } else { Err(Lost::Behind { now, read: read.to_string() }) })
}

/// `files` has the end of each file.
fn by_gtids(server: &Server, read: &GtidSet, files: &[Mark]) -> Found<Position> {
    let end = files.last().map(|end| end.place).unwrap_or_default();
    for file in files.iter().rev() {
        match open_file(server, file)? {
            Ok(stream) if !stream.position().gtids.as_ref().is_some_and(|before| read.includes(before)) => {}
            Ok(stream) => return first_unread(server, stream, read, end),
            Err(lost) => return Ok(Err(lost)),
        }
    }
    Ok(Err(Lost::Purged(format!("the GTIDs {read} on"))))
}

/// Goes on until it has passed all that was read, to see that nothing is missing on the way.
fn first_unread(server: &Server, mut stream: Stream, read: &GtidSet, end: Place) -> Found<Position> {
    let (mut first, now) = (None, server.settings.identity.clone());
    loop {
        let before = stream.position().clone();
        let Some(logged) = &before.gtids else {
            return Ok(Err(Lost::NoGtids { now, then: "another identity".to_owned() }));
        };
        if logged.includes(read) {
            return Ok(Ok(first.unwrap_or(before)));
        }
        if before.place() >= end {
            return Ok(Err(Lost::Behind { now, read: read.to_string() }));
        }
        stream.next()?;
        if let Some(gtid) = &stream.decoder.transactions.current.gtid
            && !read.contains(gtid)
        {
            if read.has_gap_before(gtid, logged) {
                return Ok(Err(Lost::Purged(format!("the GTIDs {read} on"))));
            }
            first.get_or_insert(before);
        }
    }
}

/// Stands after the list of GTIDs at the head of the mark's file.
fn open_file<'a>(server: &'a Server<'a>, mark: &Mark) -> Found<Stream<'a>> {
    let start = Mark { place: Place(mark.place.0, FIRST_OFFSET), ..mark.clone() };
    let mut opened = Stream::open(server, server.position(start, Some(GtidSet::default())), None)?;
    while let Ok(stream) = &mut opened
        && !stream.decoder.transactions.boundary.has_passed_list
    {
        stream.next()?;
    }
    Ok(opened)
}

fn read_to(mut stream: Stream, place: Place) -> Result<Position> {
    while stream.position().place() < place {
        stream.next()?;
    }
    Ok(stream.position().clone())
}
