//! What `SET` can change and `SHOW` can tell. All of it belongs to one session.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use chrono_tz::Tz;
use ziplake_formats::zone_named;

use crate::error::{Error, Result};

/// The release of PostgreSQL whose catalog clients should expect.
pub(crate) const SERVER_VERSION: &str = concat!("15.0 (ziplake ", env!("CARGO_PKG_VERSION"), ")");
pub(crate) const DEFAULT_ISOLATION: &str = "default_transaction_isolation";
pub(crate) const READ_COMMITTED: &str = "read committed";
const LONGEST_VALUE: usize = 1024;

/// What `SET` does with a value of one of PostgreSQL's settings.
enum Takes {
    /// It is kept, and shown.
    Any,
    OneOf(&'static [&'static str]),
    /// The setting cannot change. These are ways to ask for what it is, or for less, in lower case.
    Only(&'static [&'static str]),
}

const ON: &[&str] = &["on", "true", "1"];
const ON_OR_OFF: &[&str] = &["on", "true", "1", "off", "false", "0"];
const LEVELS: &[&str] = &["read uncommitted", READ_COMMITTED, "repeatable read", "serializable"];

/// Those that drivers send or ask for, each with its default.
const POSTGRES: &[(&str, &str, Takes)] = &[
    ("application_name", "", Takes::Any),
    ("bytea_output", "hex", Takes::Only(&["hex"])),
    // A client that asks for SQL_ASCII asks for no conversion.
    ("client_encoding", "UTF8", Takes::Only(&["utf8", "utf-8", "'utf-8'", "unicode", "sql_ascii"])),
    ("client_min_messages", "notice", Takes::Any),
    ("datestyle", "ISO, MDY", Takes::Only(&["iso", "iso, mdy", "iso,mdy", "iso, ymd", "iso, dmy"])),
    ("default_table_access_method", "iceberg", Takes::Only(&["iceberg"])),
    (DEFAULT_ISOLATION, READ_COMMITTED, Takes::OneOf(LEVELS)),
    ("default_transaction_read_only", "on", Takes::Only(ON_OR_OFF)),
    ("extra_float_digits", "1", Takes::OneOf(&["1", "2", "3"])),
    ("integer_datetimes", "on", Takes::Only(ON)),
    ("intervalstyle", "postgres", Takes::Only(&["postgres"])),
    ("is_superuser", "off", Takes::Only(&[])),
    ("jit", "off", Takes::Only(ON_OR_OFF)),
    ("lock_timeout", "0", Takes::Any),
    ("max_identifier_length", "255", Takes::Only(&[])),
    ("max_index_keys", "32", Takes::Only(&[])),
    ("search_path", "default", Takes::Any),
    ("server_encoding", "UTF8", Takes::Only(&[])),
    ("server_version", SERVER_VERSION, Takes::Only(&[])),
    ("server_version_num", "150000", Takes::Only(&[])),
    ("standard_conforming_strings", "on", Takes::Only(ON)),
    ("transaction_read_only", "on", Takes::Only(ON_OR_OFF)),
];
const OWN: [&str; 4] = ["ziplake.at", "ziplake.known_at", "timezone", "statement_timeout"];

#[derive(Debug, Clone, Default)]
pub(crate) struct Settings {
    /// The time at which current tables are read. Without an offset it is in each table's own zone, so it stays text.
    pub at: Option<String>,
    /// Likewise; only the events that were committed by then count.
    pub known_at: Option<String>,
    /// If unset, a query has its tables' zone.
    pub zone: Option<Tz>,
    pub timeout: Option<Duration>,
    /// Of the transaction under way.
    pub isolation: Option<&'static str>,
    /// What the client knows its connection by.
    pub process_id: Option<i32>,
    user: Option<String>,
    /// Those of `POSTGRES` that were set.
    changed: BTreeMap<&'static str, String>,
    /// What `RESET` goes back to.
    at_login: Option<Arc<Settings>>,
    /// What `ROLLBACK` goes back to.
    at_begin: Option<Arc<Settings>>,
}

impl Settings {
    /// None gives a setting the value that it had at the login. The empty text unsets it.
    pub fn set(&mut self, name: &str, value: Option<&str>) -> Result<()> {
        let name = name.to_lowercase();
        let at_login = self.at_login.as_ref().and_then(|earlier| earlier.chosen(&name));
        let value = value.or(at_login.as_deref()).map(str::trim).filter(|value| !value.is_empty());
        if value.is_some_and(|value| value.len() > LONGEST_VALUE) {
            return Err(Error::invalid(format!("a setting takes up to {LONGEST_VALUE} bytes")));
        }
        match name.as_str() {
            "ziplake.at" => self.at = value.map(time).transpose()?,
            "ziplake.known_at" => self.known_at = value.map(time).transpose()?,
            "timezone" => self.zone = value.map(zone).transpose()?,
            "statement_timeout" => self.timeout = value.map(duration).transpose()?.filter(|limit| !limit.is_zero()),
            _ => self.set_for_drivers(&name, value)?,
        }
        Ok(())
    }

