//! A client's connection as messages of a bounded size. Replies gather in a buffer until they are flushed.

use std::io;
use std::pin::Pin;
use std::time::Duration;

use bytes::{Buf, BytesMut};
use pgwire::messages::{DecodeContext, Message, PgWireFrontendMessage};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio_io_timeout::TimeoutStream;

use super::fault::{CONNECTION_FAILURE, Fault, LIMIT_EXCEEDED};
use super::layout::is_well_formed;

/// Before the login, as in PostgreSQL.
const LONGEST_GREETING: usize = 10_000;
/// More than the longest query, so that one a little too long gets an error and keeps its connection.
const LONGEST_MESSAGE: usize = 2 * ziplake_sql::LONGEST;
const READ_BYTES: usize = 8 << 10;
/// So much may gather before it is sent unasked. A buffer that has grown far beyond is given back.
const BUFFER_BYTES: usize = 64 << 10;
/// How long a last error waits for its reader.
const LINGER: Duration = Duration::from_secs(1);

pub(super) trait Stream: AsyncRead + AsyncWrite + Send {}
impl<T: AsyncRead + AsyncWrite + Send> Stream for T {}

pub(super) struct Socket {
    stream: Pin<Box<dyn Stream>>,
    input: BytesMut,
    output: BytesMut,
}

impl Socket {
    /// `patience` is for a client that stops reading.
    pub fn new(stream: impl Stream + 'static, patience: Duration) -> Socket {
        let mut timed = TimeoutStream::new(stream);
        timed.set_write_timeout(Some(patience));
        Socket { stream: Box::pin(timed), input: BytesMut::new(), output: BytesMut::new() }
    }

    /// The body of the next message of a login.
    pub async fn password_message(&mut self) -> Result<BytesMut, Fault> {
        let mut frame = self.frame(LONGEST_GREETING).await?;
        if frame[0] == b'p' { Ok(frame.split_off(5)) } else { Err(Fault::violation("expected a password")) }
    }

    /// Nothing is lost if the call is dropped.
    pub async fn message(&mut self) -> Result<PgWireFrontendMessage, Fault> {
        decode(self.frame(LONGEST_MESSAGE).await?)
    }

    /// A message with its type and its length.
    async fn frame(&mut self, longest: usize) -> Result<BytesMut, Fault> {
        loop {
            if let Some(mut length) = self.input.get(1..5) {
                let length = length.get_u32() as usize;
                if !(4..=longest).contains(&length) {
                    return Err(Fault::fatal(LIMIT_EXCEEDED, format!("a message must have from 4 to {longest} bytes")));
                }
                if self.input.len() > length {
                    return Ok(self.input.split_to(length + 1));
                }
            }
            self.read().await?;
        }
    }

    async fn read(&mut self) -> io::Result<()> {
        if self.input.capacity() - self.input.len() < READ_BYTES / 8 {
            self.input.reserve(READ_BYTES);
        }
        match self.stream.read_buf(&mut self.input).await? {
            0 => Err(io::ErrorKind::UnexpectedEof.into()),
            _ => Ok(()),
        }
    }

    /// Returns when the client has gone. What it sends meanwhile is kept, up to a bound.
    pub async fn gone(&mut self) -> Fault {
        while self.input.len() < LONGEST_MESSAGE {
            if let Err(error) = self.read().await {
                return error.into();
            }
        }
        std::future::pending().await
    }

    pub fn send(&mut self, message: &impl Message) -> Result<(), Fault> {
        let start = self.output.len();
        Ok(message.encode(&mut self.output).inspect_err(|_| self.output.truncate(start))?)
    }

    pub async fn flush(&mut self) -> Result<(), Fault> {
        let is_large = self.output.len() > 16 * BUFFER_BYTES;
        self.stream.write_all_buf(&mut self.output).await?;
        if is_large {
            self.output = BytesMut::new();
        }
        Ok(self.stream.flush().await?)
    }

    pub async fn flush_if_full(&mut self) -> Result<(), Fault> {
        if self.output.len() < BUFFER_BYTES { Ok(()) } else { self.flush().await }
    }

    /// Tells the client why, if it is still there.
    pub async fn close(mut self, cause: Option<Fault>) {
        tracing::debug!(code = cause.as_ref().map(|fault| fault.code), "an SQL connection ended");
        let goodbye = async {
            let Some(mut fault) = cause.filter(|fault| fault.code != CONNECTION_FAILURE) else {
                return Ok(self.stream.shutdown().await?);
            };
            fault.is_fatal = true;
            self.send(&fault.response())?;
            self.flush().await?;
            self.stream.shutdown().await?;
            // Closing on unread bytes resets the connection, and the client would lose the error.
            tokio::io::copy(&mut self.stream, &mut tokio::io::sink()).await?;
            Ok::<(), Fault>(())
        };
        let _ = tokio::time::timeout(LINGER, goodbye).await;
    }
}

/// `frame` is a whole message, with its type and its length.
fn decode(mut frame: BytesMut) -> Result<PgWireFrontendMessage, Fault> {
    let message_type = frame[0];
    let malformed = || {
        let name = message_type.escape_ascii();
        Fault::violation(format!("a message of type {name} is not supported, malformed or not UTF-8"))
    };
    if !is_well_formed(message_type, &frame[5..]) {
        return Err(malformed());
    }
    let mut context = DecodeContext::default();
    (context.awaiting_frontend_ssl, context.awaiting_frontend_startup) = (false, false);
    PgWireFrontendMessage::decode(&mut frame, &context)?.ok_or_else(malformed)
}

/// Reads a connection's first message, which has no type, and not a byte more: what follows may belong to TLS.
pub(super) async fn first_message(stream: &mut (impl AsyncRead + Unpin)) -> Result<BytesMut, Fault> {
    let length = stream.read_u32().await? as usize;
    if !(8..=LONGEST_GREETING).contains(&length) {
        return Err(Fault::violation("this address speaks PostgreSQL's protocol"));
    }
    let mut body = BytesMut::zeroed(length - 4);
    stream.read_exact(&mut body).await?;
    Ok(body)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fuzz_seeds::{check_damaged, seeds};

    /// A seed is a message without its length.
    fn read(seed: &[u8]) -> Result<PgWireFrontendMessage, Fault> {
        let (message_type, body) = seed.split_at(1);
        let length = (body.len() as u32 + 4).to_be_bytes();
        decode(BytesMut::from(&[message_type, &length, body].concat()[..]))
    }

    #[test]
    fn damaged_seeds_cause_no_panic() {
        for (name, seed) in seeds("wire_messages") {
            assert!(read(&seed).is_ok(), "{name}");
        }
        check_damaged("wire_messages", read);
    }
}
