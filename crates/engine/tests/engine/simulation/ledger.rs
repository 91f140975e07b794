//! The model after each commit to the log or the log store: what a read may answer.

use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use iceberg::spec::Operation;
use ziplake_engine::Time;
use ziplake_lake::catalog::log_store::rows_to_delete;
use ziplake_lake::{FENCE, Lake};
use ziplake_table::{LOG_SUFFIX, property};

use super::world::Swap;
use crate::model::{Event, Model};

/// What an operation is to do to the model, at the moment at which its commit reaches the catalog.
pub enum Effect {
    Append {
        events: Vec<Event>,
        replacing: Option<Range<Time>>,
    },
    /// Of the key's events, all that were there when the erasure began must go. Later ones may.
    Erase {
        key: i64,
        /// How many events had been entered by then.
        began_at: usize,
    },
    /// The rules of this model.
    Rebuild(Model),
}

pub struct Intent {
    effect: Effect,
    committed: AtomicBool,
}

impl Intent {
    pub fn new(effect: Effect) -> Intent {
        Intent { effect, committed: AtomicBool::new(false) }
    }

    pub fn is_committed(&self) -> bool {
        self.committed.load(Relaxed)
    }
}

#[derive(Clone)]
pub struct State {
    pub model: Model,
    /// An erasure takes several commits, and promises nothing about its key until it has ended well.
    pub erasing: Vec<i64>,
    /// The time of the snapshot that this state came with, on either table.
    pub stamp: Option<i64>,
}

pub struct Ledger {
    pub states: Vec<State>,
    /// In the order of their arrivals.
    events: Vec<Entered>,
    /// How many there have been.
    pub entered: usize,
}

struct Entered {
    event: Event,
    /// How many were entered before it.
    number: usize,
    place: Place,
}

#[derive(Clone, Copy)]
enum Place {
    /// With the sequence number of its commit.
    Log(i64),
    /// With the arrival of its row.
    LogStore(i64),
}

impl Ledger {
    pub fn new(model: Model) -> Ledger {
        Ledger { states: vec![State { model, erasing: Vec::new(), stamp: None }], events: Vec::new(), entered: 0 }
    }

    pub fn last(&self) -> &State {
        self.states.last().unwrap()
    }

    /// Adds a state that is like the last, for the caller to change.
    pub fn advance(&mut self) -> &mut State {
        self.states.push(State { stamp: None, ..self.last().clone() });
        self.states.last_mut().unwrap()
    }

    pub fn enter(&mut self, auditor: &Lake, Swap { base, next, intent, .. }: &Swap) -> Result<(), String> {
        let snapshot = next.metadata.current_snapshot().filter(|_| next.sequence() > base.sequence());
        self.advance().stamp = snapshot.map(|snapshot| snapshot.timestamp_ms() * 1000);
        if !next.name.table().ends_with(LOG_SUFFIX) {
            return Ok(());
        }
        if let Some(flushed) = rows_to_delete(base, next) {
            let is_flushed = |entered: &&mut Entered| matches!(entered.place, Place::LogStore(row) if row <= flushed);
            self.events.iter_mut().filter(is_flushed).for_each(|entered| entered.place = Place::Log(next.sequence()));
            return Ok(());
        }
        let Some(intent) = intent else { return Ok(()) };
        let changes = |property| base.text(property) != next.text(property);
        let mut model = self.last().model.clone();
        match &intent.effect {
            Effect::Append { events, replacing }
                if snapshot.is_some_and(|snapshot| snapshot.summary().operation == Operation::Append) =>
            {
                self.events.retain(|old| !replacing.as_ref().is_some_and(|window| window.contains(&old.event.time)));
                self.add(intent, events, Place::Log(next.sequence()))?;
            }
            Effect::Erase { key, began_at } if changes(FENCE) => {
                let [before, after] = [base, next].map(|table| auditor.files(table).map_err(|error| error.to_string()));
                let (before, after) = (before?, after?);
                let staying = after.by_path();
                let rewritten = before.data.iter().filter(|file| !staying.contains_key(file.data.path()));
                let reach = rewritten.map(|file| file.sequence()).max();
                let is_reached = |old: &Entered| matches!(old.place, Place::Log(commit) if Some(commit) <= reach);
                self.events.retain(|old| old.event.key() != Some(*key) || old.number >= *began_at && !is_reached(old));
            }
            Effect::Rebuild(rules) if changes(property::GENERATION) => model = rules.clone(),
            _ => return Ok(()),
        }
        self.conclude(intent, model);
        Ok(())
    }

    pub fn enter_stored(&mut self, arrival: i64, intent: &Intent) -> Result<(), String> {
        let Effect::Append { events, replacing: None } = &intent.effect else { unreachable!("only pushes are stored") };
        let model = self.advance().model.clone();
        self.add(intent, events, Place::LogStore(arrival))?;
        self.conclude(intent, model);
        Ok(())
    }

    fn add(&mut self, intent: &Intent, events: &[Event], place: Place) -> Result<(), String> {
        if intent.is_committed() {
            return Err("one input was taken twice".to_owned());
        }
        let numbered = events.iter().cloned().zip(self.entered..);
        self.events.extend(numbered.map(|(event, number)| Entered { event, number, place }));
        self.entered += events.len();
        Ok(())
    }

    /// Makes the last state `model`, with the events as they are now.
    fn conclude(&mut self, intent: &Intent, mut model: Model) {
        intent.committed.store(true, Relaxed);
        model.events = self.events.iter().map(|entered| entered.event.clone()).collect();
        self.states.last_mut().unwrap().model = model;
    }
}
