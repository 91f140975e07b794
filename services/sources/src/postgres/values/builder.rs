//! Collects one column's values.

use std::str::FromStr;
use std::sync::Arc;

use arrow::array::{
    ArrayBuilder, ArrayRef, BooleanBuilder, Date32Builder, Decimal128Builder, FixedSizeBinaryBuilder, Float32Builder,
    Float64Builder, Int32Builder, Int64Builder, LargeBinaryBuilder, ListArray, NullBufferBuilder, StringBuilder,
    TimestampMicrosecondBuilder,
};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::Field;
use arrow::error::ArrowError;

use super::arrays::for_each_element;
use super::kind::{Kind, Scalar};
use super::numbers::{decimal_of_binary, decimal_of_text};
use super::times::{date_of_binary, date_of_text, timestamp_of_binary, timestamp_of_text};

/// The column's Arrow type cannot hold a value, which was not added. Where that type is text, the value is not UTF-8.
#[derive(Debug)]
pub(crate) struct Unfit;

pub(crate) struct Builder {
    pub kind: Kind,
    values: Values,
    /// For a list: where each row's elements end, and which rows are null.
    ends: Vec<i32>,
    nulls: NullBufferBuilder,
}

enum Values {
    Boolean(BooleanBuilder),
    Int(Int32Builder),
    BigInt(Int64Builder),
    Float(Float32Builder),
    Double(Float64Builder),
    Decimal(Decimal128Builder, u8, u8),
    Date(Date32Builder),
    Timestamp(TimestampMicrosecondBuilder),
    Uuid(FixedSizeBinaryBuilder),
    Bytes(LargeBinaryBuilder),
    Text(StringBuilder),
}

/// Evaluates `$body` with `$builder` as whichever builder `$values` has.
macro_rules! with_builder {
    ($values:expr, $builder:ident => $body:expr) => {
        match $values {
            Values::Boolean($builder) => $body,
            Values::Int($builder) => $body,
            Values::BigInt($builder) => $body,
            Values::Float($builder) => $body,
            Values::Double($builder) => $body,
            Values::Decimal($builder, ..) => $body,
            Values::Date($builder) => $body,
            Values::Timestamp($builder) => $body,
            Values::Uuid($builder) => $body,
            Values::Bytes($builder) => $body,
            Values::Text($builder) => $body,
        }
    };
}

impl Builder {
    pub fn new(kind: Kind) -> Builder {
        let data_type = kind.scalar.data_type();
        let values = match kind.scalar {
            Scalar::Boolean => Values::Boolean(BooleanBuilder::with_capacity(0)),
            Scalar::SmallInt | Scalar::Int => Values::Int(Int32Builder::with_capacity(0)),
            Scalar::BigInt | Scalar::Oid => Values::BigInt(Int64Builder::with_capacity(0)),
            Scalar::Float => Values::Float(Float32Builder::with_capacity(0)),
            Scalar::Double => Values::Double(Float64Builder::with_capacity(0)),
            Scalar::Decimal { precision, scale } => {
                Values::Decimal(Decimal128Builder::with_capacity(0).with_data_type(data_type), precision, scale)
            }
            Scalar::Date => Values::Date(Date32Builder::with_capacity(0)),
            Scalar::Timestamp | Scalar::Instant => {
                Values::Timestamp(TimestampMicrosecondBuilder::with_capacity(0).with_data_type(data_type))
            }
            Scalar::Uuid => Values::Uuid(FixedSizeBinaryBuilder::with_capacity(0, 16)),
            Scalar::Bytes => Values::Bytes(LargeBinaryBuilder::with_capacity(0, 0)),
            Scalar::PlainText | Scalar::Spelled => Values::Text(StringBuilder::with_capacity(0, 0)),
        };
        Builder { kind, values, ends: vec![0], nulls: NullBufferBuilder::new(0) }
    }

    pub fn push_null(&mut self) {
        if self.kind.is_list {
            self.ends.push(self.values.len());
            self.nulls.append_null();
        } else {
            self.values.push_null();
        }
    }

    /// After a list has failed, no more values may follow: some of its elements have been added.
    pub fn push_text(&mut self, text: &[u8]) -> Result<(), Unfit> {
        if !self.kind.is_list {
            return self.values.push_text(text).ok_or(Unfit);
        }
        let values = &mut self.values;
        let push = |element: Option<&[u8]>| match element {
            Some(text) => values.push_text(text),
            None => {
                values.push_null();
                Some(())
            }
        };
        for_each_element(text, push).ok_or(Unfit)?;
        self.ends.push(self.values.len());
        self.nulls.append_non_null();
        Ok(())
    }

