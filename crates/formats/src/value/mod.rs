//! One value, and what each column type makes of it. Every `to_` method gives the value exactly or `None`.

pub(crate) mod cell;
pub(crate) mod column;
pub(crate) mod connect;
pub(crate) mod convert;
pub(crate) mod declared;
mod dialect;
pub(crate) mod guess;
pub(crate) mod infinity;
pub(crate) mod number;
pub(crate) mod shape;
pub(crate) mod time;
pub(crate) mod types;

pub(crate) use dialect::Dialect;
