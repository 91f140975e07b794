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
    toml::from_str(text).map_err(|error| (error.span().map_or(0, |span| span.start), without_value(error.message())))
}

/// serde quotes text that stands where a section or a list should, and that may be a URL with a password.
fn without_value(message: &str) -> String {
    match message.strip_prefix("invalid type: string").and_then(|rest| rest.rsplit_once(", expected ")) {
        Some((_, expected)) if expected.starts_with("struct ") => "expected a section, not text".to_owned(),
        Some((_, expected)) => format!("expected {expected}, not text"),
        None => message.to_owned(),
    }
}
