//! The column types that a Parquet file needs. The footer settles most; the other columns are read.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, TimeUnit};
use ziplake_history::event::timestamptz;

use super::{ColumnarInput, Slice};
use crate::need::Need;
use crate::needs::Table;
use crate::value::Dialect;
use crate::value::convert::{Values, always_fits, to_type, used};
use crate::value::declared::Declared;
use crate::value::shape::Shape;
use crate::value::types::{TIME, TIMESTAMP, entry_fields};
use crate::{Error, Options};

pub(crate) fn survey_slice(
    file: &ColumnarInput,
    slice: &Slice,
    table: &mut Table,
    options: &Options,
) -> Result<(), Error> {
    let mut unsettled = Vec::new();
    for (source, field) in file.schema.fields().iter().enumerate().filter(|(at, _)| file.roles[*at].stored) {
        let column = table.column(source, field.name()).map_err(|cause| Error::invalid(file.input.name(), cause))?;
        let (need, own) = (&mut table.needs[column], field.data_type());
        if need.is_masked {
            continue;
        }
        if need.held.is_none() || need.is_outgrown_by(own) {
            let shape = of_type(own);
            if need.can_grow(&shape, true) {
                need.is_declared |= !own.is_null();
                need.add(shape, String::new);
            }
        }
        if need.held.as_ref().map_or(has_nanos(own), |held| !always_fits(own, held)) {
            unsettled.push((source, column));
        }
    }
    if unsettled.is_empty() {
        return Ok(());
    }
    let columns = Vec::from_iter(unsettled.iter().map(|pair| pair.0));
    for (rows, first) in file.read(slice, &columns)? {
        for (values, &(_, column)) in rows.columns().iter().zip(&unsettled) {
            observe(file, values, first, &mut table.needs[column], options);
        }
    }
    Ok(())
}

fn observe(file: &ColumnarInput, values: &ArrayRef, first: u64, need: &mut Need, options: &Options) {
    let (dialect, half) = (Dialect::of(options), values.len() / 2);
    let shape = of_values(values, need.held.as_ref(), &dialect);
    let Some(held) = need.held.clone() else { return need.add(shape, String::new) };
    if options.quarantine && !need.can_grow(&shape, true) {
        // Among the rows that will be rejected may be some that the column can grow to hold.
        if half > 0 {
            observe(file, &values.slice(0, half), first, need, options);
            observe(file, &values.slice(half, values.len() - half), first + half as u64, need, options);
        }
        return;
    }
    need.is_declared |= !matches!(shape, Shape::Unknown);
    need.add(shape, || {
        let misfit =
            (0..values.len()).find_map(|row| Some((row, to_type(&values.slice(row, 1), &held, &dialect).err()?)));
        misfit.map(|(row, cause)| format!("{}: {cause}", file.place(first + row as u64))).unwrap_or_default()
    });
}

fn has_nanos(data_type: &DataType) -> bool {
    use DataType::*;
    match data_type {
        Timestamp(unit, _) | Time64(unit) => *unit == TimeUnit::Nanosecond,
        List(item) | LargeList(item) | FixedSizeList(item, _) | Map(item, _) => has_nanos(item.data_type()),
        Struct(fields) => fields.iter().any(|field| has_nanos(field.data_type())),
        Dictionary(_, values) => has_nanos(values),
        _ => false,
    }
}

/// The shape of any Arrow type's values, supposing that microseconds hold its times.
fn of_type(data_type: &DataType) -> Shape {
    use DataType::*;
    let nearest = match data_type {
        Null | Boolean | Int32 | Int64 | Float32 | Float64 | FixedSizeBinary(16) => data_type.clone(),
        Int8 | Int16 | UInt8 | UInt16 => Int32,
        UInt32 => Int64,
        UInt64 => Decimal128(20, 0),
        Float16 => Float32,
        Date32 | Date64 => Date32,
        Time32(_) | Time64(_) => TIME,
        Timestamp(_, None) => TIMESTAMP,
        Timestamp(_, Some(_)) => timestamptz(),
        Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => LargeBinary,
        Decimal32(digits, scale) | Decimal64(digits, scale) | Decimal128(digits, scale) | Decimal256(digits, scale) => {
            return Shape::decimal((*digits).into(), (*scale).into());
        }
        Dictionary(_, values) => return of_type(values),
        List(item) | LargeList(item) | FixedSizeList(item, _) => return Shape::List(of_type(item.data_type()).into()),
        Map(entries, _) if let Some((key, value)) = entry_fields(entries) => {
            return Shape::Map(of_type(key.data_type()).into(), of_type(value.data_type()).into());
        }
        Struct(fields) => {
            return Shape::of_members(fields.iter().map(|field| (field.name().clone(), of_type(field.data_type()))));
        }
        _ => Utf8,
    };
    Shape::of_type(&nearest).unseen()
}

/// What a column needs for these values, leaving out the parts that its present type `held` takes already.
pub(super) fn of_values(values: &ArrayRef, held: Option<&DataType>, dialect: &Dialect) -> Shape {
    use DataType::*;
    let (own, text) = (values.data_type(), Shape::Simple(Utf8));
    let fits = |to: &DataType| to_type(values, to, dialect).is_ok();
    let within = |values: &ArrayRef, held: Option<&Field>| of_values(values, held.map(Field::data_type), dialect);
    let cast_to =
        |to: &DataType| cast(values, to).map_or(Shape::Simple(Utf8), |values| of_values(&values, held, dialect));
    match (own, held) {
        (_, Some(held)) if fits(held) => Shape::Unknown,
        (Dictionary(_, inner), _) => cast_to(inner),
        (LargeList(item) | FixedSizeList(item, _), _) => cast_to(&List(item.clone())),
        (List(_), _) => {
            let (list, held) =
                (values.as_list::<i32>(), if let Some(List(item)) = held { Some(&**item) } else { None });
            Shape::List(within(&used(list.offsets(), list.values()).1, held).into())
        }
        (Map(..), _) => {
            let (_, entries) = used(values.as_map().offsets(), values.as_map().entries());
            let held = if let Some(Map(entries, _)) = held { entry_fields(entries) } else { None };
            let keys = within(entries.as_struct().column(0), held.map(|held| &**held.0));
            Shape::Map(keys.into(), within(entries.as_struct().column(1), held.map(|held| &**held.1)).into())
        }
        (Struct(fields), _) => {
            Shape::of_members(fields.iter().zip(values.as_struct().columns()).map(|(field, member)| {
                let held = if let Some(Struct(held)) = held { held.find(field.name()) } else { None };
                (field.name().clone(), within(member, held.map(|held| &**held.1)))
            }))
        }
        (Utf8 | LargeUtf8 | Utf8View, Some(_)) => Values::of(values).map_or(text, |texts| {
            (0..values.len()).fold(Shape::Unknown, |mut shape, row| {
                shape.merge(Shape::of(&texts.get(row), &Declared::Any, held, dialect));
                shape
            })
        }),
        _ if has_nanos(own) && !fits(&of_type(own).resolve(None)) => text,
        _ => of_type(own),
    }
}
