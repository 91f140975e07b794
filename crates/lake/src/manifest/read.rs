//! Manifest lists and manifests from their Avro bytes. The numbers are the field ids in Iceberg's specification.

use iceberg::metadata_columns::{RESERVED_FIELD_ID_DELETE_FILE_PATH, RESERVED_FIELD_ID_DELETE_FILE_POS};
use iceberg::spec::{
    DataFile, DataFileBuilder, Datum, FieldSummary, Literal, ManifestContentType, ManifestFile, ManifestStatus,
    PrimitiveLiteral, PrimitiveType, Schema, Struct, Type,
};
use rayon::prelude::*;

use super::avro::{File, Result, Value};
use crate::{Entry, Table};

fn required<T>(value: Option<T>) -> Result<T> {
    value.ok_or("a required field is null".into())
}

fn cause(error: impl ToString) -> std::borrow::Cow<'static, str> {
    error.to_string().into()
}

pub fn list(bytes: &[u8]) -> Result<Vec<ManifestFile>> {
    let file = File::open(bytes)?;
    let blocks = file.blocks.iter().map(|block| file.records(block, manifest_file));
    Ok(blocks.collect::<Result<Vec<_>>>()?.concat())
}

fn manifest_file(record: Value) -> Result<ManifestFile> {
    let mut file = ManifestFile {
        manifest_path: String::new(),
        manifest_length: 0,
        partition_spec_id: 0,
        content: ManifestContentType::Data,
        sequence_number: 0,
        min_sequence_number: 0,
        added_snapshot_id: 0,
        added_files_count: None,
        existing_files_count: None,
        deleted_files_count: None,
        added_rows_count: None,
        existing_rows_count: None,
        deleted_rows_count: None,
        partitions: None,
        key_metadata: None,
        first_row_id: None,
    };
    record.fields(|id, value| {
        match id {
            500 => file.manifest_path = required(value.text()?)?.to_owned(),
            501 => file.manifest_length = required(value.number()?)?,
            502 => file.partition_spec_id = required(value.number()?)?,
            503 => file.added_snapshot_id = required(value.number()?)?,
            504 => file.added_files_count = value.number()?,
            505 => file.existing_files_count = value.number()?,
            506 => file.deleted_files_count = value.number()?,
            507 => file.partitions = value.list(|summary| field_summary(summary))?,
            512 => file.added_rows_count = value.number()?,
            513 => file.existing_rows_count = value.number()?,
            514 => file.deleted_rows_count = value.number()?,
            515 => file.sequence_number = value.number()?.unwrap_or(0),
            516 => file.min_sequence_number = value.number()?.unwrap_or(0),
            517 => file.content = value.number::<i32>()?.unwrap_or(0).try_into().map_err(cause)?,
            519 => file.key_metadata = value.bytes()?.map(Vec::from),
            520 => file.first_row_id = value.number()?,
            _ => value.skip()?,
        }
        Ok(())
    })?;
    required((!file.manifest_path.is_empty()).then_some(file))
}

fn field_summary(record: Value) -> Result<FieldSummary> {
    let mut summary = FieldSummary::default();
    record.fields(|id, value| {
        match id {
            509 => summary.contains_null = value.bytes()? != Some(&[0]),
            510 => summary.lower_bound = value.bytes()?.map(|bound| bound.to_vec().into()),
            511 => summary.upper_bound = value.bytes()?.map(|bound| bound.to_vec().into()),
            518 => summary.contains_nan = value.bytes()?.map(|flag| flag != [0]),
            _ => value.skip()?,
        }
        Ok(())
    })?;
    Ok(summary)
}

/// The live entries of a manifest of `table`, with what they inherit from its place in the list.
pub fn entries(bytes: &[u8], manifest: &ManifestFile, table: &Table) -> Result<Vec<Entry>> {
    let file = File::open(bytes)?;
    let spec =
        table.metadata.partition_spec_by_id(manifest.partition_spec_id).ok_or("its partition spec is unknown")?;
    // A bound from before its column was widened reads as the wider type.
    let schema = table.metadata.current_schema();
    let partition = spec.partition_type(schema).map_err(cause)?;
    let types = Types { schema, partition: partition.fields().iter().map(|field| &*field.field_type).collect() };
    let blocks = file.blocks.par_iter().map(|block| file.records(block, |record| entry(record, manifest, &types)));
    let live: Vec<_> = blocks.collect::<Result<Vec<_>>>()?.into_iter().flatten().flatten().collect();
    let listed = manifest.added_files_count.zip(manifest.existing_files_count);
    match listed.map(|(added, existing)| u64::from(added) + u64::from(existing)) {
        Some(listed) if listed != live.len() as u64 => Err(format!("it should list {listed} files").into()),
        _ => inherit_row_ids(live, manifest),
    }
}

/// The data files that have no first row id share out those from the manifest's on, in order.
fn inherit_row_ids(mut live: Vec<Entry>, manifest: &ManifestFile) -> Result<Vec<Entry>> {
    let Some(mut next) = manifest.first_row_id else { return Ok(live) };
    for entry in live.iter_mut().filter(|entry| entry.is_data() && entry.file.first_row_id().is_none()) {
        let first = i64::try_from(next).map_err(cause)?;
        *entry = entry.with_data_file(|file| file.first_row_id(Some(first))).map_err(cause)?;
        next = next.saturating_add(entry.rows());
    }
    Ok(live)
}

