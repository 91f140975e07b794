//! AWS's credentials and its Signature Version 4, for S3, for catalogs, and for MSK. reqsign finds and renews the
//! credentials.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use opendal::HttpTransporter;
use opendal_http_transport_reqwest::ReqwestTransport;
use reqsign_aws_v4::{Credential, DefaultCredentialProvider, PercentEncodingMode, RequestSigner};
use reqsign_command_execute_tokio::TokioCommandExecute;
use reqsign_core::hash::{hex_hmac_sha256, hex_sha256, hmac_sha256};
use reqsign_core::time::Timestamp;
use reqsign_core::{CommandExecute, CommandOutput, Context, OsEnv, ProvideCredential, SignRequest, SigningCredential};
use reqsign_file_read_tokio::TokioFileRead;
use reqwest::header::{AUTHORIZATION, HeaderValue};
use serde_json::Value;
use tokio::sync::Mutex;
use url::form_urlencoded;

use super::{is_true, variable};
use crate::runtime::block_on;
use crate::{Error, Result};

const NO_CREDENTIALS: &str = "it needs AWS credentials, and none were found; set AWS_ACCESS_KEY_ID and \
     AWS_SECRET_ACCESS_KEY, or AWS_PROFILE, and if the profile has a credential_process, see that it succeeds";

/// The region of the environment.
pub fn region() -> Option<String> {
    variable("AWS_REGION").or_else(|| variable("AWS_DEFAULT_REGION"))
}

pub fn is_region(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
}

/// A client that also trusts `AWS_CA_BUNDLE`.
pub(crate) fn client() -> Result<reqwest::Client> {
    let roots = |path: String| {
        super::roots(&path).map_err(|cause| Error::Invalid(format!("AWS_CA_BUNDLE names {path}: {cause}")))
    };
    super::client(variable("AWS_CA_BUNDLE").map(roots).transpose()?.unwrap_or_default()).map_err(Error::Invalid)
}

/// This process's own, from where AWS's tools look: the environment, a profile, its `credential_process`, a role.
/// Clones share them.
#[derive(Debug, Clone)]
pub struct Credentials(Arc<Found>);

#[derive(Debug)]
struct Found {
    context: Context,
    provider: DefaultCredentialProvider,
    current: Mutex<Option<Credential>>,
}

impl Credentials {
    /// Looks for none yet.
    pub fn new() -> Result<Credentials> {
        Ok(Credentials::through(client()?))
    }

    pub(crate) fn through(client: reqwest::Client) -> Credentials {
        let context = Context::new()
            .with_env(OsEnv)
            .with_file_read(TokioFileRead)
            .with_command_execute(CredentialProcess)
            .with_http_send(HttpTransporter::new(ReqwestTransport::new(client)));
        let mut provider = DefaultCredentialProvider::builder();
        if is_true(variable("AWS_EC2_METADATA_DISABLED")) {
            provider = provider.no_imds();
        }
        // reqsign would take an empty variable for a key, and look no further.
        if variable("AWS_ACCESS_KEY_ID").and(variable("AWS_SECRET_ACCESS_KEY")).is_none() {
            provider = provider.no_env();
        }
        Credentials(Arc::new(Found { context, provider: provider.build(), current: Mutex::default() }))
    }

    async fn current(&self) -> reqsign_core::Result<Option<Credential>> {
        let mut current = self.0.current.lock().await;
        if !current.is_valid() {
            *current = self.0.provider.provide_credential(&self.0.context).await?;
            if let Some(credential) = &mut *current {
                credential.session_token.take_if(|token| token.is_empty());
            }
        }
        Ok(current.clone())
    }

    async fn required(&self) -> std::result::Result<Credential, String> {
        self.current().await.ok().flatten().ok_or_else(|| NO_CREDENTIALS.to_owned())
    }

    /// The query of a presigned `GET https://HOST/?Action=ACTION`, and when it ends.
    ///
    /// reqsign presigns as S3 wants it, with `UNSIGNED-PAYLOAD`. Other services want the hash of the empty body.
    pub fn presign(&self, request: &Presigned, lifetime: Duration) -> Result<(String, SystemTime)> {
        let credential = block_on(async { self.required().await.map_err(Error::unavailable) })?;
        let now = Timestamp::now();
        let end = credential.expires_in.into_iter().fold(now + lifetime, Timestamp::min);
        Ok((request.query(&credential, now, lifetime), end.as_system_time()))
    }
}

impl ProvideCredential for Credentials {
    type Credential = Credential;

    /// The context that opendal gives can run no command.
    async fn provide_credential(&self, _: &Context) -> reqsign_core::Result<Option<Credential>> {
        self.current().await
    }
}

