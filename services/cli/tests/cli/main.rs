//! The binary, driven as a user drives it.
#![allow(clippy::unwrap_used)]

mod docs;
mod formats;
mod kills;
mod known_at;
mod main_job;
mod masks;
mod mistakes;
mod operate;
mod outputs;
mod shell;
mod sql;
mod statuses;
mod untrusted;
