//! The URL of a warehouse in an object store, and the paths inside it.

use crate::store::{below, outside};
use crate::{Error, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Service {
    S3,
    Gcs,
    Azure,
    Oss,
}

impl Service {
    /// Hadoop's clients have schemes of their own, which end up in the metadata that they write.
    fn of(scheme: &str) -> Option<Service> {
        match scheme {
            "s3" | "s3a" | "s3n" => Some(Service::S3),
            "gs" | "gcs" => Some(Service::Gcs),
            "abfss" | "abfs" => Some(Service::Azure),
            "oss" => Some(Service::Oss),
            _ => None,
        }
    }

    fn scheme(self) -> &'static str {
        match self {
            Service::S3 => "s3",
            Service::Gcs => "gs",
            Service::Azure => "abfss",
            Service::Oss => "oss",
        }
    }
}

#[derive(Debug, Clone)]
pub struct Location {
    pub(super) service: Service,
    /// On Azure, `container@host`.
    pub(super) bucket: String,
    /// Without a slash at either end; may be empty.
    pub(super) prefix: String,
    pub(super) root: String,
}

impl Location {
    /// A URL that is refused stays out of the message: it may hold a key.
    pub fn parse(url: &str) -> Result<Location> {
        let (scheme, rest) = url.split_once("://").unwrap_or_default();
        let service = Service::of(scheme).ok_or_else(|| {
            Error::Invalid(format!("a warehouse is a local folder or an s3:// URL; {scheme}:// is not supported"))
        })?;
        let rest = rest.trim_end_matches('/');
        let (bucket, prefix) = rest.split_once('/').unwrap_or((rest, ""));
        let is_name = |name: &str| {
            name.starts_with(|c: char| c.is_ascii_alphanumeric())
                && name.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c))
        };
        let (named, form) = match service {
            Service::Azure => (
                bucket.split_once('@').is_some_and(|(container, host)| is_name(container) && is_name(host)),
                "CONTAINER@ACCOUNT.dfs.core.windows.net",
            ),
            _ => (is_name(bucket), "BUCKET"),
        };
        // Other engines read a location as a URL.
        let plain = prefix.trim() == prefix && !prefix.contains(|c: char| "?#\\".contains(c) || c.is_control());
        if !named || !plain || !prefix.is_empty() && below(bucket, rest).is_none() {
            return Err(Error::Invalid(format!(
                "write the warehouse as {scheme}://{form}/FOLDER, without ?, # or empty parts; the endpoint and the \
                 credentials come from the environment"
            )));
        }
        let root = format!("{}://{rest}", service.scheme());
        Ok(Location { service, bucket: bucket.to_owned(), prefix: prefix.to_owned(), root })
    }

    /// A path's key below the warehouse's prefix.
    pub(super) fn relative<'a>(&self, path: &'a str) -> Result<&'a str> {
        let base = &self.root[self.service.scheme().len() + "://".len()..];
        let same_service = path.split_once("://").filter(|(scheme, _)| Service::of(scheme) == Some(self.service));
        same_service.and_then(|(_, rest)| below(base, rest)).ok_or_else(|| outside(&self.root, path))
    }

    pub(super) fn absolute(&self, relative: &str) -> String {
        format!("{}/{relative}", self.root)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_path_is_one_key_and_none_is_outside() {
        let location = Location::parse("s3a://lake/prod/zip/").unwrap();
        assert_eq!((&*location.root, &*location.bucket, &*location.prefix), ("s3://lake/prod/zip", "lake", "prod/zip"));
        for scheme in ["s3", "s3a", "s3n"] {
            assert_eq!(location.relative(&format!("{scheme}://lake/prod/zip/a/b")).unwrap(), "a/b");
        }
        for outside in [
            "s3://lake/prod/zipper/a",
            "s3://lake/prod/zip/../a",
            "s3://lake/prod/zip//a",
            "s3://other/prod/zip/a",
            "gs://lake/prod/zip/a",
            "lake/prod/zip/a",
        ] {
            assert!(matches!(location.relative(outside), Err(Error::Invalid(_))), "{outside}");
        }
        assert_eq!(Location::parse("s3://lake").unwrap().relative("s3://lake/a").unwrap(), "a");
        assert_eq!(Location::parse("abfs://lake@acme.dfs.core.windows.net/a").unwrap().prefix, "a");
    }

    #[test]
    fn a_refused_url_is_not_repeated() {
        for url in [
            "s3://key:hunter2@lake/a",
            "s3://key:hunter2/rest@lake",
            "s3://lake/a?secret=hunter2",
            "s3://lake//hunter2",
            "s3://lake/../hunter2",
            "s3://",
            "abfss://key:hunter2@acme.dfs.core.windows.net",
            "postgres://user:hunter2@host/db",
        ] {
            assert!(matches!(Location::parse(url), Err(Error::Invalid(why)) if !why.contains("hunter2")), "{url}");
        }
    }
}
