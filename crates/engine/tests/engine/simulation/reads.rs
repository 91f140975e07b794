//! What readers do, and what they may be told.

use std::ops::ControlFlow;

use arrow::array::RecordBatch;
use serde_json::Value;
use ziplake_engine::{Alter, ErrorKind, Maintain, Result, Scan, Table, Time, View};

use super::actor::Actor;
use super::ledger::State;
use super::world::SNAPSHOT_AGE;
use super::writes::{INSTANTS, at};
use crate::shop::json;

/// All is asked of one view, so all must be true of one state.
struct Question {
    key: i64,
    time: Time,
    scans: bool,
    known_at: Option<i64>,
}

impl Question {
    /// The key's version at the time, then all its versions, then every row.
    fn ask(&self, view: &View) -> Result<[Vec<Value>; 3]> {
        let earlier =
            self.known_at.map(|time| view.known_at(Time::from_timestamp_micros(time).unwrap())).transpose()?;
        let view = earlier.as_ref().unwrap_or(view);
        let (key, mut scan, mut rows) = (view.key(&[&self.key.to_string()])?, Scan::default(), Vec::new());
        let found = view.get(&key, Some(self.time))?.map(|row| json(&row.to_batch())).unwrap_or_default();
        let versions = json(&view.history(&key)?);
        if self.scans {
            scan.all = true;
            view.scan(&scan, &mut |batch: &RecordBatch| {
                rows.extend(json(batch));
                ControlFlow::Continue(())
            })?;
        }
        rows.sort_by_key(|row| (row["id"].as_i64(), row["valid_from"].to_string()));
        Ok([found, versions, rows])
    }

    fn answer(&self, state: &State) -> [Vec<Value>; 3] {
        let earlier = self.known_at.map(|time| state.known_at(time));
        let model = earlier.as_ref().unwrap_or(&state.model);
        let (rows, instant) = (model.rows(), model.instant(self.time));
        let found = rows.iter().filter(|row| row.key == self.key && (row.from..row.to).contains(&instant));
        [
            found.map(|row| model.json(row)).collect(),
            model.versions().iter().filter(|row| row.key == self.key).map(|row| model.json(row)).collect(),
            rows.iter().filter(|_| self.scans).map(|row| model.json(row)).collect(),
        ]
    }
}

impl Actor {
    pub fn read(&mut self) {
        let scans = self.rng.bool();
        let mut question = self.question(scans);
        if self.rng.u8(..3) == 0 {
            // At a commit, or just before it.
            let events = self.world().ledger().last().events.clone();
            question.known_at = self.rng.choice(&events[..]).map(|(_, known)| known.start - self.rng.i64(0..2));
        }
        if question.known_at.is_some() {
            self.world().journal().count("known-at read");
        }
        self.check(&question);
    }

    fn question(&mut self, scans: bool) -> Question {
        Question { key: self.rng.i64(0..self.setting.keys), time: at(self.rng.i64(0..INSTANTS)), scans, known_at: None }
    }

    /// `first` is the index of the earliest state that the copy may hold.
    pub fn check_copy(&mut self, copy: &Table, first: usize) {
        let question = self.question(true);
        self.check_answer(&question, Ok(question.ask(&copy.view().unwrap()).unwrap()), first);
        // The copy goes by the machine's clock, on which the simulation's grace would leave a write two seconds.
        let mut change = Alter::default();
        change.set.insert(ziplake_lake::GRACE.to_owned(), "1h".to_owned());
        copy.alter(&change).unwrap();
        // A copy of an unfinished erasure ends it by itself.
        copy.maintain(&Maintain::default()).unwrap();
        if let Some(fault) = copy.verify().unwrap().first() {
            self.world().fail(&format!("verify says of a copy: {}", fault.fault));
        }
    }

    pub fn check_read(&mut self, scans: bool) {
        let question = self.question(scans);
        self.check(&question);
    }

    fn check(&mut self, question: &Question) {
        let first = self.world().ledger().states.len() - 1;
        let what = format!("read key {} at {}, as known at {:?}", question.key, question.time, question.known_at);
        let Some(result) = self.attempt(&what, None, |actor| question.ask(&actor.table()?.view()?)) else { return };
        self.check_answer(question, result, first);
    }

    fn check_answer(&self, question: &Question, result: Result<[Vec<Value>; 3]>, first: usize) {
        let (world, ledger) = (self.world(), self.world().ledger());
        let states = &ledger.states[first..];
        let erasing: Vec<Value> = states.iter().flat_map(|state| &state.erasing).map(|&key| key.into()).collect();
        let told = match result {
            Ok(told) => told,
            Err(error) => {
                let expired =
                    |state: &State| state.stamp.is_some_and(|left| left + SNAPSHOT_AGE <= world.schedule.now());
                let is_purging = states.iter().any(|state| state.is_purging);
                // `attempt` has judged these.
                if !matches!(error.kind(), ErrorKind::Unavailable | ErrorKind::NotFound | ErrorKind::Invalid)
                    && !is_purging
                    && !states[1..].iter().any(expired)
                {
                    world.fail(&format!("a read lost a file before its time was up: {error}"));
                }
                return;
            }
        };
        let settled = |answer: [Vec<Value>; 3]| {
            let rows = |rows: Vec<Value>| rows.into_iter().filter(|row| !erasing.contains(&row["id"]));
            answer.map(|all| rows(all).map(|row| format!("\n    {row}")).collect::<String>()).join("\n    --")
        };
        let (told, due) = (settled(told), |state: &State| settled(question.answer(state)));
        if !states.iter().any(|state| due(state) == told) {
            let last = due(ledger.last());
            world.fail(&format!("a read matches no committed state\n  it gave{told}\n  the last state has{last}"));
        }
    }
}
