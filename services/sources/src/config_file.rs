//! Reads the TOML file of `--config` so that a message names the line at fault, and never quotes a secret on it.

use std::path::Path;

use serde::de::DeserializeOwned;

/// A byte offset, and a cause.
pub type Fault = (usize, String);

pub fn read<T>(path: &Path, parse: impl FnOnce(&str) -> Result<T, Fault>) -> Result<T, String> {
    let text = std::fs::read_to_string(path).map_err(|error| format!("cannot read {}: {error}", path.display()))?;
    parse(&text).map_err(|(at, cause)| {
        let line = 1 + text.bytes().take(at).filter(|&byte| byte == b'\n').count();
        format!("{}:{line}: {cause}", path.display())
    })
}

/// toml's own display would quote the line.
pub fn from_toml<T: DeserializeOwned>(text: &str) -> Result<T, Fault> {
    toml::from_str(text).map_err(|error| (error.span().map_or(0, |span| span.start), reworded(error.message())))
}

/// A message of toml's or serde's, without Rust's names for types, and without the value that serde quotes, which may
/// be a URL with a password.
fn reworded(message: &str) -> String {
    if let Some((given, expected)) = message.rsplit_once(", expected ") {
        if let Some(given) = given.strip_prefix("invalid type: ") {
            return format!("expected {}, not {}", expected_kind(expected), given_kind(given));
        }
        if given.starts_with("invalid value: ") {
            return format!("expected {}", expected_kind(expected));
        }
        // The parser guesses from a bare word's first letter what it was meant to be.
        if matches!(given, "string values must be quoted" | "invalid boolean" | "invalid float") {
            return "this value is not valid TOML; text must be in quotes".to_owned();
        }
    }
    if let Some(key) = message.strip_prefix("missing field ") {
        return format!("this section needs {key}");
    }
    match message {
        "wanted string or table" => "expected text".to_owned(),
        _ => message.replacen("unknown variant ", "unknown value ", 1),
    }
}

fn expected_kind(name: &str) -> &str {
    match name {
        "a string" => "text",
        "a boolean" => "true or false",
        "a character" => "one character",
        "u16" => "a number from 0 to 65535",
        "a sequence" => "a list",
        "a map" => "a section",
        _ if name.starts_with("struct ") => "a section",
        _ => name,
    }
}

/// `given` is the name of a type, and then perhaps the value.
fn given_kind(given: &str) -> &'static str {
    match given.split(' ').next() {
        Some("string") => "text",
        Some("integer" | "floating") => "a number",
        Some("boolean") => "true or false",
        Some("sequence") => "a list",
        // toml gives serde a date as a map.
        _ => "a section or a date",
    }
}
