//! Records in Avro, read by the schema that wrote them. Columns go by name, so a schema may evolve in any way.

mod decode;
mod describe;
pub(crate) mod file;
pub(crate) mod row;
mod schema;
mod types;

use std::borrow::Cow;

pub(crate) use schema::Schema;

use crate::error::Fault;

pub(crate) fn misfit(cause: Cow<str>) -> Fault {
    format!("the record does not fit its Avro schema: {cause}").into()
}
