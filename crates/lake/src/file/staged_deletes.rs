//! The deletes of a commit that is being prepared.

use std::sync::Arc;

use roaring::RoaringBitmap;
use uuid::Uuid;

use super::partitioned::data_path;
use super::{deletes, metrics, vector};
use crate::{Entry, Result, Staging};

/// Writes a file that deletes `rows` of `target`. In format version 3 that is left to the commit, which alone knows
/// what else the file's one deletion vector must hold.
pub fn stage_deletes(staging: &Staging, target: &Entry, rows: &RoaringBitmap) -> Result<Entry> {
    if staging.table.is_v3() {
        let path = staging.table.path(&format!("data/deletes-{}.puffin", Uuid::new_v4()));
        let file = vector::describe(path, target, rows.len(), rows.serialized_size() as u64);
        return Ok(Entry { unwritten_deletes: Some(Arc::new(rows.clone())), ..metrics::entry(&file, target.spec_id)? });
    }
    let path = staging.claim(&data_path(staging, target.partition(), "deletes"));
    deletes::write_at(&*staging.lake.store, &staging.table, path, target, rows)
}
