//! Writes rows into a table: one stream of files per partition, each rolled over near the target size.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int32Array, RecordBatch, TimestampMicrosecondArray, UInt32Array};
use arrow::compute::{cast, max, min, take};
use arrow::datatypes::{DataType, Int32Type, SchemaRef, TimestampMicrosecondType};
use iceberg::spec::{Literal, Struct, Transform};
use iceberg::transform::create_transform_function;
use itertools::Itertools;
use rayon::prelude::*;
use uuid::Uuid;

use super::conform::field_id;
use super::writer::FileWriter;
use super::{Encoded, Layout, batch_bytes, columns_per_task, metrics};
use crate::{Entry, Error, Result, Staging};

/// The most memory that the rows of one row group may take, and those of all partitions' unwritten groups.
const GROUP_BYTES: usize = 32 << 20;
const BUFFERED_BYTES: usize = 96 << 20;

/// 9999-12-31, in microseconds.
const OPEN_END: i64 = 253_402_214_400_000_000;

type Values = Vec<Option<i32>>;

pub struct TableWriter<'a> {
    staging: &'a Staging,
    layout: Layout,
    partitions: BTreeMap<Values, Partition>,
}

#[derive(Default)]
struct Partition {
    value: Values,
    buffer: VecDeque<RecordBatch>,
    rows: usize,
    memory: usize,
    /// Stored bytes per row in the latest row group.
    row_bytes: Option<f64>,
    file: Option<FileWriter>,
    written: Vec<Entry>,
}

impl<'a> TableWriter<'a> {
    /// Rows must have the current schema of the staging's table.
    pub fn new(staging: &'a Staging, layout: Layout) -> TableWriter<'a> {
        TableWriter { staging, layout, partitions: BTreeMap::new() }
    }

    /// Within a partition, rows keep the order in which they are given.
    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        for (values, rows) in self.split(batch)? {
            let partition = self.partitions.entry(values).or_insert_with_key(Partition::new);
            partition.rows += rows.num_rows();
            partition.memory += batch_bytes(&rows);
            partition.buffer.push_back(rows);
            partition.drain(self.staging, &self.layout, false)?;
        }
        while self.partitions.values().map(|partition| partition.memory).sum::<usize>() > BUFFERED_BYTES
            && let Some(fullest) = self.partitions.values_mut().max_by_key(|partition| partition.memory)
        {
            fullest.drain(self.staging, &self.layout, true)?;
        }
        Ok(())
    }

    /// Writes a row group of `schema` that has some columns `ready`. `rest` holds the others, which must put all its
    /// rows in one partition.
    pub fn write_encoded(&mut self, schema: &SchemaRef, ready: Vec<Option<Encoded>>, rest: RecordBatch) -> Result<()> {
        let spread = |_| Error::Invalid("an encoded row group must lie in one partition".to_owned());
        let values = self.rows_by_partition(&rest)?.into_keys().exactly_one().map_err(spread)?;
        let partition = self.partitions.entry(values).or_insert_with_key(Partition::new);
        partition.drain(self.staging, &self.layout, true)?;
        let mut file = partition.file(self.staging, &self.layout, schema, &rest, rest.num_rows())?;
        file.write_mixed(&[rest], ready)?;
        partition.keep(file, self.staging, &self.layout)
    }

    /// Ends the files, so that later rows start new ones.
    pub fn cut(&mut self) -> Result<()> {
        self.partitions.par_iter_mut().try_for_each(|(_, partition)| {
            partition.drain(self.staging, &self.layout, true)?;
            partition.close(self.staging, &self.layout)
        })
    }

    /// The files, in order within each partition.
    pub fn finish(mut self) -> Result<Vec<Entry>> {
        self.cut()?;
        Ok(self.partitions.into_values().flat_map(|partition| partition.written).collect())
    }