/// Runs a profile's `credential_process`, and keeps an answer of the wrong form from reqsign, which would log some of it.
#[derive(Debug)]
struct CredentialProcess;

impl CommandExecute for CredentialProcess {
    async fn command_execute(&self, program: &str, arguments: &[&str]) -> reqsign_core::Result<CommandOutput> {
        let output = TokioCommandExecute.command_execute(program, arguments).await?;
        let answer: Value = serde_json::from_slice(&output.stdout).unwrap_or_default();
        let is_text = |name: &str| answer[name].is_string() || answer[name].is_null();
        let texts = ["AccessKeyId", "SecretAccessKey", "SessionToken", "Expiration"];
        match !output.success() || answer["Version"] == 1 && texts.into_iter().all(is_text) {
            true => Ok(output),
            false => Err(reqsign_core::Error::unexpected(
                "the credential_process did not print credentials in AWS's JSON format, Version 1",
            )),
        }
    }
}

pub struct Presigned<'a> {
    pub host: &'a str,
    pub action: &'a str,
    pub service: &'a str,
    pub region: &'a str,
}

impl Presigned<'_> {
    fn query(&self, credential: &Credential, now: Timestamp, lifetime: Duration) -> String {
        let scope = [&now.format_date(), self.region, self.service, "aws4_request"].map(str::to_owned);
        let mut query = form_urlencoded::Serializer::new(String::new());
        // In the order of their names, which makes the query its own canonical form.
        query
            .append_pair("Action", self.action)
            .append_pair("X-Amz-Algorithm", "AWS4-HMAC-SHA256")
            .append_pair("X-Amz-Credential", &format!("{}/{}", credential.access_key_id, scope.join("/")))
            .append_pair("X-Amz-Date", &now.format_iso8601())
            .append_pair("X-Amz-Expires", &lifetime.as_secs().to_string())
            .extend_pairs(credential.session_token.iter().map(|token| ("X-Amz-Security-Token", token)))
            .append_pair("X-Amz-SignedHeaders", "host");
        let query = query.finish();

        let request = format!("GET\n/\n{query}\nhost:{}\n\nhost\n{}", self.host, hex_sha256(b""));
        let (time, request) = (now.format_iso8601(), hex_sha256(request.as_bytes()));
        let signed = format!("AWS4-HMAC-SHA256\n{time}\n{}\n{request}", scope.join("/"));
        let secret = format!("AWS4{}", credential.secret_access_key).into_bytes();
        let key = scope.iter().fold(secret, |key, part| hmac_sha256(&key, part.as_bytes()));
        format!("{query}&X-Amz-Signature={}", hex_hmac_sha256(&key, signed.as_bytes()))
    }
}

/// Signs the requests to one service other than S3.
#[derive(Clone)]
pub(crate) struct Signer {
    credentials: Credentials,
    signer: Arc<RequestSigner>,
}

impl Signer {
    pub fn new(service: &str, region: &str) -> Result<Signer> {
        let signer = RequestSigner::new(service, region).with_percent_encoding_mode(PercentEncodingMode::Double);
        Ok(Signer { credentials: Credentials::new()?, signer: Arc::new(signer) })
    }

    pub(super) async fn sign(&self, request: &mut reqwest::Request) -> std::result::Result<(), String> {
        let credential = self.credentials.required().await?;
        let unsigned = |cause: &dyn std::fmt::Display| format!("a request cannot be signed: {cause}");
        // A signature counts a space as %20, and servers differ on whether + is one.
        let query = request.url().query().map(|query| query.replace('+', "%20"));
        request.url_mut().set_query(query.as_deref());
        let bare = http::Request::builder().method(request.method()).uri(request.url().as_str()).body(());
        let mut parts = bare.map_err(|error| unsigned(&error))?.into_parts().0;
        let hash = hex_sha256(request.body().and_then(reqwest::Body::as_bytes).unwrap_or_default());
        parts.headers.insert("x-amz-content-sha256", HeaderValue::try_from(hash).map_err(|error| unsigned(&error))?);
        // The signature takes a token's header. This is where Iceberg's own client then puts the token.
        if let Some(token) = request.headers_mut().remove(AUTHORIZATION) {
            parts.headers.insert("original-authorization", token);
        }
        let signed = self.signer.sign_request(&self.credentials.0.context, &mut parts, Some(&credential), None).await;
        signed.map_err(|error| unsigned(&error))?;
        request.headers_mut().extend(parts.headers);
        Ok(())
    }

    /// What must be cut out of a server's words. AWS quotes the request that it could not verify.
    pub fn secrets(&self) -> Vec<String> {
        let current = pollster::block_on(self.credentials.0.current.lock());
        current.iter().filter_map(|credential| credential.session_token.clone()).collect()
    }
}
