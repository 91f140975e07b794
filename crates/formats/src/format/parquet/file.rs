//! Reads slices of a Parquet file, or of Arrow batches, and knows the roles of their columns.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, SchemaRef};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder,
};
use parquet::errors::ParquetError;
use parquet::file::metadata::{ParquetMetaDataReader, RowGroupMetaData};
use parquet::file::reader::ChunkReader;
use rayon::prelude::*;
use ziplake_history::event::Kind;

use super::{footer, int96, repair};
use crate::batches::Batches;
use crate::format::dms;
use crate::format::roles::{DMS_OP, Role, Roles};
use crate::input::Seekable;
use crate::limits::{MAX_PARQUET_ROW_BYTES, batch_rows};
use crate::logged::{LoggedColumns, logged_width};
use crate::reject_context::{Context, Origin};
use crate::share::Sample;
use crate::{Error, Format, Input, Options, Target};

const BATCH_BYTES: usize = 32 << 20;
/// A slice's batches are in memory together. Cutting a row group finer would decode its dictionaries more often.
const SLICE_BATCHES: usize = 4;
/// Fewer cells than this are not worth handing to other threads.
const PARALLEL_CELLS: usize = 100_000;

pub(crate) struct ColumnarInput {
    pub input: Input,
    source: Source,
    pub(super) schema: SchemaRef,
    /// Of each column.
    pub(super) roles: Vec<Role>,
    pub(super) all_roles: Roles,
    /// None for plain rows.
    pub(super) kind: Option<Kind>,
    batch_rows: usize,
}

enum Source {
    Parquet(ArrowReaderMetadata),
    /// Each batch counts as a row group.
    Arrow(Arc<Batches>),
}

/// Some rows of one row group.
#[derive(Default)]
pub(crate) struct Slice {
    row_group: usize,
    offset: usize,
    rows: usize,
    /// The rows of the file before it.
    rows_before: u64,
    /// The share of the file's rows up to its end.
    pub share_read: f64,
}

impl ColumnarInput {
    /// `columns` is the width of the table that the rows go to.
    pub fn open(
        input: Input,
        options: &Options,
        target: &dyn Fn() -> Option<Target>,
        columns: usize,
    ) -> Result<ColumnarInput, Error> {
        let source = Source::open(&input)?;
        let (schema, leaves) = match &source {
            Source::Parquet(metadata) => (metadata.schema().clone(), metadata.parquet_schema().num_columns()),
            Source::Arrow(batches) => (batches.schema.clone(), batches.schema.flattened_fields().len()),
        };
        let row_bytes = source.row_bytes().max(1);
        if row_bytes > MAX_PARQUET_ROW_BYTES {
            let cause = format!("its rows unpack to more than the limit of {} GiB each", MAX_PARQUET_ROW_BYTES >> 30);
            return Err(Error::invalid(input.name(), cause));
        }
        let by_bytes = BATCH_BYTES / row_bytes;
        let batch_rows = batch_rows(columns.max(leaves)).min(by_bytes.max(1));

        let fields = schema.fields();
        if let (Source::Arrow(_), Some(width)) = (&source, logged_width(&schema)) {
            let roles = (0..fields.len()).map(|place| Role { stored: place < width, ..Role::default() }).collect();
            let all_roles = Roles::default();
            return Ok(ColumnarInput { roles, all_roles, kind: None, input, source, schema, batch_rows });
        }
        let starts_with_op =
            fields.first().is_some_and(|first| first.name() == DMS_OP && *first.data_type() == DataType::Utf8);
        let is_dms = options.format.map_or(starts_with_op || input.is_full_load(), |format| format == Format::Dms);
        let kind = (is_dms && !options.rows_only && !options.dump).then(|| dms::kind_of_file(&input));
        let mut all_roles = Roles::new(options, is_dms);
        let names = fields.iter().map(|field| field.name().as_str());
        all_roles.learn_header(names.clone()).map_err(|cause| Error::invalid(input.name(), cause))?;
        all_roles.keep_columns_of(target);
        let roles = names.map(|name| all_roles.of(name)).collect();
        Ok(ColumnarInput { roles, all_roles, kind, input, source, schema, batch_rows })
    }

