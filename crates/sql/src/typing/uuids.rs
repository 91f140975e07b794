//! Casts between uuids and their text. To Arrow a uuid is only 16 bytes.

use std::sync::Arc;

use arrow::array::{AsArray, StringArray};
use arrow::datatypes::{DataType, Field};
use datafusion::logical_expr::Expr;
use itertools::Itertools;
use ziplake_formats::parse_values;

use crate::error::Error;
use crate::functions::unary;

const UUID: DataType = DataType::FixedSizeBinary(16);

pub(super) fn from_text(text: Expr) -> Expr {
    let parse = unary("uuid_from_text", UUID, |texts| {
        let texts = texts.as_string_opt::<i32>().into_iter().flatten().collect_vec();
        Ok(parse_values(&texts, &Field::new("", UUID, true), chrono_tz::UTC).map_err(Error::invalid)?)
    });
    parse.call(vec![text])
}

pub(super) fn to_text(uuid: Expr) -> Expr {
    let format = unary("uuid_to_text", DataType::Utf8, |uuids| {
        Ok(Arc::new(StringArray::from(ziplake_engine::format_column(uuids).map_err(Error::from)?)))
    });
    format.call(vec![uuid])
}
