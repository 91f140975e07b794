//! Finds a bucket's service and its credentials, from the environment or from what a REST catalog says.

use std::sync::Arc;

use ::http::{Request, Response};
use opendal::services::S3;
use opendal::{Buffer, Builder, HttpBody, HttpTransport, HttpTransporter, OperationContext, Operator};
use opendal_http_transport_reqwest::ReqwestTransport;
use reqsign_core::ProvideCredentialChain;
use url::Url;

use super::failure::Keys;
use super::location::{Location, Service};
use crate::http::{aws, is_true, variable};
use crate::store::locations::{TableLocation, VendedCredentials};
use crate::{Error, Result, http};

const CATALOGS_ENDPOINT: &str = "the catalog's s3.endpoint";

/// What the buckets of a warehouse share: the connections, and the process's own credentials.
#[derive(Clone)]
pub(in crate::store) struct Connection {
    http: reqwest::Client,
    credentials: aws::Credentials,
    /// Set for a table that a REST catalog has said how to reach.
    table: Option<Arc<TableLocation>>,
}

impl Connection {
    pub fn new() -> Result<Connection> {
        let http = aws::client()?;
        Ok(Connection { credentials: aws::Credentials::through(http.clone()), http, table: None })
    }

    pub fn for_table(&self, table: Arc<TableLocation>) -> Connection {
        Connection { table: Some(table), ..self.clone() }
    }

    pub(super) fn keys(&self) -> Keys {
        if self.table.as_ref().is_some_and(|table| table.access().vended.is_some()) { Keys::Vended } else { Keys::Own }
    }

    fn s3(&self, location: &Location, root: &str) -> Result<(String, Operator)> {
        let access = self.table.as_ref().map(|table| table.access()).unwrap_or_default();
        // The catalog knows the bucket's region best, but may know the endpoint by a name that only it can reach.
        let setting = |name: &str| match name {
            "AWS_REGION" => access.region.clone().or_else(|| variable(name)),
            CATALOGS_ENDPOINT => access.endpoint.clone(),
            _ => variable(name),
        };
        let address = S3Address::of(&location.bucket, setting)?;
        let credentials = match self.table.clone().filter(|_| access.vended.is_some()) {
            Some(table) => ProvideCredentialChain::new().push(VendedCredentials(table)),
            None => ProvideCredentialChain::new().push(self.credentials.clone()),
        };
        let mut builder = S3::default().bucket(&location.bucket).root(root).region(&address.region);
        builder = builder.endpoint(&address.endpoint_for_opendal()).credential_provider_chain(credentials);
        if address.bucket_in_host {
            builder = builder.enable_virtual_host_style();
        }
        self.operator(format!("S3 at {}", address.endpoint), builder)
    }

    /// The service's name for messages, and a client of it that neither times out nor tries again.
    pub(super) fn connect(&self, location: &Location) -> Result<(String, Operator)> {
        let root = format!("/{}", location.prefix);
        match location.service {
            Service::S3 => self.s3(location, &root),
            #[cfg(feature = "gcs")]
            Service::Gcs => {
                let builder = opendal::services::Gcs::default().bucket(&location.bucket).root(&root);
                self.operator("Google Cloud Storage".to_owned(), builder)
            }
            #[cfg(feature = "azure")]
            Service::Azure => {
                let (container, host) = location.bucket.split_once('@').unwrap_or_default();
                let account = host.split('.').next().unwrap_or(host);
                let builder =
                    opendal::services::Azdls::default().filesystem(container).root(&root).account_name(account);
                self.operator(format!("Azure Storage at {host}"), builder.endpoint(&format!("https://{host}")))
            }
            #[cfg(feature = "oss")]
            Service::Oss => {
                let endpoint = endpoint(&["OSS_ENDPOINT"], variable)?;
                let endpoint =
                    endpoint.ok_or_else(|| Error::Invalid("an oss:// warehouse needs OSS_ENDPOINT".into()))?;
                let builder =
                    opendal::services::Oss::default().bucket(&location.bucket).root(&root).endpoint(&endpoint);
                self.operator(format!("OSS at {endpoint}"), builder)
            }
            #[cfg(not(all(feature = "gcs", feature = "azure", feature = "oss")))]
            absent => Err(Error::Invalid(format!(
                "{} needs a ziplake that is built with --features {}",
                location.root,
                format!("{absent:?}").to_lowercase()
            ))),
        }
    }

    fn operator(&self, name: String, builder: impl Builder) -> Result<(String, Operator)> {
        let operator =
            Operator::new(builder).map_err(|error| Error::Invalid(format!("{name}: {}", error.message())))?;
        let transport = HttpTransporter::new(Transport(ReqwestTransport::new(self.http.clone())));
        Ok((name, operator.with_context(OperationContext::new().with_http_transport(transport))))
    }
}

/// opendal's own, which would have a refused certificate tried again like any failure to connect.
struct Transport(ReqwestTransport);

