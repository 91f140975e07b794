//! Parquet's batches as events.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch, StructArray, new_null_array};
use arrow::compute::{concat_batches, filter_record_batch, nullif};
use arrow::datatypes::{DataType, Float64Type, TimestampMicrosecondType};
use arrow::error::ArrowError;
use ziplake_history::event::{Op, timestamptz};

use super::{ColumnarInput, Slice, shapes};
use crate::batch::{Layout, Origin, Stamps};
use crate::change::{null_key, repeated_column, stamp};
use crate::error::Fault;
use crate::findings::Findings;
use crate::format::roles::{Marks, Role};
use crate::format::stamp::{deleted, event_time, op, position};
use crate::logged::LoggedColumns;
use crate::mask::hash_array;
use crate::mask::redact::{self, WITHHELD};
use crate::value::cell::Value;
use crate::value::convert::{Values, json_text, to_type};
use crate::value::{Dialect, infinity};
use crate::{Error, Options, Reject, Warnings};

struct Decoder<'a> {
    file: &'a ColumnarInput,
    layout: &'a Layout<'a>,
    options: &'a Options,
    dialect: Dialect,
    /// For each of the table's columns, the file's.
    sources: Vec<Option<usize>>,
    unchanged: Vec<i32>,
}

pub(crate) fn decode_slice(
    file: &ColumnarInput,
    slice: &Slice,
    layout: &Layout,
    options: &Options,
) -> (Vec<RecordBatch>, Findings) {
    let (mut batches, mut findings) = (Vec::new(), Findings::default());
    let mut run = || -> Result<(), Error> {
        let decoder = Decoder::new(file, layout, options).map_err(|fault| fault.at(file.input.name()))?;
        for (rows, first) in file.read_whole(slice)? {
            let mut good = Vec::new();
            decoder.decode_or_halve(&rows, first, &mut good, &mut findings)?;
            match good.len() {
                1 => batches.append(&mut good),
                _ => batches.push(
                    concat_batches(&layout.schema, &good).map_err(|error| Error::invalid(file.input.name(), error))?,
                ),
            }
        }
        Ok(())
    };
    findings.failure = run().err();
    (batches, findings)
}

impl<'a> Decoder<'a> {
    fn new(file: &'a ColumnarInput, layout: &'a Layout<'a>, options: &'a Options) -> Result<Self, Fault> {
        let mut sources = vec![None; layout.target.fields.len()];
        for (source, field) in file.schema.fields().iter().enumerate().filter(|(at, _)| file.roles[*at].stored) {
            let Some(column) = layout.names.find(field.name()) else {
                layout.pass_over(field.name())?;
                continue;
            };
            if sources[column].replace(source).is_some() {
                return Err(repeated_column(field.name()));
            }
        }
        let absent = layout.ids.iter().zip(&sources).filter(|(_, source)| source.is_none()).map(|(&id, _)| id);
        let unchanged = absent.chain(layout.later_columns).filter(|_| file.all_roles.rows_are_partial()).collect();
        Ok(Decoder { file, layout, options, dialect: Dialect::of(options), sources, unchanged })
    }

    /// Halves a batch that fails until its bad rows stand alone, so that good batches pay nothing for quarantine.
    fn decode_or_halve(
        &self,
        rows: &RecordBatch,
        first: u64,
        good: &mut Vec<RecordBatch>,
        findings: &mut Findings,
    ) -> Result<(), Error> {
        let half = rows.num_rows() / 2;
        match self.events(rows, first, &mut findings.warnings) {
            Ok(events) => good.push(events),
            Err(_) if half > 0 => {
                self.decode_or_halve(&rows.slice(0, half), first, good, findings)?;
                self.decode_or_halve(&rows.slice(half, rows.num_rows() - half), first + half as u64, good, findings)?;
            }
            Err(fault @ (Fault::Bad(_) | Fault::Keyless(_))) if self.options.quarantine => {
                let reject = Reject::new(&self.file.input, first, self.record(rows), fault);
                findings.rejects.push(Reject { is_exact: rows.columns().iter().all(has_json_spelling), ..reject });
            }
            Err(fault) => return Err(fault.at(self.file.place(first))),
        }
        Ok(())
    }

