//! A connection to the cluster, through librdkafka: its settings, questions about topics, and a queue for each partition.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use itertools::Itertools;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::base_consumer::PartitionQueue;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::{ClientConfig, Offset, TopicPartitionList};

use super::config::Config;
use super::fault::Fault;
use super::listener::Listener;
use super::partition::Place;
use super::position::Offsets;
use crate::Tls;
use crate::warnings::Warnings;

/// The longest that the cluster may take over a question.
const TIMEOUT: Duration = Duration::from_secs(30);
const STOP_POLL: Duration = Duration::from_millis(20);
/// How long the last commit of offsets, and the closing of connections, are waited for.
const CLOSE_PATIENCE: Duration = Duration::from_secs(1);
/// Of a reply, and of a batch that is unpacked from zstd.
pub(super) const LARGEST_REPLY: usize = 256 << 20;
/// Kafka's own, which no pattern matches.
const INTERNAL_TOPICS: [&str; 3] = ["__consumer_offsets", "__transaction_state", "__share_group_state"];

pub(super) type Stopping<'a> = &'a dyn Fn() -> bool;
pub(super) type Queue = PartitionQueue<Listener>;
type Native = BaseConsumer<Listener>;

pub(super) struct Client<'a> {
    native: Arc<Native>,
    config: &'a Config,
    stopping: Stopping<'a>,
    /// How much librdkafka may fetch ahead of each partition.
    pub bytes_ahead: usize,
}

impl<'a> Client<'a> {
    /// Connects in the background. It joins no group, and so is never rebalanced.
    pub fn new(
        config: &'a Config,
        source: &str,
        bytes_ahead: usize,
        warnings: Warnings,
        stopping: Stopping<'a>,
    ) -> Result<Client<'a>, Fault> {
        // librdkafka needs a group's name even to commit nothing.
        let group = config.group.clone().filter(|name| !name.is_empty()).unwrap_or(format!("ziplake-{source}"));
        let protocol = match (&config.sasl, &config.tls) {
            (None, None) => "plaintext",
            (None, Some(_)) => "ssl",
            (Some(_), None) => "sasl_plaintext",
            (Some(_), Some(_)) => "sasl_ssl",
        };
        let mut settings = ClientConfig::new();
        settings
            .set("bootstrap.servers", config.brokers.join(","))
            .set("security.protocol", protocol)
            .set("client.id", "ziplake")
            .set("group.id", &group)
            .set("enable.auto.commit", "false")
            .set("enable.auto.offset.store", "false")
            .set("auto.offset.reset", "error")
            .set("isolation.level", "read_committed")
            .set("check.crcs", "true")
            .set("enable.partition.eof", "true")
            .set("allow.auto.create.topics", "false")
            .set("enable.metrics.push", "false")
            .set("fetch.wait.max.ms", "100")
            .set("fetch.queue.backoff.ms", "10")
            .set("max.partition.fetch.bytes", bytes_ahead.to_string())
            .set("queued.max.messages.kbytes", (bytes_ahead >> 10).to_string())
            .set("receive.message.max.bytes", LARGEST_REPLY.to_string())
            // For the ids of topics.
            .set("debug", "topic")
            .set_log_level(RDKafkaLogLevel::Debug);
        config.tls.iter().try_for_each(|tls| configure_tls(tls, &mut settings)).map_err(Fault::Lasting)?;
        config.sasl.iter().for_each(|sasl| sasl.configure(&mut settings));

