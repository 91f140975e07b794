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
mod http;
mod lookup;
mod lookup_reply;
mod observe;
mod openapi;
mod operate;
mod postgres;
mod probes;
mod push;
mod queries;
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
mod tls;
mod unpack;

pub use access::Tokens;
pub use args::ServeArgs;
pub use error::Error;
pub use server::{Server, serve};
