//! The model after each commit to the log or the log store: what a read may answer.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use arrow::ipc::reader::StreamReader;
use iceberg::spec::Operation;
use ziplake_engine::Time;
use ziplake_history::event::Events;
use ziplake_lake::catalog::log_store::{Row, rows_to_delete};
use ziplake_lake::{FENCE, Lake, Table};
use ziplake_table::{Erasure, LOG_SUFFIX, property};

use super::world::Swap;
use crate::model::{Change, Event, Model};

/// What an operation is to do to the model, at the moment at which its commit reaches the catalog.
pub enum Effect {
    Append {
        events: Vec<Event>,
        replacing: Option<Range<Time>>,
    },
    /// The keys that it bars. Any actor may end an erasure, so the rest goes by the notes in the log.
    Bar(Vec<i64>),
    /// The rules of this model.
    Rebuild(Model),
}

/// The column that operators drop.
pub const DROPPED: &str = "visits";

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
    /// Also those that a replaced window has voided, each with the span of commit times in which it counts.
    pub events: Arc<[(Event, Range<i64>)]>,
    /// An erasure takes several commits, and promises nothing about its keys until it has ended.
    pub erasing: Vec<i64>,
    /// Whether keys or columns are being erased, which removes old files at once.
    pub is_purging: bool,
    /// The time of the snapshot that this state came with, on either table.
    pub stamp: Option<i64>,
}

impl State {
    pub fn known_at(&self, time: i64) -> Model {
        let known = self.events.iter().filter(|(_, known)| known.contains(&time));
        Model { events: known.map(|(event, _)| event.clone()).collect(), ..self.model.clone() }
    }
}

/// Later than every commit.
const NOW: i64 = i64::MAX - 1;

pub struct Ledger {
    pub states: Vec<State>,
    /// In the order of their arrivals.
    events: Vec<Entered>,
    /// How many there have been.
    entered: usize,
    barred: Vec<i64>,
    /// Every erasure of keys that has begun, in that order.
    erasures: Vec<Begun>,
}

/// Of its keys' events, all that were there when it began must go. Later ones may.
struct Begun {
    id: String,
    /// The actor, and which of its operations.
    by: (usize, usize),
    keys: Vec<i64>,
    /// How many events had been entered by then.
    entered: usize,
}

