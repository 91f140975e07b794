//! Who may do what: the two bearer tokens, and without them, this machine's own programs and pages.

use std::env::{self, VarError};
use std::net::IpAddr;

use axum::Json;
use axum::extract::Request;
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderName, Method, StatusCode, header};
use axum::response::IntoResponse;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;
use subtle::ConstantTimeEq;
use utoipa::ToSchema;

use crate::console;
use crate::error::Error;
use crate::failure::{Failure, Reply};

pub(crate) const HEALTH: &str = "/healthz";
pub(crate) const LOOKUP: &str = "/api/v1/tables/{table}/lookup";
pub(crate) const SQL: &str = "/api/v1/sql";
pub(crate) const TOKEN: &str = "/api/v1/token";

const WRITE: &str = "ZIPLAKE_TOKEN";
const READ: &str = "ZIPLAKE_READ_TOKEN";

/// Not `Debug`, so that no log can hold a token.
#[derive(Default)]
pub struct Tokens {
    write: Option<String>,
    read: Option<String>,
}

impl Tokens {
    pub fn new(write: Option<String>, read: Option<String>) -> Result<Tokens, Error> {
        for (name, token) in [(WRITE, &write), (READ, &read)] {
            if token.as_ref().is_some_and(|token| token.is_empty() || !token.bytes().all(|c| c.is_ascii_graphic())) {
                return Err(malformed(name));
            }
        }
        if write.is_some() && write == read {
            return Err(Error::Invalid(format!("{WRITE} and {READ} are the same, so readers could write")));
        }
        Ok(Tokens { write, read })
    }

    pub(crate) fn from_environment() -> Result<Tokens, Error> {
        let variable = |name| match env::var(name) {
            Ok(token) => Ok(Some(token).filter(|token| !token.is_empty())),
            Err(VarError::NotPresent) => Ok(None),
            Err(VarError::NotUnicode(_)) => Err(malformed(name)),
        };
        Tokens::new(variable(WRITE)?, variable(READ)?)
    }

    pub(crate) fn required(&self) -> bool {
        self.write.is_some() || self.read.is_some()
    }

    /// Those that may read, which is all that SQL does.
    pub(crate) fn of_readers(&self) -> impl Iterator<Item = &str> {
        self.write.iter().chain(&self.read).map(String::as_str)
    }

    /// `route` is the pattern that the request matched.
    pub(crate) fn admit(&self, route: &str, request: &Request) -> Reply<()> {
        if route == HEALTH || console::serves(route) {
            return Ok(());
        }
        let headers = request.headers();
        if !self.required() {
            return local(headers);
        }
        let given = match route {
            TOKEN => client_secret(headers),
            _ => credentials(headers, "Bearer").map(str::to_owned),
        };
        let is = |token: &Option<String>| match (token, &given) {
            (Some(token), Some(given)) => bool::from(token.as_bytes().ct_eq(given.as_bytes())),
            _ => false,
        };
        let reads = matches!(*request.method(), Method::GET | Method::HEAD) || matches!(route, LOOKUP | SQL | TOKEN);
        match (is(&self.write), is(&self.read)) {
            (true, _) => Ok(()),
            (_, true) if reads => Ok(()),
            (_, true) => Err(Failure::forbidden(format!("this token may only read; writing takes {WRITE}"))),
            _ if given.is_some() => Err(unauthorized("the token is wrong")),
            _ => Err(unauthorized("this server needs a token: send the header `Authorization: Bearer TOKEN`")),
        }
    }
}

fn malformed(variable: &str) -> Error {
    Error::Invalid(format!("{variable} must be printable ASCII, without spaces or line breaks"))
}

fn unauthorized(message: &str) -> Failure {
    Failure::new(StatusCode::UNAUTHORIZED, "NotAuthorizedException", message)
}

fn credentials<'a>(headers: &'a HeaderMap, scheme: &str) -> Option<&'a str> {
    let (given, credentials) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    given.eq_ignore_ascii_case(scheme).then_some(credentials.trim())
}

fn client_secret(headers: &HeaderMap) -> Option<String> {
    let pair = String::from_utf8(BASE64_STANDARD.decode(credentials(headers, "Basic")?).ok()?).ok()?;
    Some(pair.split_once(':')?.1.to_owned())
}

/// Any web page can make a browser send requests to loopback. Such a request either names the page as its origin or,
/// if the page's own name was made to resolve to loopback, bears that name as its host.
fn local(headers: &HeaderMap) -> Reply<()> {
    let text = |name: HeaderName| headers.get(name).map(|value| value.to_str().unwrap_or_default());
    let host = text(header::HOST);
    if host.is_some_and(|host| !is_loopback(host)) {
        return Err(Failure::forbidden(format!(
            "without a token, this server answers only to localhost and loopback addresses: use one, or set {WRITE}"
        )));
    }
    let foreign_origin = text(header::ORIGIN)
        .is_some_and(|origin| origin.split_once("://").is_none_or(|(_, authority)| Some(authority) != host));
    let foreign_site = matches!(text(HeaderName::from_static("sec-fetch-site")), Some("cross-site" | "same-site"));
    if foreign_origin || foreign_site {
        return Err(Failure::forbidden("this server takes no requests from the pages of other sites"));
    }
    Ok(())
}

fn is_loopback(host: &str) -> bool {
    host.parse::<Authority>().is_ok_and(|authority| {
        let name = authority.host().trim_matches(['[', ']']);
        name.eq_ignore_ascii_case("localhost") || name.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
    })
}

#[derive(Serialize, ToSchema)]
pub(crate) struct Grant {
    /// The client secret itself.
    access_token: String,
    token_type: &'static str,
    /// Seconds until the client should ask again.
    expires_in: u32,
}

/// Trade a client secret for a bearer token
///
/// OAuth 2 client credentials, for clients that cannot send a fixed header, such as Debezium Server. The client ID
/// is ignored, and the secret, sent by Basic authentication, is one of the server's tokens.
#[utoipa::path(post, path = "/api/v1/token", tag = "operations", security(("client" = [])),
    responses((status = 200, description = "The token", body = Grant)))]
pub(crate) async fn token(headers: HeaderMap) -> Reply {
    let access_token = client_secret(&headers).ok_or_else(|| unauthorized("send a client secret"))?;
    let grant = Grant { access_token, token_type: "bearer", expires_in: 3600 };
    Ok(([(header::CACHE_CONTROL, "no-store")], Json(grant)).into_response())
}
