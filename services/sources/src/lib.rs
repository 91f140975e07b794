//! Live sources, declared in a TOML file or by a URL: each is read on a thread of its own into the logs of its tables.
//!
//! Internal to ziplake; its API may change in any release.

mod config;
pub mod config_file;
mod database;
mod database_source;
mod error;
mod feed;
#[cfg(test)]
#[path = "../../../fuzz/damage.rs"]
mod fuzz_seeds;
mod kafka;
mod mysql;
mod postgres;
mod running;
mod secret;
mod source;
mod status;
mod supervisor;
mod tls;
mod tls_verifier;
mod units;
mod url_source;
mod warnings;

pub use config::Config;
pub use database::{Compared, InspectedTable, Inspection};
pub use database_source::DatabaseSource;
use error::{Error, Result};
use feed::{BatchEnd, Feed};
#[doc(hidden)]
pub use mysql::fuzz_binlog;
#[doc(hidden)]
pub use postgres::decode_for_fuzzing as fuzz_postgres;
pub use secret::Secret;
use source::Source;
use status::Standing;
pub use status::{DatabaseStatus, Loading, Parked, Phase, Status};
pub use supervisor::Sources;
use tls::Tls;
pub use url_source::UrlSource;
