//! Random rules, events, orders, batchings, dumps, repairs and maintenance, against the model after every step:
//! as the table is, and as it was known at earlier times.
//!
//! `ZIPLAKE_SEEDS=100..2000` runs other seeds. A failure prints its seed and its steps.

use chrono::TimeDelta;
use fastrand::Rng;
use serde_json::{Value, json};
use ziplake_engine::{Alter, Config, Diff, Rules, Time, View};

use crate::model::{Change, Event, Model, Values};
use crate::model_order::Origin;
use crate::model_reads::{assert_diff, assert_reads};
use crate::shop::{Shop, TABLE, last_append, last_stored, seeds, time};

const DAYS: i64 = 100;

struct Run {
    rng: Rng,
    shop: Shop,
    model: Model,
    keys: i64,
    /// Where the source has got to, in quarter days; late events lie before it.
    clock: i64,
    /// No event before this can be taken any more.
    frozen: Option<i64>,
    /// Whether most events are a connector's, with clocks that step back, late snapshots and restarted positions.
    has_connector: bool,
    /// Whether half of the inputs are pushes, which wait in the log store.
    has_log_store: bool,
    moments: Vec<Moment>,
}

/// What was known from one commit until the next.
struct Moment {
    time: Time,
    events: Vec<Event>,
    /// The earliest time among the events that were committed later.
    earliest_later: Time,
}

fn at(quarters: i64) -> Time {
    time("2024-11-20") + TimeDelta::hours(6 * quarters)
}

impl Run {
    fn new(seed: u64) -> Run {
        let mut rng = Rng::with_seed(seed);
        let mut config = Config::default();
        if rng.bool() {
            // Sorts spill, and folds go chunk by chunk.
            (config.memory_bytes, config.cache_bytes) = (rng.u64(4_000..40_000), 100_000);
        }
        if seed % 5 == 1 {
            // No page stays in memory, so lookups go by the row cache, or by single rows once that is full.
            (config.cache_bytes, config.row_cache_bytes) = (2_000, [0, 2_000, 1 << 20][seed as usize % 3]);
        }
        config.disk_cache = Some(std::env::temp_dir());
        let model = Model { columns: vec!["name", "visits"], by_position: rng.u8(..5) == 0, ..Model::default() };
        let (keys, has_connector) = ([3, 12, 90][rng.usize(..3)], seed % 4 >= 2);
        let start = Moment { time: Time::UNIX_EPOCH, events: Vec::new(), earliest_later: Time::MAX_UTC };
        let (shop, moments) = (Shop::with(&config), vec![start]);
        let has_log_store = seed.is_multiple_of(3);
        let mut run = Run { keys, rng, shop, model, clock: 0, frozen: None, has_connector, has_log_store, moments };
        let mut rules = run.model.choose_rules(&mut run.rng, true);
        rules.write_mode = Some(["mor", "mor", "cow"][run.rng.usize(..3)].to_owned());
        let small = [
            ("write.parquet.page-row-limit", "2"),
            ("write.parquet.row-group-limit", "7"),
            ("ziplake.compaction.min-files", "2"),
        ];
        let others = [
            ("write.target-file-size-bytes", "6000"),
            ("ziplake.sort", "zorder(name,visits)"),
            ("ziplake.compaction.delete-files", "1"),
        ];
        let settings = small.into_iter().chain(others).filter(|_| run.rng.u8(..3) == 0);
        rules.properties = settings.map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
        if seed % 7 < 3 {
            rules.properties.insert("format-version".to_owned(), "3".to_owned());
        }
        println!("seed {seed}: {config:?} {rules:?}");
        run.shop.warehouse.create(TABLE, "id bigint, name string, visits bigint", &rules).unwrap();
        run
    }

    fn values(&mut self, partial: bool) -> Values {
        let mut values = Values::new();
        for &column in &self.model.columns {
            let value = match column {
                "name" => json!([json!("Ana"), json!("Ana"), json!("李雷"), Value::Null][self.rng.usize(..4)]),
                _ => json!(self.rng.i64(..).rem_euclid(2)),
            };
            values.extend((!partial || self.rng.bool()).then(|| (column.to_owned(), value)));
        }
        values
    }

    fn events(&mut self, times: std::ops::Range<i64>) -> Vec<Event> {
        let mut events = Vec::new();
        for _ in 0..self.rng.usize(1..30) {
            let (key, quarter) = (self.rng.i64(0..self.keys), self.rng.i64(times.clone()));
            let change = match self.rng.u8(..100) {
                0 => Change::Truncate,
                1..20 => Change::Delete(key),
                roll => Change::Upsert(key, self.values(roll < 45)),
            };
            let position = (self.model.by_position || self.rng.bool()).then(|| quarter + self.rng.i64(0..8));
            events.push(Event::plain(change, at(quarter), position));
        }
        if self.has_connector && self.rng.u8(..5) > 0 {
            let restart = if self.rng.u8(..6) == 0 { times.start } else { 0 };
            for event in &mut events {
                *event = Origin::adopt(&mut self.rng, event.clone(), at(times.start));
                event.position = event.position.map(|position| position - restart);
            }
        }
        events
    }

