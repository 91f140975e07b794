//! Who is calling: the bearer of a token, or on a server without tokens, this machine's own programs and pages.

use std::net::IpAddr;
use std::time::SystemTime;

use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderName, StatusCode, header};
use axum::response::IntoResponse;
use axum::{Extension, Json};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;
use utoipa::ToSchema;
use ziplake_engine::Time;

use crate::failure::{Failure, Reply};
use crate::tokens::{Caller, Tokens, WRITE};

pub(crate) const TOKEN: &str = "/api/v1/token";

/// `route` is the pattern that the request matched.
pub(crate) fn identify(tokens: &Tokens, route: &str, headers: &HeaderMap) -> Reply<Caller> {
    if !tokens.required() {
        return local(headers).map(|()| Caller::anyone());
    }
    let given = match route {
        TOKEN => client_secret(headers),
        _ => credentials(headers, "Bearer").map(str::to_owned),
    };
    let missing = || unauthorized("this server needs a token: send the header `Authorization: Bearer TOKEN`");
    tokens.bearer(&given.ok_or_else(missing)?).cloned().ok_or_else(|| unauthorized("the token is wrong"))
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

#[derive(Serialize, ToSchema)]
pub(crate) struct Session {
    /// The token's name; null on a server without tokens.
    token: Option<String>,
    /// Patterns of the tables that it may read.
    read: Vec<String>,
    /// Of those that it may write.
    write: Vec<String>,
    /// Of the columns that are hidden from it.
    hide: Vec<String>,
    /// By the server's clock.
    #[schema(value_type = String)]
    now: Time,
    version: &'static str,
}

/// What the caller's token may do
#[utoipa::path(get, path = "/api/v1/session", tag = "operations",
    responses((status = 200, description = "The token's rights", body = Session)))]
pub(crate) async fn session(Extension(Caller { token, access }): Extension<Caller>) -> Json<Session> {
    Json(Session {
        token: token.as_deref().map(str::to_owned),
        read: access.read.clone(),
        write: access.write.clone(),
        hide: access.hide.clone(),
        now: SystemTime::now().into(),
        version: env!("CARGO_PKG_VERSION"),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fuzz_seeds::{check_damaged, seeds};

    /// A seed has a line for each of three headers. Gives the client secret of a request that may pass as local.
    fn read(seed: &[u8]) -> Option<String> {
        let values = seed.split(|&byte| byte == b'\n');
        let lines = [header::HOST, header::ORIGIN, header::AUTHORIZATION].into_iter().zip(values);
        let headers: HeaderMap =
            lines.filter_map(|(name, value)| Some((name, header::HeaderValue::from_bytes(value).ok()?))).collect();
        local(&headers).ok().and(client_secret(&headers))
    }

    #[test]
    fn damaged_seeds_cause_no_panic() {
        for (name, seed) in seeds("headers") {
            assert!(read(&seed).is_some(), "{name}");
        }
        check_damaged("headers", read);
    }
}
