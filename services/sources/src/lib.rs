//! Live sources, declared in a TOML file: each is read on a thread of its own into the logs of its tables.
//!
//! Internal to ziplake; its API may change in any release.

mod config;
mod error;
mod feed;
mod kafka;
mod mysql;
mod running;
mod secret;
mod source;
mod status;
mod supervisor;
mod tls;

pub use config::Config;
use error::{Error, Result};
use feed::{BatchEnd, Feed};
#[doc(hidden)]
pub use mysql::fuzz_binlog;
use secret::Secret;
use source::Source;
use status::Standing;
pub use status::{Phase, Status};
pub use supervisor::Sources;
use tls::Tls;
