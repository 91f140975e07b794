//! Logging in, simple queries, and `COPY`.

use std::time::{Duration, Instant};
use std::{fmt, io};

use bytes::BytesMut;
use fallible_iterator::FallibleIterator;
use postgres_protocol::authentication::{md5_hash, sasl};
use postgres_protocol::message::backend::{DataRowBody, ErrorResponseBody, Message};
use postgres_protocol::message::frontend;

use super::address::Address;
use super::socket::Socket;

const READ_BYTES: usize = 256 << 10;
const LOGIN_TIMEOUT: Duration = Duration::from_secs(30);
/// The reply to `START_REPLICATION`, which `postgres-protocol` does not know.
const COPY_BOTH_RESPONSE: u8 = b'W';

/// Values are spelled in one way, whatever the role's settings are, and no time-out cuts a long read short. A policy
/// that would hide rows gives an error instead. The text of an SQL_ASCII database is checked here, a value at a time.
const SESSION: &str = "SET statement_timeout = 0; SET search_path = pg_catalog; SET DateStyle = 'ISO, YMD'; SET IntervalStyle = postgres; \
    SET TimeZone = 'UTC'; SET extra_float_digits = 3; SET bytea_output = hex; SET lc_monetary = 'C'; \
    SET row_security = off; SET default_transaction_read_only = off; SET jit = off; SET synchronize_seqscans = off; \
    SET default_transaction_isolation = 'read committed'; SET standard_conforming_strings = on; \
    SELECT set_config(name, '0', false) FROM pg_settings WHERE name IN ('lock_timeout', \
    'idle_in_transaction_session_timeout', 'idle_session_timeout', 'transaction_timeout'); \
    SELECT set_config('client_encoding', 'SQL_ASCII', false) WHERE current_setting('server_encoding') = 'SQL_ASCII'";

pub(crate) type Stopping<'a> = &'a (dyn Fn() -> bool + Sync);
pub(crate) type Row = Vec<Option<String>>;

#[derive(Debug)]
pub(crate) enum Failure {
    /// The server's own error, with its SQLSTATE. Its details are left out, as they may quote rows.
    Server {
        code: String,
        message: String,
    },
    /// The connection is of no more use.
    Connection(String),
    Stopped,
}

impl Failure {
    pub fn code(&self) -> &str {
        if let Failure::Server { code, .. } = self { code } else { "" }
    }

    pub(super) fn of_server(error: &ErrorResponseBody) -> Failure {
        let field = |wanted: u8| {
            let found = error.fields().find(|field| Ok(field.type_() == wanted)).ok().flatten();
            found.map(|field| String::from_utf8_lossy(field.value_bytes()).into_owned()).unwrap_or_default()
        };
        Failure::Server { code: field(b'C'), message: field(b'M') }
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Failure {
        Failure::Connection(error.to_string())
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Failure::Server { message, .. } | Failure::Connection(message) => out.write_str(message),
            Failure::Stopped => out.write_str("the source was stopped"),
        }
    }
}

pub(crate) struct Connection<'a> {
    /// None once it has been handed on.
    socket: Option<Socket>,
    received: BytesMut,
    scratch: Box<[u8]>,
    stopping: Stopping<'a>,
    deadline: Option<Instant>,
}

