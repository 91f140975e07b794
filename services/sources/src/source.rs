//! What each kind of source provides.

use crate::database::{Outcome, Task};
use crate::error::Result;
use crate::feed::Feed;

/// One kind of source, with the settings of its own section.
pub(crate) trait Source: std::fmt::Debug + Send + Sync {
    fn kind(&self) -> &'static str;

    /// Refuses, at start-up, what cannot work with this table and these options.
    fn check(&self, _table: &str, _options: &ziplake_engine::Ingest) -> std::result::Result<(), String> {
        Ok(())
    }

    /// Reads from the feed's positions until the feed is stopping. After an error it is called again, with a new feed.
    fn run(&self, feed: &mut Feed) -> Result<()>;

    /// None unless it follows a database.
    fn perform(&self, _task: Task, _feed: &Feed) -> Option<Result<Outcome>> {
        None
    }
}
