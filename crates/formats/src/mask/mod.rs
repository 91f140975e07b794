//! Masked columns: those whose values must never be stored or shown in the clear. Each is excluded or hashed.

mod canonical;
mod hash;
mod key;
mod masks;
pub(crate) mod redact;

pub use hash::hash_keys;
pub(crate) use hash::{hash_array, hash_value};
pub use key::HashKey;
pub use masks::Masks;
pub(crate) use masks::{BEFORE_IMAGE, is_listed};
