//! Manifests and manifest lists: their Avro bytes, and a cache of the parsed ones.

mod avro;
pub mod read;

use std::sync::Arc;

use bytes::Bytes;
use iceberg::io::FileIO;
use iceberg::spec::{ManifestContentType, ManifestFile, ManifestListWriter};
use iceberg::spec::{ManifestWriterBuilder, Snapshot, UNASSIGNED_SEQUENCE_NUMBER};
use quick_cache::Weighter;
use quick_cache::sync::Cache;

use crate::runtime::block_on;
use crate::{Entry, Error, Lake, Result, Table, seal};

type Entries = Arc<[Arc<Entry>]>;

const CACHE_BYTES: u64 = 128 << 20;

#[derive(Clone)]
struct Size;

impl Weighter<String, Entries> for Size {
    fn weight(&self, _: &String, entries: &Entries) -> u64 {
        512 + entries.iter().map(|entry| 800 + 300 * entry.file.value_counts().len() as u64).sum::<u64>()
    }
}

/// Keyed by path: these files never change.
pub(crate) struct ManifestCache {
    manifests: Cache<String, Entries, Size>,
    lists: Cache<String, Arc<[ManifestFile]>>,
}

impl Default for ManifestCache {
    fn default() -> ManifestCache {
        ManifestCache { manifests: Cache::with_weighter(64, CACHE_BYTES, Size), lists: Cache::new(1024) }
    }
}

impl Lake {
    pub fn manifest_list(&self, snapshot: &Snapshot) -> Result<Arc<[ManifestFile]>> {
        let path = snapshot.manifest_list();
        self.manifests.lists.get_or_insert_with(path, || {
            Ok(read::list(&seal::read(&*self.store, path)?).map_err(|cause| Error::damaged(path, cause))?.into())
        })
    }

    /// Frees the memory of a manifest or a list that no snapshot has any more.
    pub fn forget_manifest(&self, path: &str) {
        self.manifests.lists.remove(path);
        self.manifests.manifests.remove(path);
    }

    /// The live entries of a manifest of `table`.
    pub fn manifest(&self, table: &Table, manifest: &ManifestFile) -> Result<Entries> {
        if !manifest.has_added_files() && !manifest.has_existing_files() {
            return Ok(Arc::new([]));
        }
        let path = &manifest.manifest_path;
        if let Some(entries) = self.manifests.manifests.get(path) {
            return Ok(entries);
        }
        // Outside the cache's lock: it runs on rayon's threads, which may be waiting for this very manifest.
        let live = read::entries(&seal::read(&*self.store, path)?, manifest, table)
            .map_err(|cause| Error::damaged(path, cause));
        let entries: Entries = live?.into_iter().map(Arc::new).collect();
        self.manifests.manifests.insert(path.clone(), entries.clone());
        Ok(entries)
    }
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
        let mut writer = match content {
            ManifestContentType::Data => builder.build_v2_data(),
            ManifestContentType::Deletes => builder.build_v2_deletes(),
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
            Ok((ManifestFile { manifest_path: seal::path(&start, "avro", &bytes), ..file }, bytes))
        })
    }
}

/// The path and the bytes of the list of the table's next snapshot, which has this id.
pub(crate) fn encode_list(table: &Table, id: i64, manifests: Vec<ManifestFile>) -> Result<(String, Bytes)> {
    let (memory, start) = (FileIO::new_with_memory(), table.path(&format!("metadata/snap-{id}-0-")));
    block_on(async {
        let out = memory.new_output(&start)?.writer().await?;
        let (parent, sequence) = (table.metadata.current_snapshot_id(), table.metadata.next_sequence_number());
        let mut writer = ManifestListWriter::v2(out, id, parent, sequence);
        writer.add_manifests(manifests.into_iter())?;
        writer.close().await?;
        let bytes = memory.new_input(&start)?.read().await?;
        Ok((seal::path(&start, "avro", &bytes), bytes))
    })
}

#[cfg(test)]
mod tests;
