//! A PostgreSQL source's section of the configuration.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;

use super::client::Address;
use crate::database::{Options, TableRules, backdate};
use crate::{Secret, Tls, units};

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(crate) struct Config {
    host: String,
    port: Option<u16>,
    user: String,
    password: Option<Secret>,
    tls: Option<Tls>,
    database: String,
    slot: Option<String>,
    publication: Option<String>,

    // MySQL has these keys too. A flattened struct would share them, but serde could then not refuse a misspelt key.
    tables: Option<Vec<String>>,
    #[serde(default)]
    exclude: Vec<String>,
    backdate: Option<String>,
    #[serde(default, deserialize_with = "units::some_duration")]
    commit_interval: Option<Duration>,
    #[serde(default, deserialize_with = "units::duration_or_off")]
    heartbeat: Option<Duration>,
    #[serde(default, deserialize_with = "units::some_size")]
    load_chunk: Option<u64>,
    #[serde(default, deserialize_with = "units::some_duration")]
    reread_interval: Option<Duration>,
}

#[derive(Debug)]
pub(crate) struct PostgresSource {
    pub address: Address,
    /// By default, both have a name of the source's own.
    pub slot: Option<String>,
    pub publication: Option<String>,
    pub options: Options,
}

impl Config {
    /// `zone` is that of a time without an offset.
    pub fn into_source(
        self,
        table_rules: BTreeMap<String, TableRules>,
        zone: Option<&str>,
    ) -> Result<PostgresSource, String> {
        let usual = Options::default();
        let options = Options {
            tables: self.tables,
            exclude: self.exclude,
            table_rules,
            commit_interval: self.commit_interval.unwrap_or(usual.commit_interval),
            heartbeat: self.heartbeat,
            backdate: backdate(self.backdate.as_deref(), zone)?,
            load_chunk_bytes: self.load_chunk.unwrap_or(usual.load_chunk_bytes),
            reread_interval: self.reread_interval.unwrap_or(usual.reread_interval),
            ..usual
        };
        let address = Address::of_parts((&self.host, self.port), &self.user, self.password, &self.database, self.tls)?;
        PostgresSource::new(address, self.slot, self.publication, options)
    }
}

impl PostgresSource {
    pub fn new(
        address: Address,
        slot: Option<String>,
        publication: Option<String>,
        options: Options,
    ) -> Result<Self, String> {
        let is_allowed = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'_';
        if slot.as_ref().is_some_and(|slot| !(1..=63).contains(&slot.len()) || !slot.bytes().all(is_allowed)) {
            return Err("a slot's name has up to 63 small letters, digits and _".to_owned());
        }
        if publication.as_ref().is_some_and(|name| !(1..=63).contains(&name.len())) {
            return Err("a publication's name has up to 63 bytes".to_owned());
        }
        Ok(PostgresSource { address, slot, publication, options })
    }
}
