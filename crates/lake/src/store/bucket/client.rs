//! Single requests to an object store, with their time-outs and retries. Each is safe to repeat.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use opendal::layers::{RetryEvent, RetryLayer, TimeoutLayer};
use opendal::options::{ReadOptions, WriteOptions};
use opendal::{ErrorKind, Metadata, Operator};
use tokio::sync::Semaphore;

use super::connect::Connection;
use super::failure::{Keys, cause, failure};
use super::location::Location;
use super::ranges::PIECE;
use super::under_way::UnderWay;
use crate::{Error, Result};

/// S3 wants parts of at least 5 MiB, and some of its kin want all but the last of one size.
pub(super) const PART: usize = 8 << 20;
const PARTS_AT_ONCE: usize = 4;
/// A request of at most this many bytes is expected to be quick.
pub(super) const SMALL: usize = 1 << 20;
/// Each takes a connection, and a process commonly may have 1,024 files open.
const MOST_REQUESTS: usize = 256;
const QUICK: Duration = Duration::from_secs(10);
const SLOW: Duration = Duration::from_secs(60);
/// The waits double from the first, and come to between 6 and 13 seconds.
const RETRIES: usize = 6;
const FIRST_WAIT: Duration = Duration::from_millis(100);

/// An object's key, a range of it, and the entity tag that it must have.
type Read = (String, Range<u64>, Option<String>);

pub(super) struct Client {
    pub location: Location,
    /// The service, for messages.
    pub name: String,
    keys: Keys,
    /// For reads, whose time-out starts anew with each piece that arrives, and for small writes.
    pub quick: Operator,
    /// For parts, listings and batches of deletes.
    pub slow: Operator,
    /// Makes one attempt.
    pub once: Operator,
    requests: Semaphore,
    reads: UnderWay<Read, Result<Bytes>>,
    stats: UnderWay<String, Result<Metadata>>,
}

impl Client {
    pub fn new(connection: &Connection, location: Location) -> Result<Arc<Client>> {
        let (name, operator) = connection.connect(&location)?;
        let within = |limit| operator.clone().layer(TimeoutLayer::new().with_timeout(limit).with_io_timeout(limit));
        let (service, keys) = (name.clone(), connection.keys());
        let retry = RetryLayer::new().with_jitter().with_min_delay(FIRST_WAIT).with_max_times(RETRIES).with_notify(
            move |event: RetryEvent| {
                tracing::info!(attempt = event.attempt, "{service} {}; trying again", cause(keys, event.err))
            },
        );
        Ok(Arc::new(Client {
            location,
            name,
            keys,
            quick: within(QUICK).layer(retry.clone()),
            slow: within(SLOW).layer(retry),
            once: within(QUICK),
            requests: Semaphore::new(MOST_REQUESTS),
            reads: UnderWay::new(),
            stats: UnderWay::new(),
        }))
    }

    /// Awaits a request about `key`, when there is room for it.
    pub async fn send<T>(
        &self,
        verb: &str,
        key: &str,
        request: impl IntoFuture<Output = opendal::Result<T>>,
    ) -> Result<T> {
        let _room = self.requests.acquire().await;
        request.await.map_err(|error| failure(&self.name, self.keys, verb, &self.location.absolute(key), &error))
    }

    pub async fn stat(&self, key: &str) -> Result<Metadata> {
        self.stats.share(&key.to_owned(), self.send("read", key, self.quick.stat(key))).await
    }

    /// Exactly the range, and with a `tag` only from that version of the object.
    pub async fn get(self: Arc<Self>, key: String, range: Range<u64>, tag: Option<String>) -> Result<Bytes> {
        let read = (key, range, tag);
        self.reads.share(&read, self.fetch(read.clone())).await
    }

    async fn fetch(&self, (key, range, tag): Read) -> Result<Bytes> {
        let length = range.end - range.start;
        let mut options = ReadOptions { range: range.into(), if_match: tag, ..ReadOptions::default() };
        if length > PIECE {
            (options.chunk, options.concurrent) = (Some(PIECE as usize), PARTS_AT_ONCE);
        }
        let bytes = self.send("read", &key, self.quick.read_options(&key, options)).await?;
        match bytes.len() as u64 == length {
            true => Ok(bytes.to_bytes()),
            false => Err(Error::damaged(&self.location.absolute(&key), "it is cut short")),
        }
    }

    pub async fn put(self: Arc<Self>, key: String, bytes: Bytes) -> Result<()> {
        let operator = if bytes.len() <= SMALL { &self.quick } else { &self.slow };
        self.send("write", &key, operator.write(&key, bytes)).await.map(drop)
    }

    /// Writes if the object has this entity tag, or with none, if it is absent. Otherwise it does nothing.
    pub async fn put_if(&self, key: &str, tag: Option<String>, bytes: Bytes) -> Result<()> {
        let options = WriteOptions { if_not_exists: tag.is_none(), if_match: tag, ..WriteOptions::default() };
        let write = async {
            match self.quick.write_options(key, bytes, options).await {
                Err(error) if matches!(error.kind(), ErrorKind::ConditionNotMatch | ErrorKind::AlreadyExists) => Ok(()),
                written => written.map(drop),
            }
        };
        self.send("write", key, write).await
    }

    /// Sends nothing yet.
    pub async fn start_parts(&self, key: &str) -> Result<opendal::Writer> {
        let options = WriteOptions { chunk: Some(PART), concurrent: PARTS_AT_ONCE, ..WriteOptions::default() };
        self.send("write", key, self.slow.writer_options(key, options)).await
    }
}
