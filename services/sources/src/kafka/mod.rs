//! Kafka topics as a source. The offsets commit with the events, in the table's log; a consumer group only gets a copy.

mod client;
mod config;
mod consumer;
mod deliver;
mod fault;
mod framing;
mod listener;
mod oauth;
mod origin;
mod partition;
mod position;
mod registry;
mod sasl;

use std::time::{Duration, Instant};

pub(crate) use config::Config;
use consumer::Consumer;
use deliver::TableWriter;
use ziplake_engine::Ingest;

use crate::kafka::fault::Fault;
use crate::{Error, Feed, Result, Source};

/// How long a broker may be away, or a partition without a leader, before that counts as a failure.
const PATIENCE: Duration = Duration::from_secs(10);
/// Even without a new batch, since a commit may be lost, and Kafka forgets the offsets of a group that stays quiet.
const TELL_GROUP_EVERY: Duration = Duration::from_secs(30);
const RETRY_PAUSE: Duration = Duration::from_millis(250);

impl Source for Config {
    fn kind(&self) -> &'static str {
        "kafka"
    }

    fn check(&self, table: &str, options: &Ingest) -> std::result::Result<(), String> {
        self.check_for(table, options)
    }

    fn run(&self, feed: &mut Feed) -> Result<()> {
        let stopping = feed.stop_signal();
        let mut writer = TableWriter::new(feed)?;
        let mut consumer =
            Consumer::new(self, feed.name(), writer.complete().clone(), feed.warnings.clone(), &stopping)?;
        let (mut answered, mut committed) = (None::<Instant>, None::<Instant>);
        let mut group_told = None::<Instant>;
        while !stopping() {
            match consumer.poll() {
                Ok(()) => answered = Some(Instant::now()),
                Err(_) if stopping() => break,
                Err(Fault::Passing(cause)) if answered.is_some_and(|answered| answered.elapsed() < PATIENCE) => {
                    tracing::debug!(cause, "asking the cluster again");
                    feed.pause(RETRY_PAUSE)?;
                    continue;
                }
                Err(Fault::Passing(cause) | Fault::Lasting(cause)) => return Err(Error::Failed(cause)),
            }
            let is_due = consumer.is_full() || committed.is_none_or(|at| at.elapsed() >= self.commit_interval);
            if is_due && let Some(batch) = consumer.take() {
                committed = Some(Instant::now());
                writer.deliver(feed, batch)?;
                (answered, group_told) = (Some(Instant::now()), None);
            }
            if group_told.is_none_or(|at| at.elapsed() >= TELL_GROUP_EVERY) {
                consumer.tell_group(writer.complete());
                group_told = Some(Instant::now());
            }
            if writer.retry(feed)? {
                // The next run starts from the offsets that the mended table still needs.
                return Ok(());
            }
            // Not before the first batch has gone through, or a source that is stuck on it would seem to run.
            let standing = consumer.standing();
            if let Some(cause) = writer.trouble() {
                feed.report_trouble(cause);
            } else if committed.is_some() || standing.lag_records == Some(0) {
                feed.report(standing);
            }
        }
        Ok(())
    }
}
