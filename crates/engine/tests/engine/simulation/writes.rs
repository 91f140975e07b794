//! What writers and workers do.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use chrono::TimeDelta;
use serde_json::{Value, json};
use ziplake_engine::{ErrorKind, Ingest, Input, LogStore, Maintain, Result, Stored, Time};

use super::actor::Actor;
use super::ledger::{Effect, Intent};
use crate::model::{Change, Event, Values};
use crate::model_order::Origin;
use crate::shop::{TABLE, time};

/// Few, so that events tie; they span two months.
pub const INSTANTS: i64 = 8;

const COMMIT_INTERVAL: Duration = Duration::from_secs(1);

pub fn at(instant: i64) -> Time {
    time("2024-11-26") + TimeDelta::hours(30 * instant)
}

impl Actor {
    pub fn write(&mut self) {
        let (mut options, instant) = (Ingest::default(), self.rng.i64(0..INSTANTS));
        options.defer = self.rng.u8(..3) == 0;
        match self.rng.u8(..10) {
            0 => self.dump(instant, options),
            1 | 2 => self.replace(instant..instant + 2, options),
            3 | 4 => self.push(),
            5..8 if self.setting.has_log_store => (0..self.rng.u8(1..4)).for_each(|_| self.store()),
            _ => {
                let events = self.events(0..INSTANTS);
                let mut text = lines(&events);
                options.quarantine = events[0].origin.is_none() && self.rng.bool();
                if options.quarantine {
                    text += &format!("{}\n", json!({"id": 0, "name": "Bad", "_event_time": "someday"}));
                }
                self.ingest(text, events, &options);
            }
        }
    }

    pub fn work(&mut self) {
        if self.setting.has_log_store && self.rng.u8(..4) == 0 {
            self.attempt("flush", None, |actor| actor.table()?.flush());
            return;
        }
        if self.rng.u8(..5) == 0 {
            self.attempt("zip", None, |actor| actor.table()?.zip());
            return;
        }
        let mut options = Maintain::default();
        (options.force, options.patient) = (self.rng.bool(), self.rng.u8(..4) == 0);
        let what = format!("maintain with force {}, patient {}", options.force, options.patient);
        let done = self.attempt(&what, None, |actor| actor.table()?.maintain(&options));
        for job in done.into_iter().flatten().flat_map(|done| done.jobs) {
            self.world().journal().count(&format!("{} job", job.job));
            if job.job == "sweep" && !job.reason.ends_with(" 0 orphans") {
                self.world().journal().count("orphan removal");
            }
        }
    }

    fn values(&mut self, partial: bool) -> Values {
        let values = [("name", json!(["Ana", "Ben"][self.rng.usize(..2)])), ("visits", json!(self.rng.i64(0..2)))];
        values
            .into_iter()
            .filter(|_| !partial || self.rng.bool())
            .map(|(name, value)| (name.to_owned(), value))
            .collect()
    }

    /// An upsert like no other, so that no input is skipped as one that was taken before. Its key is even, and so never
    /// barred.
    fn fresh_upsert(&mut self, instant: i64) -> Event {
        let mut values = self.values(false);
        values["name"] = format!("n{}", self.rng.u32(..)).into();
        Event::plain(Change::Upsert(self.rng.i64(0..self.setting.keys) / 2 * 2, values), at(instant), None)
    }

    fn events(&mut self, instants: Range<i64>) -> Vec<Event> {
        let instant = self.rng.i64(instants.clone());
        let mut events = vec![self.fresh_upsert(instant)];
        for _ in 0..self.rng.i64(0..self.setting.keys + 3) {
            let key = self.rng.i64(0..self.setting.keys);
            let change = match self.rng.u8(..200) {
                0 => Change::Truncate,
                1..40 => Change::Delete(key),
                roll => Change::Upsert(key, self.values(roll < 80)),
            };
            let position = (self.rng.u8(..4) == 0).then(|| self.rng.i64(0..3));
            events.push(Event::plain(change, at(self.rng.i64(instants.clone())), position));
        }
        if self.rng.u8(..3) == 0 {
            let adopt = |event| Origin::adopt(&mut self.rng, event, at(instants.start));
            events = events.into_iter().map(adopt).collect();
        }
        events
    }