    fn split(&self, batch: &RecordBatch) -> Result<Vec<(Values, RecordBatch)>> {
        let groups = self.rows_by_partition(batch)?;
        let pick = |(values, rows): (Values, Vec<u32>)| match rows.len() == batch.num_rows() {
            true => Ok((values, batch.clone())),
            false => Ok((values, RecordBatch::try_new(batch.schema(), take_rows(batch, rows.into())?)?)),
        };
        groups.into_par_iter().map(pick).collect()
    }

    /// The rows of `batch` that go to each partition.
    pub fn rows_by_partition(&self, batch: &RecordBatch) -> Result<BTreeMap<Values, Vec<u32>>> {
        let table = &self.staging.table;
        let mut fields = Vec::new();
        for field in table.metadata.default_partition_spec().fields() {
            let source =
                batch.schema_ref().fields().iter().position(|column| field_id(column) == Some(field.source_id));
            match (source, field.transform) {
                (Some(source), Transform::Year | Transform::Month | Transform::Day | Transform::Hour) => {
                    fields.push(calendar(batch.column(source), field.transform)?);
                }
                _ => {
                    return Err(Error::Invalid(format!(
                        "{} must be partitioned by time, not by {}",
                        table.name, field.name
                    )));
                }
            }
        }
        let constant = |field: &Int32Array| field.null_count() == 0 && field.values().iter().all_equal();
        if batch.num_rows() > 0 && fields.iter().all(constant) {
            let values = fields.iter().map(|field| Some(field.value(0))).collect();
            return Ok([(values, (0..batch.num_rows() as u32).collect())].into());
        }
        let mut groups: BTreeMap<Values, Vec<u32>> = BTreeMap::new();
        let mut values = Vec::new();
        for row in 0..batch.num_rows() {
            values.clear();
            values.extend(fields.iter().map(|field| field.is_valid(row).then(|| field.value(row))));
            match groups.get_mut(&values) {
                Some(rows) => rows.push(row as u32),
                None => _ = groups.insert(values.clone(), vec![row as u32]),
            }
        }
        Ok(groups)
    }
}

fn take_rows(batch: &RecordBatch, rows: UInt32Array) -> Result<Vec<ArrayRef>> {
    let columns = batch.columns().par_iter().with_min_len(columns_per_task(rows.len())).with_max_len(1);
    columns.map(|column| Ok(take(column, &rows, None)?)).collect()
}

/// Applies a calendar transform. Most batches lie within one month, which their two ends show.
fn calendar(column: &ArrayRef, transform: Transform) -> Result<Int32Array> {
    let function = create_transform_function(&transform)?;
    let apply = |times| {
        Ok::<_, Error>(cast(&function.transform(times)?, &DataType::Int32)?.as_primitive::<Int32Type>().clone())
    };
    if let Some(times) = column.as_primitive_opt::<TimestampMicrosecondType>().filter(|_| column.null_count() == 0) {
        let row_of = |end: Option<i64>| times.values().iter().position(|&time| Some(time) == end).map(|row| row as u32);
        let ends = apply(take(column, &UInt32Array::from(vec![row_of(min(times)), row_of(max(times))]), None)?)?;
        if ends.value(0) == ends.value(1) {
            return Ok(Int32Array::from_value(ends.value(0), column.len()));
        }
    }
    apply(column.clone())
}

impl Partition {
    fn new(value: &Values) -> Partition {
        Partition { value: value.clone(), ..Partition::default() }
    }

    /// Writes the row groups that are full, or with `all` every buffered row.
    fn drain(&mut self, staging: &Staging, layout: &Layout, all: bool) -> Result<()> {
        while self.rows > 0 {
            let in_memory = self.memory as f64 / self.rows as f64;
            let room = layout.target_bytes.saturating_sub(self.file.as_ref().map_or(0, FileWriter::bytes));
            let fitting = (room as f64 / self.row_bytes.unwrap_or(in_memory / 3.0)).min(GROUP_BYTES as f64 / in_memory);
            let group_rows = (fitting as usize).clamp(1, layout.group_rows);
            if self.rows < group_rows && !all {
                break;
            }
            let rows = group_rows.min(self.rows);
            let batches = self.take(rows);
            let mut file = self.file(staging, layout, batches[0].schema_ref(), &batches[0], rows)?;
            let before = file.bytes();
            file.write_group(&batches)?;
            self.row_bytes = Some((file.bytes() - before) as f64 / rows as f64);
            self.keep(file, staging, layout)?;
        }
        Ok(())
    }