    /// What to keep with its bad rows, which are kept as JSON.
    pub fn context(&self, options: &Options) -> Context {
        let lost = |why: &str| Context::new(options, Format::Parquet, Origin::Lost(why.to_owned()));
        if self.input.is_logged() {
            return lost("it is a database's change; compare the table with its source to repair the row");
        }
        if self.kind.is_some() {
            return lost("it is a row of DMS's Parquet; ingest its file again");
        }
        let names = self.schema.fields().iter().map(|field| field.name().clone()).collect();
        Context::of_json(options, Format::Jsonl, &Sample { names, ..Sample::default() })
    }

    /// At least one, so that an empty file is surveyed too.
    pub fn slices(&self) -> impl Iterator<Item = Slice> + use<> {
        let (groups, step, mut rows_before) = (self.source.group_rows(), self.batch_rows * SLICE_BATCHES, 0);
        let total: f64 = groups.iter().map(|&rows| rows as f64).sum();
        let spans = groups.into_iter().enumerate().flat_map(move |(row_group, rows)| {
            (0..rows).step_by(step).map(move |offset| (row_group, offset, step.min(rows - offset)))
        });
        let slices = spans.map(move |(row_group, offset, rows)| {
            let before = rows_before;
            rows_before += rows as u64;
            Slice { row_group, offset, rows, rows_before: before, share_read: rows_before as f64 / total }
        });
        slices.chain((total == 0.0).then(Slice::default))
    }

    /// As [`ColumnarInput::read`], with every column. A file of one slice is shared out by columns instead.
    pub(super) fn read_whole(&self, slice: &Slice) -> Result<Vec<(RecordBatch, u64)>, Error> {
        let (schema, columns) = (&self.schema, Vec::from_iter(0..self.schema.fields().len()));
        let is_all = matches!(&self.source, Source::Parquet(file) if file.metadata().file_metadata().num_rows() == slice.rows as i64);
        if !is_all || slice.rows * columns.len() < PARALLEL_CELLS {
            return self.read(slice, &columns);
        }
        let shares = columns.par_chunks(columns.len().div_ceil(4 * rayon::current_num_threads())).with_max_len(1);
        let shares: Vec<_> = shares.map(|share| self.read(slice, share)).collect::<Result<_, _>>()?;
        let batch = |number: usize| {
            let parts = shares.iter().filter_map(|batches| batches.get(number));
            let whole =
                RecordBatch::try_new(schema.clone(), parts.flat_map(|part| part.0.columns()).cloned().collect());
            Ok((whole.map_err(|error| damaged(&self.input, error))?, 1 + (number * self.batch_rows) as u64))
        };
        (0..shares.iter().map(Vec::len).max().unwrap_or(0)).map(batch).collect()
    }

    /// The batches of a slice, each with the number of its first row in the file.
    pub(super) fn read(&self, slice: &Slice, columns: &[usize]) -> Result<Vec<(RecordBatch, u64)>, Error> {
        if slice.rows == 0 {
            return Ok(Vec::new());
        }
        let metadata = match &self.source {
            Source::Parquet(metadata) => metadata,
            Source::Arrow(batches) => {
                let rows = batches.batches[slice.row_group]
                    .read()?
                    .project(columns)
                    .map_err(|error| Error::invalid(self.input.name(), error))?;
                let batch = |start: usize| {
                    (
                        rows.slice(slice.offset + start, self.batch_rows.min(slice.rows - start)),
                        slice.rows_before + 1 + start as u64,
                    )
                };
                return Ok((0..slice.rows).step_by(self.batch_rows).map(batch).collect());
            }
        };
        let columns = ProjectionMask::roots(metadata.parquet_schema(), columns.iter().copied());
        guarded(&self.input, || {
            let reader = match self.input.seekable()? {
                Seekable::File(file) => self.reader(file, metadata, slice, columns),
                Seekable::Unnamed(file) => self.reader(file, metadata, slice, columns),
                Seekable::Memory(bytes) => self.reader(bytes, metadata, slice, columns),
            };
            let firsts = (slice.rows_before + 1..).step_by(self.batch_rows);
            let batches = reader.map_err(|error| damaged(&self.input, error))?.zip(firsts);
            let batches = batches.map(|(batch, first)| batch.map(|batch| (batch, first)));
            let batches: Vec<_> = batches.collect::<Result<_, _>>().map_err(|error| damaged(&self.input, error))?;
            if batches.iter().map(|(batch, _)| batch.num_rows()).sum::<usize>() < slice.rows {
                return Err(damaged(&self.input, "it has fewer rows than its footer counts"));
            }
            Ok(batches)
        })
    }

