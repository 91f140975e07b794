//! The decoders without a server, for the fuzz target.

use bytes::Bytes;

use super::changes::{Changes, StoredColumn};
use super::columns::align;
use super::pgoutput::{Message, parse};
use crate::database::{Spool, Stamp};
use crate::postgres::client::replicated;
use crate::postgres::copy::CopiedRows;
use crate::postgres::definition::Definition;
use crate::postgres::lsn::Lsn;
use crate::postgres::values::{Builder, Kind, Types};

/// Takes each line of `input` as a message of the log, and as a row of a `COPY` of the last table that was described.
/// It is also tried as a frame of the replication stream, and as a line of a timeline's history.
///
/// Gives the number of rows that came out.
pub fn decode_for_fuzzing(input: &[u8]) -> usize {
    let (mut columns, mut decoded) = (Vec::new(), 0);
    for line in input.split(|&byte| byte == b'\n') {
        drop(replicated(Bytes::copy_from_slice(line)));
        Lsn::end_of_timeline(&String::from_utf8_lossy(line), 1);
        let mut copied = CopiedRows::new(&columns, Stamp { time: 0, position: 0 }, Spool::default());
        decoded += usize::from(copied.push(line).is_ok() && copied.rows > 0 && copied.finish().is_ok());
        match parse(line) {
            Some(Message::Relation { columns: sent, .. }) => {
                drop(align(&sent, &Definition::default(), None));
                // The name stands in for the catalog, which would tell an array.
                let kind = |name: &str, oid, modifier| Kind {
                    is_list: name.ends_with("[]"),
                    ..Types::default().resolve(oid, modifier).0
                };
                columns = sent
                    .into_iter()
                    .map(|sent| (sent.name.clone(), kind(&sent.name, sent.type_oid, sent.modifier)))
                    .collect();
            }
            Some(Message::Change { verb, mut rows, .. }) if rows.fit(verb, columns.len()) && !columns.is_empty() => {
                let stored = |(place, (name, kind)): (usize, &(String, Kind))| StoredColumn {
                    name: name.clone(),
                    place,
                    is_key: place == 0,
                    values: Builder::new(*kind),
                };
                let mut changes = Changes::new(
                    columns.iter().enumerate().map(stored).collect(),
                    Vec::new(),
                    vec![(1, 0)],
                    true,
                    None,
                );
                let events = changes.events_of(verb, &mut rows);
                drop(events.into_iter().flatten().try_for_each(|event| changes.push(event, 0, 0)));
                decoded += changes.finish(None).ok().flatten().map_or(0, |batch| batch.num_rows());
            }
            _ => {}
        }
    }
    decoded
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fuzz_seeds::{check_damaged, seeds};

    #[test]
    fn the_seed_has_an_insert_an_update_and_a_delete() {
        assert_eq!(Vec::from_iter(seeds("pgoutput").iter().map(|(_, seed)| decode_for_fuzzing(seed))), [3]);
    }

    #[test]
    fn damaged_seeds_cause_no_panic() {
        check_damaged("pgoutput", decode_for_fuzzing);
    }
}
