//! Types that only describe, for OpenAPI, what several routes take or give.

use utoipa::{IntoParams, ToSchema};

/// A table's columns by name. Decimals are strings, times are RFC 3339, and binary values are hexadecimal.
#[derive(ToSchema)]
#[schema(value_type = Object)]
pub(crate) struct Row(());

#[derive(ToSchema)]
#[schema(value_type = String, format = Binary)]
pub(crate) struct Binary(());

#[derive(IntoParams)]
#[into_params(parameter_in = Path)]
#[expect(dead_code, reason = "only described")]
pub(crate) struct TableParameter {
    /// `namespace.table`; a bare name is in `default`
    table: String,
}

#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
#[expect(dead_code, reason = "only described")]
pub(crate) struct KeyParameter {
    /// Once for each key column, in their order
    key: Vec<String>,
}
