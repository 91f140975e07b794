//! The places in S3 that a REST catalog has named for its tables, each with what the catalog gave to reach it.

use std::collections::HashMap;
use std::fmt;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, RwLock};
use std::time::{Duration, SystemTime};

use reqsign_aws_v4::Credential;
use reqsign_core::time::Timestamp;
use reqsign_core::{Context, ProvideCredential};

use crate::{Result, TableName};

/// For credentials whose end the catalog does not say. AWS gives none for less.
const ASSUMED_LIFETIME: Duration = Duration::from_secs(15 * 60);

#[derive(Clone, Default)]
pub(crate) struct Access {
    pub endpoint: Option<String>,
    pub region: Option<String>,
    /// Without them, the process's own credentials are used.
    pub vended: Option<Vended>,
}

#[derive(Clone)]
pub(crate) struct Vended {
    pub key_id: String,
    pub secret: String,
    pub session_token: Option<String>,
    pub given: SystemTime,
    pub ends: Option<SystemTime>,
}

impl Vended {
    fn ends(&self) -> SystemTime {
        self.ends.unwrap_or(self.given + ASSUMED_LIFETIME)
    }

    fn is_half_spent(&self) -> bool {
        self.given.elapsed().unwrap_or_default() >= self.ends().duration_since(self.given).unwrap_or_default() / 2
    }
}

/// Asks the catalog about a table again, which then [notes](TableLocations::note) it anew.
type Renew = dyn Fn(&TableName) -> Result<()> + Send + Sync;

pub struct TableLocations {
    /// By their canonical paths.
    all: RwLock<HashMap<String, Arc<TableLocation>>>,
    renew: Arc<Renew>,
    has_vended_credentials: AtomicBool,
}

pub(super) struct TableLocation {
    /// Canonical.
    pub path: String,
    latest: Mutex<(TableName, Access)>,
    renew: Arc<Renew>,
}

/// Whether the location is one of S3 Tables', where files can be read and written but neither listed nor deleted.
pub fn is_kept_by_service(location: &str) -> bool {
    canonical(location).is_some_and(|path| path.split('/').nth(2).is_some_and(|bucket| bucket.ends_with("--table-s3")))
}

/// None unless it is in S3. Hadoop's clients have schemes of their own.
pub(super) fn canonical(path: &str) -> Option<String> {
    let (scheme, rest) = path.split_once("://")?;
    matches!(scheme, "s3" | "s3a" | "s3n").then(|| format!("s3://{}", rest.trim_end_matches('/')))
}

impl TableLocations {
    pub(crate) fn new(renew: impl Fn(&TableName) -> Result<()> + Send + Sync + 'static) -> TableLocations {
        TableLocations { all: RwLock::default(), renew: Arc::new(renew), has_vended_credentials: false.into() }
    }

    /// A location that is not in S3 is passed over, so that a catalog cannot open this machine's folders. So is
    /// a whole bucket, unless it is a table's own.
    pub(crate) fn note(&self, table: &TableName, location: &str, access: Access) {
        let is_a_tables = |path: &String| path.split('/').count() > 3 || is_kept_by_service(path);
        let Some(path) = canonical(location).filter(is_a_tables) else { return };
        self.has_vended_credentials.fetch_or(access.vended.is_some(), Relaxed);
        let mut all = self.all.write().unwrap_or_else(PoisonError::into_inner);
        let known = all.entry(path).or_insert_with_key(|path| {
            let latest = Mutex::new((table.clone(), Access::default()));
            Arc::new(TableLocation { path: path.clone(), latest, renew: self.renew.clone() })
        });
        let mut latest = known.latest();
        let (known_table, known_access) = &mut *latest;
        known_table.clone_from(table);
        // One answer without credentials must neither end their renewal nor send them to another endpoint.
        if access.vended.is_some() || known_access.vended.is_none() {
            *known_access = access;
        }
    }

    pub(crate) fn has_vended_credentials(&self) -> bool {
        self.has_vended_credentials.load(Relaxed)
    }

