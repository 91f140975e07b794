//! The HTTP service, through a real server on a loopback port.

#![allow(clippy::unwrap_used)]

mod access;
mod bounds;
mod catalog;
mod commit_interval;
mod feed;
mod harness;
mod health;
mod hidden_columns;
mod lookups;
mod operations;
mod postgres;
mod push;
mod scoped;
mod sql;
mod timeline;
mod tls;
mod tokens;
