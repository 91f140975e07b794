//! The keys of a snapshot's bad records. The source has those rows, so their keys must not be taken for extra ones.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use itertools::Itertools;
use serde_json::value::RawValue;
use ziplake_formats::{Format, Input, Options, Reject, Target};
use ziplake_history::Keys;
use ziplake_history::event::EARLIEST;
use ziplake_lake::Result;

/// A bad row of an Arrow batch is kept as JSON. This decodes it again with only its key's columns, and leaves out the
/// rows whose keys are bad too.
pub(super) fn unreadable_keys(rejects: &[Reject], options: &Options, target: &Target) -> Result<Vec<Keys>> {
    if rejects.is_empty() {
        return Ok(Vec::new());
    }
    let columns = target.key.iter().map(|&column| target.fields[column].name()).collect_vec();
    let aliases = target.aliases.iter().filter(|(_, column)| columns.contains(column)).map(|(alias, _)| alias);
    let names = columns.iter().copied().chain(aliases).map(|name| name.to_lowercase()).collect_vec();
    let key_alone = |reject: &Reject| {
        let mut row: BTreeMap<String, &RawValue> = serde_json::from_str(&reject.record).ok()?;
        row.retain(|name, _| names.contains(&name.to_lowercase()));
        serde_json::to_string(&row).ok()
    };
    let input = Input::bytes("the keys of bad records", rejects.iter().filter_map(key_alone).join("\n"));
    let options = Options {
        format: Some(Format::Jsonl),
        at: Some(EARLIEST),
        earliest: None,
        needs_position: false,
        ..options.clone()
    };
    let mut batches = Vec::new();
    let decoded = ziplake_formats::decode(&[input], &options, target, &mut |decoded| {
        batches.push(decoded.events);
        ControlFlow::Continue(())
    });
    // The rows are bad records either way, and must not stop the comparison.
    if let Err(error) = decoded {
        tracing::debug!(%error, "the keys of some bad records stay unknown");
    }
    Ok(batches.iter().map(|events| Keys::of(events, &target.key)).try_collect()?)
}
