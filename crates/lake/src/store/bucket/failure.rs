//! Words for a failed request: the service, the cause, and what to do about it.
//!
//! opendal's own hold whole replies, and a reply may repeat the request's headers. So only the status, and the code
//! and sentence of an S3 error, are taken from them.

use opendal::ErrorKind;

use crate::Error;
use crate::http::{root_cause, variable};

const SECRETS: [&str; 2] = ["AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"];

/// Whose credentials the requests carry, which decides what can be done about a refusal.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Keys {
    Own,
    Vended,
}

pub(super) fn failure(service: &str, keys: Keys, verb: &str, path: &str, error: &opendal::Error) -> Error {
    match (error.kind(), error.message()) {
        (ErrorKind::NotFound, _) if verb == "read" => Error::Missing(path.to_owned()),
        (ErrorKind::RangeNotSatisfied, _) | (_, "reader got too little data") => {
            Error::damaged(path, "it is cut short")
        }
        _ => Error::unavailable(format!("cannot {verb} {path}: {service} {}", cause(keys, error))),
    }
}

/// What follows the service's name in a sentence.
pub(super) fn cause(keys: Keys, error: &opendal::Error) -> String {
    let text = match (error.message(), std::error::Error::source(error)) {
        ("signing http request", _) if keys == Keys::Vended => {
            "needs credentials, and the catalog has not renewed those that it gave".to_owned()
        }
        ("signing http request", _) => {
            "needs credentials, and none were found; set them in the environment, for S3 as AWS_ACCESS_KEY_ID and \
             AWS_SECRET_ACCESS_KEY or AWS_PROFILE"
                .to_owned()
        }
        ("send http request", Some(source)) => format!("is unreachable: {}", root_cause(source)),
        ("read data from http response", Some(source)) => format!("broke off its reply: {}", root_cause(source)),
        ("operation timeout reached" | "io operation timeout reached", _) => "did not answer in time".to_owned(),
        (message, _) => refusal(keys, error).unwrap_or_else(|| format!("failed: {message}")),
    };
    // A short value is no real secret, and would garble the message.
    let secrets = SECRETS.into_iter().filter_map(variable).filter(|secret| secret.len() >= 12);
    secrets.fold(text, |text, secret| text.replace(&secret, "***"))
}

/// None if the error is not a reply of the service.
fn refusal(keys: Keys, error: &opendal::Error) -> Option<String> {
    let whole = error.to_string();
    let status = between(&whole, "Parts { status: ", ",")?;
    let Some(code) = between(error.message(), "S3Error { code: \"", "\"").filter(|code| !code.is_empty()) else {
        return Some(match error.kind() {
            ErrorKind::PermissionDenied => format!("denied access (HTTP {status})"),
            _ => format!("answered HTTP {status}"),
        });
    };
    let said = between(error.message(), "message: \"", "\", resource:").unwrap_or_default().trim_end_matches('.');
    let advice = match code {
        "NoSuchBucket" => "; create the bucket, as ziplake does not",
        "InvalidAccessKeyId" | "SignatureDoesNotMatch" | "AccessDenied" if keys == Keys::Vended => {
            "; these credentials are the catalog's; to use your own, add access-delegation=none to its URL"
        }
        "InvalidAccessKeyId" | "SignatureDoesNotMatch" => "; check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY",
        "AccessDenied" => "; the credentials must allow listing the bucket, and getting, putting and deleting objects",
        "PermanentRedirect" | "AuthorizationHeaderMalformed" => "; set AWS_REGION to the bucket's region",
        "RequestTimeTooSkewed" => "; set this machine's clock",
        _ => "",
    };
    Some(format!("answered HTTP {status}, {code}: {said}{advice}"))
}

fn between<'a>(text: &'a str, start: &str, end: &str) -> Option<&'a str> {
    Some(text.split_once(start)?.1.split_once(end)?.0)
}
