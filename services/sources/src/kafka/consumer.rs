//! Reads all partitions of the configured topics from given offsets, and cuts what it has fetched into batches.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::thread;
use std::time::{Duration, Instant};

use itertools::Itertools;
use rdkafka::Message as _;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use ziplake_engine::source::Messages;

use super::client::{Client, LARGEST_REPLY, Queue, Stopping, forbidden};
use super::config::Config;
use super::fault::Fault;
use super::framing::{self, Schemas};
use super::partition::{Partition, Place, horizon};
use super::position::Offsets;
use super::registry::Registry;
use crate::Standing;
use crate::warnings::Warnings;

/// How often the cluster is asked for new topics and partitions, and where they end.
const REFRESH: Duration = Duration::from_secs(5);
/// How long a poll waits if there is nothing.
const WAIT: Duration = Duration::from_millis(100);
/// The partitions share this, but each has at least `LEAST_SHARE`.
const BATCH_BYTES: usize = 32 << 20;
const LEAST_SHARE: usize = 128 << 10;
/// Of what librdkafka fetches ahead of one partition.
const MOST_AHEAD: usize = 1 << 20;

pub(super) struct Consumer<'a> {
    config: &'a Config,
    source: &'a str,
    warnings: Warnings,
    stopping: Stopping<'a>,
    /// None until the first poll.
    client: Option<Client<'a>>,
    /// Those of the client, which may outlive their partitions.
    queues: BTreeMap<Place, Queue>,
    schemas: Option<Schemas<'a>>,
    /// Where the next batch starts. It keeps the topics that are gone, in case they come back.
    offsets: Offsets,
    partitions: BTreeMap<Place, Partition>,
    refreshed: Option<Instant>,
}

pub(super) struct Delivery {
    pub from: Offsets,
    pub to: Offsets,
    pub messages: Vec<Messages>,
}

/// Reading again is safe, as the history depends on the events alone. It is the gap that needs a person's consent.
fn lost(source: &str, cause: &str) -> String {
    format!(
        "{cause}. To continue, give [sources.{source}] another name: it then reads its topics from their earliest \
         records, and events that the table has already change nothing. Load a dump to recover what was missed"
    )
}

/// How much one of so many partitions may hold before it is left in its queue.
fn share(partitions: usize) -> usize {
    LEAST_SHARE.max(BATCH_BYTES / partitions.max(1))
}

/// Whether it says that the cluster has no such partition.
fn is_unknown(error: &KafkaError) -> bool {
    use RDKafkaErrorCode::{UnknownPartition, UnknownTopic, UnknownTopicOrPartition};
    matches!(error.rdkafka_error_code(), Some(UnknownPartition | UnknownTopic | UnknownTopicOrPartition))
}