    /// A bad row as it is kept.
    fn record(&self, row: &RecordBatch) -> String {
        let text = |row: RecordBatch| {
            let json = json_text(&(Arc::new(StructArray::from(row.clone())) as ArrayRef));
            json.map_or_else(|_| format!("{:?}", row.columns()), |json| json.as_string::<i32>().value(0).into())
        };
        if self.options.masks.is_empty() {
            return text(row.clone());
        }
        // The last column of logged changes is the source's account of the fault.
        let fault_place = self.file.logged(row).map(|_| row.num_columns() - 1);
        let is_redacted = |place, name: &str| Some(place) == fault_place || self.options.masks.redacts(name);
        redact::rows(row, is_redacted).map_or_else(|| WITHHELD.to_owned(), text)
    }

    /// A source's account of a value that it could not read may quote it. If it may be a masked one, this keeps only
    /// the names of columns.
    fn source_fault(&self, fault: &str) -> Fault {
        let columns = || self.file.schema.fields().iter().map(|field| field.name().as_str());
        if !columns().any(|column| self.options.masks.covers(column)) {
            return fault.into();
        }
        let words = Vec::from_iter(fault.split(|c: char| !c.is_alphanumeric() && c != '_'));
        match columns().find(|column| words.contains(column)) {
            Some(column) => format!("column {column}: the source could not read its value").into(),
            None => "the source could not read one of the row's values".into(),
        }
    }

    fn events(&self, rows: &RecordBatch, first: u64, warnings: &mut Warnings) -> Result<RecordBatch, Fault> {
        let (stamps, passed_over) = match self.file.logged(rows) {
            Some(changes) => (self.logged_stamps(changes)?, Vec::new()),
            None => self.stamps(rows, first, warnings)?,
        };
        let rows = &without(rows, &passed_over).map_err(|error| error.to_string())?;
        let mask = |wanted: fn(Op) -> bool| {
            let any = stamps.ops.iter().any(|&op| wanted(op));
            any.then(|| BooleanArray::from(Vec::from_iter(stamps.ops.iter().map(|&op| wanted(op)))))
        };
        let (keyless, valueless) = (mask(|op| !op.has_key()), mask(|op| op != Op::Upsert));
        let columns =
            self.layout.target.fields.iter().zip(&self.sources).enumerate().map(|(index, (field, source))| {
                let (held, is_key) = (field.data_type(), self.layout.key.contains(&index));
                let mut values =
                    source.map_or_else(|| new_null_array(held, rows.num_rows()), |source| rows.column(source).clone());
                if let Some(blank) = if is_key { &keyless } else { &valueless }
                    .as_ref()
                    .filter(|_| *values.data_type() != DataType::Null)
                {
                    values = nullif(&values, blank).map_err(|error| error.to_string())?;
                }
                if self.layout.hashed[index] {
                    let hashes = hash_array(self.layout.hash_key()?, &values);
                    values = hashes.map_err(|cause| format!("column {}: {cause}", field.name()))?;
                }
                let may_fill_null_parts = self.layout.target.with_null_parts.contains_key(&index) && source.is_some();
                if may_fill_null_parts
                    || self.layout.guesses[index].is_some_and(|guess| !guess.admits_array(held, &values))
                {
                    return Err(self.layout.outgrown_guess(index));
                }
                if let Some(finite) = infinity::replace(&values).map_err(|error| error.to_string())? {
                    warnings.add(|| infinity::warning(field.name()));
                    values = finite;
                }
                let column = to_type(&values, held, &self.dialect).map_err(|cause| {
                    let needs = || shapes::of_values(&values, Some(held), &self.dialect);
                    self.layout.misfit(index, needs, format!("column {}: {cause}", field.name()))
                })?;
                let allowed_nulls = keyless.as_ref().map_or(0, BooleanArray::true_count);
                if is_key && column.null_count() > allowed_nulls { Err(null_key(field.name())) } else { Ok(column) }
            });
        let columns = columns.collect::<Result<_, Fault>>()?;
        Ok(self.layout.batch(columns, stamps).map_err(|error| error.to_string())?)
    }