        let tokens = config.sasl.as_ref().map(|sasl| sasl.tokens(&config.brokers)).transpose();
        let password = config.sasl.as_ref().and_then(|sasl| sasl.password());
        let told = config.tells_group().then_some(group);
        let listener = Listener::new(tokens.map_err(Fault::Lasting)?.flatten(), password, told, warnings);
        let native = settings.create_with_context(listener).map_err(|error| match error {
            // The error has the value, which may be the password.
            KafkaError::ClientConfig(_, _, name, _) => Fault::Lasting(format!("Kafka's client refuses its {name}")),
            other => Fault::Lasting(format!("cannot start Kafka's client: {other}")),
        })?;
        Ok(Client { native: Arc::new(native), config, stopping, bytes_ahead })
    }

    pub fn listener(&self) -> &Listener {
        self.native.context()
    }

    /// Hears all that is no partition's own, and renews the token when that is due.
    pub fn serve(&self) -> Result<(), Fault> {
        loop {
            let error = match self.native.poll(Duration::ZERO) {
                None if self.listener().was_called() => continue,
                None => return Ok(()),
                Some(Ok(_)) => return Err(Fault::Lasting("Kafka's client gave a record outside its queue".to_owned())),
                Some(Err(error)) => error,
            };
            match error.rdkafka_error_code() {
                Some(RDKafkaErrorCode::Authentication) => return Err(Fault::Lasting(self.not_signed_in(&error))),
                Some(RDKafkaErrorCode::AllBrokersDown) => return Err(Fault::Passing(self.unreachable(&error))),
                _ if matches!(error, KafkaError::MessageConsumptionFatal(_)) => {
                    return Err(Fault::Lasting(self.cannot("read from Kafka", &error)));
                }
                _ => {}
            }
        }
    }

    /// librdkafka's reasons say more than its codes.
    pub fn cannot(&self, what: impl std::fmt::Display, error: &KafkaError) -> String {
        match self.listener().take_reasons() {
            reasons if reasons.is_empty() => format!("cannot {what}: {error}"),
            reasons => format!("cannot {what}: {reasons}"),
        }
    }

    fn not_signed_in(&self, error: &KafkaError) -> String {
        let cause = self.cannot("sign in to Kafka", error);
        match cause.contains("mechanism handshake failed") {
            true => format!("{}. This listener takes no SASL, or not this mechanism", cause.trim_end()),
            false => cause,
        }
    }

    /// With a likely reason, since a broker hangs up on strangers without a word.
    fn unreachable(&self, error: &KafkaError) -> String {
        let hint = match (&self.config.tls, &self.config.sasl) {
            (None, None) => "is Kafka's, and whether it needs `tls` or `sasl`",
            (None, Some(_)) => "takes SASL, and whether it needs `tls`",
            (Some(_), None) => "has TLS, and whether it needs tls.ca, tls.certificate or `sasl`",
            (Some(_), Some(_)) => "has TLS and takes SASL, and whether it needs tls.ca or tls.certificate",
        };
        format!("{}. If the broker is up, check that this listener {hint}", self.cannot("reach Kafka", error))
    }

    /// librdkafka's questions block. They run on a thread of their own, so that this one can hear why there is no
    /// answer, and can stop.
    fn ask<T: Send + 'static>(
        &self,
        question: impl FnOnce(&Native) -> KafkaResult<T> + Send + 'static,
    ) -> Result<T, Fault> {
        let (native, (sender, answers)) = (self.native.clone(), mpsc::channel());
        thread::Builder::new()
            .spawn(move || sender.send(question(&native)).is_ok())
            .map_err(|error| Fault::Passing(format!("cannot start a thread: {error}")))?;
        while !(self.stopping)() {
            self.serve()?;
            match answers.recv_timeout(STOP_POLL) {
                Ok(answer) => {
                    return answer.map_err(|error| Fault::Passing(self.cannot("get an answer from Kafka", &error)));
                }
                Err(mpsc::RecvTimeoutError::Timeout) => {}
                Err(mpsc::RecvTimeoutError::Disconnected) => break,
            }
        }
        Err(Fault::Passing("a request to Kafka ended without an answer".to_owned()))
    }

    /// The topics that the configuration names, each with its number of partitions.
    pub fn topics(&self) -> Result<BTreeMap<String, usize>, Fault> {
        let wanted = &self.config.topics;
        let asked = match wanted.iter().any(|topic| topic.ends_with('*')) {
            true => vec![None],
            false => wanted.iter().cloned().map(Some).collect(),
        };
        let listed = self.ask(move |native| {
            let mut listed = Vec::new();
            for name in asked {
                for topic in native.fetch_metadata(name.as_deref(), TIMEOUT)?.topics() {
                    let error = topic.error().map(RDKafkaErrorCode::from);
                    listed.push((topic.name().to_owned(), topic.partitions().len(), error));
                }
            }
            Ok(listed)
        })?;

        let matches = |pattern: &String, name: &str| match pattern.strip_suffix('*') {
            Some(prefix) => name.starts_with(prefix) && !INTERNAL_TOPICS.contains(&name),
            None => name == pattern,
        };
        let mut topics = BTreeMap::new();
        for (name, partitions, error) in listed {
            match error {
                _ if !wanted.iter().any(|pattern| matches(pattern, &name)) => {}
                None => _ = topics.insert(name, partitions),
                Some(RDKafkaErrorCode::UnknownTopicOrPartition) => {}
                Some(RDKafkaErrorCode::TopicAuthorizationFailed) => {
                    return Err(forbidden(format_args!("topic {name}")));
                }
                Some(error) => return Err(Fault::Passing(format!("Kafka cannot serve topic {name} now: {error}"))),
            }
        }
        // Or a misspelt name would pass for a quiet topic.
        match wanted.iter().find(|pattern| !topics.keys().any(|name| matches(pattern, name))) {
            Some(pattern) => {
                Err(Fault::Passing(format!("Kafka has no topic {pattern}, or none that this user may see")))
            }
            None => Ok(topics),
        }
    }

    /// For each partition, the offsets that it can be read from: those of its committed records, and the next.
    pub fn bounds(&self, places: &[Place]) -> Result<Vec<RangeInclusive<i64>>, Fault> {
        let (starts, ends) = (self.offsets(places, Offset::Beginning)?, self.offsets(places, Offset::End)?);
        Ok(starts.into_iter().zip(ends).map(|(start, end)| start..=end).collect())
    }

    fn offsets(&self, places: &[Place], end: Offset) -> Result<Vec<i64>, Fault> {
        if places.is_empty() {
            return Ok(Vec::new());
        }
        let asked = list(places.iter().map(|place| (&place.topic[..], place.index, end)));
        let told = by_place(&self.ask(move |native| native.offsets_for_times(asked, TIMEOUT))?);
        let untold = |place| Fault::Passing(format!("Kafka did not tell the offsets of {place}"));
        places.iter().map(|place| told.get(place).copied().ok_or_else(|| untold(place))).collect()
    }

    /// Starts to fetch each partition from its offset. Whatever comes into a queue wakes this thread.
    pub fn assign(&self, starts: &[(Place, i64)]) -> Result<Vec<Queue>, Fault> {
        // Before the fetching starts, or the first records would go to the common queue.
        let queue = |(place, _): &(Place, i64)| {
            let queue = self.native.split_partition_queue(&place.topic, place.index);
            let (mut queue, reader) =
                (queue.ok_or_else(|| Fault::Passing(format!("cannot read {place}")))?, thread::current());
            queue.set_nonempty_callback(move || reader.unpark());
            Ok(queue)
        };
        let queues = starts.iter().map(queue).try_collect()?;
        let assigned =
            list(starts.iter().map(|(place, offset)| (&place.topic[..], place.index, Offset::Offset(*offset))));
        self.native
            .incremental_assign(&assigned)
            .map_err(|error| Fault::Passing(self.cannot("read from Kafka", &error)))?;
        Ok(queues)
    }

    /// Where each partition's polled records end. Unlike those records, this counts the markers of transactions.
    pub fn positions(&self) -> BTreeMap<Place, i64> {
        self.native.position().map(|positions| by_place(&positions)).unwrap_or_default()
    }

    /// Tells the group, and waits for no answer.
    pub fn commit(&self, offsets: &Offsets) {
        let topics = offsets.0.iter().flat_map(|(name, topic)| {
            topic.offsets.iter().zip(0..).map(move |(&offset, index)| (&name[..], index, Offset::Offset(offset)))
        });
        if self.config.tells_group()
            && let Err(error) = self.native.commit(&list(topics), CommitMode::Async)
        {
            tracing::debug!(%error, "cannot commit offsets to the consumer group");
        }
    }

    /// Closing waits for the brokers, which a shutdown must not.
    pub fn close(self) {
        let (native, (sender, closed)) = (self.native, mpsc::channel::<()>());
        if thread::Builder::new().spawn(move || drop((native, sender))).is_ok() {
            _ = closed.recv_timeout(CLOSE_PATIENCE);
        }
    }
}