    /// Sends a file until it is acknowledged. The table must take it exactly once.
    fn ingest(&mut self, text: String, events: Vec<Event>, options: &Ingest) {
        let what = format!("ingest with defer {}, dump at {:?}\n{text}", options.defer, options.at);
        let intent = Arc::new(Intent::new(Effect::Append { events, replacing: None }));
        self.insist(&what, &intent, |actor| actor.send(&text, options));
    }

    fn send(&self, text: &str, options: &Ingest) -> Result<()> {
        self.warehouse.ingest(TABLE, &[Input::bytes("input", text)], options).map(drop)
    }

    fn dump(&mut self, instant: i64, mut options: Ingest) {
        (options.dump, options.at) = (true, Some(at(instant).to_rfc3339()));
        let mut events = vec![Event::plain(Change::Truncate, at(instant), None)];
        let mut text = String::new();
        for key in 0..self.setting.keys {
            let values = match self.fresh_upsert(instant).change {
                Change::Upsert(_, values) if key == 0 => values,
                _ if self.rng.bool() => self.values(false),
                _ => continue,
            };
            let mut row = Value::Object(values.clone());
            row["id"] = key.into();
            text += &format!("{row}\n");
            events.push(Event::plain(Change::Upsert(key, values), at(instant), None));
        }
        self.ingest(text, events, &options);
    }

    fn replace(&mut self, instants: Range<i64>, mut options: Ingest) {
        let (window, events) = (at(instants.start)..at(instants.end), self.events(instants));
        options.replace = Some(format!("{}..{}", window.start.to_rfc3339(), window.end.to_rfc3339()));
        let (text, what) = (lines(&events), format!("replace {window:?} with defer {}", options.defer));
        let effect = Effect::Append { events, replacing: Some(window) };
        self.send_once(&format!("{what}\n{text}"), effect, |actor| actor.send(&text, &options));
    }

    /// As a server appends what is pushed to it.
    fn push(&mut self) {
        let events = self.events(0..INSTANTS);
        let text = lines(&events);
        self.send_once(&format!("push these\n{text}"), Effect::Append { events, replacing: None }, |actor| {
            let table = actor.table()?;
            table.view()?;
            table.append(&[table.decode(&Input::bytes("input", &text[..]), &Ingest::default())?.unwrap()])
        });
    }

    /// As a server with a commit interval does. It goes by what it knows of the table, however old that is.
    fn store(&mut self) {
        let events = self.events(0..INSTANTS);
        let text = lines(&events);
        self.send_once(&format!("store these\n{text}"), Effect::Append { events, replacing: None }, |actor| {
            let (table, log_store) = (actor.table()?, LogStore::new(&actor.warehouse, COMMIT_INTERVAL)?);
            let events = table.decode(&Input::bytes("input", &text[..]), &Ingest::default())?.unwrap();
            match log_store.store(vec![vec![(table, events)]]).remove(0)? {
                Stored::Yes => Ok(()),
                Stored::No(push) => push.into_iter().try_for_each(|(table, events)| table.append(&[events])),
            }
        });
    }

    /// Only an outage may leave it open whether the events are in.
    fn send_once(&mut self, what: &str, effect: Effect, send: impl FnOnce(&mut Actor) -> Result<()>) {
        let intent = Arc::new(Intent::new(effect));
        if let Some(Err(error)) = self.attempt(what, Some(&intent), send)
            && error.kind() != ErrorKind::Unavailable
            && intent.is_committed()
        {
            self.world().fail(&format!("events that were refused are in the log: {error}"));
        }
    }
}

fn lines(events: &[Event]) -> String {
    events.iter().map(Event::line).collect()
}
