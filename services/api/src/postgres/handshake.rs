//! From a new connection to a client that has logged in, or to its request to cancel a query.

use std::pin::Pin;
use std::time::Duration;

use bytes::{Buf, BytesMut};
use pgwire::messages::startup::{Authentication, GssEncRequest, NegotiateProtocolVersion, SslRequest};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;

use super::fault::{Fault, NOT_AUTHORIZED, NOT_SUPPORTED};
use super::layout::text;
use super::scram::Secrets;
use super::socket::{Socket, Stream, first_message};
use crate::tls::{Tls, starts_with_tls};
use crate::tokens::Caller;

const CANCEL_REQUEST: i32 = 80_877_102;
/// Version 3.2 differs from 3.0 only in its longer keys for cancelling.
const NEWEST_MINOR: u16 = 2;

pub(super) enum Greeting {
    Login(Socket, Login, Caller),
    /// With the process id and the secret. The client takes the end of the stream to mean that the cancel is done.
    Cancel(BytesMut, Pin<Box<dyn Stream>>),
}

pub(super) struct Login {
    pub user: String,
    pub settings: Vec<(String, String)>,
    pub has_long_keys: bool,
}

/// None if the client has left or was refused.
pub(super) async fn greet(
    stream: TcpStream,
    tls: Option<&Tls>,
    secrets: &Secrets,
    patience: Duration,
) -> Option<Greeting> {
    let is_direct = starts_with_tls(&stream).await.ok()?;
    let mut stream: Pin<Box<dyn Stream>> = Box::pin(stream);
    let mut is_secure = false;
    if let Some(tls) = tls.filter(|_| is_direct) {
        (stream, is_secure) = (Box::pin(tls.postgres.accept(stream).await.ok()?), true);
    }
    let first = loop {
        let mut body = match first_message(&mut stream).await {
            Ok(body) => body,
            Err(fault) => break Err(fault),
        };
        match (body.get_i32(), tls) {
            (SslRequest::BODY_MAGIC_NUMBER, Some(tls)) if !is_secure => {
                stream.write_all(b"S").await.ok()?;
                (stream, is_secure) = (Box::pin(tls.postgres.accept(stream).await.ok()?), true);
            }
            (SslRequest::BODY_MAGIC_NUMBER | GssEncRequest::BODY_MAGIC_NUMBER, _) if !is_secure => {
                stream.write_all(b"N").await.ok()?;
            }
            // Most drivers cancel without TLS, whatever the connection has.
            (CANCEL_REQUEST, _) => return Some(Greeting::Cancel(body, stream)),
            (_, Some(_)) if !is_secure => {
                break Err(Fault::fatal(
                    NOT_AUTHORIZED,
                    "this server takes only TLS: connect with sslmode=verify-full",
                ));
            }
            (version, _) => break Ok((version, body)),
        }
    };
    let mut socket = Socket::new(stream, patience);
    let login = async {
        let (version, parameters) = first?;
        let (login, negotiation) = read_startup(version, &parameters)?;
        if let Some(negotiation) = negotiation {
            socket.send(&negotiation)?;
        }
        let caller = secrets.authenticate(&mut socket, tls.and_then(|tls| tls.end_point.as_deref())).await?;
        socket.send(&Authentication::Ok)?;
        Ok((login, caller))
    };
    match login.await {
        Ok((login, caller)) => Some(Greeting::Login(socket, login, caller)),
        Err(fault) => {
            socket.close(Some(fault)).await;
            None
        }
    }
}

/// Also gives the reply for a client that asks for a newer protocol than this server has, or for extensions.
fn read_startup(version: i32, mut parameters: &[u8]) -> Result<(Login, Option<NegotiateProtocolVersion>), Fault> {
    let (major, minor) = (version >> 16, version as u16);
    if major != 3 {
        return Err(Fault::fatal(NOT_SUPPORTED, "this server speaks version 3 of PostgreSQL's protocol"));
    }
    let mut login = Login { user: "ziplake".to_owned(), settings: Vec::new(), has_long_keys: minor >= NEWEST_MINOR };
    let mut unknown_extensions = Vec::new();
    let mut next = || text(&mut parameters).ok_or_else(|| Fault::violation("the startup message is malformed"));
    loop {
        let name = next()?;
        if name.is_empty() {
            break;
        }
        match (name, next()?) {
            ("user", user) => user.clone_into(&mut login.user),
            // A server has one warehouse, whatever a client calls it.
            ("database", _) | ("replication", "false" | "off" | "0") => {}
            ("options", options) => login.settings.extend(settings_in(options)?),
            _ if name.starts_with("_pq_.") => unknown_extensions.push(name.to_owned()),
            (_, value) => login.settings.push((name.to_owned(), value.to_owned())),
        }
    }
    let asks_too_much = minor > NEWEST_MINOR || !unknown_extensions.is_empty();
    let granted = major << 16 | i32::from(minor.min(NEWEST_MINOR));
    Ok((login, asks_too_much.then(|| NegotiateProtocolVersion::new(granted, unknown_extensions))))
}

/// Reads `-c name=value --name=value`.
fn settings_in(options: &str) -> Result<Vec<(String, String)>, Fault> {
    let (mut words, mut settings) = (words_of(options).into_iter(), Vec::new());
    while let Some(word) = words.next() {
        let setting = match word.strip_prefix("-c").or_else(|| word.strip_prefix("--")) {
            Some("") => words.next(),
            attached => attached.map(str::to_owned),
        };
        let parts = setting.as_ref().and_then(|setting| setting.split_once('='));
        let (name, value) = parts.ok_or_else(|| {
            Fault::fatal(NOT_SUPPORTED, "options are written -c NAME=VALUE, with a backslash before a space in a value")
        })?;
        settings.push((name.replace('-', "_"), value.to_owned()));
    }
    Ok(settings)
}

/// Spaces part them, unless a backslash comes first. Quotes mean nothing, as in PostgreSQL.
fn words_of(options: &str) -> Vec<String> {
    let (mut words, mut word, mut characters) = (Vec::new(), String::new(), options.chars());
    while let Some(character) = characters.next() {
        match character {
            '\\' => word.extend(characters.next()),
            space if space.is_ascii_whitespace() => words.push(std::mem::take(&mut word)),
            other => word.push(other),
        }
    }
    words.into_iter().chain([word]).filter(|word| !word.is_empty()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fuzz_seeds::{check_damaged, seeds};

    fn read(mut seed: &[u8]) -> Option<Login> {
        let version = seed.try_get_i32().ok()?;
        read_startup(version, seed).ok().map(|(login, _)| login)
    }

    #[test]
    fn damaged_seeds_cause_no_panic() {
        for (name, seed) in seeds("wire_startup") {
            assert!(read(&seed).is_some(), "{name}");
        }
        check_damaged("wire_startup", read);
    }
}
