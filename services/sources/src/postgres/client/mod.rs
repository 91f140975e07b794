//! A blocking connection to PostgreSQL, on the messages of `postgres-protocol`.
//!
//! sqlx and tokio-postgres have no replication mode, and `pgwire-replication` has neither queries nor `COPY`, and needs
//! another TLS library. As the start-up must be ours for the log, the same few calls serve queries and `COPY` too.

mod address;
mod connection;
mod socket;
mod stream;

pub(crate) use address::Address;
pub(super) use connection::{Connection, Failure, Row, Stopping};
pub(super) use postgres_protocol::escape::{escape_identifier as quoted, escape_literal as literal};
pub(super) use stream::{Replicated, Stream, replicated};
