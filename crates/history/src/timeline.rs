//! One key's states, as versions: steps 3 and 4 of the rule.

use arrow::datatypes::SchemaRef;

use crate::cells::{Cells, Row};
use crate::event::Events;
use crate::sequence::Sequence;
use crate::state::{KeyState, State};
use crate::{Cut, Instant, Rules, TableWide, Tally};

#[derive(Debug, Clone, Copy)]
pub(crate) struct Version {
    pub state: State,
    pub from: Instant,
    pub to: Instant,
}

/// Folds one key after another, reusing its buffers.
pub(crate) struct Timeline<'a> {
    rules: &'a Rules,
    pub sequence: Sequence<'a>,
    pub key: KeyState<'a>,
    pub tally: Tally,
    /// The result for the latest key, oldest first.
    pub versions: Vec<Version>,
    tracked: Vec<usize>,
    /// The instant and time of the latest step, and the pending events there.
    instant: Instant,
    time: i64,
    pending: u64,
}

impl<'a> Timeline<'a> {
    pub fn new(
        rules: &'a Rules,
        table_wide: &'a TableWide,
        pending_from: i64,
        schema: &SchemaRef,
        events: Events<'a>,
        cells: Cells,
    ) -> Self {
        Timeline {
            rules,
            tracked: (0..cells.width()).filter(|at| !rules.key.contains(at) && !rules.untracked.contains(at)).collect(),
            sequence: Sequence::new(rules, table_wide, events, pending_from),
            key: KeyState::new(rules, table_wide, events, schema.fields(), cells),
            tally: Tally::default(),
            versions: Vec::new(),
            instant: Instant::MIN,
            time: i64::MIN,
            pending: 0,
        }
    }

    /// Works out the key's versions from `cut` on. `seed` is the stored version that reaches the cut from before.
    pub fn run(&mut self, rows: &[Row], seed: Option<Version>, cut: Cut) {
        let start = if cut.replay { i64::MIN } else { self.rules.start_of(cut.instant) };
        self.sequence.begin(rows, start, &self.key.cells);
        if cut.replay {
            self.key.restart(rows);
        } else {
            self.key.resume(seed.map(|seed| seed.state));
        }
        self.versions.clear();
        self.versions.extend(seed.map(|seed| Version { to: self.rules.open_end(), ..seed }));
        (self.instant, self.time, self.pending) = (Instant::MIN, i64::MIN, 0);

        while let Some(step) = self.sequence.next(self.key.is_gone()) {
            self.advance(step.time, cut);
            let ambiguity = self.key.apply(&step);
            if self.sequence.is_pending(step.stamp) {
                self.pending += u64::from(step.op.has_key());
                self.sequence.ambiguities.extend(ambiguity);
            }
        }
        self.reach(cut);
        self.settle();
    }

    /// Moves on to an event's time, which never steps back, and settles the instant that this leaves.
    fn advance(&mut self, time: i64, cut: Cut) {
        self.time = self.time.max(time);
        let instant = self.rules.instant(self.time);
        if instant >= cut.instant {
            self.reach(cut);
            if instant > self.instant {
                self.settle();
                self.instant = instant;
            }
        }
    }

    /// Ends the replay of what lies before the cut: the seed takes the state that it had there.
    fn reach(&mut self, cut: Cut) {
        if self.instant < cut.instant {
            if let (Some(seed), Some(state)) = (self.versions.first_mut(), self.key.state) {
                seed.state = state;
            }
            (self.instant, self.pending) = (cut.instant, 0);
        }
    }

    /// Compares the last state of the current instant with the open version.
    fn settle(&mut self) {
        let open_end = self.rules.open_end();
        let pending = std::mem::take(&mut self.pending);
        match (self.versions.last_mut().filter(|last| last.to == open_end), self.key.state) {
            (Some(open), Some(state))
                if open.state.deleted == state.deleted
                    && self.key.cells.same(open.state.values, state.values, self.tracked.iter().copied()) =>
            {
                if !self.rules.untracked.is_empty() {
                    open.state = state;
                }
                self.tally.unchanged += pending;
            }
            (None, None) => self.tally.unchanged += pending,
            (open, state) => {
                if let Some(open) = open {
                    open.to = self.instant;
                }
                self.versions.extend(state.map(|state| Version { state, from: self.instant, to: open_end }));
            }
        }
    }
}
