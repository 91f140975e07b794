//! The server: lookups, push, the change feed, SQL, the Iceberg REST catalog and the console over HTTP, and SQL over
//! PostgreSQL's protocol.
//!
//! Internal to ziplake; its API may change in any release.

mod access;
mod app;
mod args;
mod blocking;
mod bodies;
mod catalog;
mod console;
mod error;
mod failure;
mod feed;
mod flusher;
#[cfg(test)]
#[path = "../../../fuzz/damage.rs"]
mod fuzz_seeds;
mod http;
mod lookup;
mod lookup_reply;
mod observe;
mod openapi;
mod operate;
mod overview;
mod permissions;
mod postgres;
mod probes;
mod push;
mod queries;
mod readiness;
mod readings;
mod recent_jobs;
mod recorder;
mod request;
mod routes;
mod rows;
mod schemas;
mod server;
mod sources;
mod sql;
mod tables;
mod throttle;
mod timeline;
mod tls;
mod tokens;
mod unpack;

pub use args::ServeArgs;
pub use error::Error;
pub use server::{Server, serve};
pub use tokens::Tokens;
