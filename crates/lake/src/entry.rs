//! A data or delete file, as a manifest lists it.

use std::sync::{Arc, OnceLock};

use arrow::array::RecordBatch;
use bytes::Bytes;
use iceberg::metadata_columns::RESERVED_FIELD_ID_DELETE_FILE_PATH as DELETED_PATH;
use iceberg::spec::{
    DataContentType, DataFile, DataFileBuilder, DataFileFormat, PrimitiveLiteral, Struct, TableMetadata,
};
use roaring::RoaringBitmap;

use crate::error::{Error, Result};
use crate::store::file_name;

#[derive(Debug, Clone)]
pub struct Entry {
    pub file: DataFile,
    pub spec_id: i32,
    /// The data sequence number. None, for a file that is not committed yet, means that of its commit.
    pub sequence: Option<i64>,
    pub(crate) file_sequence: Option<i64>,
    /// The snapshot that added the file.
    pub snapshot_id: i64,
    /// Set for another engine's data file. If that has no field ids, the table tells what its names mean.
    pub(crate) table: Option<Arc<TableMetadata>>,
    /// Set for a file that is in no store.
    pub(crate) in_memory: Option<Arc<InMemory>>,
    /// Set for deletes that are not written yet, as their commit merges them into a deletion vector.
    pub(crate) unwritten_deletes: Option<Arc<RoaringBitmap>>,
}

#[derive(Debug)]
pub(crate) struct InMemory {
    pub rows: RecordBatch,
    pub encoded: OnceLock<Bytes>,
}

/// Tells the entries of a snapshot apart. One file can hold several deletion vectors, each at its own offset.
pub(crate) type EntryId<'a> = (&'a str, Option<i64>);

impl Entry {
    /// For a file that is not committed yet.
    pub(crate) fn new(file: DataFile, spec_id: i32) -> Entry {
        let (table, in_memory, unwritten_deletes) = (None, None, None);
        Entry {
            file,
            spec_id,
            sequence: None,
            file_sequence: None,
            snapshot_id: 0,
            table,
            in_memory,
            unwritten_deletes,
        }
    }

    pub(crate) fn id(&self) -> EntryId<'_> {
        (self.path(), self.file.content_offset())
    }

    pub(crate) fn is_data(&self) -> bool {
        self.file.content_type() == DataContentType::Data
    }

    pub(crate) fn is_vector(&self) -> bool {
        self.file.file_format() == DataFileFormat::Puffin
    }

    /// The rows of a file that is [only in memory](crate::file::in_memory).
    pub fn rows_in_memory(&self) -> Option<&RecordBatch> {
        self.in_memory.as_ref().map(|file| &file.rows)
    }

    pub fn path(&self) -> &str {
        self.file.file_path()
    }

    /// For a file that takes the place of others, and must keep their data sequence number.
    pub fn at_sequence(self, sequence: i64) -> Entry {
        Entry { sequence: Some(sequence), ..self }
    }

    /// The same data file at another path.
    pub(crate) fn at_path(&self, path: String) -> Result<Entry> {
        self.with_data_file(|file| file.file_path(path))
    }

    pub(crate) fn with_data_file(
        &self,
        change: impl FnOnce(&mut DataFileBuilder) -> &mut DataFileBuilder,
    ) -> Result<Entry> {
        let (file, mut builder) = (&self.file, DataFileBuilder::default());
        builder
            .content(file.content_type())
            .file_path(file.file_path().to_owned())
            .first_row_id(file.first_row_id())
            .file_format(file.file_format())
            .partition_spec_id(self.spec_id)
            .partition(file.partition().clone())
            .record_count(file.record_count())
            .file_size_in_bytes(file.file_size_in_bytes())
            .column_sizes(file.column_sizes().clone())
            .value_counts(file.value_counts().clone())
            .null_value_counts(file.null_value_counts().clone())
            .nan_value_counts(file.nan_value_counts().clone())
            .lower_bounds(file.lower_bounds().clone())
            .upper_bounds(file.upper_bounds().clone())
            .split_offsets(file.split_offsets().map(<[i64]>::to_vec));
        if let Some(order) = file.sort_order_id() {
            builder.sort_order_id(order);
        }
        let file = change(&mut builder).build().map_err(|error| Error::Invalid(error.to_string()))?;
        Ok(Entry { file, ..self.clone() })
    }

    pub fn name(&self) -> &str {
        file_name(self.path())
    }

    pub fn rows(&self) -> u64 {
        self.file.record_count()
    }

    pub fn bytes(&self) -> u64 {
        self.file.file_size_in_bytes()
    }

    pub fn partition(&self) -> (i32, &Struct) {
        (self.spec_id, self.file.partition())
    }

    /// The least and greatest value of an integer, date or time column, if the manifest has them.
    pub fn span(&self, field_id: i32) -> Option<(i64, i64)> {
        let number = |literal: &PrimitiveLiteral| match *literal {
            PrimitiveLiteral::Int(value) => Some(value.into()),
            PrimitiveLiteral::Long(value) => Some(value),
            _ => None,
        };
        let (lower, upper) = (self.file.lower_bounds().get(&field_id)?, self.file.upper_bounds().get(&field_id)?);
        Some((number(lower.literal())?, number(upper.literal())?))
    }

    pub fn nulls(&self, field_id: i32) -> Option<u64> {
        self.file.null_value_counts().get(&field_id).copied()
    }

    /// The one data file that a delete file is about, if it is about only one.
    pub fn target(&self) -> Option<String> {
        self.file.referenced_data_file().or_else(|| {
            let (lower, upper) =
                (self.file.lower_bounds().get(&DELETED_PATH)?, self.file.upper_bounds().get(&DELETED_PATH)?);
            match lower.literal() {
                PrimitiveLiteral::String(path) if lower == upper => Some(path.clone()),
                _ => None,
            }
        })
    }
}

/// The live entries of a manifest.
pub type Entries = Arc<[Arc<Entry>]>;