struct Types<'a> {
    schema: &'a Schema,
    partition: Vec<&'a Type>,
}

impl Types<'_> {
    fn bound(&self, id: i32, value: Value) -> Result<Option<Datum>> {
        let data_type = match id {
            RESERVED_FIELD_ID_DELETE_FILE_PATH => Some(&PrimitiveType::String),
            RESERVED_FIELD_ID_DELETE_FILE_POS => Some(&PrimitiveType::Long),
            _ => self.schema.field_by_id(id).and_then(|field| field.field_type.as_primitive_type()),
        };
        let bound = value.bytes()?.zip(data_type);
        bound.map(|(bytes, data_type)| Datum::try_from_bytes(bytes, data_type.clone()).map_err(cause)).transpose()
    }

    fn partition(&self, record: Value) -> Result<Struct> {
        let mut values = Vec::with_capacity(self.partition.len());
        record.fields(|_, value| {
            let data_type = self.partition.get(values.len()).and_then(|data_type| data_type.as_primitive_type());
            let data_type = data_type.ok_or("a partition has more values than its spec")?;
            let literal = match (value.present()?, data_type) {
                (None, _) => None,
                (Some(value), PrimitiveType::Int | PrimitiveType::Date) => value.number()?.map(PrimitiveLiteral::Int),
                (Some(value), _) if value.is_number() => value.number()?.map(PrimitiveLiteral::Long),
                (Some(value), _) => {
                    let datum = Datum::try_from_bytes(required(value.bytes()?)?, data_type.clone());
                    Some(datum.map_err(cause)?.into())
                }
            };
            values.push(literal.map(Literal::Primitive));
            Ok(())
        })?;
        Ok(values.into_iter().collect())
    }
}

fn entry(record: Value, manifest: &ManifestFile, types: &Types) -> Result<Option<Entry>> {
    let (mut status, mut snapshot_id, mut sequence, mut file_sequence, mut file) = (None, None, None, None, None);
    record.fields(|id, value| {
        match id {
            0 if status.is_none() => {
                status = Some(ManifestStatus::try_from(required(value.number::<i32>()?)?).map_err(cause)?);
            }
            1 => snapshot_id = value.number()?,
            2 if status != Some(ManifestStatus::Deleted) => file = Some(data_file(value, manifest, types)?),
            3 => sequence = value.number()?,
            4 => file_sequence = value.number()?,
            _ => value.skip()?,
        }
        Ok(())
    })?;
    if required(status)? == ManifestStatus::Deleted {
        return Ok(None);
    }
    Ok(Some(Entry {
        sequence: sequence.or(Some(manifest.sequence_number)),
        file_sequence: file_sequence.or(Some(manifest.sequence_number)),
        snapshot_id: snapshot_id.unwrap_or(manifest.added_snapshot_id),
        ..Entry::new(required(file)?, manifest.partition_spec_id)
    }))
}

fn data_file(record: Value, manifest: &ManifestFile, types: &Types) -> Result<DataFile> {
    let mut file = DataFileBuilder::default();
    file.content(iceberg::spec::DataContentType::Data).partition_spec_id(manifest.partition_spec_id);
    let counts = |value: Value| value.by_id(|_, count| Ok(count.number::<i64>()?.and_then(|n| n.try_into().ok())));
    let bounds = |value: Value| value.by_id(|id, bound| types.bound(id, bound));
    record.fields(|id, value| {
        match id {
            100 => file.file_path(required(value.text()?)?.to_owned()),
            101 => file.file_format(required(value.text()?)?.parse().map_err(cause)?),
            102 => file.partition(types.partition(value)?),
            103 => file.record_count(required(value.number()?)?),
            104 => file.file_size_in_bytes(required(value.number()?)?),
            108 => file.column_sizes(counts(value)?),
            109 => file.value_counts(counts(value)?),
            110 => file.null_value_counts(counts(value)?),
            125 => file.lower_bounds(bounds(value)?),
            128 => file.upper_bounds(bounds(value)?),
            131 => file.key_metadata(value.bytes()?.map(Vec::from)),
            132 => file.split_offsets(value.list(|offset| required(offset.number()?))?),
            134 => file.content(value.number::<i32>()?.unwrap_or(0).try_into().map_err(cause)?),
            135 => file.equality_ids(value.list(|id| required(id.number()?))?),
            137 => file.nan_value_counts(counts(value)?),
            140 => match value.number()? {
                Some(order) => file.sort_order_id(order),
                None => &mut file,
            },
            142 => file.first_row_id(value.number()?),
            143 => file.referenced_data_file(value.text()?.map(str::to_owned)),
            144 => file.content_offset(value.number()?),
            145 => file.content_size_in_bytes(value.number()?),
            _ => return value.skip(),
        };
        Ok(())
    })?;
    file.build().map_err(cause)
}
