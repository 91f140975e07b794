//! Builds the snapshot that a change makes: its manifests, its manifest list and a truthful summary.

use std::collections::{HashMap, HashSet};

use bytes::Bytes;
use iceberg::TableUpdate;
use iceberg::spec::{
    MAIN_BRANCH, ManifestContentType, Operation, Snapshot, SnapshotReference, SnapshotRetention, Summary,
};
use itertools::Itertools;
use rayon::prelude::*;
use uuid::Uuid;

use crate::entry::EntryId;
use crate::manifest::{Draft, encode_list};
use crate::next_vectors::merge_deletes;
use crate::{Change, Entry, Error, Files, Lake, Result, Table};

/// A commit merges the small manifests of one kind when it finds this many.
const MANIFESTS_TO_MERGE: usize = 8;
/// A manifest with this many entries is merged no further, since removing one file rewrites all of it.
pub(crate) const FULL_MANIFEST: usize = 500;

/// The other 43 bits of a snapshot's id hold the milliseconds up to the year 2248.
const RANDOM_ID_BITS: u32 = 20;

pub(crate) struct NextSnapshot {
    pub updates: [TableUpdate; 2],
    pub files: Vec<(String, Bytes)>,
}

impl NextSnapshot {
    /// `retention` is that of the main branch, which must be said again each time that the branch moves.
    pub fn build(lake: &Lake, table: &Table, mut change: Change, retention: SnapshotRetention) -> Result<NextSnapshot> {
        let metadata = &table.metadata;
        table.check_writable()?;
        let current = lake.files(table)?;
        let mut files = if table.is_v3() { merge_deletes(lake, table, &current, &mut change)? } else { Vec::new() };
        let change = &change;
        let removed = removals(table, &current, change)?;
        let time_ms = (lake.clock.now() / 1000).max(metadata.last_updated_ms());
        let id = new_snapshot_id(table, time_ms);

        let mut rewritten = to_merge(&current);
        let mut drafts: HashMap<_, Draft> = HashMap::new();
        for entry in &change.add {
            let content = if entry.is_data() { ManifestContentType::Data } else { ManifestContentType::Deletes };
            drafts.entry((content, entry.spec_id)).or_default().added.push(entry);
        }
        for (index, (manifest, entries)) in current.manifests.iter().enumerate() {
            if change.fresh_manifests || entries.is_empty() || entries.iter().any(|entry| removed.contains(&entry.id()))
            {
                rewritten.insert(index);
            }
            for entry in entries.iter().filter(|_| rewritten.contains(&index)) {
                let draft = drafts.entry((manifest.content, manifest.partition_spec_id)).or_default();
                if removed.contains(&entry.id()) { &mut draft.removed } else { &mut draft.existing }.push(entry);
            }
        }
        let encoded =
            drafts.par_iter().map(|(&kind, draft)| draft.encode(table, kind, id)).collect::<Result<Vec<_>>>()?;
        let kept = current.manifests.iter().enumerate().filter(|(index, _)| !rewritten.contains(index));
        let manifests = encoded.iter().map(|(manifest, _)| manifest).chain(kept.map(|(_, (manifest, _))| manifest));
        let first_row_id = table.is_v3().then(|| metadata.next_row_id());
        let list = encode_list(
            table,
            (id, metadata.current_snapshot_id(), metadata.next_sequence_number()),
            first_row_id,
            manifests.cloned().collect(),
        )?;

        let snapshot = Snapshot::builder()
            .with_snapshot_id(id)
            .with_parent_snapshot_id(metadata.current_snapshot_id())
            .with_sequence_number(metadata.next_sequence_number())
            .with_timestamp_ms(time_ms)
            .with_manifest_list(list.path.clone())
            .with_schema_id(metadata.current_schema_id())
            .with_summary(summary(&current, &removed, change));
        let snapshot = match first_row_id {
            Some(first) => snapshot.with_row_range(first, list.assigned_row_ids).build(),
            None => snapshot.build(),
        };
        files.push((list.path, list.bytes));
        files.extend(encoded.into_iter().map(|(manifest, bytes)| (manifest.manifest_path, bytes)));

        let reference = SnapshotReference::new(id, retention);
        let point_main = TableUpdate::SetSnapshotRef { ref_name: MAIN_BRANCH.to_owned(), reference };
        Ok(NextSnapshot { updates: [TableUpdate::AddSnapshot { snapshot }, point_main], files })
    }
}

/// A snapshot's id starts with its time, as a UUID of version 7 does. The manifest entries of the files that it adds
/// keep the id, and so the time, after the snapshot has expired.
fn new_snapshot_id(table: &Table, time_ms: i64) -> i64 {
    loop {
        let random = Uuid::new_v4().as_u64_pair().1 % (1 << RANDOM_ID_BITS);
        let id = (time_ms << RANDOM_ID_BITS | random as i64) & i64::MAX;
        if table.metadata.snapshot_by_id(id).is_none() {
            return id;
        }
    }
}

