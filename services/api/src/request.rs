//! The parts of a request, taken within the limits and refused in JSON.

use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::request::Parts;
use serde::de::DeserializeOwned;

use crate::app::App;
use crate::failure::{Failure, Reply};

/// The variable parts of the path.
pub(crate) struct Path<T>(pub T);

impl<T: DeserializeOwned + Send, S: Send + Sync> FromRequestParts<S> for Path<T> {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Reply<Self> {
        let path = axum::extract::Path::from_request_parts(parts, state).await;
        path.map(|path| Path(path.0)).map_err(|rejection| Failure::invalid(rejection.body_text()))
    }
}

/// The query string. A handler takes what it knows and refuses the rest: a misspelt `at` must not quietly give
/// today's row.
pub(crate) struct Parameters(Vec<(String, String)>);

impl<S: Send + Sync> FromRequestParts<S> for Parameters {
    type Rejection = std::convert::Infallible;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Self::Rejection> {
        let query = parts.uri.query().unwrap_or_default();
        Ok(Parameters(form_urlencoded::parse(query.as_bytes()).into_owned().collect()))
    }
}

impl Parameters {
    pub fn all(&mut self, name: &str) -> Vec<String> {
        self.0.extract_if(.., |(given, _)| given == name).map(|(_, value)| value).collect()
    }

    pub fn one(&mut self, name: &str) -> Reply<Option<String>> {
        let mut values = self.all(name);
        if values.len() > 1 {
            return Err(Failure::invalid(format!("the parameter {name} is given more than once")));
        }
        Ok(values.pop())
    }

    pub fn time(&mut self, name: &str) -> Reply<Option<String>> {
        Ok(self.one(name)?.map(restore_plus))
    }

    /// `form` completes the sentence "it must be ...".
    pub fn parsed<T>(&mut self, name: &str, form: &str, parse: impl FnOnce(&str) -> Option<T>) -> Reply<Option<T>> {
        let invalid = |text| Failure::invalid(format!("the parameter {name} cannot be {text:?}: it must be {form}"));
        self.one(name)?.map(|text| parse(&text).ok_or_else(|| invalid(text))).transpose()
    }

    /// A parameter without a value is true.
    pub fn flag(&mut self, name: &str) -> Reply<bool> {
        let parse = |text: &str| if text.is_empty() { Some(true) } else { text.to_ascii_lowercase().parse().ok() };
        Ok(self.parsed(name, "true or false", parse)?.unwrap_or_default())
    }

    pub fn finish(self) -> Reply<()> {
        self.0.first().map_or(Ok(()), |(name, _)| {
            Err(Failure::invalid(format!("this route has no parameter {name:?}; /openapi.json lists those it has")))
        })
    }
}

/// In a URL typed by hand, the `+` of `T08:00:00+08:00` arrives as a space.
pub(crate) fn restore_plus(time: String) -> String {
    match time.rsplit_once(' ') {
        Some((local, offset)) if local.contains(':') && offset.starts_with(|c: char| c.is_ascii_digit()) => {
            format!("{local}+{offset}")
        }
        _ => time,
    }
}

/// A whole body, which was no larger and no slower than the limits allow.
pub(crate) struct Body(pub Bytes);

impl FromRequest<Arc<App>> for Body {
    type Rejection = Failure;

    async fn from_request(request: Request, app: &Arc<App>) -> Reply<Body> {
        app.bodies.take(request.into_body()).await.map(Body)
    }
}

impl Body {
    pub fn json<T: DeserializeOwned>(&self) -> Reply<T> {
        serde_json::from_slice(&self.0).map_err(|error| Failure::invalid(format!("the body cannot be read: {error}")))
    }
}
