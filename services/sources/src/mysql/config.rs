//! A MySQL source's section of the configuration.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use serde::Deserialize;

use super::option_file;
use super::ssl::SslMode;
use super::url::DatabaseUrl;
use crate::database::{Options, TableRules, backdate};
use crate::{Secret, Tls, units};

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(crate) struct Config {
    pub host: String,
    #[serde(default = "default_port")]
    pub port: u16,
    pub user: String,
    pub password: Option<Secret>,
    pub tls: Option<Tls>,
    ssl_mode: Option<SslMode>,
    pub database: String,
    /// Names or patterns. By default all, or the one that is named as the source's own table.
    tables: Option<Vec<String>>,
    #[serde(default)]
    exclude: Vec<String>,
    /// Patterns of `table.column`: dates to store as text, since they may be no day of the calendar.
    #[serde(default)]
    pub text_dates: Vec<String>,
    /// Such tables are taken either way. It is read so that the files which have it stay valid.
    #[serde(default, rename = "allow-cascades")]
    _allow_cascades: bool,
    backdate: Option<String>,
    #[serde(default, deserialize_with = "units::some_duration")]
    commit_interval: Option<Duration>,
    #[serde(default = "default_heartbeat", deserialize_with = "units::duration_or_off")]
    heartbeat: Option<Duration>,
    #[serde(default, deserialize_with = "units::some_size")]
    load_chunk: Option<u64>,
    #[serde(default, deserialize_with = "units::some_duration")]
    reread_interval: Option<Duration>,
}

#[derive(Debug)]
pub(crate) struct MysqlSource {
    pub config: Config,
    pub options: Options,
}

impl Config {
    /// `zone` is that of a time without an offset.
    pub fn into_source(
        self,
        table_rules: BTreeMap<String, TableRules>,
        zone: Option<&str>,
    ) -> Result<MysqlSource, String> {
        let usual = Options::default();
        let options = Options {
            tables: self.tables.clone(),
            exclude: self.exclude.clone(),
            table_rules,
            allows_unmatched_wildcards: true,
            commit_interval: self.commit_interval.unwrap_or(usual.commit_interval),
            heartbeat: self.heartbeat,
            backdate: backdate(self.backdate.as_deref(), zone)?,
            load_chunk_bytes: self.load_chunk.unwrap_or(usual.load_chunk_bytes),
            reread_interval: self.reread_interval.unwrap_or(usual.reread_interval),
        };
        Ok(MysqlSource { config: self, options })
    }

    /// From `mysql://USER[:PASSWORD]@HOST[:PORT]/DATABASE[?ssl-mode=MODE&ssl-ca=FILE]`, or the same with `mariadb://`.
    ///
    /// Without a password there, it is looked for as by the mysql client: in `~/.my.cnf`, and then in `MYSQL_PWD`.
    pub fn from_url(url: &str) -> Result<Config, String> {
        Config::from_url_with(url, std::env::home_dir().as_deref(), std::env::var("MYSQL_PWD").ok())
    }

    fn from_url_with(url: &str, home: Option<&Path>, last_resort: Option<String>) -> Result<Config, String> {
        let DatabaseUrl { host, port, user, mut password, database, ssl_mode, ssl_ca } = DatabaseUrl::parse(url)?;
        if let (None, Some(home)) = (&password, home) {
            password = option_file::password(&home.join(".my.cnf"))?;
        }
        Ok(Config {
            host,
            port: port.unwrap_or_else(default_port),
            user,
            password: password.or(last_resort).map(Secret::given),
            tls: ssl_ca.map(|ca| Tls { ca: Some(ca.into()), ..Tls::default() }),
            ssl_mode: Some(ssl_mode),
            database,
            tables: None,
            exclude: Vec::new(),
            text_dates: Vec::new(),
            _allow_cascades: false,
            backdate: None,
            commit_interval: None,
            heartbeat: None,
            load_chunk: None,
            reread_interval: None,
        })
    }

    pub(super) fn ssl_mode(&self) -> SslMode {
        self.ssl_mode.unwrap_or(if self.tls.is_some() { SslMode::VerifyIdentity } else { SslMode::Disabled })
    }
}

fn default_port() -> u16 {
    3306
}

/// Schedulers in other engines have always been able to wait for an idle table's stored watermark here.
fn default_heartbeat() -> Option<Duration> {
    Some(Duration::from_secs(60))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_password_is_the_urls_or_else_the_option_files_or_else_the_variables() {
        let home = tempfile::tempdir().unwrap();
        let password = |url| {
            let config = Config::from_url_with(url, Some(home.path()), Some("hunter1".to_owned())).unwrap();
            assert!(!format!("{config:?}").contains("hunter"));
            config.password.unwrap().expose().to_owned()
        };
        assert_eq!(password("mysql://u@h/d"), "hunter1");
        std::fs::write(home.path().join(".my.cnf"), "[client]\npassword = hunter2").unwrap();
        assert_eq!(password("mysql://u@h/d"), "hunter2");
        assert_eq!(password("mysql://u:hunter3@h/d"), "hunter3");
    }
}