    fn ingest(&mut self, events: Vec<Event>, replace: Option<String>) {
        let (text, defer) = (events.iter().map(Event::line).collect::<String>(), self.rng.u8(..3) == 0);
        let is_stored = self.has_log_store && replace.is_none() && self.rng.bool() && self.shop.try_store(&text);
        println!("ingest, stored {is_stored}, defer {defer}, replace {replace:?}:\n{text}");
        if !is_stored {
            self.shop.ingest_with(&text, |options| {
                (options.defer, options.retake, options.replace) = (defer, true, replace);
            });
        }
        let committed = if is_stored { last_stored(&self.shop) } else { last_append(&self.shop) };
        if is_stored && self.rng.u8(..4) == 0 {
            println!("flush");
            self.shop.table().flush().unwrap();
        }
        let earliest = events.iter().map(|event| event.time).min().unwrap();
        self.model.events.extend(events);
        self.note_commit(committed, earliest);
    }

    fn dump(&mut self, quarter: i64) {
        let last = self.model.versions().into_iter().filter(|version| version.to == time("9999-12-31"));
        let mut rows: Vec<(i64, Values)> =
            last.map(|version| (version.key, version.values)).filter(|_| self.rng.u8(..8) > 0).collect();
        rows.push((self.rng.i64(0..self.keys), self.values(false)));
        let mut text = String::new();
        self.model.events.push(Event::plain(Change::Truncate, at(quarter), None));
        for (key, mut values) in rows {
            values.remove("is_deleted");
            let mut row = Value::Object(values.clone());
            row["id"] = key.into();
            text += &format!("{row}\n");
            self.model.events.push(Event::plain(Change::Upsert(key, values), at(quarter), None));
        }
        let defer = self.rng.u8(..3) == 0;
        println!("dump at {}, defer {defer}:\n{text}", at(quarter));
        self.shop.ingest_with(&text, |options| {
            (options.dump, options.at, options.defer, options.retake) =
                (true, Some(at(quarter).to_rfc3339()), defer, true);
        });
        self.note_commit(last_append(&self.shop), at(quarter));
    }

    /// Lets the history, a column or the log expire up to a midnight in UTC.
    fn retain(&mut self) {
        let quarter = self.rng.i64(self.frozen.unwrap_or(0) / 4..=self.clock / 4 + 1) * 4 + 4;
        // An expired log has forgotten the positions that a connector's later events would be placed by.
        let may_expire = !self.model.by_position && !self.has_connector;
        let kind = ["history", "column.name", "changes"][self.rng.usize(..if may_expire { 3 } else { 2 })];
        println!("retain {kind} from {}", at(quarter));
        let (property, horizon) = (format!("ziplake.retain.{kind}"), self.model.instant(at(quarter)));
        self.shop.set(&property, "10d");
        self.shop.maintain(|options| options.now = Some(at(quarter + 40)));
        let mut change = Alter::default();
        change.unset.push(property);
        self.shop.table().alter(&change).unwrap();

        let model = &mut self.model;
        match kind {
            "history" => model.dropped_before = model.dropped_before.max(Some(horizon)),
            "column.name" => model.blank_before = model.blank_before.max(Some(("name", horizon))),
            _ => self.frozen = Some(0),
        }
        let horizons = [model.dropped_before, model.blank_before.map(|(_, horizon)| horizon), Some(at(quarter))];
        let latest = (horizons.into_iter().flatten().max().unwrap() - at(0)).num_hours() / 6;
        self.frozen = self.frozen.map(|frozen| frozen.max(latest));
        self.clock = self.clock.max(latest);
    }

