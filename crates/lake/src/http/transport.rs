//! One HTTP exchange with a service, such as a catalog, repeated where that is safe.

use std::fmt::Display;
use std::thread::sleep;
use std::time::Duration;

use bytes::Bytes;
use reqwest::header::{ETAG, RETRY_AFTER};
use reqwest::{RequestBuilder, StatusCode};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::aws;
use crate::runtime::block_on;
use crate::{Error, Result, http};

const TIMEOUT: Duration = Duration::from_secs(60);

const RETRIES: u32 = 4;

const FIRST_PAUSE: Duration = Duration::from_millis(200);

const LONGEST_PAUSE: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Transport {
    pub http: reqwest::Client,
    /// What messages call the service, with its address.
    name: String,
    /// Without one, requests are sent as they are.
    pub(crate) signer: Option<aws::Signer>,
    pub retries: u32,
    pub timeout: Duration,
}

impl Transport {
    pub fn new(name: String, http: reqwest::Client) -> Transport {
        Transport { http, name, signer: None, retries: RETRIES, timeout: TIMEOUT }
    }

    pub(super) fn unsigned(&self) -> Transport {
        Transport { signer: None, ..self.clone() }
    }

    pub fn send(
        &self,
        repeat: Repeat,
        build: impl Fn() -> RequestBuilder,
    ) -> std::result::Result<Response, Unanswered> {
        let mut retries = 0;
        loop {
            let result = block_on(self.exchange(build())).map_err(|error| Unanswered { error, sent: false })?;
            let (again, asked_pause) = match &result {
                Ok(response) => {
                    let passing = matches!(response.status.as_u16(), 408 | 500 | 502..=504) && repeat == Repeat::Freely;
                    (passing || response.status == StatusCode::TOO_MANY_REQUESTS, response.retry_after)
                }
                Err(error) => ((repeat == Repeat::Freely || !is_sent(error)) && !http::is_untrusted(error), None),
            };
            if !again || retries == self.retries {
                return result.map_err(|error| Unanswered {
                    error: Error::unavailable(self.about(http::root_cause(&error))),
                    sent: is_sent(&error),
                });
            }
            let pause = (FIRST_PAUSE * (1 << retries)).mul_f64(0.5 + fastrand::f64() / 2.0);
            sleep(asked_pause.unwrap_or(pause).min(LONGEST_PAUSE));
            retries += 1;
        }
    }

    pub fn about(&self, cause: impl Display) -> String {
        format!("{}: {cause}", self.name)
    }

    /// The outer error is a failure to sign.
    async fn exchange(&self, request: RequestBuilder) -> Result<reqwest::Result<Response>> {
        let mut request = match request.timeout(self.timeout).build() {
            Ok(request) => request,
            Err(error) => return Ok(Err(error)),
        };
        if let Some(signer) = &self.signer {
            signer.sign(&mut request).await.map_err(|cause| Error::unavailable(self.about(cause)))?;
        }
        Ok(receive(self.http.execute(request)).await)
    }
}

pub struct Response {
    pub status: StatusCode,
    pub etag: Option<String>,
    retry_after: Option<Duration>,
    body: Bytes,
    /// A secret of this request alone.
    hidden: Option<String>,
}

impl Response {
    pub(crate) fn hiding(self, secret: &str) -> Response {
        Response { hidden: Some(secret.to_owned()), ..self }
    }

    pub fn json<T: DeserializeOwned>(&self) -> serde_json::Result<T> {
        serde_json::from_slice(&self.body)
    }

    /// The status, and the server's own words if they are in the form of Iceberg, OAuth, AWS or a schema registry. Any
    /// other body is a proxy's page, which may quote the request's headers.
    pub fn complaint(&self, secrets: &[String]) -> String {
        let body: Value = self.json().unwrap_or_default();
        let words =
            [&body["error"]["message"], &body["error_description"], &body["error"], &body["message"], &body["Message"]];
        let Some(words) = words.into_iter().find_map(Value::as_str) else { return self.status.to_string() };
        let words =
            secrets.iter().chain(&self.hidden).fold(words.to_owned(), |words, secret| words.replace(secret, "***"));
        let words: String = words.chars().map(|c| if c.is_control() { ' ' } else { c }).take(500).collect();
        format!("{}: {words}", self.status)
    }
}

/// A request that got no answer.
pub struct Unanswered {
    pub error: Error,
    /// Whether the server may have acted on it all the same.
    pub sent: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Repeat {
    /// Doing it twice is the same as doing it once.
    Freely,
    /// Only where it is certain that the server did nothing.
    IfUndone,
}

async fn receive(reply: impl Future<Output = reqwest::Result<reqwest::Response>>) -> reqwest::Result<Response> {
    let response = reply.await?;
    let header = |name| Some(response.headers().get(name)?.to_str().ok()?.to_owned());
    let retry_after = header(RETRY_AFTER).and_then(|seconds| seconds.parse().ok()).map(Duration::from_secs);
    let (status, etag) = (response.status(), header(ETAG));
    Ok(Response { status, etag, retry_after, body: response.bytes().await?, hidden: None })
}

fn is_sent(error: &reqwest::Error) -> bool {
    !error.is_connect() && !error.is_builder()
}

impl From<Unanswered> for Error {
    fn from(unanswered: Unanswered) -> Error {
        unanswered.error
    }
}
