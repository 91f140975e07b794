//! The catalog: for each table, its current version, which changes atomically.
//!
//! A SQL catalog holds a pointer to a metadata file that we write. A REST catalog is told what to change, and writes
//! the file itself.

pub(crate) mod interface;
pub mod log_store;
mod rest;
mod sql;

use std::sync::Arc;

use ziplake_wording::option;

pub use crate::catalog::interface::{
    Catalog, Claim, CommitOutcome, Current, NAME, Proposal, Replacement, Site, Staged, TableState, Wake,
};
pub use crate::catalog::rest::requests::commit as rest_commit_request;
use crate::{Error, Result};

/// Opens a `sqlite:`, `postgres:` or `http(s):` catalog. A SQL catalog that is not set up yet is set up if `create`,
/// and is otherwise reported as no `warehouse`.
pub fn open(url: &str, warehouse: &str, create: bool) -> Result<Arc<dyn Catalog>> {
    let url = url.strip_prefix("jdbc:").unwrap_or(url);
    let found = match url.split_once(':') {
        // `sqlite:catalog.db` is relative; `sqlite:/a/catalog.db` is absolute, with any number of slashes.
        Some(("sqlite", path)) => sql::sqlite(path.strip_prefix("//").unwrap_or(path).as_ref(), create)?,
        Some(("postgres" | "postgresql", _)) => sql::postgres(&parse(url)?, create)?,
        Some(("http" | "https", _)) => return Ok(rest::Rest::open(&parse(url)?)?),
        _ => {
            return Err(Error::Invalid(format!(
                "{catalog} must be a sqlite:, postgres: or http(s): URL",
                catalog = option("catalog")
            )));
        }
    };
    let absent = || {
        format!(
            "there is no warehouse at {warehouse}; name one with {warehouse_option} or ZIPLAKE_WAREHOUSE",
            warehouse_option = option("warehouse")
        )
    };
    Ok(Arc::new(found.ok_or_else(|| Error::NotFound(absent()))?))
}

/// The URL itself stays out of every message: it may hold a password.
fn parse(url: &str) -> Result<url::Url> {
    let invalid = |cause: &dyn std::fmt::Display| {
        Error::Invalid(format!(
            "{catalog} is not a valid URL ({cause}); in a password, percent-encode / ? # and %",
            catalog = option("catalog")
        ))
    };
    let url = url::Url::parse(url).map_err(|error| invalid(&error))?;
    // Such a character in a password ends the host early, which would put the password where messages quote it.
    let cut_short = url.username().is_empty() && url.query_pairs().any(|(name, _)| name.contains('@'));
    match cut_short || url.path().contains('@') || url.fragment().is_some() {
        true => Err(invalid(&"a stray @ or #")),
        false => Ok(url),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bad_url_is_refused_without_its_password() {
        for url in [
            "mysql://ann:hunter2@127.0.0.1/lake",
            "postgres://ann:hunter2/x@127.0.0.1/lake",
            "postgres://127.0.0.1:1/hunter2@127.0.0.1/lake",
            "postgres://127.0.0.1:1?hunter2@127.0.0.1/lake",
            "postgres://127.0.0.1:1#hunter2@127.0.0.1/lake",
            "postgres://127.0.0.1:1/lake?password=a&hunter2",
            "postgres://127.0.0.1:1/lake?sslpassword=hunter2",
            "https://ann:hunter2@127.0.0.1:1/",
            "https://127.0.0.1:1/?token=hunter2",
        ] {
            let error = open(url, "here", true).err().unwrap();
            assert!(matches!(&error, Error::Invalid(message) if !message.contains("hunter2")), "{url}: {error}");
        }
    }
}
