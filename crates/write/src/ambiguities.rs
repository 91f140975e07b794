//! The warnings about what the order of events had to guess, each with a key and the remedy.

use ziplake_history::{Ambiguity, Cases};
use ziplake_table::{Zipper, property};
use ziplake_wording::{operation, option};

const SNAPSHOT: &str = "if rows now differ from the source's, have the connector take a snapshot again";

/// Such as `an event of the key (7), like 2 more,`.
pub(crate) fn which(Cases { count, first_key }: &Cases) -> String {
    match count - 1 {
        0 => format!("an event of the key ({first_key})"),
        more => format!("an event of the key ({first_key}), like {more} more,"),
    }
}

pub(crate) fn warning(zipper: &Zipper, ambiguity: Ambiguity, cases: &Cases) -> String {
    let (which, table) = (which(cases), zipper.name().to_string());
    match ambiguity {
        Ambiguity::Restart => format!(
            "{which} has a later time but a lower position than the one before it, and was taken to be the later: the \
             positions seem to have started again, as after a restore or a failover. Changes that the source lost then \
             stay until the connector takes a snapshot again. If the events only arrived out of order, {} follows the \
             positions",
            operation("rebuild", Some(&table), &[("order", "position")])
        ),
        Ambiguity::StepBack => format!(
            "{which} has a higher position than the one before it, but a time that is earlier by more than {}, and was \
             taken to be the later. If it is from before the positions started again, ingest the files in their order \
             with {replace}",
            property::SKEW,
            replace = option("replace")
        ),
        Ambiguity::LateSnapshot => format!(
            "{which} is a snapshot row that arrived after changes of its key, and was taken to be the \
             earlier; {SNAPSHOT}"
        ),
        Ambiguity::Replay => format!(
            "{which} has no position, equals one with the same time, and was taken for a replay, though it may be a \
             change back; {SNAPSHOT}"
        ),
        Ambiguity::SharedKeyKept => format!(
            "{which} deletes a key in the transaction that inserted a second row under it, and was applied to the \
             first row, as when an update shifts keys. If the first row's own delete or truncate was missed, the key \
             wrongly stays current until a dump, ingested with {dump}, ends it",
            dump = option("dump")
        ),
        Ambiguity::SharedKeyEnded => format!(
            "{which} deletes a key in the transaction that inserted a second row under it, and ended the key, as the \
             first row's own delete or truncate seems to have been missed; {SNAPSHOT}"
        ),
        Ambiguity::UnknownShard => format!(
            "one shard was truncated, and the row of the key ({}) was spared, as its shard is not known ({} in all); \
             a dump of all shards, ingested with {dump}, ends the rows that are gone",
            cases.first_key,
            cases.count,
            dump = option("dump")
        ),
    }
}
