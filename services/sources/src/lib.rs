//! Live sources, declared in a TOML file: each is read on a thread of its own into the logs of its tables.
//!
//! Internal to ziplake; its API may change in any release.

mod config;
mod error;
mod feed;
mod kafka;
mod mysql;
mod secret;
mod status;
mod supervisor;
mod tls;

pub use config::Config;
use error::{Error, Result};
use feed::{Feed, Progress};
use secret::Secret;
use status::Standing;
pub use status::{Phase, Status};
pub use supervisor::Sources;
use tls::Tls;

/// One kind of source, with the settings of its own section.
trait Source: std::fmt::Debug + Send + Sync {
    fn kind(&self) -> &'static str;

    /// Refuses, at start-up, what cannot work with this table and these options.
    fn check(&self, _table: &str, _options: &ziplake::Ingest) -> std::result::Result<(), String> {
        Ok(())
    }

    /// Reads from the feed's positions until the feed is stopping. After an error it is called again, with a new feed.
    fn run(&self, feed: &mut Feed) -> Result<()>;
}
