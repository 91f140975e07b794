//! The HTTP service, through a real server on a loopback port.

#![allow(clippy::unwrap_used)]

mod access;
mod bounds;
mod catalog;
mod commit_interval;
mod feed;
mod harness;
mod lookups;
mod operations;
mod postgres;
mod push;
mod sql;
mod tls;
