//! The files of a snapshot, with each data file's deletes beside it.

use std::collections::HashMap;
use std::sync::Arc;

use iceberg::spec::{DataContentType, DataFileFormat, ManifestFile};

use crate::entry::{Entries, Entry};
use crate::file::Role;
use crate::{Error, Result, Table};

/// A data file, and its deletion vector or the position-delete files that may apply to it.
#[derive(Debug, Clone)]
pub struct LiveFile {
    pub data: Arc<Entry>,
    pub deletes: Vec<Arc<Entry>>,
}

impl LiveFile {
    pub fn sequence(&self) -> i64 {
        self.data.sequence.unwrap_or_default()
    }

    /// At most: a delete file that another engine wrote may also be about other data files.
    pub fn deleted_rows(&self) -> u64 {
        self.deletes.iter().map(|delete| delete.rows()).sum::<u64>().min(self.data.rows())
    }
}

#[derive(Default)]
pub struct Files {
    /// Oldest first.
    pub data: Vec<LiveFile>,
    /// Each manifest of the snapshot, with its live entries.
    pub manifests: Vec<(ManifestFile, Entries)>,
}

impl Files {
    /// Every data and delete file.
    pub fn entries(&self) -> impl Iterator<Item = &Arc<Entry>> {
        self.manifests.iter().flat_map(|(_, entries)| entries.iter())
    }

    pub fn by_path(&self) -> HashMap<&str, &LiveFile> {
        self.data.iter().map(|file| (file.data.path(), file)).collect()
    }

    /// Pairs the data files in a snapshot's manifests with their delete files.
    pub(crate) fn new(table: &Table, manifests: Vec<(ManifestFile, Entries)>) -> Result<Files> {
        let mut files = Files { data: Vec::new(), manifests };
        let mut by_target: HashMap<String, Vec<&Arc<Entry>>> = HashMap::new();
        let mut vectors: HashMap<String, &Arc<Entry>> = HashMap::new();
        let mut by_partition: HashMap<_, Vec<&Arc<Entry>>> = HashMap::new();
        for entry in files.entries() {
            match (entry.file.content_type(), entry.file.file_format()) {
                (DataContentType::Data, DataFileFormat::Parquet) => {}
                (DataContentType::PositionDeletes, DataFileFormat::Parquet) => match entry.target() {
                    Some(target) => by_target.entry(target).or_default().push(entry),
                    None => by_partition.entry(entry.partition()).or_default().push(entry),
                },
                (DataContentType::PositionDeletes, DataFileFormat::Puffin) if let Some(target) = entry.target() => {
                    vectors.insert(target, entry);
                }
                _ => {
                    let (name, path) = (&table.name, entry.path());
                    return Err(Error::Corrupt(format!(
                        "{name} holds {path}, which is neither Parquet data nor position deletes; rewrite it \
                         with the engine that wrote it"
                    )));
                }
            }
        }
        let live = files.entries().filter(|entry| entry.file.content_type() == DataContentType::Data).map(|data| {
            let candidates =
                by_target.get(data.path()).into_iter().chain(by_partition.get(&data.partition())).flatten();
            let deletes = candidates.filter(|delete| delete.sequence >= data.sequence).map(|&delete| delete.clone());
            // A vector holds all that the position-delete files do.
            let deletes = match vectors.get(data.path()).filter(|vector| vector.sequence >= data.sequence) {
                Some(&vector) => vec![vector.clone()],
                None => deletes.collect(),
            };
            let data = match Role::of(data) {
                Role::Foreign => Arc::new(Entry { table: Some(table.metadata.clone()), ..Entry::clone(data) }),
                _ => data.clone(),
            };
            LiveFile { data, deletes }
        });
        let mut data: Vec<_> = live.collect();
        data.sort_by(|a, b| (a.sequence(), a.data.path()).cmp(&(b.sequence(), b.data.path())));
        files.data = data;
        Ok(files)
    }
}
