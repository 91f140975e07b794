//! The bytes to and from the server: TCP, with or without TLS, or a Unix socket.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::time::Duration;

use bytes::BytesMut;
use postgres_protocol::message::frontend;
use rustls::ClientConnection;
use rustls::pki_types::ServerName;
use socket2::{SockRef, TcpKeepalive};

use super::address::Address;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const WRITE_TIMEOUT: Duration = Duration::from_secs(60);
/// A read gives up after this long, so that its caller can see whether it should stop.
const READ_TIMEOUT: Duration = Duration::from_millis(100);
/// A query may rightly take hours, so it is TCP that must notice a server which has vanished.
const KEEPALIVE: TcpKeepalive =
    TcpKeepalive::new().with_time(Duration::from_secs(30)).with_interval(Duration::from_secs(5));

trait Transport: Read + Write + Send {}

impl<T: Read + Write + Send> Transport for T {}

pub(super) struct Socket {
    transport: Box<dyn Transport>,
    tls: Option<ClientConnection>,
    /// What has come from the transport, and is not decrypted yet.
    encrypted: VecDeque<u8>,
}

impl Socket {
    pub fn connect(address: &Address) -> io::Result<Socket> {
        #[cfg(unix)]
        if address.host.starts_with('/') {
            let socket =
                std::os::unix::net::UnixStream::connect(format!("{}/.s.PGSQL.{}", address.host, address.port))?;
            socket.set_read_timeout(Some(READ_TIMEOUT))?;
            return Ok(Socket { transport: Box::new(socket), tls: None, encrypted: VecDeque::new() });
        }
        let mut connected = Err(io::Error::other("the name has no address"));
        for candidate in (&address.host[..], address.port).to_socket_addrs()? {
            connected = connected.or_else(|_| TcpStream::connect_timeout(&candidate, CONNECT_TIMEOUT));
        }
        let mut tcp = connected?;
        tcp.set_nodelay(true)?;
        SockRef::from(&tcp).set_tcp_keepalive(&KEEPALIVE)?;
        tcp.set_write_timeout(Some(WRITE_TIMEOUT))?;
        tcp.set_read_timeout(Some(CONNECT_TIMEOUT))?;
        let tls = negotiate_tls(address, &mut tcp)?;
        tcp.set_read_timeout(Some(READ_TIMEOUT))?;
        Ok(Socket { transport: Box::new(tcp), tls, encrypted: VecDeque::new() })
    }

    pub fn send(&mut self, mut message: &[u8]) -> io::Result<()> {
        let Some(tls) = &mut self.tls else { return self.transport.write_all(message) };
        while !message.is_empty() {
            message = &message[tls.writer().write(message)?..];
            while tls.wants_write() {
                tls.write_tls(&mut self.transport)?;
            }
        }
        Ok(())
    }

    /// Reads all that has arrived and fits, after a short wait if nothing has. Also says whether more can follow.
    ///
    /// rustls's own stream would give a few kilobytes a call, and could not tell whether the next call would wait.
    pub fn read_available(&mut self, buffer: &mut [u8]) -> (usize, io::Result<()>) {
        let mut filled = 0;
        let more = self.fill(buffer, &mut filled);
        (filled, more)
    }

    fn fill(&mut self, buffer: &mut [u8], filled: &mut usize) -> io::Result<()> {
        let Some(tls) = &mut self.tls else {
            *filled = unless_waiting(self.transport.read(buffer))?;
            return Ok(());
        };
        let mut has_waited = false;
        while *filled < buffer.len() {
            match unless_waiting(tls.reader().read(&mut buffer[*filled..]))? {
                0 if !self.encrypted.is_empty() => {
                    tls.read_tls(&mut self.encrypted)?;
                    tls.process_new_packets().map_err(io::Error::other)?;
                }
                0 if *filled > 0 || has_waited => break,
                0 => {
                    let count = unless_waiting(self.transport.read(buffer))?;
                    self.encrypted.extend(&buffer[..count]);
                    has_waited = true;
                }
                count => *filled += count,
            }
        }
        Ok(())
    }
}

/// 0 for a read that has only waited in vain. The end of the stream is an error.
fn unless_waiting(read: io::Result<usize>) -> io::Result<usize> {
    match read {
        Ok(0) => Err(io::Error::other("it closed the connection")),
        Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => Ok(0),
        // On Unix this is TCP's verdict that the server is gone.
        Err(error) if cfg!(windows) && error.kind() == ErrorKind::TimedOut => Ok(0),
        read => read,
    }
}

fn negotiate_tls(address: &Address, tcp: &mut TcpStream) -> io::Result<Option<ClientConnection>> {
    let Some((tls, verify)) = &address.tls else { return Ok(None) };
    let (mut request, mut answer) = (BytesMut::new(), [0]);
    frontend::ssl_request(&mut request);
    tcp.write_all(&request)?;
    tcp.read_exact(&mut answer)
        .map_err(|error| io::Error::other(format!("it does not answer as PostgreSQL does: {error}")))?;
    match answer {
        [b'S'] => {}
        [b'N'] if !address.requires_tls => return Ok(None),
        [b'N'] => return Err(io::Error::other("it offers no TLS, which the settings require")),
        _ => return Err(io::Error::other("it does not answer as PostgreSQL does")),
    }
    let name = ServerName::try_from(address.host.clone()).map_err(io::Error::other)?;
    let mut session =
        ClientConnection::new(tls.verifying(*verify).map_err(io::Error::other)?, name).map_err(io::Error::other)?;
    while session.is_handshaking() {
        session.complete_io(tcp)?;
    }
    Ok(Some(session))
}