impl<'a> Consumer<'a> {
    pub fn new(
        config: &'a Config,
        source: &'a str,
        offsets: Offsets,
        warnings: Warnings,
        stopping: Stopping<'a>,
    ) -> Result<Consumer<'a>, String> {
        let schemas = config.schema_registry.as_ref().map(Registry::new).transpose()?.map(Schemas::new);
        let (queues, partitions) = Default::default();
        Ok(Consumer {
            config,
            source,
            warnings,
            stopping,
            client: None,
            queues,
            schemas,
            offsets,
            partitions,
            refreshed: None,
        })
    }

    /// Takes in what has been fetched, or waits a little for it.
    pub fn poll(&mut self) -> Result<(), Fault> {
        let mut client = self.client.take().map_or_else(|| self.connect(MOST_AHEAD), Ok)?;
        let is_fresh = self.refreshed.is_some_and(|at| at.elapsed() < REFRESH);
        let refreshed = if is_fresh { Ok(()) } else { self.refresh(&mut client) };
        let polled = refreshed.and_then(|()| self.receive(&client, || client.serve()));
        self.client = Some(client);
        if polled.is_err() {
            self.refreshed = None;
        }
        polled
    }

    fn connect(&self, bytes_ahead: usize) -> Result<Client<'a>, Fault> {
        Client::new(self.config, self.source, bytes_ahead, self.warnings.clone(), self.stopping)
    }

    fn refresh(&mut self, client: &mut Client<'a>) -> Result<(), Fault> {
        let topics = client.topics()?;
        self.check_topic_ids(client)?;
        for (name, &partitions) in &topics {
            // A broker that has not heard of new partitions yet says the same, so this may pass.
            if let Some(had) = self.offsets.0.get(name).map(|known| known.offsets.len()).filter(|&had| had > partitions)
            {
                let cause = format!("topic {name} had {had} partitions, and now has fewer");
                return Err(Fault::Passing(lost(self.source, &cause)));
            }
        }
        let places = topics
            .iter()
            .flat_map(|(name, &count)| (0..count as i32).map(|index| Place { topic: name.clone(), index }));
        let places = places.collect_vec();
        let (bounds, known) = (client.bounds(&places)?, self.offsets.clone());
        for (place, bounds) in places.iter().zip(bounds) {
            match self.partitions.get_mut(place) {
                Some(partition) => partition.note_end(*bounds.end()),
                None => self.join(place, &bounds, &known)?,
            }
        }
        for (place, partition) in &mut self.partitions {
            partition.is_gone = !topics.contains_key(&place.topic);
        }

        // The amount is fixed with the client, and so many partitions would take too much memory with the old one.
        let bytes_ahead = share(places.len()).min(MOST_AHEAD);
        if 2 * bytes_ahead <= client.bytes_ahead {
            self.queues.clear();
            std::mem::replace(client, self.connect(bytes_ahead)?).close();
        }
        let new =
            self.partitions.iter().filter(|(place, partition)| !self.queues.contains_key(place) && !partition.is_gone);
        let starts = new.map(|(place, partition)| (place.clone(), partition.next)).collect_vec();
        if !starts.is_empty() {
            let queues = client.assign(&starts)?;
            self.queues.extend(starts.into_iter().map(|(place, _)| place).zip(queues));
        }
        // What went wrong before has passed, and must not be given as the reason for a later failure.
        client.listener().take_reasons();
        self.refreshed = Some(Instant::now());
        Ok(())
    }

    /// A topic that is new to us is read from its earliest record, and a new partition of a `known` one from offset 0.
    fn join(&mut self, place: &Place, bounds: &RangeInclusive<i64>, known: &Offsets) -> Result<(), Fault> {
        let is_known = known.0.get(&place.topic).is_some_and(|topic| !topic.offsets.is_empty());
        let taken = known.get(&place.topic, place.index).unwrap_or(if is_known { 0 } else { *bounds.start() });
        if !bounds.contains(&taken) {
            return Err(self.out_of_range(place, taken, bounds));
        }
        let topic = self.offsets.0.entry(place.topic.clone()).or_default();
        if topic.offsets.len() <= place.index as usize {
            topic.offsets.push(taken);
        }
        self.partitions.insert(place.clone(), Partition::new(place.clone(), taken, bounds));
        Ok(())
    }

    fn out_of_range(&self, place: &Place, offset: i64, bounds: &RangeInclusive<i64>) -> Fault {
        let (start, end) = (*bounds.start(), bounds.end());
        let cause = match offset < start {
            true => format!("{place}: offsets {offset} to {} left the topic before they were read", start - 1),
            false => format!(
                "{place} was read up to offset {offset}, but now ends at {end}: it has lost records, or was deleted and \
                 created again"
            ),
        };
        Fault::Lasting(lost(self.source, &cause))
    }

    /// Notes the id of each topic that has none yet, and fails if another's is not the one that it had.
    fn check_topic_ids(&mut self, client: &Client) -> Result<(), Fault> {
        for (name, id) in client.listener().take_topic_ids() {
            let known = &mut self.offsets.0.entry(name.clone()).or_default().id;
            if *known.get_or_insert_with(|| id.to_string()) != id.to_string() {
                let cause = format!("topic {name} was deleted and created again, or this is another cluster");
                return Err(Fault::Lasting(lost(self.source, &cause)));
            }
        }
        Ok(())
    }

    /// Empties the partitions' queues, and then has `serve` empty the common one.
    fn receive(&mut self, client: &Client, serve: impl FnOnce() -> Result<(), Fault>) -> Result<(), Fault> {
        let (share, mut has_news, mut has_ends) = (share(self.partitions.len()), false, false);
        let mut failure = None;
        for (place, partition) in &mut self.partitions {
            let Some(queue) = self.queues.get(place) else { continue };
            while partition.bytes < share
                && failure.is_none()
                && let Some(polled) = queue.poll(Duration::ZERO)
            {
                has_news = true;
                match (polled, &mut self.schemas) {
                    (Ok(record), None) => partition.add(framing::message(&record)),
                    (Ok(record), Some(schemas)) => {
                        let message = schemas.message(&record, record.offset() < partition.taken);
                        let unread = |cause| Fault::Lasting(format!("{place}, offset {}: {cause}", record.offset()));
                        partition.add(message.map_err(unread)?);
                    }
                    (Err(KafkaError::PartitionEOF(_)), _) => {
                        (partition.is_at_end, partition.is_held_back, has_ends) = (true, false, true);
                    }
                    (Err(error), _) if partition.is_gone && is_unknown(&error) => {}
                    (Err(error), _) => failure = Some((place.clone(), error)),
                }
            }
            partition.is_held_back |= partition.bytes >= share;
        }
        // After the records, so that none of a topic that was created again can be taken.
        let served = serve();
        self.check_topic_ids(client)?;
        // librdkafka reports a partition's error only once, so it goes before a fault that may pass.
        if let Some((place, error)) = failure {
            return Err(self.fault_of(client, &place, &error));
        }
        if has_ends {
            for (place, position) in client.positions() {
                self.partitions.entry(place).and_modify(|partition| partition.next = partition.next.max(position));
            }
        }
        served?;
        self.check_held_topics(share)?;
        if !has_news {
            thread::park_timeout(WAIT.min(self.config.commit_interval.max(Duration::from_millis(10))));
        }
        Ok(())
    }

    fn held_topics(&self) -> impl Iterator<Item = (&String, &String)> {
        self.schemas.iter().flat_map(Schemas::held_topics)
    }

    /// Fails once no more of a topic can be fetched that might show that the registry is the right one.
    fn check_held_topics(&self, share: usize) -> Result<(), Fault> {
        let awaits_more = |topic: &String| {
            let mut partitions = self.partitions.values().filter(|partition| partition.place.topic == *topic);
            partitions.any(|partition| partition.is_behind() && partition.bytes < share)
        };
        self.held_topics()
            .find(|(topic, _)| !awaits_more(topic))
            .map_or(Ok(()), |(_, cause)| Err(Fault::Lasting(cause.clone())))
    }

    /// librdkafka mends what passes by itself. After anything else, it may have stopped fetching or passed over a batch,
    /// so the run ends, and the next starts from what is committed.
    fn fault_of(&self, client: &Client, place: &Place, error: &KafkaError) -> Fault {
        let next = self.partitions.get(place).map_or(0, |partition| partition.next.max(partition.taken));
        let cause = || client.cannot(format_args!("read {place} from offset {next}"), error);
        match error.rdkafka_error_code() {
            Some(RDKafkaErrorCode::TopicAuthorizationFailed) => forbidden(place),
            Some(RDKafkaErrorCode::AutoOffsetReset)
                if let Ok([bounds]) = client.bounds(std::slice::from_ref(place)).as_deref()
                    && !bounds.contains(&next) =>
            {
                self.out_of_range(place, next, bounds)
            }
            Some(RDKafkaErrorCode::BadCompression) => Fault::Lasting(format!(
                "{}. The batch is damaged, or too large for the limit of {} MiB unpacked",
                cause(),
                LARGEST_REPLY >> 20
            )),
            // One of a pattern's topics was deleted.
            _ if is_unknown(error) && client.topics().is_ok_and(|topics| !topics.contains_key(&place.topic)) => {
                Fault::Passing(cause())
            }
            _ => Fault::Lasting(cause()),
        }
    }

    /// Whether more fetching cannot make the next batch larger.
    pub fn is_full(&self) -> bool {
        let is_full = |partition: &Partition| partition.bytes >= share(self.partitions.len()) || partition.is_gone;
        let mut partitions = self.partitions.values();
        partitions.clone().any(is_full) && partitions.all(|partition| is_full(partition) || !partition.is_behind())
    }

    /// None if it would not move any offset, or while the registry may be the wrong one.
    pub fn take(&mut self) -> Option<Delivery> {
        if self.held_topics().next().is_some() {
            return None;
        }
        let (from, until, mut messages) = (self.offsets.clone(), horizon(self.partitions.values()), Vec::new());
        for (Place { topic, index }, partition) in &mut self.partitions {
            messages.extend(partition.take(until));
            if let Some(offset) = self.offsets.0.get_mut(topic).and_then(|topic| topic.offsets.get_mut(*index as usize))
            {
                *offset = partition.taken;
            }
        }
        self.partitions.retain(|_, partition| !partition.is_gone || partition.bytes > 0);
        (from != self.offsets).then(|| Delivery { from, to: self.offsets.clone(), messages })
    }

    /// Shows Kafka's tools how far the tables are. Nothing is ever read from there.
    pub fn tell_group(&self, committed: &Offsets) {
        let mut present = committed.clone();
        present.0.retain(|topic, _| self.partitions.contains_key(&Place { topic: topic.clone(), index: 0 }));
        if let Some(client) = self.client.as_ref().filter(|_| !present.is_empty()) {
            client.commit(&present);
        }
    }

    pub fn standing(&self) -> Standing {
        let lagging = self.partitions.values().filter(|partition| partition.lag() > 0);
        let records = lagging.clone().map(Partition::lag).fold(0, u64::saturating_add);
        let now = chrono::Utc::now().timestamp_micros();
        let micros = lagging.filter_map(Partition::stands_at).min().map_or(0, |time| now.saturating_sub(time).max(0));
        let lag = Some(Duration::from_micros(micros.unsigned_abs()));
        Standing { position: self.offsets.to_string(), lag_records: Some(records), lag }
    }
}

