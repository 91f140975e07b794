//! A simulated database and connector, judged by the database: whatever the stream goes through, each key's history has
//! the values that the key had, in their order. Unlike the model, this knows nothing of the rule.
//!
//! `ZIPLAKE_SEEDS=100..2000` runs other seeds.

use std::collections::BTreeMap;

use fastrand::Rng;
use itertools::Itertools;
use serde_json::{Value, json};
use ziplake_engine::Rules;

use crate::shop::{Shop, TABLE, all_rows, keyed, seeds, time};

const KEYS: i64 = 6;
const SECOND: i64 = 1_000_000;

struct Database {
    rng: Rng,
    /// Whether messages have positions. Canal's and flattened ones may not.
    has_positions: bool,
    clock: i64,
    position: i64,
    rows: BTreeMap<i64, i64>,
    /// Each value is written once, and is higher than those before it.
    written: i64,
    sent: Vec<(i64, String)>,
    /// Where the messages start that a restart may send again.
    committed: usize,
}

impl Database {
    fn send(&mut self, op: &str, key: i64, value: Option<i64>, (time, position): (i64, i64)) {
        let source = json!({"table": "users", "ts_us": time, "lsn": self.has_positions.then_some(position)});
        let (before, after) = match value {
            Some(value) => (Value::Null, json!({"id": key, "value": value})),
            None => (json!({"id": key}), Value::Null),
        };
        self.sent.push((key, format!("{}\n", json!({"before": before, "after": after, "source": source, "op": op}))));
    }

    /// Changes a row. Gives the message's parts.
    fn write(&mut self) -> (&'static str, i64, Option<i64>, (i64, i64)) {
        (self.clock, self.position) = (self.clock + self.rng.i64(1..3 * SECOND), self.position + self.rng.i64(1..9));
        // A statement that waits for a lock keeps the time of its start.
        let waited = if self.rng.u8(..4) == 0 { self.rng.i64(0..50 * SECOND) } else { 0 };
        let (key, stamp) = (self.rng.i64(0..KEYS), (self.clock - waited, self.position));
        if self.rows.contains_key(&key) && self.rng.u8(..5) == 0 {
            self.rows.remove(&key);
            return ("d", key, None, stamp);
        }
        self.written += 1;
        let op = if self.rows.insert(key, self.written).is_some() { "u" } else { "c" };
        (op, key, Some(self.written), stamp)
    }

    fn stream(&mut self) {
        for _ in 0..self.rng.usize(1..25) {
            let (op, key, value, stamp) = self.write();
            self.send(op, key, value, stamp);
        }
    }

    /// Writers go on while it runs, and each row is stamped as it is read. Their changes are sent after it.
    fn snapshot(&mut self) {
        let (position, mut changes) = (self.position, Vec::new());
        for (key, value) in self.rows.clone() {
            changes.extend((0..self.rng.usize(0..4)).map(|_| self.write()));
            self.clock += SECOND;
            self.send("r", key, Some(value), (self.clock, position));
        }
        self.committed = self.sent.len();
        changes.into_iter().for_each(|(op, key, value, stamp)| self.send(op, key, value, stamp));
    }

    fn step(&mut self) {
        match self.rng.u8(..10) {
            0 | 1 => {
                let again = self.sent[self.rng.usize(self.committed..=self.sent.len())..].to_vec();
                self.sent.extend(again);
                self.committed = self.sent.len();
            }
            // A restore or a failover takes longer than any wait for a lock.
            2 => (self.position, self.clock, self.committed) = (0, self.clock + 60 * SECOND, self.sent.len()),
            3 => {
                // The connector misses some updates, and a new snapshot mends them.
                for value in self.rows.values_mut().filter(|_| self.rng.bool()) {
                    self.written += 1;
                    *value = self.written;
                }
                self.position += 1;
                self.snapshot();
            }
            _ => self.stream(),
        }
    }
}

fn run(seed: u64) {
    let mut rng = Rng::with_seed(seed);
    let (clock, has_positions) = (time("2025-03-01").timestamp_micros() - 100 * SECOND, rng.u8(..3) > 0);
    let rows = (0..KEYS).filter(|_| rng.bool()).map(|key| (key, 0)).collect();
    let mut database =
        Database { rng, has_positions, clock, position: 1000, rows, written: 0, sent: Vec::new(), committed: 0 };
    let (shop, mut taken) = (Shop::new(), 0);
    shop.warehouse.create(TABLE, "id bigint, value bigint", &keyed("id")).unwrap();
    database.snapshot();
    for _ in 0..8 {
        database.step();
        // Kafka keeps the order of each key, and not that among keys.
        let mut messages = database.sent[taken..].to_vec();
        let partitions = database.rng.i64(1..4);
        messages.sort_by_key(|(key, _)| key % partitions);
        taken = database.sent.len();
        for batch in messages.chunks(database.rng.usize(2..30)) {
            let (text, defer) = (batch.iter().map(|(_, line)| line).join(""), database.rng.bool());
            shop.ingest_with(&text, |options| (options.retake, options.defer) = (true, defer));
        }
        let stream = || database.sent.iter().map(|(_, line)| line).join("");
        let rows = all_rows(&shop.view());
        let number = |row: &Value, column: &str| row[column].as_i64().unwrap();
        let open = rows.iter().filter(|row| row["valid_to"] == "9999-12-31T00:00:00Z");
        let current: BTreeMap<_, _> = open.map(|row| (number(row, "id"), number(row, "value"))).collect();
        assert_eq!(current, database.rows, "seed {seed}:\n{}", stream());
        let start = |row: &&Value| row["valid_from"].as_str().unwrap().parse::<ziplake_engine::Time>().unwrap();
        let in_time = rows.iter().sorted_by_key(|row| (number(row, "id"), start(row)));
        assert!(
            in_time.is_sorted_by_key(|row| (number(row, "id"), number(row, "value"))),
            "seed {seed}:\n{}",
            stream()
        );
    }
    let rows = shop.rows();
    shop.maintain(|options| options.force = true);
    shop.assert_sound();
    shop.table().rebuild(&Rules::default()).unwrap();
    assert_eq!(shop.rows(), rows, "seed {seed}");
}

#[test]
fn the_history_is_the_databases() {
    seeds(0..24).for_each(run);
}
