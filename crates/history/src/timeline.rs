//! One key's events, in order, applied to its state: steps 1 to 4 of the rule.

use std::collections::HashMap;

use arrow::array::{Array, AsArray};
use arrow::datatypes::Int32Type;

use crate::cells::{Cells, NULLS, Row};
use crate::dumps::{self, DumpRow};
use crate::event::{Events, Op, commit_of, field_id};
use crate::table_wide::Stamp;
use crate::{Cut, Fold, Instant, OnDelete, Order, Tally};

#[derive(Debug, Clone, Copy)]
pub(crate) struct State {
    pub values: Row,
    pub deleted: bool,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Version {
    pub state: State,
    pub from: Instant,
    pub to: Instant,
}

/// Folds one key after another, reusing its buffers.
pub(crate) struct Timeline<'a> {
    fold: &'a Fold<'a>,
    events: Events<'a>,
    pub cells: Cells,
    pub tally: Tally,
    /// The result for the latest key, oldest first.
    pub versions: Vec<Version>,
    tracked: Vec<usize>,
    ids: Vec<i32>,
    column_of: HashMap<i32, usize>,
    last_id: i32,
    steps: Vec<(Stamp, Op, Row)>,
    dump_rows: Vec<DumpRow>,
    /// The state after the latest event, the instant and time that it belongs to, and the pending events there.
    state: Option<State>,
    instant: Instant,
    time: i64,
    pending: u64,
}

impl<'a> Timeline<'a> {
    pub fn new(fold: &'a Fold<'a>, events: Events<'a>, cells: Cells) -> Self {
        let rules = fold.rules;
        let fields = &fold.schema.fields()[..cells.width()];
        let ids: Vec<i32> = fields.iter().map(|field| field_id(field).unwrap_or_default()).collect();
        Timeline {
            fold,
            events,
            tracked: (0..cells.width()).filter(|at| !rules.key.contains(at) && !rules.untracked.contains(at)).collect(),
            cells,
            tally: Tally::default(),
            versions: Vec::new(),
            column_of: ids.iter().copied().zip(0..).collect(),
            last_id: ids.iter().copied().max().unwrap_or_default(),
            ids,
            steps: Vec::new(),
            dump_rows: Vec::new(),
            state: None,
            instant: Instant::MIN,
            time: i64::MIN,
            pending: 0,
        }
    }

    /// Works out the key's versions from `cut` on. `seed` is the stored version that reaches the cut from before.
    pub fn run(&mut self, rows: &[Row], seed: Option<Version>, cut: Cut) {
        let (order, wide) = (self.fold.rules.order, self.fold.wide);
        let start = if cut.replay { i64::MIN } else { self.fold.rules.start_of(cut.instant) };
        self.sort(rows, start);
        self.dump_rows.clear();
        if cut.replay && wide.shrunk_since(i64::MIN) {
            dumps::resolve(wide, &self.events, rows, &mut self.dump_rows);
        }
        self.versions.clear();
        self.versions.extend(seed.map(|seed| Version { to: self.fold.rules.open_end(), ..seed }));
        self.state = seed.filter(|_| !cut.replay).map(|seed| seed.state);
        (self.instant, self.time, self.pending) = (Instant::MIN, i64::MIN, 0);

        let mut truncates = &wide.truncates[..];
        if order == Order::Time {
            truncates = &truncates[truncates.partition_point(|truncate| truncate.stamp.time < start)..];
        }
        for index in 0..=self.steps.len() {
            let step = self.steps.get(index).copied();
            let due = truncates.partition_point(|truncate| {
                step.is_none_or(|(stamp, ..)| truncate.stamp.rank(order) <= stamp.rank(order))
            });
            for truncate in truncates[..due].iter().filter(|truncate| truncate.stamp.time >= start) {
                // Further truncates do nothing to a key that is gone, unless they move time or bring a dump's row.
                if self.state.is_none() && order == Order::Time && self.dump_rows.is_empty() {
                    break;
                }
                self.advance(truncate.stamp.time, cut);
                self.delete();
                let dumped = truncate.dump.and_then(|dump| self.dump_rows.get(dump));
                if let Some(&DumpRow { row: Some(row), inherited: true }) = dumped {
                    self.upsert(row);
                }
            }
            truncates = &truncates[due..];
            if let Some((stamp, op, row)) = step {
                self.advance(stamp.time, cut);
                self.pending += u64::from(self.is_pending(stamp));
                if op == Op::Upsert { self.upsert(row) } else { self.delete() }
            }
        }
        self.reach(cut);
        self.settle();
    }

