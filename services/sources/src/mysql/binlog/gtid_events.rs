//! The events that give a transaction's GTID, and those that list the GTIDs before a file.

use mysql_async::binlog::events::{Event, GtidEvent};
use uuid::Uuid;

use super::cursor::{Cursor, Parsed};
use crate::mysql::gtid::{self, Gtid, GtidSet, MariaDbGtid};

/// A transaction's GTID, unless it is anonymous; and when it committed on the server where it first did.
pub(super) fn mysql(event: &Event) -> Parsed<(Option<Gtid>, Option<i64>)> {
    let read: GtidEvent = event.read_event().map_err(|error| format!("a GTID is damaged: {error}"))?;
    let origin = (Uuid::from_bytes(read.sid()), read.tag().map(|tag| tag.to_string()).unwrap_or_default());
    let time =
        [read.original_commit_timestamp(), read.immediate_commit_timestamp()].into_iter().find(|&time| time != 0);
    Ok(((read.gno() != 0).then(|| Gtid::MySql(origin, read.gno())), time.and_then(|time| time.try_into().ok())))
}

/// A transaction's GTID, and its flags.
pub(super) fn mariadb(event: &Event) -> Parsed<(Gtid, u8)> {
    let mut body = Cursor(event.data());
    let (sequence, domain) = (body.little(8)?, body.little(4)? as u32);
    Ok((Gtid::MariaDb(MariaDbGtid { domain, server: event.header().server_id(), sequence }), body.byte()?))
}

/// The client's own reading of it allocates whatever its counts say.
pub(super) fn mysql_list(mut body: Cursor) -> Parsed<GtidSet> {
    // With tags, the count stands between two bytes that say so.
    let (header, mut set) = (body.little(8)?, GtidSet::default());
    let has_tags = header >> 56 != 0;
    for _ in 0..if has_tags { header << 8 >> 16 } else { header } {
        let server = Uuid::from_slice(body.take(16)?).map_err(|error| error.to_string())?;
        // A length below 128 is stored doubled, in one byte.
        let length = if has_tags { body.byte()? / 2 } else { 0 };
        let origin = (server, gtid::tag(body.take(length.into())?)?);
        for _ in 0..body.little(8)? {
            let (first, after) = (body.little(8)?, body.little(8)?);
            set.add_range(origin.clone(), first..=after.saturating_sub(1));
        }
    }
    Ok(set)
}

/// It has a GTID for each server in each domain, and a domain's latest comes last.
pub(super) fn mariadb_list(mut body: Cursor) -> Parsed<GtidSet> {
    const COUNT_BITS: u64 = (1 << 28) - 1;
    let mut set = GtidSet::default();
    for _ in 0..body.little(4)? & COUNT_BITS {
        let (domain, server, sequence) = (body.little(4)? as u32, body.little(4)? as u32, body.little(8)?);
        set.add(Gtid::MariaDb(MariaDbGtid { domain, server, sequence }));
    }
    Ok(set)
}