impl Drop for Consumer<'_> {
    fn drop(&mut self) {
        self.queues.clear();
        self.client.take().into_iter().for_each(Client::close);
    }
}

#[cfg(test)]
mod tests {
    use rdkafka::mocking::MockCluster;

    use super::*;

    #[test]
    fn a_partitions_error_is_not_lost_behind_a_passing_fault() {
        let cluster = MockCluster::new(1).unwrap();
        cluster.create_topic("t", 1, 1).unwrap();
        let section = format!("brokers = ['{}']\ntopics = ['t']", cluster.bootstrap_servers());
        let config: Config = toml::from_str(&section).unwrap();
        let mut consumer = Consumer::new(&config, "a", Offsets::default(), Warnings::default(), &|| false).unwrap();
        let client = consumer.connect(MOST_AHEAD).unwrap();

        // The topic is empty, so the broker refuses this offset.
        let (place, offset) = (Place { topic: "t".to_owned(), index: 0 }, 5);
        consumer.partitions.insert(place.clone(), Partition::new(place.clone(), offset, &(offset..=offset)));
        consumer.queues.insert(place.clone(), client.assign(&[(place, offset)]).unwrap().remove(0));

        let brokers_are_down = || {
            thread::sleep(WAIT);
            Err(Fault::Passing("all brokers are down".to_owned()))
        };
        let cause = (0..600).find_map(|_| match consumer.receive(&client, brokers_are_down) {
            Err(Fault::Lasting(cause)) => Some(cause),
            _ => None,
        });
        consumer.client = Some(client);
        let cause = cause.expect("the partition's error was lost");
        assert!(cause.contains("topic t, partition 0"), "{cause}");
    }
}
