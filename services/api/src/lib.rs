//! The HTTP service: lookups, push, the change feed, the Iceberg REST catalog and the console.
//!
//! Internal to ziplake; its API may change in any release.

mod access;
mod app;
mod args;
mod catalog;
mod console;
mod failure;
mod feed;
mod lookup;
mod observe;
mod openapi;
mod operate;
mod probes;
mod push;
mod request;
mod rows;
mod server;
mod sources;
mod tables;

pub use access::Tokens;
pub use args::ServeArgs;
pub use server::{Error, Server, serve};
