//! Writes rows into a table: one stream of files per partition, each rolled over near the target size.

use std::collections::{BTreeMap, VecDeque};

use arrow::array::{Array, ArrayRef, AsArray, Int32Array, RecordBatch, UInt32Array};
use arrow::compute::{cast, max, min, take, take_record_batch};
use arrow::datatypes::{DataType, Int32Type, TimestampMicrosecondType};
use iceberg::spec::{Literal, Struct, Transform};
use iceberg::transform::create_transform_function;
use itertools::Itertools;
use rayon::prelude::*;
use uuid::Uuid;

use super::conform::field_id;
use super::writer::FileWriter;
use super::{Layout, batch_bytes, metrics};
use crate::{Entry, Error, Result, Staging};

/// The most memory that the rows of one row group may take, and those of all partitions' unwritten groups.
const GROUP_BYTES: usize = 32 << 20;
const BUFFERED_BYTES: usize = 96 << 20;

type Values = Vec<Option<i32>>;

pub struct TableWriter<'a> {
    staging: &'a Staging,
    layout: Layout,
    partitions: BTreeMap<Values, Partition>,
}

struct Partition {
    value: Struct,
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
            let partition = self.partitions.entry(values).or_insert_with_key(|values| Partition {
                value: values.iter().map(|value| value.map(Literal::int)).collect(),
                buffer: VecDeque::new(),
                rows: 0,
                memory: 0,
                row_bytes: None,
                file: None,
                written: Vec::new(),
            });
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

    /// The files, in order within each partition.
    pub fn finish(self) -> Result<Vec<Entry>> {
        let finish = |(_, mut partition): (Values, Partition)| {
            partition.drain(self.staging, &self.layout, true)?;
            partition.close(self.staging, &self.layout)?;
            Ok(partition.written)
        };
        Ok(self.partitions.into_par_iter().map(finish).collect::<Result<Vec<_>>>()?.concat())
    }

    fn split(&self, batch: &RecordBatch) -> Result<Vec<(Values, RecordBatch)>> {
        let groups = self.rows_by_partition(batch)?;
        let whole = groups.len() == 1;
        let pick = |(values, rows): (Values, Vec<u32>)| {
            Ok((values, if whole { batch.clone() } else { take_record_batch(batch, &UInt32Array::from(rows))? }))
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
            let mut file = match self.file.take() {
                Some(file) => file,
                None => {
                    let path = staging.claim(&data_path(staging, self.partition(staging), &layout.role.word()));
                    let properties = layout.properties_for(&batches[0], rows);
                    FileWriter::new(&*staging.lake.store, path, batches[0].schema_ref(), properties)?
                }
            };
            let before = file.bytes();
            file.write_group(&batches)?;
            self.row_bytes = Some((file.bytes() - before) as f64 / rows as f64);
            let full = file.bytes() >= layout.target_bytes - layout.target_bytes / 10;
            self.file = Some(file);
            if full {
                self.close(staging, layout)?;
            }
        }
        Ok(())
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

    fn partition(&self, staging: &Staging) -> (i32, &Struct) {
        (staging.table.metadata.default_partition_spec_id(), &self.value)
    }

    fn close(&mut self, staging: &Staging, layout: &Layout) -> Result<()> {
        if let Some(file) = self.file.take() {
            let path = file.path.clone();
            let (bytes, footer) = file.finish()?;
            let mut builder = metrics::describe(path, bytes, &footer, self.partition(staging));
            metrics::add_metrics(&mut builder, &footer, staging.table.metadata.current_schema(), &layout.key);
            self.written.push(metrics::entry(&builder, self.partition(staging).0)?);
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
