//! A PostgreSQL source's section of the configuration.

use std::collections::BTreeMap;
use std::time::Duration;

use super::client::Address;
use crate::database::{Options, TableRules, database_section};
use crate::{Secret, Tls, units};

database_section! {
    pub(crate) struct Config {
        host: String,
        port: Option<u16>,
        user: String,
        password: Option<Secret>,
        tls: Option<Tls>,
        database: String,
        slot: Option<String>,
        publication: Option<String>,
        #[serde(default)]
        text_dates: Vec<String>,
        #[serde(default, deserialize_with = "units::duration_or_off")]
        heartbeat: Option<Duration>,
    }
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
        let options = Options { text_dates: self.text_dates.clone(), ..self.options(table_rules, zone)? };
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
            return Err("a slot's name has up to 63 lowercase letters, digits and _".to_owned());
        }
        if publication.as_ref().is_some_and(|name| !(1..=63).contains(&name.len())) {
            return Err("a publication's name has up to 63 bytes".to_owned());
        }
        Ok(PostgresSource { address, slot, publication, options })
    }
}