    fn logged_stamps(&self, changes: LoggedColumns) -> Result<Stamps, Fault> {
        if let Some(fault) = changes.first_fault() {
            return Err(self.source_fault(fault));
        }
        let id_of = |place| self.sources.iter().position(|&source| source == Some(place)).map(|at| self.layout.ids[at]);
        let (mut stamps, mut unchanged) = (Stamps::default(), Vec::new());
        for (row, (&time, &position)) in changes.times.values().iter().zip(changes.positions.values()).enumerate() {
            let op = changes.op(row);
            let (time, position) = stamp(self.options, op, Some(time), Some(position))?;
            unchanged.clear();
            unchanged.extend(changes.unchanged(row).filter_map(id_of));
            stamps.push(op, time, position, &unchanged);
            if let kind @ Some(_) = changes.kind(row) {
                stamps.set_origin(Origin { kind, ..Origin::default() });
            }
        }
        Ok(stamps)
    }

    /// Those of the rows' events, and the rows that are no events.
    fn stamps(&self, rows: &RecordBatch, first: u64, warnings: &mut Warnings) -> Result<(Stamps, Vec<usize>), Fault> {
        let ops = self.column(rows, |role| role.op, op)?;
        let instants = self.file.roles.iter().position(|role| role.time).map(|column| rows.column(column));
        let instants = instants.filter(|times| matches!(times.data_type(), DataType::Timestamp(..)));
        let times = match instants.and_then(|times| to_type(times, &timestamptz(), &self.dialect).ok()) {
            Some(times) => times.as_primitive::<TimestampMicrosecondType>().iter().collect(),
            None => self.column(rows, |role| role.time, |value| event_time(value, &self.dialect))?,
        };
        let positions = self.column(rows, |role| role.position, |value| position(value, &self.dialect))?;
        let deletes = self.column(rows, |role| role.deleted, |value| deleted(value, &self.dialect))?;
        let (mut stamps, mut passed_over) = (Stamps::default(), Vec::new());
        for row in 0..rows.num_rows() {
            let marks = Marks {
                op: ops.get(row).copied(),
                time: times.get(row).copied().flatten(),
                position: positions.get(row).copied().flatten(),
                deleted: deletes.get(row).copied().unwrap_or_default(),
            };
            let Some((op, time, position)) = self.file.all_roles.event(marks, self.options.at, warnings) else {
                passed_over.push(row);
                continue;
            };
            let (time, position) = stamp(self.options, op, time, position)?;
            let position = if self.options.rows_only { Some((first + row as u64).into()) } else { position };
            stamps.push(op, time, position, if op == Op::Upsert { &self.unchanged } else { &[] });
            if self.file.kind.is_some() {
                stamps.set_origin(Origin { kind: self.file.kind, ..Origin::default() });
            }
        }
        Ok((stamps, passed_over))
    }

    /// What `read` makes of each value in the column that has a role; nothing if none has it.
    fn column<T>(
        &self,
        rows: &RecordBatch,
        has_role: fn(&Role) -> bool,
        read: impl Fn(&Value) -> Result<T, String>,
    ) -> Result<Vec<T>, String> {
        let Some(column) = self.file.roles.iter().position(has_role) else { return Ok(Vec::new()) };
        let values = Values::of(rows.column(column))?;
        let all: Result<_, _> = (0..rows.num_rows()).map(|row| read(&values.get(row))).collect();
        all.map_err(|cause| format!("column {}: {cause}", rows.schema_ref().field(column).name()))
    }
}

fn without(rows: &RecordBatch, left_out: &[usize]) -> Result<RecordBatch, ArrowError> {
    if left_out.is_empty() {
        return Ok(rows.clone());
    }
    let mut kept = vec![true; rows.num_rows()];
    left_out.iter().for_each(|&row| kept[row] = false);
    filter_record_batch(rows, &kept.into())
}

/// JSON would write null for a float that is not finite.
fn has_json_spelling(values: &ArrayRef) -> bool {
    let floats = Some(values).filter(|values| values.data_type().is_floating());
    let floats = floats.and_then(|floats| arrow::compute::cast(floats, &DataType::Float64).ok());
    floats.is_none_or(|floats| floats.as_primitive::<Float64Type>().iter().flatten().all(f64::is_finite))
}