    fn reader(
        &self,
        file: impl ChunkReader + 'static,
        metadata: &ArrowReaderMetadata,
        slice: &Slice,
        columns: ProjectionMask,
    ) -> Result<ParquetRecordBatchReader, ParquetError> {
        let mut builder = ParquetRecordBatchReaderBuilder::new_with_metadata(file, metadata.clone());
        if slice.offset > 0 {
            builder = builder.with_offset(slice.offset);
        }
        let builder = builder.with_limit(slice.rows).with_batch_size(self.batch_rows);
        builder.with_row_groups(vec![slice.row_group]).with_projection(columns).build()
    }

    /// What the rows say of their changes, if a live source made them. A file cannot pass for such rows.
    pub(super) fn logged<'a>(&self, rows: &'a RecordBatch) -> Option<LoggedColumns<'a>> {
        LoggedColumns::of(rows).filter(|_| matches!(self.source, Source::Arrow(_)))
    }

    pub(super) fn place(&self, row: u64) -> String {
        format!("{}: row {row}", self.input.name())
    }
}

impl Source {
    fn open(input: &Input) -> Result<Source, Error> {
        if let Some(batches) = input.as_batches() {
            return Ok(Source::Arrow(batches.clone()));
        }
        let metadata = guarded(input, || match input.seekable()? {
            Seekable::File(file) => load(input, &file),
            Seekable::Unnamed(file) => load(input, &file),
            Seekable::Memory(bytes) => load(input, &bytes),
        });
        metadata.map(Source::Parquet)
    }

    fn group_rows(&self) -> Vec<usize> {
        match self {
            Source::Parquet(file) => {
                file.metadata().row_groups().iter().map(|group| group.num_rows().max(0) as usize).collect()
            }
            Source::Arrow(batches) => batches.batches.iter().map(|batch| batch.rows).collect(),
        }
    }

    /// What a decoded row takes, in the row group whose rows are widest.
    fn row_bytes(&self) -> usize {
        let of_group = |group: &RowGroupMetaData| {
            let decoded = group.columns().iter().filter_map(|column| column.unencoded_byte_array_data_bytes());
            // A long list of equal or null values takes hardly any bytes until it is decoded.
            let slots = group.columns().iter().map(|column| column.num_values().saturating_mul(4));
            let sums = [decoded.fold(0, i64::saturating_add), slots.fold(0, i64::saturating_add)];
            (sums.into_iter().fold(group.total_byte_size(), i64::max) / group.num_rows().max(1)).max(0) as usize
        };
        let widest = match self {
            Source::Parquet(file) => file.metadata().row_groups().iter().map(of_group).max(),
            Source::Arrow(batches) => batches.batches.iter().map(|batch| batch.bytes / batch.rows.max(1)).max(),
        };
        widest.unwrap_or_default()
    }
}

fn load(input: &Input, file: &impl ChunkReader) -> Result<ArrowReaderMetadata, Error> {
    if let Some(excess) = footer::excess(file).map_err(|error| damaged(input, error))? {
        return Err(Error::invalid(input.name(), excess));
    }
    let footer = ParquetMetaDataReader::new().parse_and_finish(file).and_then(repair::footer);
    let metadata = footer.and_then(|footer| ArrowReaderMetadata::try_new(Arc::new(footer), ArrowReaderOptions::new()));
    metadata.and_then(int96::as_micros).map_err(|error| damaged(input, error))
}

fn damaged(input: &Input, error: impl std::fmt::Display) -> Error {
    Error::invalid(input.name(), format_args!("the Parquet file is damaged or cut short ({error})"))
}

/// The Parquet reader panics on some damaged pages, and a server must outlive a bad upload.
fn guarded<T>(input: &Input, read: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(read))
        .unwrap_or_else(|_| Err(damaged(input, "it cannot be decoded")))
}