    /// A value of a snapshot: in binary if its kind is read so, and otherwise as text.
    pub fn push_copied(&mut self, bytes: &[u8]) -> Result<(), Unfit> {
        if self.kind.is_read_in_binary() { self.values.push_binary(bytes).ok_or(Unfit) } else { self.push_text(bytes) }
    }

    /// Its first `rows` values.
    pub fn finish(mut self, rows: usize) -> Result<ArrayRef, ArrowError> {
        let mut array = with_builder!(&mut self.values, builder => ArrayBuilder::finish(builder));
        if self.kind.is_list {
            let element = Arc::new(Field::new("element", array.data_type().clone(), true));
            array =
                Arc::new(ListArray::try_new(element, OffsetBuffer::new(self.ends.into()), array, self.nulls.finish())?);
        }
        Ok(array.slice(0, rows.min(array.len())))
    }
}

fn parse<T: FromStr>(text: &[u8]) -> Option<T> {
    str::from_utf8(text).ok()?.parse().ok()
}

impl Values {
    /// A batch ends long before it has 2^31 elements.
    fn len(&self) -> i32 {
        with_builder!(self, builder => builder.len()).try_into().unwrap_or(i32::MAX)
    }

    fn push_null(&mut self) {
        with_builder!(self, builder => builder.append_null());
    }

    fn push_text(&mut self, text: &[u8]) -> Option<()> {
        match self {
            Values::Boolean(values) => values.append_value(matches!(text, b"t" | b"f").then_some(text == b"t")?),
            Values::Int(values) => values.append_value(parse(text)?),
            Values::BigInt(values) => values.append_value(parse(text)?),
            Values::Float(values) => values.append_value(parse(text)?),
            Values::Double(values) => values.append_value(parse(text)?),
            Values::Decimal(values, precision, scale) => {
                values.append_value(decimal_of_text(text, *precision, *scale)?)
            }
            Values::Date(values) => values.append_value(date_of_text(text)?),
            Values::Timestamp(values) => values.append_value(timestamp_of_text(text)?),
            Values::Uuid(values) => values.append_value(uuid::Uuid::try_parse_ascii(text).ok()?).ok()?,
            Values::Bytes(values) => values.append_value(hex::decode(text.strip_prefix(b"\\x")?).ok()?),
            Values::Text(values) => values.append_value(str::from_utf8(text).ok()?),
        }
        Some(())
    }

    fn push_binary(&mut self, bytes: &[u8]) -> Option<()> {
        match (self, bytes) {
            (Values::Boolean(values), &[byte]) => values.append_value(byte != 0),
            (Values::Int(values), &[high, low]) => values.append_value(i16::from_be_bytes([high, low]).into()),
            (Values::Int(values), _) => values.append_value(i32::from_be_bytes(bytes.try_into().ok()?)),
            // An OID, which has no sign.
            (Values::BigInt(values), &[a, b, c, d]) => values.append_value(u32::from_be_bytes([a, b, c, d]).into()),
            (Values::BigInt(values), _) => values.append_value(i64::from_be_bytes(bytes.try_into().ok()?)),
            (Values::Float(values), _) => {
                // The log cannot tell one NaN from another.
                let value = f32::from_be_bytes(bytes.try_into().ok()?);
                values.append_value(if value.is_nan() { f32::NAN } else { value });
            }
            (Values::Double(values), _) => {
                let value = f64::from_be_bytes(bytes.try_into().ok()?);
                values.append_value(if value.is_nan() { f64::NAN } else { value });
            }
            (Values::Decimal(values, precision, scale), _) => {
                values.append_value(decimal_of_binary(bytes, *precision, *scale)?)
            }
            (Values::Date(values), _) => {
                values.append_value(date_of_binary(i32::from_be_bytes(bytes.try_into().ok()?))?)
            }
            (Values::Timestamp(values), _) => {
                values.append_value(timestamp_of_binary(i64::from_be_bytes(bytes.try_into().ok()?))?);
            }
            (Values::Uuid(values), _) => values.append_value(bytes).ok()?,
            (Values::Bytes(values), _) => values.append_value(bytes),
            (Values::Text(values), _) => values.append_value(str::from_utf8(bytes).ok()?),
            (Values::Boolean(_), _) => return None,
        }
        Some(())
    }
}
