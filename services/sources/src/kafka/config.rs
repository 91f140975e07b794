//! A Kafka source's section of the configuration.

use std::time::Duration;

use serde::Deserialize;
use ziplake_engine::Ingest;

use super::registry;
use super::sasl::Sasl;
use crate::Tls;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(crate) struct Config {
    /// Each as `host:port`. Any one of them tells of all the others.
    pub brokers: Vec<String>,
    /// Names, or their beginnings followed by `*`.
    pub topics: Vec<String>,
    pub tls: Option<Tls>,
    pub sasl: Option<Sasl>,
    /// The consumer group that is told the offsets, so that Kafka's tools show the lag. If it is empty, none is.
    pub group: Option<String>,
    pub schema_registry: Option<registry::Config>,
    /// The least time from one commit to the next, unless a full batch is waiting.
    #[serde(default = "a_second", deserialize_with = "crate::units::duration")]
    pub commit_interval: Duration,
}

fn a_second() -> Duration {
    Duration::from_secs(1)
}

impl Config {
    pub(super) fn tells_group(&self) -> bool {
        self.group.as_deref() != Some("")
    }

    /// Refuses what cannot work with this table and these options.
    pub(super) fn check_for(&self, table: &str, options: &Ingest) -> Result<(), String> {
        let is_topic = |topic: &String| {
            let name = topic.strip_suffix('*').unwrap_or(topic);
            !topic.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
        };
        let is_binary = has_format(options, "avro") || has_format(options, "protobuf");
        // An address is not quoted, since it may be a URL with a password.
        let refusal = if self.brokers.is_empty() || !self.brokers.iter().all(|broker| is_address(broker)) {
            "brokers must list one or more addresses as host:port"
        } else if self.topics.is_empty() || !self.topics.iter().all(is_topic) {
            "topics must list one or more names of letters, digits, ., _ and -, each perhaps ending in *"
        } else if has_format(options, "csv") && options.reading.columns.is_none() {
            "messages in CSV have no header, so name their columns with `columns`"
        } else if is_binary && self.schema_registry.is_none() {
            "messages in Avro or Protobuf need a schema-registry"
        } else if table.ends_with('*') && options.source_table.is_some() {
            "source-table takes one table, so it does not go with namespace.*"
        } else if table.ends_with('*') && has_format(options, "parquet") {
            "messages in Parquet name no table, so they cannot go to namespace.*"
        } else {
            self.tls.iter().try_for_each(Tls::check)?;
            self.sasl.iter().try_for_each(|sasl| sasl.check(&self.brokers, self.tls.is_some()))?;
            return self.schema_registry.iter().try_for_each(|registry| registry::Registry::new(registry).map(drop));
        };
        Err(refusal.to_owned())
    }
}

fn is_address(address: &str) -> bool {
    address.rsplit_once(':').is_some_and(|(host, port)| {
        !host.is_empty() && !host.contains(['/', '@', ',', ' ']) && port.parse::<u16>().is_ok()
    })
}

pub(crate) fn has_format(options: &Ingest, name: &str) -> bool {
    options.reading.format.as_ref().is_some_and(|format| format.eq_ignore_ascii_case(name))
}
