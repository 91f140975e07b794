//! Manifests and manifest lists: writing them, and reading them through the cache.

mod avro;
pub mod read;

use std::sync::Arc;

use bytes::Bytes;
use iceberg::io::FileIO;
use iceberg::spec::{
    ManifestContentType, ManifestFile, ManifestListWriter, ManifestWriterBuilder, UNASSIGNED_SEQUENCE_NUMBER,
};

use crate::cache::{Cache, FileId, Part};
use crate::entry::Entries;
use crate::runtime::block_on;
use crate::store::Store;
use crate::{Entry, Error, Result, Table, checksummed};

pub(crate) fn load_list(store: &dyn Store, cache: &Cache, path: &str) -> Result<Arc<Vec<ManifestFile>>> {
    if let Some(list) = cache.get(FileId::of(path), Part::Manifest) {
        return Ok(list);
    }
    let list = read::list(&checksummed::read(store, path)?).map_err(|cause| Error::damaged(path, cause))?;
    let bytes = list.iter().map(|manifest| 512 + manifest.manifest_path.len()).sum();
    Ok(cache.put(FileId::of(path), Part::Manifest, list, bytes))
}

/// A manifest in the cache. Its entries inherit row ids from the list, and two lists may give it different ones.
struct Cached {
    first_row_id: Option<u64>,
    entries: Entries,
}

/// The live entries of a manifest of `table`.
pub(crate) fn load(store: &dyn Store, cache: &Cache, table: &Table, manifest: &ManifestFile) -> Result<Entries> {
    if !manifest.has_added_files() && !manifest.has_existing_files() {
        return Ok(Arc::new([]));
    }
    let path = &manifest.manifest_path;
    let cached = cache.get::<Cached>(FileId::of(path), Part::Manifest);
    if let Some(cached) = cached.filter(|cached| cached.first_row_id == manifest.first_row_id) {
        return Ok(cached.entries.clone());
    }
    let live = read::entries(&checksummed::read(store, path)?, manifest, table);
    let entries: Entries = live.map_err(|cause| Error::damaged(path, cause))?.into_iter().map(Arc::new).collect();
    // An entry has counts and bounds for each column.
    let bytes = entries.iter().map(|entry| 1024 + 400 * entry.file.value_counts().len()).sum();
    let cached = Cached { first_row_id: manifest.first_row_id, entries: entries.clone() };
    cache.put(FileId::of(path), Part::Manifest, cached, bytes);
    Ok(entries)
}

/// The entries of a manifest to come, all of one content and one partition spec.
#[derive(Default)]
pub(crate) struct Draft<'a> {
    pub added: Vec<&'a Entry>,
    pub existing: Vec<&'a Entry>,
    pub removed: Vec<&'a Entry>,
}

impl Draft<'_> {
    pub fn encode(
        &self,
        table: &Table,
        (content, spec_id): (ManifestContentType, i32),
        snapshot_id: i64,
    ) -> Result<(ManifestFile, Bytes)> {
        let metadata = &table.metadata;
        let spec = metadata.partition_spec_by_id(spec_id);
        let spec = spec.ok_or_else(|| Error::Corrupt(format!("{} has no partition spec {spec_id}", table.name)))?;
        let (memory, start) = (FileIO::new_with_memory(), table.path("metadata/manifest-"));
        let schema = metadata.current_schema().clone();
        let builder =
            ManifestWriterBuilder::new(memory.new_output(&start)?, Some(snapshot_id), schema, (**spec).clone());
        let mut writer = match (content, table.is_v3()) {
            (ManifestContentType::Data, false) => builder.build_v2_data(),
            (ManifestContentType::Data, true) => builder.build_v3_data(),
            (ManifestContentType::Deletes, false) => builder.build_v2_deletes(),
            (ManifestContentType::Deletes, true) => builder.build_v3_deletes(),
        };
        for entry in &self.added {
            writer.add_file(entry.file.clone(), entry.sequence.unwrap_or(UNASSIGNED_SEQUENCE_NUMBER))?;
        }
        for entry in &self.existing {
            let sequence = entry.sequence.unwrap_or_default();
            writer.add_existing_file(entry.file.clone(), entry.snapshot_id, sequence, entry.file_sequence)?;
        }
        for entry in &self.removed {
            // Despite its name, this adds an entry with the status DELETED.
            writer.add_delete_file(entry.file.clone(), entry.sequence.unwrap_or_default(), entry.file_sequence)?;
        }
        block_on(async {
            let (file, bytes) = (writer.write_manifest_file().await?, memory.new_input(&start)?.read().await?);
            Ok((ManifestFile { manifest_path: checksummed::path(&start, "avro", &bytes), ..file }, bytes))
        })
    }
}

pub(crate) struct EncodedList {
    pub path: String,
    pub bytes: Bytes,
    /// How many row ids it has given to manifests.
    pub assigned_row_ids: u64,
}

/// The list of a snapshot, which has this id, parent and sequence number. In format version 3, the data manifests
/// without row ids get those from `first_row_id` on.
pub(crate) fn encode_list(
    table: &Table,
    (id, parent, sequence): (i64, Option<i64>, i64),
    first_row_id: Option<u64>,
    manifests: Vec<ManifestFile>,
) -> Result<EncodedList> {
    let (memory, start) = (FileIO::new_with_memory(), table.path(&format!("metadata/snap-{id}-0-")));
    block_on(async {
        let out = memory.new_output(&start)?.writer().await?;
        let mut writer = match table.is_v3() {
            true => ManifestListWriter::v3(out, id, parent, sequence, first_row_id),
            false => ManifestListWriter::v2(out, id, parent, sequence),
        };
        writer.add_manifests(manifests.into_iter())?;
        let assigned_row_ids = writer.next_row_id().zip(first_row_id).map_or(0, |(next, first)| next - first);
        writer.close().await?;
        let bytes = memory.new_input(&start)?.read().await?;
        Ok(EncodedList { path: checksummed::path(&start, "avro", &bytes), bytes, assigned_row_ids })
    })
}

#[cfg(test)]
mod tests;