pub(super) fn forbidden(what: impl std::fmt::Display) -> Fault {
    Fault::Lasting(format!("Kafka does not let this user read {what}; grant it Describe and Read"))
}

fn list<'p>(partitions: impl Iterator<Item = (&'p str, i32, Offset)>) -> TopicPartitionList {
    let mut list = TopicPartitionList::new();
    for (topic, index, offset) in partitions {
        // It refuses only a negative offset, which then stays unset.
        _ = list.add_partition(topic, index).set_offset(offset);
    }
    list
}

fn by_place(list: &TopicPartitionList) -> BTreeMap<Place, i64> {
    let known = list.elements().into_iter().filter_map(|partition| match (partition.error(), partition.offset()) {
        (Ok(()), Offset::Offset(offset)) => {
            Some((Place { topic: partition.topic().to_owned(), index: partition.partition() }, offset))
        }
        _ => None,
    });
    known.collect()
}

/// The OpenSSL that is linked in does not know where this system keeps its roots.
fn configure_tls(tls: &Tls, settings: &mut ClientConfig) -> Result<(), String> {
    let pem = |root: &rustls::pki_types::CertificateDer| {
        let lines = root.chunks(48).map(|line| BASE64_STANDARD.encode(line)).join("\n");
        format!("-----BEGIN CERTIFICATE-----\n{lines}\n-----END CERTIFICATE-----\n")
    };
    settings.set("ssl.ca.pem", tls.roots()?.iter().map(pem).join(""));
    for (setting, path) in [("ssl.certificate.location", &tls.certificate), ("ssl.key.location", &tls.private_key)] {
        path.iter().for_each(|path| _ = settings.set(setting, path.to_string_lossy()));
    }
    Ok(())
}
