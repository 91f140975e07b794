//! A Kafka source's section of the configuration.

use std::time::Duration;

use serde::Deserialize;
use ziplake_engine::Ingest;

use crate::Tls;
use crate::kafka::sasl;
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(crate) struct Config {
    /// Each as `host:port`. Any one of them tells of all the others.
    pub brokers: Vec<String>,
    /// Names, or their beginnings followed by `*`.
    pub topics: Vec<String>,
    pub tls: Option<Tls>,
    pub sasl: Option<sasl::Sasl>,
    /// The least time from one commit to the next, unless a full batch is waiting.
    #[serde(default = "a_second", deserialize_with = "crate::units::duration")]
    pub commit_interval: Duration,
}

pub(crate) fn a_second() -> Duration {
    Duration::from_secs(1)
}

pub(crate) fn has_format(options: &Ingest, name: &str) -> bool {
    options.reading.format.as_ref().is_some_and(|format| format.eq_ignore_ascii_case(name))
}
