//! The server's tokens: the two of the environment, which hold for every table, and those that `--config` declares.

use std::collections::BTreeMap;
use std::env::{self, VarError};
use std::path::Path;
use std::sync::{Arc, LazyLock};

use serde::Deserialize;
use serde::de::IgnoredAny;
use subtle::ConstantTimeEq;
use ziplake_engine::Engine;
use ziplake_engine::access::Access;
use ziplake_sources::{Secret, config_file};

use crate::error::Error;

pub(crate) const WRITE: &str = "ZIPLAKE_TOKEN";
const READ: &str = "ZIPLAKE_READ_TOKEN";

/// Who has sent a request.
#[derive(Clone)]
pub(crate) struct Caller {
    /// The token's name. None on a server without tokens.
    pub token: Option<Arc<str>>,
    pub access: Arc<Access>,
}

/// Not `Debug`, so that no log can hold a token.
#[derive(Default)]
pub struct Tokens(Vec<(String, Caller)>);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(default)]
    tokens: BTreeMap<String, Declared>,
    #[serde(rename = "sources")]
    _sources: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Declared {
    secret: Secret,
    #[serde(default)]
    read: Vec<String>,
    #[serde(default)]
    write: Vec<String>,
    #[serde(default)]
    hide: Vec<String>,
}

impl Caller {
    /// On a server without tokens.
    pub fn anyone() -> Caller {
        static EVERYTHING: LazyLock<Arc<Access>> = LazyLock::new(|| Access::to_everything().into());
        Caller { token: None, access: EVERYTHING.clone() }
    }
}

impl Tokens {
    pub fn new(write: Option<String>, read: Option<String>) -> Result<Tokens, Error> {
        let mut tokens = Tokens::default();
        write.map_or(Ok(()), |secret| tokens.add(WRITE, secret, Access::to_everything()))?;
        read.map_or(Ok(()), |secret| tokens.add(READ, secret, Access::to_read_everything()))?;
        Ok(tokens)
    }

    pub(crate) fn from_environment() -> Result<Tokens, Error> {
        let variable = |name| match env::var(name) {
            Ok(token) => Ok(Some(token).filter(|token| !token.is_empty())),
            Err(VarError::NotPresent) => Ok(None),
            Err(VarError::NotUnicode(_)) => Err(malformed(name)),
        };
        Tokens::new(variable(WRITE)?, variable(READ)?)
    }

    /// Adds those of a configuration file.
    pub(crate) fn add_from(&mut self, path: &Path) -> Result<(), Error> {
        let file: File = config_file::read(path, config_file::from_toml).map_err(Error::Invalid)?;
        for (name, Declared { secret, read, write, hide }) in file.tokens {
            let access = Access { read, write, hide };
            let at_fault = |cause| Error::Invalid(format!("{}: the token {name}: {cause}", path.display()));
            check(&access).map_err(at_fault)?;
            self.add(&name, secret.expose().to_owned(), access)?;
        }
        Ok(())
    }

    fn add(&mut self, name: &str, secret: String, access: Access) -> Result<(), Error> {
        if secret.is_empty() || !secret.bytes().all(|c| c.is_ascii_graphic()) {
            return Err(malformed(name));
        }
        if let Some(other) = self.bearer(&secret).and_then(|other| other.token.as_ref()) {
            return Err(Error::Invalid(format!(
                "{other} and {name} are the same, so either could do what the other may"
            )));
        }
        self.0.push((secret, Caller { token: Some(name.into()), access: Arc::new(access) }));
        Ok(())
    }

    pub(crate) fn required(&self) -> bool {
        !self.0.is_empty()
    }

    /// Each secret, with its bearer.
    pub(crate) fn all(&self) -> &[(String, Caller)] {
        &self.0
    }

    pub(crate) fn bearer(&self, given: &str) -> Option<&Caller> {
        self.0.iter().find(|(secret, _)| secret.as_bytes().ct_eq(given.as_bytes()).into()).map(|(_, caller)| caller)
    }

    /// A misspelt entry would leave the right column in the open. It may also be of a table that is yet to come.
    pub(crate) fn warn_of_unknown_columns(&self, warehouse: &Engine) {
        let tables = warehouse.tables().unwrap_or_default();
        for Caller { token, access } in self.0.iter().map(|(_, caller)| caller) {
            for entry in &access.hide {
                let is_about = |table: &&String| access.hiding_in(table).any(|own| own == entry.to_lowercase());
                let mut views =
                    tables.iter().filter(is_about).filter_map(|table| warehouse.table(table).ok()?.view().ok());
                if !views.any(|view| Access::is_column(entry, &view.state().zipper().log)) {
                    tracing::warn!(
                        token = token.as_deref(),
                        "the token hides {entry}, but no table has such a column now"
                    );
                }
            }
        }
    }
}

fn check(Access { read, write, hide }: &Access) -> Result<(), String> {
    if read.is_empty() && write.is_empty() {
        return Err(r#"it needs tables to read or write, as in read = ["shop.*"]"#.to_owned());
    }
    if let Some(pattern) = read.iter().chain(write).find(|pattern| !pattern.contains('.') && *pattern != "*") {
        return Err(format!("{pattern:?} names no namespace; write namespace.table, namespace.* or *"));
    }
    let is_whole = |entry: &&String| entry.matches('.').count() >= if entry.starts_with("*.") { 1 } else { 2 };
    match hide.iter().find(|entry| !is_whole(entry)) {
        Some(entry) => Err(format!("{entry:?} names no column; write namespace.table.column")),
        None => Ok(()),
    }
}

fn malformed(name: &str) -> Error {
    Error::Invalid(format!("{name} must be printable ASCII, without spaces or line breaks"))
}
