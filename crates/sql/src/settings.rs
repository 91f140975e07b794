//! What `SET` can change. All of it belongs to one session.

use std::time::Duration;

use chrono_tz::{TZ_VARIANTS, Tz};

use crate::error::{Error, Result};

#[derive(Debug, Clone, Default)]
pub(crate) struct Settings {
    /// The time at which current tables are read. Without an offset it is in each table's own zone, so it stays text.
    pub at: Option<String>,
    /// Likewise; only the events that were committed by then count.
    pub known_at: Option<String>,
    /// If unset, a query has its tables' zone.
    pub zone: Option<Tz>,
    pub timeout: Option<Duration>,
}

impl Settings {
    /// None, or for a time the empty text, gives a setting its default.
    pub fn set(&mut self, name: &str, value: Option<&str>) -> Result<()> {
        let value = value.map(str::trim).filter(|value| !value.is_empty());
        match name.to_lowercase().as_str() {
            "ziplake.at" => self.at = value.map(time).transpose()?,
            "ziplake.known_at" => self.known_at = value.map(time).transpose()?,
            "timezone" => self.zone = value.map(zone).transpose()?,
            "statement_timeout" => self.timeout = value.map(duration).transpose()?.filter(|limit| !limit.is_zero()),
            _ => return Err(unknown(name)),
        }
        Ok(())
    }

    pub fn get(&self, name: &str) -> Result<String> {
        Ok(match name.to_lowercase().as_str() {
            "ziplake.at" => self.at.clone().unwrap_or_default(),
            "ziplake.known_at" => self.known_at.clone().unwrap_or_default(),
            "timezone" => self.zone.unwrap_or(Tz::UTC).name().to_owned(),
            "statement_timeout" => humantime::format_duration(self.timeout.unwrap_or_default()).to_string(),
            _ => return Err(unknown(name)),
        })
    }
}

fn unknown(name: &str) -> Error {
    Error::invalid(format!(
        "there is no setting {name}; there are ziplake.at, ziplake.known_at, timezone and statement_timeout"
    ))
}

fn time(text: &str) -> Result<String> {
    ziplake_formats::parse_time(text, Tz::UTC).map(|_| text.to_owned()).map_err(Error::invalid)
}

fn zone(name: &str) -> Result<Tz> {
    let found = TZ_VARIANTS.iter().find(|zone| zone.name().eq_ignore_ascii_case(name));
    found.copied().ok_or_else(|| Error::invalid(format!("{name:?} is not a time zone, such as UTC or Europe/Berlin")))
}

/// A bare number is in milliseconds, as in PostgreSQL.
fn duration(text: &str) -> Result<Duration> {
    let parsed = text.parse().map(Duration::from_millis).or_else(|_| humantime::parse_duration(text));
    parsed.map_err(|_| Error::invalid(format!("{text:?} is not a duration, such as '30s'")))
}
