//! The keys that a table no longer takes. Only their keyed hashes are stored, and the hash key is outside the table's
//! folder, so that a reader of the table cannot find them by trying every number.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use iceberg::TableUpdate;
use itertools::Itertools;
use ziplake_formats::{HashKey, Reject, StoredReject, hash_keys};
use ziplake_lake::{Change, Error, FileId, Lake, Part, Result, Staging, Table, checksummed};
use ziplake_table::{ERASE_FOLDER, Zipper, property};

use crate::hash_key::hash_key;
use crate::layout;
use crate::rejects::key_with_aliases;

pub(crate) struct Bar {
    key: HashKey,
    /// Sorted.
    hashes: Vec<u128>,
}

impl Bar {
    /// None if the table has no barred key.
    pub fn of(lake: &Lake, zipper: &Zipper) -> Result<Option<Arc<Bar>>> {
        let Some(file) = zipper.log.text(property::BARRED_FILE) else { return Ok(None) };
        let id = FileId::of(&zipper.log.path(file));
        if let Some(bar) = lake.cache.get(id, Part::Bar) {
            return Ok(Some(bar));
        }
        let bar = Bar { key: hash_key(lake, Some(zipper))?, hashes: stored_hashes(lake, &zipper.log)? };
        let bytes = size_of_val(&bar.hashes[..]);
        Ok(Some(lake.cache.put(id, Part::Bar, bar, bytes)))
    }

    /// For each row of the key's columns.
    fn holds(&self, key_columns: &[ArrayRef]) -> Result<impl Iterator<Item = bool>> {
        let is_barred = |hash: Option<u128>| hash.is_some_and(|hash| self.hashes.binary_search(&hash).is_ok());
        Ok(hash_keys(&self.key, key_columns).map_err(Error::Invalid)?.into_iter().map(is_barred))
    }

    /// `rows` starts with the source's columns.
    pub fn filter(&self, zipper: &Zipper, rows: &RecordBatch) -> Result<RecordBatch> {
        let key_columns = rows.project(&zipper.rules.key)?;
        let is_kept: BooleanArray = self.holds(key_columns.columns())?.map(|is_barred| Some(!is_barred)).collect();
        Ok(filter_record_batch(rows, &is_kept)?)
    }

    /// Whether a bad record has only rows of barred keys, as far as its keys can be read.
    pub fn holds_reject(&self, zipper: &Zipper, reject: &Reject) -> bool {
        let stored = StoredReject { record: Some(&reject.record), reason: "", context: Some(&reject.context) };
        let keys = stored.keys(&key_with_aliases(zipper), zipper.rules.timezone);
        keys.is_some_and(|keys| self.holds(&keys).is_ok_and(|mut rows| rows.all(|is_barred| is_barred)))
    }
}

/// The rows without those of barred keys.
pub(crate) fn without_barred(bar: Option<&Bar>, zipper: &Zipper, rows: &RecordBatch) -> Result<RecordBatch> {
    bar.map_or_else(|| Ok(rows.clone()), |bar| bar.filter(zipper, rows))
}

pub(crate) fn warning(events: usize) -> String {
    format!("events of barred keys were left out: {events}")
}

fn stored_hashes(lake: &Lake, log: &Table) -> Result<Vec<u128>> {
    let Some(file) = log.text(property::BARRED_FILE) else { return Ok(Vec::new()) };
    let bytes = checksummed::read(&*lake.store, &log.path(file))?;
    Ok(bytes.as_chunks().0.iter().map(|hash| u128::from_be_bytes(*hash)).collect())
}

/// Keys that are to be barred, or let in again.
pub(crate) struct Barring(Bar);

impl Barring {
    pub fn new(lake: &Lake, zipper: &Zipper, key_columns: &[ArrayRef]) -> Result<Barring> {
        let key = hash_key(lake, Some(zipper))?;
        let hashes = hash_keys(&key, key_columns).map_err(Error::Invalid)?.into_iter().flatten().sorted().dedup();
        Ok(Barring(Bar { key, hashes: hashes.collect() }))
    }

    pub fn add_to(&self, staging: &Staging, log: &Table) -> Result<Change> {
        let hashes = stored_hashes(&staging.lake, log)?.into_iter().merge(self.0.hashes.iter().copied()).dedup();
        self.change(staging, log, hashes.collect())
    }

    pub fn remove_from(&self, staging: &Staging, log: &Table) -> Result<Change> {
        let mut hashes = stored_hashes(&staging.lake, log)?;
        hashes.retain(|hash| self.0.hashes.binary_search(hash).is_err());
        self.change(staging, log, hashes)
    }

    fn change(&self, staging: &Staging, log: &Table, hashes: Vec<u128>) -> Result<Change> {
        // Keys were only added, or only removed.
        if hashes.len() == log.property(property::BARRED_KEYS)?.unwrap_or(0) {
            return Ok(Change::default());
        }
        if hashes.is_empty() {
            let removals = [property::BARRED_FILE, property::BARRED_KEYS].map(str::to_owned).into();
            return Ok(Change { updates: vec![TableUpdate::RemoveProperties { removals }], ..Change::default() });
        }
        let bytes = hashes.iter().flat_map(|hash| hash.to_be_bytes()).collect_vec();
        let path = checksummed::path(&log.path(&format!("{ERASE_FOLDER}/barred-")), "bin", &bytes);
        let file = path[log.path("").len()..].to_owned();
        staging.lake.store.write(vec![(staging.claim(&file), bytes.into())])?;
        let properties = [
            (property::BARRED_FILE, file),
            (property::BARRED_KEYS, hashes.len().to_string()),
            (property::HASH_KEY, self.0.key.fingerprint()),
            // A release that does not know the bar would take the keys.
            (property::FORMAT, property::MASKING_FORMAT.to_string()),
        ];
        let properties = properties.map(|(name, value)| (name.to_owned(), value)).into();
        Ok(Change { properties, updates: layout::raise_format(log)?, ..Change::default() })
    }
}
