//! A dump ends every key that it lacks, and a file that was cut off looks like any other. So the keys that a dump would
//! end are counted before it commits.

use arrow::array::RecordBatch;
use twox_hash::XxHash3_64;
use ziplake_history::{Keys, OnDelete};
use ziplake_lake::{Error, Result};
use ziplake_table::{Reader, View, Zipper, max_deleted, property};
use ziplake_wording::{operation, option};

use crate::live_rows::scan_live_rows;

/// Beyond this many keys, a sample of at least half as many stands for all. It takes 16 MiB.
const MOST_KEYS: usize = 1 << 21;
/// Without a limit, a dump gets a warning if it ends half of at least this many keys.
const FEWEST_KEYS_TO_WARN: u64 = 100;

pub(crate) struct DumpGuard<'a> {
    zipper: &'a Zipper,
    at: i64,
    /// The hashes of those of the dump's keys that are in the sample.
    hashes: Vec<u64>,
    /// A key is in the sample if its hash starts with this many zero bits.
    halvings: u32,
}

impl<'a> DumpGuard<'a> {
    /// `at` is the time of the dump.
    pub fn new(zipper: &'a Zipper, at: i64) -> DumpGuard<'a> {
        DumpGuard { zipper, at, hashes: Vec::new(), halvings: 0 }
    }

    pub fn push(&mut self, events: &RecordBatch) -> Result<()> {
        let keys = Keys::of(events, &self.zipper.rules.key)?;
        self.hashes.extend(sampled(&keys, self.halvings));
        if self.hashes.len() > MOST_KEYS {
            self.hashes.sort_unstable();
            self.hashes.dedup();
            if self.hashes.len() > MOST_KEYS / 2 {
                self.halvings += 1;
                self.hashes.retain(|hash| hash.leading_zeros() >= self.halvings);
            }
        }
        Ok(())
    }

    /// Refuses a dump that ends more keys than the table allows, and warns of one that ends suspiciously many.
    pub fn check(mut self, reader: &Reader) -> Result<Option<String>> {
        if self.zipper.rules.on_delete == OnDelete::Ignore {
            return Ok(None);
        }
        let (limit, (ended, live)) = (max_deleted(self.zipper)?, self.count(reader)?);
        let about = if self.halvings > 0 { "about " } else { "" };
        let loss = format!("{about}{ended} of the {about}{live} keys of {}", self.zipper.name());
        match limit {
            Some(limit) if ended as f64 > limit * live as f64 => Err(Error::Invalid(format!(
                "the dump would delete {loss}, more than {} allows. If the file is whole, raise the limit: {}",
                property::MAX_DELETED,
                self.set_limit("100%")
            ))),
            None if live >= FEWEST_KEYS_TO_WARN && 2 * ended >= live => Ok(Some(format!(
                "the dump deletes {loss}. If the file was cut off, undo that by ingesting the whole file with the same \
                 {at}. To refuse such dumps, run {}",
                self.set_limit("20%"),
                at = option("at")
            ))),
            _ => Ok(None),
        }
    }

    fn set_limit(&self, share: &str) -> String {
        operation(
            "alter",
            Some(&self.zipper.name().to_string()),
            &[("set", &format!("{}={share}", property::MAX_DELETED))],
        )
    }

    /// How many of the keys that are live at the dump's time it lacks, and how many are live.
    fn count(&mut self, reader: &Reader) -> Result<(u64, u64)> {
        self.hashes.sort_unstable();
        // A later state may have gained columns, so their places are taken from the view.
        let view = View::of(reader, self.zipper.clone())?.refresh_with_unflushed()?;
        let rules = &view.zipper().rules;
        let (mut ended, mut live) = (0, 0);
        scan_live_rows(&view, rules.instant(self.at), &rules.key, |rows| {
            for hash in sampled(&Keys::encode(rows.columns())?, self.halvings) {
                live += 1;
                ended += u64::from(self.hashes.binary_search(&hash).is_err());
            }
            Ok(())
        })?;
        Ok((ended << self.halvings, live << self.halvings))
    }
}

fn sampled(keys: &Keys, halvings: u32) -> impl Iterator<Item = u64> {
    keys.iter().map(XxHash3_64::oneshot).filter(move |hash| hash.leading_zeros() >= halvings)
}
