//! The decoders on any bytes, for the fuzz target `binlog`.

use std::collections::HashMap;

use mysql_async::binlog::BinlogVersion;
use mysql_async::binlog::events::{BinlogEventHeader, Event, FormatDescriptionEvent};
use ziplake_engine::source::{LoggedChange, Op};

use super::boundary::Boundary;
use super::cursor::Cursor;
use super::decoder::{Decoder, FORMAT_DESCRIPTION};
use super::item::Item;
use super::json;
use super::rows::Change;
use crate::mysql::batch::batch;
use crate::mysql::flavor::Flavor;
use crate::mysql::gtid::GtidSet;
use crate::mysql::option_file::password_in;
use crate::mysql::position::Position;
use crate::mysql::schema::Schema;
use crate::mysql::statement::{self, Statement};
use crate::mysql::url::DatabaseUrl;

const MAGIC: &[u8] = b"\xfebin";
/// Those of the seeds, besides utf8mb4.
const COLLATIONS: [(u64, &str); 7] =
    [(3, "dec8"), (8, "latin1"), (28, "gbk"), (33, "utf8mb3"), (54, "utf16"), (60, "utf32"), (63, "binary")];

/// Takes a binlog file without checksums. Anything else is tried as a statement, a set of GTIDs, a JSON value, an
/// option file and a URL.
///
/// Panics where a set of GTIDs does not read back from its text. Gives the number of changes that were decoded.
pub fn binlog(data: &[u8]) -> usize {
    let schema = Schema::new("shop", &[], false);
    if let Some(events) = data.strip_prefix(MAGIC) {
        return decode(Cursor(events), &schema);
    }
    let text = String::from_utf8_lossy(data);
    for escapes in [false, true] {
        Item::of(Statement::read(&text, "shop", escapes), &schema);
    }
    statement::cascading_parents(&text, "shop");
    text.parse().iter().for_each(reads_back);
    drop((GtidSet::default().is_within_state(&text), password_in(&text), DatabaseUrl::parse(&text)));
    usize::from(json::text(data).is_ok())
}

fn decode(mut events: Cursor, schema: &Schema) -> usize {
    let mut charsets = HashMap::from_iter((0..512).map(|number| (number, "utf8mb4".to_owned())));
    charsets.extend(COLLATIONS.map(|(number, name)| (number, name.to_owned())));
    let flavor = Flavor { is_mariadb: events.0.windows(7).take(80).any(|name| name == b"MariaDB"), charsets };
    let start = Boundary::new(Position::default(), GtidSet::default());
    let mut decoder = Decoder::new(&flavor, Some(schema), start);
    let (format, mut changes) = (FormatDescriptionEvent::new(BinlogVersion::Version4), 0);
    while let Some(bytes) = next_event(&mut events) {
        // The client reads this one itself, before we see it.
        if bytes[4] == FORMAT_DESCRIPTION {
            continue;
        }
        // Going on after a fault reaches more of the code.
        drop(Event::read(&format, bytes).map(|event| decoder.take(&event)));
        for item in decoder.transactions.ready.drain(..) {
            let Item::Rows(rows) = item else { continue };
            drop(rows.changes(|change| {
                let (Change::Inserted(row) | Change::Updated { after: row, .. } | Change::Deleted(row)) = change;
                let columns = Vec::from_iter(rows.shape().columns.iter().cloned().enumerate());
                changes += batch(&columns, &[0], &[(LoggedChange::new(Op::Upsert, 0, 0), row)])?.num_rows();
                Ok(())
            }));
        }
    }
    decoder.transactions.boundary.position().gtids.iter().for_each(reads_back);
    changes
}

/// As the protocol's packets frame them.
fn next_event<'a>(events: &mut Cursor<'a>) -> Option<&'a [u8]> {
    let size = Cursor(events.0.get(9..)?).little(4).ok()? as usize;
    events.take(size).ok().filter(|_| size >= BinlogEventHeader::LEN)
}

fn reads_back(set: &GtidSet) {
    assert_eq!(set.to_string().parse().as_ref(), Ok(set));
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fuzz_seeds::{check_damaged, seeds};

    #[test]
    fn the_seeds_are_decoded_past_their_excluded_columns() {
        let changes = HashMap::<_, _>::from_iter(seeds("binlog").into_iter().map(|(name, seed)| (name, binlog(&seed))));
        assert_eq!([changes["mariadb"], changes["mysql"], changes["json"]], [8, 8, 1]);
    }

    #[test]
    fn damaged_seeds_cause_no_panic() {
        check_damaged("binlog", binlog);
    }
}
