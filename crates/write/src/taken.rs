//! The digests of the files that a log has taken.
//!
//! They commit with the events, as properties of the log, and so outlive its snapshots. Only the latest few stand
//! there in full; the rest are in one file that a property names, so that `metadata.json` does not grow.

use std::collections::HashSet;

use itertools::Itertools;
use twox_hash::XxHash3_128;
use uuid::Uuid;
use ziplake_formats::Options;
use ziplake_lake::{Error, Lake, Result, Staging, Table};
use ziplake_table::{property, reachable};

use crate::layout::Properties;

const RECENT: &str = "ziplake.state.taken";
const MOST_RECENT: usize = 32;

/// Stands for a file's bytes together with the options that give them their meaning.
pub(crate) fn digest(content: u128, options: &Options) -> u128 {
    let at = options.at.map_or(String::new(), |at| at.to_string());
    let mut text = format!("{content:032x}/{at}/{}", options.source_table.as_deref().unwrap_or_default());
    // A table of a namespace gets the same events whichever others are left out.
    if !options.separate_tables {
        options.excluded_tables.iter().for_each(|excluded| text += &format!("/{excluded}"));
    }
    XxHash3_128::oneshot(text.as_bytes())
}

fn recent(log: &Table) -> impl Iterator<Item = u128> {
    property::list(log.text(RECENT)).filter_map(|digest| u128::from_str_radix(digest, 16).ok())
}

pub(crate) fn all(lake: &Lake, log: &Table) -> Result<HashSet<u128>> {
    let older = reachable::taken_file(log).map(|path| lake.store.read(&path)).transpose();
    let older = match older {
        // Taking a file twice does no harm, so a lost list must not stop ingest.
        Err(error @ Error::Missing(_)) => {
            tracing::warn!(%error, "the list of files that were ingested long ago is missing, so those files will \
                 not be skipped if given again");
            None
        }
        older => older?,
    };
    Ok(older
        .iter()
        .flat_map(|bytes| bytes.as_chunks().0)
        .map(|digest| u128::from_be_bytes(*digest))
        .chain(recent(log))
        .collect())
}

/// The properties that add `digests` to those of `log`.
pub(crate) fn add(staging: &Staging, log: &Table, digests: &[u128]) -> Result<Properties> {
    let recent = recent(log).chain(digests.iter().copied()).unique().collect_vec();
    if recent.len() <= MOST_RECENT {
        return Ok([(RECENT.to_owned(), recent.iter().map(|digest| format!("{digest:032x}")).join(","))].into());
    }
    let all = all(&staging.lake, log)?.into_iter().chain(recent).sorted().dedup();
    let relative = format!("_taken/{}.bin", Uuid::new_v4());
    staging.lake.store.write(vec![(staging.claim(&relative), all.flat_map(u128::to_be_bytes).collect())])?;
    Ok([(RECENT.to_owned(), String::new()), (property::TAKEN_FILE.to_owned(), relative)].into())
}
