//! What a column of each type is stored as.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, TimeUnit};
use serde::Deserialize;

const MOST_DIGITS: i32 = 38;
/// Domains over domains and arrays, followed so far. The catalog has no circles, but a damaged one might.
const MOST_LAYERS: usize = 32;

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) enum Scalar {
    Boolean,
    SmallInt,
    Int,
    BigInt,
    Oid,
    Float,
    Double,
    Decimal {
        precision: u8,
        scale: u8,
    },
    Date,
    Timestamp,
    Instant,
    Uuid,
    Bytes,
    /// Text whose binary form is the text itself.
    PlainText,
    /// Any other type, as the server spells it.
    #[default]
    Spelled,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct Kind {
    pub scalar: Scalar,
    /// An array of one dimension.
    pub is_list: bool,
}

/// A domain, an enum or an array.
#[derive(Debug, Clone, Deserialize)]
pub(crate) struct TypeFacts {
    pub oid: u32,
    base: Option<u32>,
    base_modifier: i32,
    element: Option<u32>,
    labels: Option<Vec<String>>,
}

#[derive(Debug, Default)]
pub(crate) struct Types(pub HashMap<u32, TypeFacts>);

impl Types {
    /// Arrays of rows, and those that are not separated by commas, count as no arrays: they are stored whole, as text.
    pub const QUERY: &str = "SELECT t.oid::int8, nullif(t.typbasetype, 0)::int8 AS base, t.typtypmod AS base_modifier, \
        e.oid::int8 AS element, \
        CASE WHEN t.typtype = 'e' THEN ARRAY(SELECT enumlabel FROM pg_enum WHERE enumtypid = t.oid ORDER BY oid) END AS labels \
        FROM pg_type t LEFT JOIN pg_type e ON e.typarray = t.oid AND e.typtype <> 'c' AND e.typdelim = ',' \
        WHERE t.typtype IN ('d', 'e') OR e.oid IS NOT NULL";

    /// Also gives the labels of an enum that the values are made of.
    pub fn resolve(&self, mut oid: u32, mut modifier: i32) -> (Kind, &[String]) {
        let mut is_list = false;
        for _ in 0..MOST_LAYERS {
            match self.0.get(&oid) {
                Some(TypeFacts { base: Some(base), base_modifier, .. }) => {
                    (oid, modifier) = (*base, modifier.max(*base_modifier));
                }
                Some(TypeFacts { element: Some(element), .. }) if !is_list => (oid, is_list) = (*element, true),
                Some(TypeFacts { labels: Some(labels), .. }) => {
                    return (Kind { scalar: Scalar::PlainText, is_list }, labels);
                }
                _ => break,
            }
        }
        (Kind { scalar: Scalar::built_in(oid, modifier), is_list }, &[])
    }
}

impl Scalar {
    /// `time` is text too, as it can be 24:00:00, and as Spark cannot open a table with Iceberg's type for it.
    fn built_in(oid: u32, modifier: i32) -> Scalar {
        match oid {
            16 => Scalar::Boolean,
            17 => Scalar::Bytes,
            20 => Scalar::BigInt,
            21 => Scalar::SmallInt,
            23 => Scalar::Int,
            26 => Scalar::Oid,
            // name, text, json, char(n) and varchar
            19 | 25 | 114 | 1042 | 1043 => Scalar::PlainText,
            700 => Scalar::Float,
            701 => Scalar::Double,
            1082 => Scalar::Date,
            1114 => Scalar::Timestamp,
            1184 => Scalar::Instant,
            1700 => Scalar::numeric(modifier),
            2950 => Scalar::Uuid,
            _ => Scalar::Spelled,
        }
    }

    /// The modifier, less 4, has the precision in its high half, and a scale of 11 bits with a sign in the low one.
    fn numeric(modifier: i32) -> Scalar {
        let Some(packed) = modifier.checked_sub(4).filter(|&packed| packed >= 0) else { return Scalar::Spelled };
        let (precision, scale) = (packed >> 16, ((packed & 0x7FF) ^ 0x400) - 0x400);
        let (whole, fraction) = ((precision - scale).max(0), scale.max(0));
        match whole + fraction {
            digits @ 1..=MOST_DIGITS => Scalar::Decimal { precision: digits as u8, scale: fraction as u8 },
            _ => Scalar::Spelled,
        }
    }

    pub(super) fn data_type(self) -> DataType {
        match self {
            Scalar::Boolean => DataType::Boolean,
            Scalar::SmallInt | Scalar::Int => DataType::Int32,
            Scalar::BigInt | Scalar::Oid => DataType::Int64,
            Scalar::Float => DataType::Float32,
            Scalar::Double => DataType::Float64,
            Scalar::Decimal { precision, scale } => DataType::Decimal128(precision, scale.cast_signed()),
            Scalar::Date => DataType::Date32,
            Scalar::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, None),
            Scalar::Instant => DataType::Timestamp(TimeUnit::Microsecond, Some("+00:00".into())),
            Scalar::Uuid => DataType::FixedSizeBinary(16),
            Scalar::Bytes => DataType::LargeBinary,
            Scalar::PlainText | Scalar::Spelled => DataType::Utf8,
        }
    }
}

impl Kind {
    pub const SPELLED: Kind = Kind { scalar: Scalar::Spelled, is_list: false };

    pub fn data_type(self) -> DataType {
        match self.is_list {
            true => DataType::List(Arc::new(Field::new("element", self.scalar.data_type(), true))),
            false => self.scalar.data_type(),
        }
    }

    pub fn is_text(self) -> bool {
        !self.is_list && matches!(self.scalar, Scalar::PlainText | Scalar::Spelled)
    }

    /// Itself, or text if that is what the stored column takes.
    pub fn or_text(self, wants_text: bool) -> Kind {
        if wants_text && !self.is_text() { Kind::SPELLED } else { self }
    }

    /// Whether a snapshot reads its binary form.
    pub fn is_read_in_binary(self) -> bool {
        !self.is_list && self.scalar != Scalar::Spelled
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_numeric_is_a_decimal_only_if_that_holds_all_its_values() {
        let numeric = |precision: i32, scale: i32| Scalar::numeric((precision << 16 | scale & 0x7FF) + 4);
        assert_eq!(numeric(12, 2), Scalar::Decimal { precision: 12, scale: 2 });
        assert_eq!(numeric(2, -3), Scalar::Decimal { precision: 5, scale: 0 });
        assert_eq!(numeric(3, 5), Scalar::Decimal { precision: 5, scale: 5 });
        assert_eq!([numeric(39, 0), numeric(38, -1), Scalar::numeric(-1)], [Scalar::Spelled; 3]);
    }
}
