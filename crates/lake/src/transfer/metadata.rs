//! Writes a table's manifests and metadata for another place.

use std::collections::HashSet;
use std::sync::Arc;

use iceberg::spec::{DataContentType, ManifestContentType, Snapshot, Summary};
use itertools::Itertools;
use serde_json::{Value, json};

use crate::manifest::{Draft, encode_list};
use crate::next_snapshot::{FULL_MANIFEST, summary};
use crate::{Change, Entry, Error, Files, Lake, Result, Table};

/// These would send new files back to the old place.
const PATH_PROPERTIES: [&str; 2] = ["write.data.path", "write.metadata.path"];

/// The same snapshot with these files, which lie in the folder of `table`.
pub(super) fn snapshot(lake: &Lake, table: &Table, old: &Snapshot, entries: Vec<Arc<Entry>>) -> Result<Snapshot> {
    let kind = |entry: &&Entry| match entry.file.content_type() {
        DataContentType::Data => (ManifestContentType::Data, entry.spec_id),
        _ => (ManifestContentType::Deletes, entry.spec_id),
    };
    let (mut manifests, mut files) = (Vec::new(), Vec::new());
    for (kind, alike) in entries.iter().map(Arc::as_ref).into_group_map_by(kind) {
        for some in alike.chunks(FULL_MANIFEST) {
            let draft = Draft { existing: some.to_vec(), ..Draft::default() };
            let (manifest, bytes) = draft.encode(table, kind, old.snapshot_id())?;
            files.push((manifest.manifest_path.clone(), bytes));
            manifests.push(manifest);
        }
    }
    // Each data file has its own first row id by now, so the manifests' are never used.
    let place = (old.snapshot_id(), old.parent_snapshot_id(), old.sequence_number());
    let list = encode_list(table, place, old.first_row_id(), manifests)?;
    files.push((list.path.clone(), list.bytes));
    lake.write_durably(files, &[])?;

    // The delete files have other sizes now.
    let all = Change { add: entries.iter().map(|entry| Entry::clone(entry)).collect(), ..Change::default() };
    let totals = summary(&Files::default(), &HashSet::new(), &all).additional_properties;
    let mut additional_properties = old.summary().additional_properties.clone();
    additional_properties.extend(totals.into_iter().filter(|(name, _)| name.starts_with("total-")));
    Ok(Snapshot::builder()
        .with_snapshot_id(old.snapshot_id())
        .with_parent_snapshot_id(old.parent_snapshot_id())
        .with_sequence_number(old.sequence_number())
        .with_timestamp_ms(old.timestamp_ms())
        .with_manifest_list(list.path)
        .schema_id_opt(old.schema_id())
        .with_summary(Summary { operation: old.summary().operation.clone(), additional_properties })
        .build())
}

/// The table in another folder, with only these of its snapshots, and neither statistics nor older versions.
///
/// The `iceberg` crate has no way to keep sequence numbers but through the JSON.
pub(super) fn at(table: &Table, location: String, snapshots: &[Snapshot]) -> Result<Table> {
    let unwritable = |error: serde_json::Error| Error::damaged(&table.pointer, error);
    let mut json = serde_json::to_value(&*table.metadata).map_err(unwritable)?;
    let moved = |old: &Value| {
        let new = snapshots.iter().find(|new| old["snapshot-id"] == new.snapshot_id())?;
        let mut summary = json!(new.summary().additional_properties);
        summary["operation"] = old["summary"]["operation"].clone();
        let mut moved = old.clone();
        (moved["manifest-list"], moved["summary"]) = (new.manifest_list().into(), summary);
        Some(moved)
    };
    json["snapshots"] = json["snapshots"].as_array().into_iter().flatten().filter_map(moved).collect();
    let became_current = table.metadata.history().last().filter(|_| !snapshots.is_empty());
    json["snapshot-log"] = json!(Vec::from_iter(became_current));
    json["location"] = location.into();

    let mut gone = vec!["metadata-log", "statistics", "partition-statistics"];
    if snapshots.is_empty() {
        gone.extend(["current-snapshot-id", "refs"]);
    }
    for (object, names) in [("", &gone[..]), ("/properties", &PATH_PROPERTIES)] {
        if let Some(Value::Object(members)) = json.pointer_mut(object) {
            members.retain(|name, _| !names.contains(&name.as_str()));
        }
    }
    Ok(Table::unregistered(table.name.clone(), serde_json::from_value(json).map_err(unwritable)?))
}