impl HttpTransport for Transport {
    async fn fetch(&self, request: Request<Buffer>) -> opendal::Result<Response<HttpBody>> {
        let fetched = self.0.fetch(request).await;
        fetched.map_err(|error| if http::is_untrusted(&error) { error.set_permanent() } else { error })
    }
}

/// The URL in the first of these variables that is set, without a slash at its end.
fn endpoint(names: &[&str], variable: impl Fn(&str) -> Option<String>) -> Result<Option<String>> {
    let Some((name, text)) = names.iter().find_map(|name| Some((name, variable(name)?))) else { return Ok(None) };
    let is_plain = |url: &Url| matches!(url.scheme(), "http" | "https") && !url.as_str().contains(['@', '?', '#']);
    let url = Url::parse(&text).ok().filter(is_plain).ok_or_else(|| {
        Error::Invalid(format!("{name} must be a URL such as https://HOST:PORT, without credentials or a query"))
    })?;
    Ok(Some(url.as_str().trim_end_matches('/').to_owned()))
}

#[derive(Debug)]
struct S3Address {
    endpoint: String,
    region: String,
    bucket_in_host: bool,
}

impl S3Address {
    fn of(bucket: &str, variable: impl Fn(&str) -> Option<String>) -> Result<S3Address> {
        let region = variable("AWS_REGION").or_else(|| variable("AWS_DEFAULT_REGION")).unwrap_or("us-east-1".into());
        if !aws::is_region(&region) {
            return Err(Error::Invalid("AWS_REGION must be a name such as eu-west-1".to_owned()));
        }
        let given =
            endpoint(&["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT", CATALOGS_ENDPOINT], &variable)?;
        let wanted = given.is_none() || is_true(variable("AWS_VIRTUAL_HOSTED_STYLE_REQUEST"));
        // A wildcard certificate covers no name with a dot.
        let bucket_in_host = wanted && bucket.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-');
        let domain = if region.starts_with("cn-") { "amazonaws.com.cn" } else { "amazonaws.com" };
        let endpoint = given.unwrap_or_else(|| format!("https://s3.{region}.{domain}"));
        Ok(S3Address { endpoint, region, bucket_in_host })
    }

    /// opendal cuts the bucket's name off the front of a host, which would send the bucket `minio` at `minio.internal`
    /// to `internal`. It does so before it parses the URL, and so does not see an escaped dot.
    fn endpoint_for_opendal(&self) -> String {
        match self.bucket_in_host {
            true => self.endpoint.clone(),
            false => {
                let mut parts: Vec<String> = self.endpoint.split('/').map(str::to_owned).collect();
                parts.iter_mut().skip(2).take(1).for_each(|host| *host = host.replace('.', "%2E"));
                parts.join("/")
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::runtime::block_on;

    fn address(bucket: &str, variables: &[(&str, &str)]) -> Result<S3Address> {
        S3Address::of(bucket, |name| variables.iter().find(|(key, _)| *key == name).map(|(_, value)| value.to_string()))
    }

    /// Where a request would go. Signing a URL with a given key sends nothing.
    fn target(bucket: &str, variables: &[(&str, &str)]) -> String {
        let address = address(bucket, variables).unwrap();
        let mut builder =
            S3::default().bucket(bucket).region(&address.region).endpoint(&address.endpoint_for_opendal());
        builder = builder.access_key_id("key").secret_access_key("secret").disable_config_load().disable_ec2_metadata();
        if address.bucket_in_host {
            builder = builder.enable_virtual_host_style();
        }
        let operator = Operator::new(builder).unwrap();
        let signed = block_on(async { Ok(operator.presign_read("a", Duration::from_secs(1)).await.unwrap()) }).unwrap();
        signed.uri().to_string().split('?').next().unwrap().to_owned()
    }

    #[test]
    fn requests_go_where_the_variables_say() {
        assert_eq!(target("lake", &[]), "https://lake.s3.us-east-1.amazonaws.com/a");
        assert_eq!(target("a.b", &[("AWS_REGION", "cn-north-1")]), "https://s3.cn-north-1.amazonaws.com.cn/a.b/a");
        let own = ("AWS_ENDPOINT_URL", "http://minio.test:9000/");
        assert_eq!(target("minio", &[own]), "http://minio.test:9000/minio/a");
        assert_eq!(target("lake", &[own, ("AWS_ENDPOINT_URL_S3", "https://s3.test")]), "https://s3.test/lake/a");
        assert_eq!(
            target("lake", &[own, ("AWS_VIRTUAL_HOSTED_STYLE_REQUEST", "true")]),
            "http://lake.minio.test:9000/a"
        );
    }

    #[test]
    fn a_refused_endpoint_is_not_repeated() {
        for url in ["http://key:hunter2@s3.test", "hunter2.test:9000", "https://s3.test/?token=hunter2"] {
            let why = address("lake", &[("AWS_ENDPOINT_URL", url)]).unwrap_err().to_string();
            assert!(why.starts_with("AWS_ENDPOINT_URL must be") && !why.contains("hunter2"), "{why}");
        }
    }
}
