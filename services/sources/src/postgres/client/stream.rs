//! The replication stream. A thread of its own reads ahead and answers the server, so that neither waits while the
//! changes so far are committed.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender, TrySendError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use bytes::{Buf, BufMut, Bytes, BytesMut};
use postgres_protocol::message::backend::Message;
use postgres_protocol::message::frontend;

use super::connection::{Connection, Failure, closed};
use super::socket::Socket;

/// Together these bound what is read ahead, to 64 MiB.
const CHUNK_BYTES: usize = 256 << 10;
const CHUNKS: usize = 256;
/// The server sends each change by itself, and a packet costs it more than decoding the change. While we do not read,
/// TCP holds the changes back and puts them together, so a pause of this length nearly halves the server's work.
const GATHER: Duration = Duration::from_millis(20);
/// A read of less than this has emptied the socket.
const SMALL_READ: usize = 32 << 10;
const STATUS_INTERVAL: Duration = Duration::from_millis(250);
const SILENCE: Duration = Duration::from_millis(50);
/// How long the server gets to take the last acknowledgement and to release the slot.
const FAREWELL: Duration = Duration::from_secs(2);

pub(crate) enum Replicated {
    /// A message of the output plug-in.
    Data(Bytes),
    /// The server has sent all transactions that committed before this place.
    Keepalive(u64),
}

#[derive(Default)]
struct Shared {
    acknowledged: AtomicU64,
    is_closing: AtomicBool,
}

pub(crate) struct Stream {
    chunks: Receiver<io::Result<Vec<u8>>>,
    received: BytesMut,
    shared: Arc<Shared>,
    reader: Option<JoinHandle<()>>,
}

impl Stream {
    /// `command` is a `START_REPLICATION`.
    pub fn start(connection: &mut Connection, command: &str) -> Result<Stream, Failure> {
        let (socket, received) = connection.start_streaming(command)?;
        let ((sender, chunks), shared) = (mpsc::sync_channel(CHUNKS), Arc::<Shared>::default());
        let mut reader = Reader { socket, shared: shared.clone(), reported: None };
        let reader =
            thread::Builder::new().name("ziplake-wal".to_owned()).spawn(move || match reader.read_ahead(&sender) {
                Ok(()) => drop(reader.close()),
                Err(error) => reader.hand_over(&sender, Err(error)).unwrap_or_default(),
            })?;
        Ok(Stream { chunks, received, shared, reader: Some(reader) })
    }

    /// None after a moment of silence.
    pub fn next(&mut self) -> Result<Option<Replicated>, Failure> {
        loop {
            match Message::parse(&mut self.received)? {
                Some(Message::CopyData(data)) => return replicated(data.into_bytes()).map(Some),
                Some(Message::ErrorResponse(error)) => return Err(Failure::of_server(&error)),
                Some(Message::CopyDone | Message::CommandComplete(_)) => return Err(closed()),
                Some(_) => {}
                None => match self.chunks.recv_timeout(SILENCE) {
                    Ok(chunk) => self.received.extend_from_slice(&chunk?),
                    Err(RecvTimeoutError::Timeout) => return Ok(None),
                    Err(RecvTimeoutError::Disconnected) => return Err(closed()),
                },
            }
        }
    }

    pub fn acknowledge(&self, lsn: u64) {
        self.shared.acknowledged.fetch_max(lsn, Relaxed);
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        self.shared.is_closing.store(true, Relaxed);
        drop(self.reader.take().map(JoinHandle::join));
    }
}

pub(crate) fn replicated(mut data: Bytes) -> Result<Replicated, Failure> {
    /// The kind, two positions and a time.
    const HEADER: usize = 25;
    match data.try_get_u8() {
        Ok(b'w') if data.len() >= HEADER - 1 => Ok(Replicated::Data(data.slice(HEADER - 1..))),
        Ok(b'k') if let Ok(sent) = data.try_get_u64() => Ok(Replicated::Keepalive(sent)),
        _ => Err(Failure::Connection("it sent an unexpected replication message".to_owned())),
    }
}

struct Reader {
    socket: Socket,
    shared: Arc<Shared>,
    reported: Option<Instant>,
}

impl Reader {
    /// Until the stream is closed.
    fn read_ahead(&mut self, chunks: &SyncSender<io::Result<Vec<u8>>>) -> io::Result<()> {
        let mut buffer = vec![0; CHUNK_BYTES];
        while !self.shared.is_closing.load(Relaxed) {
            self.report_if_due()?;
            let (count, more) = self.socket.read_available(&mut buffer);
            if count > 0 {
                self.hand_over(chunks, Ok(buffer[..count].to_vec()))?;
            }
            more?;
            if count < SMALL_READ {
                thread::sleep(GATHER);
            }
        }
        Ok(())
    }

    /// The server must go on hearing from us while we have no room.
    fn hand_over(
        &mut self,
        chunks: &SyncSender<io::Result<Vec<u8>>>,
        mut chunk: io::Result<Vec<u8>>,
    ) -> io::Result<()> {
        while let Err(TrySendError::Full(back)) = chunks.try_send(chunk) {
            if self.shared.is_closing.load(Relaxed) {
                break;
            }
            thread::sleep(GATHER);
            if back.is_ok() {
                self.report_if_due()?;
            }
            chunk = back;
        }
        Ok(())
    }

    fn report_if_due(&mut self) -> io::Result<()> {
        if self.reported.is_some_and(|reported| reported.elapsed() < STATUS_INTERVAL) { Ok(()) } else { self.report() }
    }

    /// Says what is durable, and asks how far the server has sent.
    fn report(&mut self) -> io::Result<()> {
        let (mut status, mut message) = (BytesMut::new(), BytesMut::new());
        status.put_u8(b'r');
        // As written, flushed and applied; then our clock, which only the server's statistics use.
        (0..3).for_each(|_| status.put_u64(self.shared.acknowledged.load(Relaxed)));
        status.put_i64(chrono::Utc::now().timestamp_micros() - crate::postgres::lsn::EPOCH_MICROS);
        status.put_u8(1);
        frontend::CopyData::new(status)?.write(&mut message);
        self.reported = Some(Instant::now());
        self.socket.send(&message)
    }

    /// Reads on until the server closes its end, as closing ours on unread bytes could lose the last report.
    fn close(&mut self) -> io::Result<()> {
        self.report()?;
        let (mut message, mut rest, began) = (BytesMut::new(), vec![0; CHUNK_BYTES], Instant::now());
        frontend::terminate(&mut message);
        self.socket.send(&message)?;
        while began.elapsed() < FAREWELL {
            self.socket.read_available(&mut rest).1?;
        }
        Ok(())
    }
}
