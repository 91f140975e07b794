//! The type that a stored column needs after the source's column has changed its own.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field};

const MOST_DIGITS: u8 = 38;

/// The narrowest type that holds every value of both exactly. Where there is none, that is text.
pub(super) fn common_type(stored: &DataType, new: &DataType) -> DataType {
    use DataType::*;
    match (stored, new) {
        _ if stored == new => stored.clone(),
        (_, Null) => stored.clone(),
        (Int32, Int64) | (Int64, Int32) => Int64,
        (Float32 | Int32, Float64) | (Float64, Float32 | Int32) | (Int32, Float32) | (Float32, Int32) => Float64,
        (Timestamp(..), Date32) | (Timestamp(_, Some(_)), Timestamp(..)) => stored.clone(),
        (Date32 | Timestamp(_, None), Timestamp(..)) => new.clone(),
        (LargeBinary, FixedSizeBinary(_)) | (FixedSizeBinary(_), LargeBinary) => LargeBinary,
        (List(stored), List(new)) => {
            List(Arc::new(Field::clone(stored).with_data_type(common_type(stored.data_type(), new.data_type()))))
        }
        _ if let (Some(stored), Some(new)) = (digits(stored), digits(new)) => {
            let (whole, scale) = (stored.0.max(new.0), stored.1.max(new.1));
            if whole + scale <= MOST_DIGITS { Decimal128(whole + scale, scale.cast_signed()) } else { Utf8 }
        }
        _ => Utf8,
    }
}

/// Of an exact number: before the point, and after it.
fn digits(data_type: &DataType) -> Option<(u8, u8)> {
    match *data_type {
        DataType::Int32 => Some((10, 0)),
        DataType::Int64 => Some((19, 0)),
        DataType::Decimal128(precision, scale) => {
            let scale = u8::try_from(scale).ok()?;
            Some((precision.checked_sub(scale)?, scale))
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use arrow::datatypes::DataType::*;
    use arrow::datatypes::TimeUnit::Microsecond;

    use super::*;

    #[test]
    fn no_value_of_either_type_is_lost() {
        let (local, instant) = (Timestamp(Microsecond, None), Timestamp(Microsecond, Some("+00:00".into())));
        for (one, other, common) in [
            (Int32, Int64, Int64),
            (Decimal128(10, 2), Decimal128(9, 4), Decimal128(12, 4)),
            (Int64, Decimal128(5, 2), Decimal128(21, 2)),
            (Decimal128(38, 0), Decimal128(3, 1), Utf8),
            (Int64, Float64, Utf8),
            (Date32, local.clone(), local.clone()),
            (local, instant.clone(), instant),
            (Boolean, Int32, Utf8),
            (DataType::new_list(Int32, true), DataType::new_list(Int64, true), DataType::new_list(Int64, true)),
            (DataType::new_list(Int32, true), Int32, Utf8),
        ] {
            assert_eq!([common_type(&one, &other), common_type(&other, &one)], [common.clone(), common]);
        }
    }
}
