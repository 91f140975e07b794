//! Requests to a REST catalog: TLS, credentials, retries, and failures in words that hold no secret.

use std::fmt::Display;

use reqwest::header::HeaderMap;
use reqwest::{Method, RequestBuilder, StatusCode};
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::Url;

use super::credentials::Credentials;
use crate::http::aws::Signer;
use crate::http::transport::{Repeat, Response, Transport, Unanswered};
use crate::{Error, Result};

/// Iceberg's own status for a token that has expired.
const EXPIRED: u16 = 419;

pub(super) struct Client {
    pub transport: Transport,
    pub credentials: Credentials,
    /// What the server's configuration wants on every request.
    pub headers: HeaderMap,
}

impl Client {
    /// Any answer is `Ok`, whatever its status.
    pub fn send(
        &self,
        method: Method,
        url: &Url,
        repeat: Repeat,
        finish: impl Fn(RequestBuilder) -> RequestBuilder,
    ) -> std::result::Result<Response, Unanswered> {
        let attempt = |refused: Option<&str>| {
            let token = self.credentials.token(&self.transport, refused);
            let token = token.map_err(|error| Unanswered { error, sent: false })?;
            let build = || finish(self.request(&method, url, token.as_deref()));
            self.transport.send(repeat, build).map(|response| (response, token.clone()))
        };
        match attempt(None)? {
            (response, token) if is_unauthorized(&response) && self.credentials.can_renew() => {
                Ok(attempt(token.as_deref())?.0)
            }
            (response, _) => Ok(response),
        }
    }

    fn request(&self, method: &Method, url: &Url, token: Option<&str>) -> RequestBuilder {
        let request = self.transport.http.request(method.clone(), url.clone()).headers(self.headers.clone());
        token.into_iter().fold(request, RequestBuilder::bearer_auth)
    }

    /// A commit, with the token that the catalog gave for the table in place of the client's own.
    pub fn commit_as(&self, token: &str, url: &Url, body: &Value) -> std::result::Result<Response, Unanswered> {
        let response =
            self.transport.send(Repeat::IfUndone, || self.request(&Method::POST, url, Some(token)).json(body));
        response.map(|response| response.hiding(token))
    }

    pub fn get(&self, url: &Url) -> Result<Response> {
        Ok(self.send(Method::GET, url, Repeat::Freely, |request| request)?)
    }

    pub fn post(&self, url: &Url, repeat: Repeat, body: &Value) -> std::result::Result<Response, Unanswered> {
        self.send(Method::POST, url, repeat, |request| request.json(body))
    }

    /// The body of an answer that must be a success.
    pub fn read<T: DeserializeOwned>(&self, response: &Response) -> Result<T> {
        self.accept(response)?;
        response.json().map_err(|error| self.unreadable(&error))
    }

    pub fn accept(&self, response: &Response) -> Result<()> {
        if response.status.is_success() { Ok(()) } else { Err(self.refusal(response)) }
    }

    pub fn unreadable(&self, cause: &dyn Display) -> Error {
        Error::unavailable(self.transport.about(format_args!("its answer cannot be read: {cause}")))
    }

    pub fn refusal(&self, response: &Response) -> Error {
        self.error(response.status, self.complaint(response))
    }

    /// The server's words, without a secret.
    pub fn complaint(&self, response: &Response) -> String {
        let mut secrets = self.credentials.secrets();
        secrets.extend(self.transport.signer.iter().flat_map(Signer::secrets));
        response.complaint(&secrets)
    }

    pub fn error(&self, status: StatusCode, complaint: String) -> Error {
        let message = self.transport.about(complaint);
        match status.as_u16() {
            400 | 406 | 422 => Error::Invalid(message),
            401 | 403 if self.transport.signer.is_some() => Error::unavailable(format!(
                "{message}; check the AWS credentials and what they may do, and the URL's signing-name and signing-region"
            )),
            401 | EXPIRED => Error::unavailable(format!("{message}; {}", self.credentials.advice())),
            _ => Error::unavailable(message),
        }
    }
}

pub(super) fn is_unauthorized(response: &Response) -> bool {
    matches!(response.status.as_u16(), 401 | EXPIRED)
}