    /// Takes out the file under way, or starts one for a first row group of `rows` rows, of which `sample` are some.
    fn file(
        &mut self,
        staging: &Staging,
        layout: &Layout,
        schema: &SchemaRef,
        sample: &RecordBatch,
        rows: usize,
    ) -> Result<FileWriter> {
        if let Some(file) = self.file.take() {
            return Ok(file);
        }
        let (spec_id, value) = self.partition(staging);
        let path = staging.claim(&data_path(staging, (spec_id, &value), &layout.role.word()));
        let properties = layout.properties_for(sample, rows, self.is_open(staging)?, staging.lake.store.is_remote());
        FileWriter::new(&*staging.lake.store, path, schema, properties)
    }

    /// Puts the file back, and ends it if it is full.
    fn keep(&mut self, file: FileWriter, staging: &Staging, layout: &Layout) -> Result<()> {
        let full = file.bytes() >= layout.target_bytes - layout.target_bytes / 10;
        self.file = Some(file);
        if full { self.close(staging, layout) } else { Ok(()) }
    }

    /// Whether this is where the versions go that have not ended.
    fn is_open(&self, staging: &Staging) -> Result<bool> {
        let Some(first) = staging.table.metadata.default_partition_spec().fields().first() else { return Ok(false) };
        let end: ArrayRef = Arc::new(TimestampMicrosecondArray::from(vec![OPEN_END]).with_timezone("+00:00"));
        Ok(self.value[0] == Some(calendar(&end, first.transform)?.value(0)))
    }

    fn take(&mut self, mut rows: usize) -> Vec<RecordBatch> {
        self.memory -= (self.memory as u128 * rows as u128 / self.rows as u128) as usize;
        self.rows -= rows;
        let mut taken = Vec::new();
        while rows > 0
            && let Some(mut batch) = self.buffer.pop_front()
        {
            if batch.num_rows() > rows {
                self.buffer.push_front(batch.slice(rows, batch.num_rows() - rows));
                batch = batch.slice(0, rows);
            }
            rows -= batch.num_rows();
            taken.push(batch);
        }
        taken
    }

    fn partition(&self, staging: &Staging) -> (i32, Struct) {
        let value = self.value.iter().map(|value| value.map(Literal::int)).collect();
        (staging.table.metadata.default_partition_spec_id(), value)
    }

    fn close(&mut self, staging: &Staging, layout: &Layout) -> Result<()> {
        if let Some(file) = self.file.take() {
            let path = file.path.clone();
            let (bytes, footer) = file.finish()?;
            let (spec_id, value) = self.partition(staging);
            let mut builder = metrics::describe(path, bytes, &footer, (spec_id, &value));
            metrics::add_metrics(&mut builder, &footer, staging.table.metadata.current_schema(), &layout.key);
            self.written.push(metrics::entry(&builder, spec_id)?);
        }
        Ok(())
    }
}

/// A new file's path within the table. No part starts with `_`, which Hadoop-based engines take for hidden.
pub(crate) fn data_path(staging: &Staging, partition: (i32, &Struct), word: &str) -> String {
    let safe = |c: char| if c.is_alphanumeric() || "_-=/".contains(c) { c } else { '_' };
    let folder: String = staging.table.partition_label(partition).chars().map(safe).collect();
    let parts = ["data"]
        .into_iter()
        .chain(folder.split('/').map(|part| part.trim_start_matches('_')).filter(|part| !part.is_empty()));
    format!("{}/{word}-{}.parquet", parts.collect::<Vec<_>>().join("/"), Uuid::new_v4())
}