    /// The location whose credentials were given last for a table.
    pub(crate) fn location_of(&self, table: &TableName) -> Option<String> {
        let all = self.all.read().unwrap_or_else(PoisonError::into_inner);
        let given = |location: &Arc<TableLocation>| {
            let (name, access) = &*location.latest();
            Some((access.vended.as_ref().filter(|_| name == table)?.given, location.path.clone()))
        };
        all.values().filter_map(given).max().map(|(_, path)| path)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.all.read().unwrap_or_else(PoisonError::into_inner).is_empty()
    }

    /// The innermost location that is or holds a canonical path.
    pub(super) fn around(&self, path: &str) -> Option<Arc<TableLocation>> {
        let all = self.all.read().unwrap_or_else(PoisonError::into_inner);
        let folders = path.rmatch_indices('/').map(|(end, _)| &path[..end]);
        [path].into_iter().chain(folders).find_map(|folder| all.get(folder)).cloned()
    }
}

impl TableLocation {
    fn latest(&self) -> MutexGuard<'_, (TableName, Access)> {
        self.latest.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn table(&self) -> TableName {
        self.latest().0.clone()
    }

    pub fn access(&self) -> Access {
        self.latest().1.clone()
    }

    /// The credentials, renewed if half of their time is over. While the catalog is down, the old ones serve to their end.
    fn fresh_credentials(&self) -> Result<Option<Vended>> {
        let Some(old) = self.access().vended.filter(Vended::is_half_spent) else { return Ok(self.access().vended) };
        match (self.renew)(&self.table()) {
            Err(error) if old.ends() <= SystemTime::now() => Err(error),
            _ => Ok(self.access().vended),
        }
    }
}

/// Gives opendal the credentials of a location. It asks again two minutes before they end.
pub(super) struct VendedCredentials(pub Arc<TableLocation>);

impl fmt::Debug for VendedCredentials {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "the credentials for {}", self.0.path)
    }
}

impl ProvideCredential for VendedCredentials {
    type Credential = Credential;

    async fn provide_credential(&self, _: &Context) -> reqsign_core::Result<Option<Credential>> {
        let location = self.0.clone();
        let renewed = tokio::task::spawn_blocking(move || location.fresh_credentials()).await;
        let renewed = renewed.map_err(|error| reqsign_core::Error::unexpected(error.to_string()))?;
        let renewed =
            renewed.inspect_err(|error| tracing::warn!("cannot renew the credentials for {}: {error}", self.0.path));
        let Ok(Some(vended)) = renewed else { return Ok(None) };
        let ends = vended.ends().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        Ok(Some(Credential {
            expires_in: Timestamp::from_millisecond(ends.as_millis().try_into().unwrap_or(i64::MAX)).ok(),
            access_key_id: vended.key_id,
            secret_access_key: vended.secret,
            session_token: vended.session_token,
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_answer_without_credentials_keeps_the_earlier_ones_and_their_endpoint() {
        let (locations, table) = (TableLocations::new(|_| Ok(())), "shop.users".parse().unwrap());
        let answer = |endpoint: &str, key_id: Option<&str>| {
            let vended = key_id.map(|key_id| Vended {
                key_id: key_id.to_owned(),
                secret: "secret".to_owned(),
                session_token: None,
                given: SystemTime::UNIX_EPOCH,
                ends: None,
            });
            let access = Access { endpoint: Some(endpoint.to_owned()), region: None, vended };
            locations.note(&table, "s3://lake/users", access);
            let kept = locations.around("s3://lake/users/data/a.parquet").unwrap().access();
            [kept.endpoint, kept.vended.map(|vended| vended.key_id)].map(Option::unwrap_or_default)
        };
        assert_eq!(answer("a", None), ["a", ""]);
        assert_eq!(answer("b", Some("first")), ["b", "first"]);
        assert_eq!(answer("c", None), ["b", "first"]);
        assert_eq!(answer("d", Some("second")), ["d", "second"]);
    }
}
