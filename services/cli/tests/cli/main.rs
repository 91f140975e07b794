//! The binary, driven as a user drives it.
#![allow(clippy::unwrap_used)]

mod docs;
mod formats;
mod main_job;
mod mistakes;
mod operate;
mod shell;
mod statuses;
mod untrusted;