/// In milliseconds, for a snapshot that ziplake made in format version 2 or later.
pub fn time_of_snapshot_id(id: i64) -> i64 {
    id >> RANDOM_ID_BITS
}

/// The files that the change removes, and the deletes that are then about no data file, or are replaced by a vector.
fn removals<'a>(table: &Table, current: &'a Files, change: &Change) -> Result<HashSet<EntryId<'a>>> {
    if change.remove.is_empty() && current.entries().count() == current.data.len() {
        return Ok(HashSet::new());
    }
    let mut removed: HashSet<EntryId> = current.entries().map(|entry| entry.id()).collect();
    let is_live = |path: &str| removed.contains(&(path, None)) || current.entries().any(|entry| entry.path() == path);
    if let Some(gone) = change.remove.iter().find(|path| !is_live(path)) {
        return Err(Error::Conflict(format!("another writer removed {gone} from {}", table.name)));
    }
    let with_new_vector: HashSet<String> =
        change.add.iter().filter(|entry| entry.is_vector()).filter_map(Entry::target).collect();
    for file in current.data.iter().filter(|file| !change.remove.contains(file.data.path())) {
        let deletes = if with_new_vector.contains(file.data.path()) { &[] } else { &file.deletes[..] };
        for entry in deletes.iter().chain([&file.data]).filter(|entry| !change.remove.contains(entry.path())) {
            removed.remove(&entry.id());
        }
    }
    Ok(removed)
}

/// How many manifests the next commit would merge.
pub fn manifests_to_merge(files: &Files) -> usize {
    to_merge(files).len()
}

/// The indices of the manifests to merge: the smallest of each kind, up to one that outweighs all before it, so that
/// an entry is rewritten a logarithmic number of times.
fn to_merge(files: &Files) -> HashSet<usize> {
    let sizes =
        files.manifests.iter().enumerate().map(|(index, (manifest, entries))| {
            ((manifest.content, manifest.partition_spec_id), (entries.len(), index))
        });
    let kinds = sizes.filter(|(_, (size, _))| (1..FULL_MANIFEST).contains(size)).into_group_map();
    let mut chosen = HashSet::new();
    for mut sizes in kinds.into_values().filter(|sizes| sizes.len() >= MANIFESTS_TO_MERGE) {
        sizes.sort_unstable();
        let mut total = 0;
        for (rank, (size, index)) in sizes.into_iter().enumerate() {
            if total >= FULL_MANIFEST || rank >= MANIFESTS_TO_MERGE / 2 && size > total {
                break;
            }
            total += size;
            chosen.insert(index);
        }
    }
    chosen
}

pub(crate) fn summary(current: &Files, removed: &HashSet<EntryId>, change: &Change) -> Summary {
    let added: Vec<&Entry> = change.add.iter().collect();
    let (gone, kept): (Vec<&Entry>, Vec<&Entry>) =
        current.entries().map(|entry| &**entry).partition(|entry| removed.contains(&entry.id()));
    type Measure = fn(&Entry) -> u64;
    let measures: [(&str, &str, Measure); 5] = [
        ("data-files", "deleted", |entry| entry.is_data().into()),
        ("records", "deleted", |entry| if entry.is_data() { entry.rows() } else { 0 }),
        ("delete-files", "removed", |entry| (!entry.is_data()).into()),
        ("position-deletes", "removed", |entry| if entry.is_data() { 0 } else { entry.rows() }),
        ("files-size", "removed", Entry::bytes),
    ];
    let mut properties = change.summary.clone();
    for (what, verb, measure) in measures {
        let [more, less, same] =
            [&added, &gone, &kept].map(|entries| entries.iter().copied().map(measure).sum::<u64>());
        let changes = [("added", more), (verb, less)].into_iter().filter(|&(_, count)| count > 0);
        for (prefix, count) in changes.chain([("total", same + more)]) {
            properties.insert(format!("{prefix}-{what}"), count.to_string());
        }
    }
    properties.insert("total-equality-deletes".to_owned(), "0".to_owned());
    properties.insert("engine-name".to_owned(), "ziplake".to_owned());

    let adds_rows = added.iter().any(|entry| entry.is_data());
    let removes_rows = gone.iter().any(|entry| entry.is_data()) || added.iter().any(|entry| !entry.is_data());
    let operation = match (change.same_rows, adds_rows, removes_rows) {
        (true, ..) => Operation::Replace,
        (false, _, false) => Operation::Append,
        (false, true, true) => Operation::Overwrite,
        (false, false, true) => Operation::Delete,
    };
    Summary { operation, additional_properties: properties }
}
