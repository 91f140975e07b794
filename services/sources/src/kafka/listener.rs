//! Hears what librdkafka says beside the records: why a broker cannot be reached, which id a topic has, and how a
//! commit of offsets went. It is called on the thread that polls.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::SystemTime;

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use itertools::Itertools;
use rdkafka::client::OAuthToken;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::ConsumerContext;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::{ClientContext, TopicPartitionList};
use uuid::Uuid;

use super::sasl::Tokens;
use crate::running::lock;
use crate::warnings::Warnings;

/// So many of the latest reasons make a message.
const REASONS: usize = 3;
/// A reason is cut at these: how long the connection lasted, which would make each failure a new one, and advice in
/// terms of librdkafka's own settings.
const TAILS: [&str; 2] = [" (after ", ", verify that ssl.ca.location"];

pub(super) struct Listener {
    tokens: Option<Tokens>,
    /// The password, or the latest token. A broker's words may quote it.
    secret: Mutex<Option<String>>,
    /// None if no offsets are committed.
    group: Option<String>,
    warnings: Warnings,
    reasons: Mutex<VecDeque<String>>,
    topic_ids: Mutex<BTreeMap<String, Uuid>>,
    was_called: AtomicBool,
}

impl Listener {
    pub fn new(
        tokens: Option<Tokens>,
        password: Option<String>,
        group: Option<String>,
        warnings: Warnings,
    ) -> Listener {
        let (reasons, topic_ids, was_called) = Default::default();
        Listener { tokens, secret: Mutex::new(password), group, warnings, reasons, topic_ids, was_called }
    }

    /// What has gone wrong since the last call. Empty if nothing has.
    pub fn take_reasons(&self) -> String {
        lock(&self.reasons).drain(..).join("; ")
    }

    /// The ids that topics have got since the last call. Each is heard before any record that is fetched under it.
    pub fn take_topic_ids(&self) -> BTreeMap<String, Uuid> {
        std::mem::take(&mut lock(&self.topic_ids))
    }

    /// Whether a poll has served it since the last call. Such a poll gives nothing, as does that of an empty queue.
    pub fn was_called(&self) -> bool {
        self.was_called.swap(false, Relaxed)
    }

    fn note(&self, reason: &str) {
        let secret = lock(&self.secret).clone().filter(|secret| !secret.is_empty());
        let reason = secret.map_or_else(|| reason.to_owned(), |secret| reason.replace(&secret, "***"));
        let end = TAILS.iter().filter_map(|tail| reason.find(tail)).min();
        let reason = reason[..end.unwrap_or(reason.len())].to_owned();
        let mut reasons = lock(&self.reasons);
        if !reasons.contains(&reason) {
            if reasons.len() == REASONS {
                reasons.pop_front();
            }
            reasons.push_back(reason);
        }
    }

    fn warn_of_group(&self, error: &KafkaError) {
        let (Some(group), Some(error)) = (&self.group, error.rdkafka_error_code()) else { return };
        self.warnings.give_once(format!(
            "Kafka's tools will not show this source's lag, as its offsets cannot be committed to the group {group}: \
             {error}. Grant Read on that group, name another in `group`, or set `group = \"\"`"
        ));
    }
}

/// rdkafka has no call for a topic's id, and librdkafka would go on at the old offsets in a topic that was created again.
/// Its log is the one place where it says so, and in time.
fn topic_id(line: &str) -> Option<(String, Uuid)> {
    let (topic, ids) = line.split_once("Topic ")?.1.split_once(" changed id from ")?;
    let id = Uuid::from_slice(&BASE64_STANDARD_NO_PAD.decode(ids.split_once(" to ")?.1).ok()?).ok()?;
    (!id.is_nil()).then(|| (topic.to_owned(), id))
}

impl ClientContext for Listener {
    const ENABLE_REFRESH_OAUTH_TOKEN: bool = true;

    fn log(&self, level: RDKafkaLogLevel, facility: &str, line: &str) {
        self.was_called.store(true, Relaxed);
        match level {
            RDKafkaLogLevel::Debug => lock(&self.topic_ids).extend(topic_id(line)),
            _ if facility == "FAIL" => self.note(line.split_once("]: ").map_or(line, |(_thread, rest)| rest)),
            _ => {}
        }
    }

    fn error(&self, error: KafkaError, reason: &str) {
        match error.rdkafka_error_code() {
            Some(RDKafkaErrorCode::PartitionEOF | RDKafkaErrorCode::AllBrokersDown) => {}
            Some(RDKafkaErrorCode::GroupAuthorizationFailed) => self.warn_of_group(&error),
            _ => self.note(reason),
        }
    }

    fn generate_oauth_token(&self, _config: Option<&str>) -> Result<OAuthToken, Box<dyn std::error::Error>> {
        self.was_called.store(true, Relaxed);
        let (token, end) = self.tokens.as_ref().ok_or("this source has no tokens")?.issue()?;
        *lock(&self.secret) = Some(token.clone());
        let lifetime_ms = end.duration_since(SystemTime::UNIX_EPOCH)?.as_millis().try_into()?;
        Ok(OAuthToken { token, principal_name: "ziplake".to_owned(), lifetime_ms })
    }
}

impl ConsumerContext for Listener {
    fn commit_callback(&self, result: KafkaResult<()>, _offsets: &TopicPartitionList) {
        use RDKafkaErrorCode::{GroupAuthorizationFailed, InvalidGroupId, UnknownMemberId};
        self.was_called.store(true, Relaxed);
        // Any other failure is mended by the next commit.
        let is_lasting = |error: &KafkaError| {
            matches!(error.rdkafka_error_code(), Some(GroupAuthorizationFailed | InvalidGroupId | UnknownMemberId))
        };
        if let Some(error) = result.err().filter(is_lasting) {
            self.warn_of_group(&error);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_topics_id_is_read_in_the_form_that_positions_store() {
        let line = "[thrd:main]: Topic a.b changed id from AAAAAAAAAAAAAAAAAAAAAA to +/8AAQIDBAUGBwgJCgsMDQ";
        let (topic, id) = topic_id(line).unwrap();
        assert_eq!((&topic[..], &id.to_string()[..]), ("a.b", "fbff0001-0203-0405-0607-08090a0b0c0d"));
        assert_eq!(topic_id("[thrd:main]: Topic a.b changed state unknown -> exists"), None);
    }
}