    fn step(&mut self) {
        let floor = self.frozen.unwrap_or(0);
        let some_time = self.rng.i64(floor..=self.clock + 4);
        let whole = self.frozen.is_none() && self.model.dropped_before.is_none() && self.model.blank_before.is_none();
        match self.rng.u8(..100) {
            0..30 => {
                let start = self.clock;
                self.clock += self.rng.i64(1..if self.has_connector { 6 } else { DAYS / 2 });
                let events = self.events(start..self.clock);
                self.ingest(events, None);
            }
            30..50 => {
                let events = self.events(some_time..self.clock + 5);
                self.ingest(events, None);
            }
            50..54 if whole && !self.model.events.is_empty() => {
                let mut again = self.rng.choose_multiple(self.model.events.iter().cloned(), 10);
                // One file has one format.
                let is_plain = again[0].origin.is_none();
                again.retain(|event| event.origin.is_none() == is_plain);
                self.ingest(again, None);
            }
            54..68 if !self.model.by_position => self.dump(some_time),
            // The latest event sets the months of a rollover, and an expired log has forgotten which that was.
            68..73 if self.frozen.is_none() || !self.model.rollover => {
                let end = some_time + self.rng.i64(1..DAYS);
                self.model.events.retain(|event| !(at(some_time)..at(end)).contains(&event.time));
                let events = self.events(some_time..some_time + 1);
                self.ingest(events, Some(format!("{}..{}", at(some_time).to_rfc3339(), at(end).to_rfc3339())));
            }
            73..75 if !self.model.columns.contains(&"extra") => {
                self.model.columns.push("extra");
                let change = Change::Upsert(0, self.values(false));
                self.ingest(vec![Event::plain(change, at(some_time), Some(some_time))], None);
            }
            75..79 if self.frozen.is_none() || !self.model.rollover => {
                let rules = if whole { self.model.choose_rules(&mut self.rng, true) } else { Rules::default() };
                println!("rebuild {rules:?}");
                self.shop.table().rebuild(&rules).unwrap();
            }
            79..81 if !self.model.rollover => {
                let key = self.rng.i64(0..self.keys);
                println!("erase {key}");
                self.shop.table().erase(&[&key.to_string()]).unwrap();
                for events in self.moments.iter_mut().map(|moment| &mut moment.events).chain([&mut self.model.events]) {
                    events.retain(|event| event.key() != Some(key));
                }
            }
            81..85 => self.retain(),
            85..86 => {
                let mut change = Alter::default();
                change.partition = Some(["day", "month"][self.rng.usize(..2)].to_owned());
                println!("{change:?}");
                self.shop.table().alter(&change).unwrap();
            }
            86..87 => self.shop.set("format-version", "3"),
            _ => {
                let force = self.rng.bool();
                println!("maintain, force {force}: {:?}", self.shop.maintain(|options| options.force = force));
            }
        }
    }

    fn check(&mut self) {
        let (keys, clock) = (self.keys, self.clock);
        let some_time = |rng: &mut Rng| at(rng.i64(-1..clock + 9));
        let probes = |rng: &mut Rng| (0..5).map(|_| (rng.i64(0..=keys), some_time(rng))).collect::<Vec<_>>();
        let (view, current_probes) = (self.shop.view(), probes(&mut self.rng));

        let rng = &mut self.rng.clone();
        let [before, after] = [(); 2].map(|()| self.some_moment(rng, &view));
        let mut reads = vec![(view.clone(), &self.model, current_probes)];
        reads.extend(before.as_ref().map(|(time, model)| (view.known_at(*time).unwrap(), model, probes(rng))));
        // Whichever view reads second finds in the caches what the first has left there.
        rng.shuffle(&mut reads);
        reads.iter().for_each(|(view, model, probes)| assert_reads(view, model, probes));

        let mut diff = Diff::default();
        diff.from = rng.bool().then(|| some_time(rng));
        diff.to = if rng.bool() { diff.from } else { Some(some_time(rng)) };
        let [before, after] = [before, after].map(|known| known.filter(|_| rng.u8(..4) > 0).unzip());
        (diff.from_known_at, diff.to_known_at) = (before.0, after.0);
        let models = [&before.1, &after.1].map(|model| model.as_ref().unwrap_or(&self.model));
        assert_diff(&view, diff, models, rng.bool());
    }

    /// Notes the commit that has just added events, none of them before `earliest`.
    fn note_commit(&mut self, time: Time, earliest: Time) {
        self.moments.retain(|moment| moment.time < time);
        self.moments.iter_mut().for_each(|moment| moment.earliest_later = moment.earliest_later.min(earliest));
        self.moments.push(Moment { time, events: self.model.events.clone(), earliest_later: Time::MAX_UTC });
    }

    /// An earlier time, and the model of what was known then. None if the table refuses it, and may.
    fn some_moment(&self, rng: &mut Rng, view: &View) -> Option<(Time, Model)> {
        // The last few have the fewest later events, and so leave the most to the stored history.
        let skipped = if rng.bool() { self.moments.len().saturating_sub(3) } else { 0 };
        let Moment { time, events, earliest_later } = rng.choice(&self.moments[skipped..])?;
        println!("as known at {time}, with {} events", events.len());
        if let Err(refusal) = view.known_at(*time) {
            let frozen = at(self.frozen.unwrap_or_else(|| panic!("{refusal}")));
            let lacks_months = self.model.rollover && events.iter().all(|event| event.time < frozen);
            assert!(*earliest_later < frozen || lacks_months, "{refusal}");
            return None;
        }
        Some((*time, Model { events: events.clone(), ..self.model.clone() }))
    }
}

fn run(seeds: impl Iterator<Item = u64>) {
    for seed in seeds {
        let mut run = Run::new(seed);
        for _ in 0..24 {
            run.step();
            run.check();
        }
        run.shop.assert_sound();
        run.shop.table().zip().unwrap();
        run.check();
    }
}

#[test]
fn history_is_the_models_on_even_seeds() {
    run(seeds(0..40).filter(|seed| seed % 2 == 0));
}

#[test]
fn history_is_the_models_on_odd_seeds() {
    run(seeds(0..40).filter(|seed| seed % 2 == 1));
}