    fn is_pending(&self, stamp: Stamp) -> bool {
        commit_of(stamp.arrival) > self.fold.cursor
    }

    fn sort(&mut self, rows: &[Row], start: i64) {
        let (order, events, cells) = (self.fold.rules.order, &self.events, &self.cells);
        self.steps.clear();
        self.steps.extend(rows.iter().filter_map(|&row| {
            let stamp = Stamp::of(events, row as usize);
            let op = events.op(row as usize).filter(|op| op.has_key())?;
            (stamp.time >= start && !self.fold.wide.voids(stamp.time, stamp.arrival)).then_some((stamp, op, row))
        }));
        if self.steps.len() < 2 {
            return;
        }
        // Two files of one commit by another engine can share an arrival; the values settle that for good.
        self.steps.sort_by(|a, b| {
            (a.0.rank(order), a.0.time, a.1)
                .cmp(&(b.0.rank(order), b.0.time, b.1))
                .then_with(|| cells.compare(a.2, b.2))
        });

        let mut overtaken = false;
        for &(stamp, ..) in self.steps.iter().rev() {
            self.tally.late += u64::from(overtaken && self.is_pending(stamp));
            overtaken |= !self.is_pending(stamp);
        }
        for pair in self.steps.windows(2) {
            let (first, second) = (pair[0].0, pair[1].0);
            let disagree = first.position > second.position && second.position.is_some() || first.time > second.time;
            self.tally.disordered += u64::from(disagree && (self.is_pending(first) || self.is_pending(second)));
        }
    }

    /// Moves on to an event's time, which never steps back, and settles the instant that this leaves.
    fn advance(&mut self, time: i64, cut: Cut) {
        self.time = self.time.max(time);
        let instant = self.fold.rules.instant(self.time);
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
            if let (Some(seed), Some(state)) = (self.versions.first_mut(), self.state) {
                seed.state = state;
            }
            (self.instant, self.pending) = (cut.instant, 0);
        }
    }

    /// Compares the last state of the current instant with the open version.
    fn settle(&mut self) {
        let open_end = self.fold.rules.open_end();
        let pending = std::mem::take(&mut self.pending);
        match (self.versions.last_mut().filter(|last| last.to == open_end), self.state) {
            (Some(open), Some(state))
                if open.state.deleted == state.deleted
                    && self.cells.same(open.state.values, state.values, self.tracked.iter().copied()) =>
            {
                if !self.fold.rules.untracked.is_empty() {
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

    fn delete(&mut self) {
        match self.fold.rules.on_delete {
            OnDelete::Close => self.state = None,
            OnDelete::Flag => self.state = self.state.map(|state| State { deleted: true, ..state }),
            OnDelete::Ignore => {}
        }
    }

    fn upsert(&mut self, row: Row) {
        let lists = self.events.unchanged;
        let mut values = row;
        if lists.is_valid(row as usize)
            && let Some(all) = lists.values().as_primitive_opt::<Int32Type>()
        {
            let ends = &lists.value_offsets()[row as usize..];
            let listed = &all.values()[ends[0] as usize..ends[1] as usize];
            if listed.iter().any(|&id| id > 0 || id.saturating_neg() < self.last_id) {
                let left_out = self.left_out(listed);
                let live = self.state.filter(|state| !state.deleted).map_or(NULLS, |state| state.values);
                values = self.cells.patch(row, live, |column| left_out[column]);
            }
        }
        self.state = Some(State { values, deleted: false });
    }

    /// For each column, whether the entries of `_event_unchanged` name it.
    fn left_out(&self, listed: &[i32]) -> Vec<bool> {
        let above = listed.iter().filter(|&&id| id < 0).map(|id| id.saturating_neg()).min().unwrap_or(i32::MAX);
        let mut left_out: Vec<bool> = self.ids.iter().map(|&id| id > above).collect();
        listed.iter().filter_map(|id| self.column_of.get(id)).for_each(|&column| left_out[column] = true);
        self.fold.rules.key.iter().for_each(|&column| left_out[column] = false);
        left_out
    }
}
