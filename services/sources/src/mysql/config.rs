//! A MySQL source's section of the configuration.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use super::option_file;
use super::ssl::SslMode;
use super::url::DatabaseUrl;
use crate::database::{Options, TableRules, database_section};
use crate::{Secret, Tls, units};

database_section! {
    pub(crate) struct Config {
        pub host: String,
        #[serde(default = "default_port")]
        pub port: u16,
        pub user: String,
        pub password: Option<Secret>,
        pub tls: Option<Tls>,
        ssl_mode: Option<SslMode>,
        pub database: String,
        /// Patterns of `table.column`: dates to store as text, since they may be no day of the calendar.
        #[serde(default)]
        pub text_dates: Vec<String>,
        /// Such tables are taken either way. It is read so that the files which have it stay valid.
        #[serde(default, rename = "allow-cascades")]
        _allow_cascades: bool,
        #[serde(default = "default_heartbeat", deserialize_with = "units::duration_or_off")]
        heartbeat: Option<Duration>,
    }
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
        let options = Options { allows_unmatched_wildcards: true, ..self.options(table_rules, zone)? };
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
            ..Config::default()
        })
    }

    pub(super) fn ssl_mode(&self) -> SslMode {
        self.ssl_mode.unwrap_or(if self.tls.is_some() { SslMode::VerifyIdentity } else { SslMode::Disabled })
    }
}

fn default_port() -> u16 {
    3306
}

/// On by default, unlike PostgreSQL's, since users' schedulers may wait for an idle table's stored watermark.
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