struct Entered {
    event: Event,
    /// How many were entered before it.
    number: usize,
    place: Place,
    /// From its commit, until that of the window that voids it.
    known: Range<i64>,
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
        let states = vec![State { model, events: Arc::new([]), erasing: Vec::new(), is_purging: false, stamp: None }];
        Ledger { states, events: Vec::new(), entered: 0, barred: Vec::new(), erasures: Vec::new() }
    }

    pub fn last(&self) -> &State {
        self.states.last().unwrap()
    }

    /// Adds a state that is like the last, for the caller to change.
    fn advance(&mut self) -> &mut State {
        self.states.push(State { stamp: None, ..self.last().clone() });
        self.states.last_mut().unwrap()
    }

    pub fn enter(&mut self, auditor: &Lake, swap: &Swap) -> Result<(), String> {
        let Swap { actor, operation, base, next, intent, .. } = swap;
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
        let changes = |property| base.text(property) != next.text(property);
        let has_begun_erasure = self.enter_notes(auditor, (*actor, *operation), next);
        let mut model = self.last().model.clone();
        if changes(property::DROPPED_COLUMNS) {
            model.columns.retain(|&column| column != DROPPED);
            self.conclude(model);
            return Ok(());
        }
        let erasure = self.erasures.iter().rposition(|erasure| erasure.by == (*actor, *operation));
        if let Some(erasure) = erasure.filter(|_| changes(FENCE)) {
            self.erase(auditor, erasure, swap).map_err(|error| error.to_string())?;
            self.conclude(model);
            return Ok(());
        }
        let Some(intent) = intent else { return Ok(()) };
        match &intent.effect {
            Effect::Append { events, replacing }
                if snapshot.is_some_and(|snapshot| snapshot.summary().operation == Operation::Append) =>
            {
                let committed = self.last().stamp.unwrap();
                let is_voided =
                    |old: &&mut Entered| replacing.as_ref().is_some_and(|window| window.contains(&old.event.time));
                self.events.iter_mut().filter(is_voided).for_each(|old| old.known.end = old.known.end.min(committed));
                self.add(intent, events, Place::Log(next.sequence()), committed)?;
            }
            Effect::Bar(keys) if has_begun_erasure => self.barred.extend(keys),
            Effect::Rebuild(rules) if changes(property::GENERATION) => {
                model = Model { columns: model.columns, ..rules.clone() }
            }
            _ => return Ok(()),
        }
        intent.committed.store(true, Relaxed);
        self.conclude(model);
        Ok(())
    }

    /// Follows the log's notes of erasures. True if one of keys has just begun.
    fn enter_notes(&mut self, auditor: &Lake, by: (usize, usize), log: &Table) -> bool {
        let notes: BTreeMap<_, _> = Erasure::unfinished(log).into_iter().map(|note| (note.id.clone(), note)).collect();
        let new = notes.values().find(|note| note.is_of_keys && self.erasures.iter().all(|old| old.id != note.id));
        if let Some(note) = new {
            let json = auditor.store.read(&log.path(&note.keys_file())).expect("an erasure's keys are stored first");
            let keys: Vec<[String; 1]> = serde_json::from_slice(&json).unwrap();
            let keys = keys.iter().map(|[key]| key.parse().unwrap()).collect();
            self.erasures.push(Begun { id: note.id.clone(), by, keys, entered: self.entered });
        }
        let unfinished = self.erasures.iter().filter(|erasure| notes.contains_key(&erasure.id));
        let state = self.states.last_mut().unwrap();
        state.erasing = unfinished.flat_map(|erasure| erasure.keys.clone()).collect();
        state.is_purging = !notes.is_empty();
        new.is_some()
    }

    /// The commit that rewrites the log for the erasure of this index.
    fn erase(&mut self, auditor: &Lake, erasure: usize, Swap { base, next, .. }: &Swap) -> ziplake_lake::Result<()> {
        let erasure = &self.erasures[erasure];
        let (before, after) = (auditor.files(base)?, auditor.files(next)?);
        let staying = after.by_path();
        let rewritten = before.data.iter().filter(|file| !staying.contains_key(file.data.path()));
        let reach = rewritten.map(|file| file.sequence()).max();
        let is_reached = |old: &Entered| matches!(old.place, Place::Log(commit) if Some(commit) <= reach);
        self.events.retain(|old| {
            !old.event.key().is_some_and(|key| erasure.keys.contains(&key))
                || old.number >= erasure.entered && !is_reached(old)
        });
        Ok(())
    }

    pub fn enter_stored(&mut self, row: &Row, intent: &Intent) -> Result<(), String> {
        let Effect::Append { events, replacing: None } = &intent.effect else { unreachable!("only pushes are stored") };
        let model = self.advance().model.clone();
        let content = zstd::decode_all(&row.content[..]).unwrap();
        let stored = StreamReader::try_new(&content[..], None).unwrap().next().unwrap().unwrap();
        let committed = Events::of(&stored).unwrap().committed.value(0);
        self.add(intent, events, Place::LogStore(row.arrival), committed)?;
        intent.committed.store(true, Relaxed);
        self.conclude(model);
        Ok(())
    }

    fn add(&mut self, intent: &Intent, events: &[Event], place: Place, committed: i64) -> Result<(), String> {
        if intent.is_committed() {
            return Err("one input was taken twice".to_owned());
        }
        let is_let_in = |event: &&Event| !event.key().is_some_and(|key| self.barred.contains(&key));
        let numbered = events.iter().filter(is_let_in).cloned().zip(self.entered..);
        self.events.extend(numbered.map(|(event, number)| Entered {
            event,
            number,
            place,
            known: committed..i64::MAX,
        }));
        self.entered += events.len();
        Ok(())
    }

    /// Makes the last state `model`, with the events as they are now.
    fn conclude(&mut self, model: Model) {
        let mut events: Vec<_> =
            self.events.iter().map(|entered| (entered.event.clone(), entered.known.clone())).collect();
        for (event, _) in &mut events {
            if let Change::Upsert(_, values) = &mut event.change {
                values.retain(|column, _| model.columns.contains(&column.as_str()));
            }
        }
        let state = self.states.last_mut().unwrap();
        (state.model, state.events) = (model, events.into());
        state.model = state.known_at(NOW);
    }
}