impl<'a> Connection<'a> {
    /// One `for_replication` takes the commands of the replication protocol too.
    pub fn open(address: &Address, for_replication: bool, stopping: Stopping<'a>) -> Result<Connection<'a>, Failure> {
        let mut connection = Connection {
            socket: Some(Socket::connect(address)?),
            received: BytesMut::new(),
            scratch: vec![0; READ_BYTES].into(),
            stopping,
            deadline: Some(Instant::now() + LOGIN_TIMEOUT),
        };
        let mut parameters = vec![
            ("user", &address.user[..]),
            ("database", &address.database),
            ("application_name", &address.application),
            ("client_encoding", "UTF8"),
        ];
        parameters.extend(for_replication.then_some(("replication", "database")));
        connection.send(|out| frontend::startup_message(parameters, out))?;
        connection.log_in(address)?;
        connection.query(SESSION)?;
        connection.deadline = None;
        Ok(connection)
    }

    fn log_in(&mut self, address: &Address) -> Result<(), Failure> {
        let password = || match &address.password {
            Some(password) => Ok(password.expose().as_bytes()),
            None => {
                Err(Failure::Connection("it asks for a password; set PGPASSWORD, or put it in ~/.pgpass".to_owned()))
            }
        };
        let mut scram = None;
        loop {
            match (self.receive()?, &mut scram) {
                (Message::AuthenticationCleartextPassword, None) => {
                    let password = password()?;
                    self.send(|out| frontend::password_message(password, out))?;
                }
                (Message::AuthenticationMd5Password(challenge), None) => {
                    let hash = md5_hash(address.user.as_bytes(), password()?, challenge.salt());
                    self.send(|out| frontend::password_message(hash.as_bytes(), out))?;
                }
                (Message::AuthenticationSasl(_), None) => {
                    let scram = scram.insert(sasl::ScramSha256::new(password()?, sasl::ChannelBinding::unsupported()));
                    self.send(|out| frontend::sasl_initial_response(sasl::SCRAM_SHA_256, scram.message(), out))?;
                }
                (Message::AuthenticationSaslContinue(challenge), Some(scram)) => {
                    scram.update(challenge.data())?;
                    self.send(|out| frontend::sasl_response(scram.message(), out))?;
                }
                // Only now has the server shown that it knows the password too.
                (Message::AuthenticationSaslFinal(proof), Some(started)) => {
                    started.finish(proof.data())?;
                    scram = None;
                }
                (Message::ErrorResponse(error), _) => return Err(Failure::of_server(&error)),
                (Message::ReadyForQuery(_), None) => return Ok(()),
                (Message::AuthenticationOk | Message::BackendKeyData(_), None) => {}
                _ => {
                    return Err(Failure::Connection(
                        "it asks for a way to log in other than a password or a certificate".to_owned(),
                    ));
                }
            }
        }
    }

    /// Runs one or more statements, and gives the rows of the last that has any.
    pub fn query(&mut self, sql: &str) -> Result<Vec<Row>, Failure> {
        self.send(|out| frontend::query(sql, out))?;
        let mut rows = Vec::new();
        self.until_ready(|message| {
            match message {
                Message::RowDescription(_) => rows.clear(),
                Message::DataRow(row) => rows.push(texts(&row)?),
                _ => {}
            }
            Ok(())
        })?;
        Ok(rows)
    }

    /// Gives `take` each piece of a `COPY ... TO STDOUT`, which is one row. Once it says no, the connection is of no
    /// more use.
    pub fn copy_out(&mut self, sql: &str, mut take: impl FnMut(&[u8]) -> bool) -> Result<(), Failure> {
        self.send(|out| frontend::query(sql, out))?;
        self.until_ready(|message| match message {
            Message::CopyData(piece) if !take(piece.data()) => {
                Err(Failure::Connection("the copy was abandoned".to_owned()))
            }
            _ => Ok(()),
        })
    }

    /// Runs a `START_REPLICATION`, and hands on the socket with what has come from it since.
    pub(super) fn start_streaming(&mut self, command: &str) -> Result<(Socket, BytesMut), Failure> {
        self.send(|out| frontend::query(command, out))?;
        loop {
            match self.received[..] {
                [COPY_BOTH_RESPONSE, a, b, c, d, ..]
                    if self.received.len() > u32::from_be_bytes([a, b, c, d]) as usize =>
                {
                    let rest = self.received.split_off(1 + u32::from_be_bytes([a, b, c, d]) as usize);
                    return Ok((self.socket.take().ok_or_else(closed)?, rest));
                }
                [COPY_BOTH_RESPONSE, ..] => self.fill()?,
                _ => match Message::parse(&mut self.received)? {
                    Some(Message::ErrorResponse(error)) => {
                        return self.until_ready(|_| Ok(())).and(Err(Failure::of_server(&error)));
                    }
                    Some(_) => {}
                    None => self.fill()?,
                },
            }
        }
    }

    fn until_ready(&mut self, mut take: impl FnMut(Message) -> Result<(), Failure>) -> Result<(), Failure> {
        let mut failure = None;
        loop {
            match self.receive() {
                Ok(Message::ErrorResponse(error)) => failure = Some(Failure::of_server(&error)),
                Ok(Message::ReadyForQuery(_)) => return failure.map_or(Ok(()), Err),
                Ok(message) => take(message)?,
                // A server that ends the connection says why first.
                Err(Failure::Connection(cause)) => {
                    return Err(Failure::Connection(failure.map_or(cause, |said| said.to_string())));
                }
                Err(other) => return Err(other),
            }
        }
    }

    fn send(&mut self, write: impl FnOnce(&mut BytesMut) -> io::Result<()>) -> Result<(), Failure> {
        let (mut message, socket) = (BytesMut::new(), self.socket.as_mut().ok_or_else(closed)?);
        write(&mut message)?;
        Ok(socket.send(&message)?)
    }

    fn receive(&mut self) -> Result<Message, Failure> {
        loop {
            match Message::parse(&mut self.received)? {
                Some(Message::NoticeResponse(_) | Message::ParameterStatus(_)) => {}
                Some(message) => return Ok(message),
                None => self.fill()?,
            }
        }
    }

    fn fill(&mut self) -> Result<(), Failure> {
        while !(self.stopping)() {
            let (count, more) = self.socket.as_mut().ok_or_else(closed)?.read_available(&mut self.scratch);
            if count > 0 {
                self.received.extend_from_slice(&self.scratch[..count]);
                return Ok(());
            }
            more?;
            if self.deadline.is_some_and(|deadline| Instant::now() > deadline) {
                return Err(Failure::Connection(format!("no answer in {}s", LOGIN_TIMEOUT.as_secs())));
            }
        }
        Err(Failure::Stopped)
    }
}

impl Drop for Connection<'_> {
    fn drop(&mut self) {
        // Without this the server logs a complaint.
        let mut farewell = BytesMut::new();
        frontend::terminate(&mut farewell);
        drop(self.socket.as_mut().map(|socket| socket.send(&farewell)));
    }
}

pub(super) fn closed() -> Failure {
    Failure::Connection("it closed the connection".to_owned())
}

fn texts(row: &DataRowBody) -> io::Result<Row> {
    let text = |range: std::ops::Range<usize>| String::from_utf8_lossy(&row.buffer()[range]).into_owned();
    row.ranges().map(|range| Ok(range.map(text))).collect()
}
