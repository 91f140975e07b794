//! A source that is given by its database's URL, as `ziplake sync` takes it.

use std::time::Duration;

use ziplake_engine::{Ingest, Rules};

use crate::config::{Config, Declared};
use crate::database::{Options, backdate};
use crate::{Source, mysql, postgres};

/// What is not given has the default of the configuration file's key of the same name.
#[derive(Default)]
pub struct UrlSource {
    pub url: String,
    /// The namespace, which also names the source. By default the database's name.
    pub into: Option<String>,
    pub tables: Vec<String>,
    pub exclude: Vec<String>,
    pub unmasked_columns: Vec<String>,
    pub rules: Rules,
    pub rename: Vec<(String, String)>,
    pub quarantine: bool,
    pub backdate: Option<String>,
    pub commit_interval: Option<Duration>,
    pub heartbeat: Option<Duration>,
    pub load_chunk_bytes: Option<u64>,
    pub text_dates: Vec<String>,
    pub slot: Option<String>,
    pub publication: Option<String>,
}

impl UrlSource {
    /// No error quotes the URL, which may hold a password.
    pub fn into_config(self) -> Result<Config, String> {
        let usual = Options::default();
        let options = Options {
            tables: Some(self.tables).filter(|tables| !tables.is_empty()),
            exclude: self.exclude,
            unmasked_columns: self.unmasked_columns,
            commit_interval: self.commit_interval.unwrap_or(usual.commit_interval),
            heartbeat: self.heartbeat,
            backdate: backdate(self.backdate.as_deref(), self.rules.timezone.as_deref())?,
            load_chunk_bytes: self.load_chunk_bytes.unwrap_or(usual.load_chunk_bytes),
            ..usual
        };
        let scheme = self.url.split_once("://").map(|(scheme, _)| scheme.to_lowercase());
        let (database, reader): (String, Box<dyn Source>) = match scheme.as_deref() {
            Some("postgres" | "postgresql") => {
                let address = postgres::Address::of_url(&self.url)?;
                let database = address.database.clone();
                let options = Options { text_dates: self.text_dates, ..options };
                (database, Box::new(postgres::PostgresSource::new(address, self.slot, self.publication, options)?))
            }
            Some("mysql" | "mariadb") if self.slot.is_some() || self.publication.is_some() => {
                return Err("only PostgreSQL has slots and publications".to_owned());
            }
            Some("mysql" | "mariadb") => {
                let mut config = mysql::Config::from_url(&self.url)?;
                config.text_dates = self.text_dates;
                (config.database.clone(), Box::new(mysql::MysqlSource { config, options }))
            }
            _ => return Err("the URL must be postgres://USER@HOST/DATABASE or mysql://USER@HOST/DATABASE".to_owned()),
        };

        let namespace = self.into.unwrap_or(database);
        let table = format!("{namespace}.*");
        ziplake_engine::source::full_name(&table)
            .map_err(|error| format!("{error}; choose a namespace with --into"))?;
        let plain = |letter: char| {
            if letter.is_ascii_alphanumeric() || matches!(letter, '_' | '-') {
                letter.to_string()
            } else {
                format!("_{:x}", u32::from(letter))
            }
        };
        let name: String = namespace.chars().map(plain).collect::<String>().chars().take(100).collect();
        let mut ingest = Ingest::default();
        (ingest.rules, ingest.rename, ingest.quarantine) = (self.rules, self.rename, self.quarantine);
        Ok(Config { sources: vec![Declared::new(&name, &table, ingest, reader)?] })
    }
}
