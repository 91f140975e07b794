//! The deletion vectors that a change needs. A data file has at most one, so new deletes are merged with its old ones.

use std::collections::HashMap;

use bytes::Bytes;
use itertools::Itertools;
use rayon::prelude::*;
use roaring::RoaringBitmap;

use crate::cache::{FileId, Part};
use crate::file::{deletes, vector};
use crate::{Change, Entry, Error, Files, Lake, Result, Table, checksummed};

/// Puts vectors in the place of the deletes that `change` adds, and gives their files.
///
/// A change that keeps the rows also replaces the position-delete files from before the table's upgrade.
pub(crate) fn merge_deletes(
    lake: &Lake,
    table: &Table,
    current: &Files,
    change: &mut Change,
) -> Result<Vec<(String, Bytes)>> {
    let added = change.add.extract_if(.., |entry| !entry.is_data()).collect_vec();
    let mut added: HashMap<_, Vec<&Entry>> = added.iter().into_group_map_by(|entry| entry.target().unwrap_or_default());

    let staying = current.data.iter().filter(|file| !change.remove.contains(file.data.path()));
    let files =
        staying.map(|file| (&*file.data, &file.deletes[..])).chain(change.add.iter().map(|file| (file, &[][..])));
    let mut merges = Vec::new();
    for (data, old) in files {
        let new = added.remove(data.path()).unwrap_or_default();
        if !new.is_empty() || change.same_rows && old.iter().any(|deletes| !deletes.is_vector()) {
            merges.push((data, old.iter().map(|deletes| &**deletes).chain(new).collect_vec()));
        }
    }
    if let Some(gone) = added.into_keys().next() {
        return Err(Error::Conflict(format!("another writer removed {gone} from {}", table.name)));
    }

    let merge = |(data, parts): &(&Entry, Vec<&Entry>)| merged(lake, table, data, parts);
    let vectors = lake.store.overlap(|| merges.par_iter().map(merge).collect::<Result<Vec<_>>>())?;
    let files = vectors.iter().map(|(vector, content)| (vector.path().to_owned(), content.clone())).collect();
    change.add.extend(vectors.into_iter().map(|(vector, _)| vector));
    Ok(files)
}

/// The old vector is mostly in the cache, where the new one goes too.
fn merged(lake: &Lake, table: &Table, data: &Entry, parts: &[&Entry]) -> Result<(Entry, Bytes)> {
    let (mut rows, of_data) = (RoaringBitmap::new(), Part::Deleted(FileId::of(data.path())));
    for part in parts {
        match lake.cache.get::<RoaringBitmap>(FileId::of(part.path()), of_data) {
            Some(known) => rows |= &*known,
            None => rows |= deletes::read(&lake.store, part, data)?,
        }
    }
    let name = |content: &[u8]| checksummed::path(&table.path("data/deletes-"), "puffin", content);
    let (vector, content) = vector::encode(data, &rows, name)?;
    lake.cache.put(FileId::of(vector.path()), of_data, rows, content.len());
    Ok((vector, content))
}
