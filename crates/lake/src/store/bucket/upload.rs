//! Writes an object piece by piece: a small one in one request, a large one in parts that go up while the next are
//! made.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;

use super::client::{Client, PART, SMALL};
use crate::runtime::block_on;
use crate::store::{DiskCache, Upload};
use crate::{Error, Result};

/// S3 takes 10,000 parts.
const MOST_BYTES: u64 = 10_000 * PART as u64;
const ABORT_PATIENCE: Duration = Duration::from_secs(5);

pub(super) struct BucketUpload {
    client: Arc<Client>,
    cache: Option<Arc<DiskCache>>,
    key: String,
    size: u64,
    /// All that was written, while that fits in one part.
    held: Vec<Bytes>,
    /// The upload in parts, until it is complete.
    parts: Option<opendal::Writer>,
}

impl BucketUpload {
    pub fn new(client: Arc<Client>, cache: Option<Arc<DiskCache>>, key: String) -> BucketUpload {
        BucketUpload { client, cache, key, size: 0, held: Vec::new(), parts: None }
    }

    fn finish_small(&mut self) -> Result<()> {
        let whole = Bytes::from(std::mem::take(&mut self.held).concat());
        block_on(self.client.clone().put(self.key.clone(), whole.clone()))?;
        // What is appended is zipped next, and what is zipped is indexed next.
        if let Some(cache) = self.cache.as_ref().filter(|_| whole.len() <= SMALL) {
            cache.file(&self.client.location.absolute(&self.key), None).inspect(|file| file.put_whole(&whole));
        }
        Ok(())
    }
}

impl Upload for BucketUpload {
    fn write(&mut self, bytes: Bytes) -> Result<()> {
        let BucketUpload { client, key, size, held, parts, .. } = self;
        *size += bytes.len() as u64;
        if *size > MOST_BYTES {
            return Err(Error::Invalid(format!(
                "{} would be over {} GiB, the most for one object; lower write.target-file-size-bytes",
                client.location.absolute(key),
                MOST_BYTES >> 30
            )));
        }
        held.push(bytes);
        if *size <= PART as u64 {
            return Ok(());
        }
        block_on(async {
            let writer = match parts {
                Some(writer) => writer,
                None => parts.insert(client.start_parts(key).await?),
            };
            client.send("write", key, writer.write(std::mem::take(held))).await
        })
    }

    fn finish(&mut self) -> Result<()> {
        let Some(writer) = &mut self.parts else { return self.finish_small() };
        let (client, key, size) = (&self.client, &self.key, self.size);
        block_on(async {
            let Err(error) = client.send("write", key, writer.close()).await else { return Ok(()) };
            // If only the reply was lost, the next attempt was told that there is no such upload.
            let is_whole = client.once.stat(key).await.is_ok_and(|object| object.content_length() == size);
            if is_whole { Ok(()) } else { Err(error) }
        })?;
        self.parts = None;
        Ok(())
    }
}

/// Parts are paid for, though no listing shows them.
impl Drop for BucketUpload {
    fn drop(&mut self) {
        let Some(mut writer) = self.parts.take() else { return };
        let aborted = block_on(async { Ok(tokio::time::timeout(ABORT_PATIENCE, writer.abort()).await) });
        if !matches!(aborted, Ok(Ok(Ok(())))) {
            let path = self.client.location.absolute(&self.key);
            tracing::warn!("the parts of {path} may stay until a lifecycle rule aborts incomplete uploads");
        }
    }
}
