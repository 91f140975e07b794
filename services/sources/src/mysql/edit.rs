//! One change to a table.

use mysql_async::Value;
pub(crate) use ziplake_engine::source::Op;

/// With the whole row, or with none for a truncate.
pub(crate) type Edit = (Op, Vec<Value>);