    fn set_for_drivers(&mut self, name: &str, value: Option<&str>) -> Result<()> {
        let (name, default, takes) = POSTGRES.iter().find(|(known, ..)| *known == name).ok_or_else(|| unknown(name))?;
        let Some(value) = value else {
            self.changed.remove(name);
            return Ok(());
        };
        let lower = value.to_lowercase();
        let kept = match takes {
            Takes::Any => value.to_owned(),
            Takes::OneOf(values) if values.contains(&lower.as_str()) => lower,
            Takes::OneOf(values) => return Err(Error::invalid(format!("{name} is one of {}", values.join(", ")))),
            Takes::Only(spellings) if spellings.contains(&lower.as_str()) => return Ok(()),
            Takes::Only(_) => return Err(Error::invalid(format!("{name} is always {default}"))),
        };
        self.changed.insert(name, kept);
        Ok(())
    }

    pub fn get(&self, name: &str) -> Result<String> {
        let name = name.to_lowercase();
        let default = || match name.as_str() {
            "ziplake.at" | "ziplake.known_at" => Ok(String::new()),
            "timezone" => Ok("UTC".to_owned()),
            "statement_timeout" => Ok("0".to_owned()),
            "session_authorization" => Ok(self.user().to_owned()),
            "transaction_isolation" => Ok(self.isolation.unwrap_or(self.default_isolation()).to_owned()),
            _ => {
                let known = POSTGRES.iter().find(|(known, ..)| *known == name);
                known.map(|(_, default, _)| (*default).to_owned()).ok_or_else(|| unknown(&name))
            }
        };
        self.chosen(&name).map_or_else(default, Ok)
    }

    /// None if the setting is unset.
    fn chosen(&self, name: &str) -> Option<String> {
        match name {
            "ziplake.at" => self.at.clone(),
            "ziplake.known_at" => self.known_at.clone(),
            "timezone" => self.zone.map(|zone| zone.name().to_owned()),
            "statement_timeout" => self.timeout.map(|limit| humantime::format_duration(limit).to_string()),
            _ => self.changed.get(name).cloned(),
        }
    }

    /// Each name with its value.
    pub fn all(&self) -> Vec<[String; 2]> {
        let names = OWN.into_iter().chain(POSTGRES.iter().map(|(name, ..)| *name)).chain(["transaction_isolation"]);
        names.filter_map(|name| Some([name.to_owned(), self.get(name).ok()?])).collect()
    }

    pub fn user(&self) -> &str {
        self.user.as_deref().unwrap_or("ziplake")
    }

    /// The namespaces in which a bare name is looked for first.
    pub fn search_path(&self) -> Vec<String> {
        let names = self.changed.get("search_path").into_iter().flat_map(|path| path.split(','));
        names.map(|name| name.trim().trim_matches('"').to_owned()).collect()
    }

    pub fn default_isolation(&self) -> &'static str {
        let chosen = self.changed.get(DEFAULT_ISOLATION);
        LEVELS.iter().find(|&level| chosen.is_some_and(|chosen| chosen == level)).unwrap_or(&READ_COMMITTED)
    }

    pub fn log_in(&mut self, user: &str, process_id: i32) {
        self.process_id = Some(process_id);
        self.user = Some(user.to_owned());
        self.at_login = Some(Arc::new(Settings { at_login: None, ..self.clone() }));
    }

    pub fn reset(&mut self) {
        let initial = self.at_login.as_deref().cloned().unwrap_or_default();
        let (at_login, at_begin) = (self.at_login.take(), self.at_begin.take());
        *self = Settings { isolation: self.isolation, at_login, at_begin, ..initial };
    }

    /// Starts a transaction, unless one is under way, and gives it this level.
    pub fn begin(&mut self, isolation: &'static str) {
        if self.at_begin.is_none() {
            self.at_begin = Some(Arc::new(self.clone()));
        }
        self.isolation = Some(isolation);
    }

    /// Pools roll back to clean a connection for its next user, who must not inherit a `ziplake.at`.
    pub fn end(&mut self, commits: bool) {
        if let Some(earlier) = self.at_begin.take().filter(|_| !commits) {
            *self = Arc::unwrap_or_clone(earlier);
        }
        self.isolation = None;
    }
}

fn unknown(name: &str) -> Error {
    Error::invalid(format!("there is no setting {name}; there are {}, and SHOW ALL lists the rest", OWN.join(", ")))
}

fn time(text: &str) -> Result<String> {
    ziplake_formats::parse_time(text, Tz::UTC).map(|_| text.to_owned()).map_err(Error::invalid)
}

fn zone(text: &str) -> Result<Tz> {
    let found = zone_named(text).or_else(|| zone_named(&format!("Etc/GMT{:+}", hours_west(text)?)));
    found.ok_or_else(|| Error::invalid(format!("{text:?} is not a time zone, such as UTC or Europe/Berlin")))
}

/// As in PostgreSQL, a bare number counts hours to the east, and POSIX's `GMT-02:00` or `<+02>-02` to the west.
fn hours_west(text: &str) -> Option<i16> {
    if let Ok(east) = text.parse::<i8>() {
        return Some(-i16::from(east));
    }
    let unlabelled = text.split_once('>').map_or(text, |(_, offset)| offset);
    let offset = unlabelled.trim_start_matches(|character: char| character.is_ascii_alphabetic());
    offset.trim_end_matches(":00").parse().ok()
}

/// A bare number is in milliseconds, as in PostgreSQL.
fn duration(text: &str) -> Result<Duration> {
    let parsed = text.parse().map(Duration::from_millis).or_else(|_| humantime::parse_duration(text));
    parsed.map_err(|_| Error::invalid(format!("{text:?} is not a duration, such as '30s'")))
}
