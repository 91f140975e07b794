//! One key's events and the table's truncates, as the steps that the fold takes: step 1 of the rule.

use arrow::array::Array;

use crate::cells::{Cells, Row};
use crate::event::{Events, Op};
use crate::order::{Logged, arrange};
use crate::stamp::Stamp;
use crate::table_wide::Truncate;
use crate::{Ambiguity, Order, Rules, TableWide, Tally};

#[derive(Debug, Clone, Copy)]
pub(crate) struct Step {
    pub stamp: Stamp,
    /// When it takes effect, which for a connector's event need not be the time of its stamp.
    pub time: i64,
    pub op: Op,
    /// Its row among the events; for a truncate, its index among the table's.
    pub row: Row,
}

impl Step {
    pub fn of_truncate(index: usize, truncate: &Truncate) -> Step {
        Step { stamp: truncate.stamp, time: truncate.stamp.time, op: Op::Truncate, row: index as Row }
    }

    pub fn rank(&self, order: Order) -> (i64, Option<i128>, i64) {
        Stamp { time: self.time, ..self.stamp }.rank(order)
    }
}

/// Sorts one key after another, reusing its buffers.
pub(crate) struct Sequence<'a> {
    rules: &'a Rules,
    table_wide: &'a TableWide,
    events: Events<'a>,
    /// The events with lower arrivals were zipped before, and are not counted.
    pending_from: i64,
    /// Whether any of the events or truncates is a connector's.
    has_connectors: bool,
    steps: Vec<Step>,
    /// Whether `steps` follows the source's log, and so holds the connectors' truncates too. Otherwise those go by
    /// their times, as the others do.
    is_arranged: bool,
    /// How far [`Sequence::next`] has come, in the steps and in the table's truncates.
    next_step: usize,
    next_truncate: usize,
    start: i64,
    pub tally: Tally,
    /// Of the latest key.
    pub ambiguities: Vec<Ambiguity>,
}

impl<'a> Sequence<'a> {
    pub fn new(rules: &'a Rules, table_wide: &'a TableWide, events: Events<'a>, pending_from: i64) -> Self {
        Sequence {
            rules,
            table_wide,
            events,
            pending_from,
            has_connectors: events.kinds.null_count() < events.kinds.len() || !table_wide.logged.is_empty(),
            steps: Vec::new(),
            is_arranged: false,
            next_step: 0,
            next_truncate: 0,
            start: i64::MIN,
            tally: Tally::default(),
            ambiguities: Vec::new(),
        }
    }

    pub fn is_pending(&self, stamp: Stamp) -> bool {
        stamp.arrival >= self.pending_from
    }

    /// Starts on the key whose events are `rows`, leaving out what is stamped before `start`.
    pub fn begin(&mut self, rows: &[Row], start: i64, cells: &Cells) {
        let (order, events) = (self.rules.order, &self.events);
        self.steps.clear();
        self.steps.extend(rows.iter().filter_map(|&row| {
            let stamp = Stamp::of(events, row as usize);
            let op = events.op(row as usize).filter(|op| op.has_key())?;
            let stands = stamp.time >= start && !self.table_wide.voids(stamp.time, stamp.arrival);
            stands.then_some(Step { stamp, time: stamp.time, op, row })
        }));
        self.ambiguities.clear();
        (self.is_arranged, self.next_step, self.start) = (false, 0, start);
        self.next_truncate = match order {
            Order::Time => self.table_wide.truncates.partition_point(|truncate| truncate.stamp.time < start),
            Order::Position => 0,
        };
        if self.steps.len() < 2 && self.table_wide.logged.is_empty() {
            return;
        }
        // Two files of one commit by another engine can share an arrival; the values settle that for good.
        self.steps.sort_by(|a, b| {
            (a.rank(order), a.time, a.op).cmp(&(b.rank(order), b.time, b.op)).then_with(|| cells.compare(a.row, b.row))
        });
        if order == Order::Time && self.has_connectors && !self.is_plainly_in_order() {
            self.follow_the_log(rows, cells);
        }
        self.count();
    }

    /// The key's next step. With `is_gone`, truncates can do nothing to it, and those that are due are passed over.
    #[inline]
    pub fn next(&mut self, is_gone: bool) -> Option<Step> {
        let (order, step) = (self.rules.order, self.steps.get(self.next_step).copied());
        let is_due = |truncate: &Truncate| step.is_none_or(|step| truncate.stamp.rank(order) <= step.rank(order));
        while let Some(truncate) = self.table_wide.truncates.get(self.next_truncate).filter(|truncate| is_due(truncate))
        {
            let index = self.next_truncate;
            // Under position order even such a truncate moves the time on.
            if is_gone && order == Order::Time {
                self.next_truncate += self.table_wide.truncates[index..].partition_point(is_due);
                break;
            }
            self.next_truncate += 1;
            let is_among_the_steps = self.is_arranged && truncate.kind.is_some();
            if truncate.stamp.time >= self.start && !is_among_the_steps {
                return Some(Step::of_truncate(index, truncate));
            }
        }
        self.next_step += 1;
        step
    }

    /// None for a plain row.
    fn logged(&self, step: &Step) -> Option<Logged> {
        let row = step.row as usize;
        match step.op {
            Op::Truncate => self.table_wide.truncates[row].logged(),
            _ => Logged::of(&self.events, row),
        }
    }

    /// Whether times, positions and arrivals all agree on the connectors' events, as they do for most keys.
    fn is_plainly_in_order(&self) -> bool {
        let own = || self.steps.iter().filter_map(|step| self.logged(step));
        own().is_sorted_by(Logged::plainly_precedes)
            && self.table_wide.logged_in_order
            && own().all(|event| self.table_wide.is_plainly_among_truncates(&event))
    }

    /// Arranges the connectors' events, and merges them with the plain rows by the times at which they take effect.
    fn follow_the_log(&mut self, rows: &[Row], cells: &Cells) {
        let truncates = self.table_wide.truncates.iter().enumerate().skip(self.next_truncate);
        let truncates = truncates.map(|(index, truncate)| Step::of_truncate(index, truncate));
        let mut logged: Vec<(Step, Logged)> =
            self.steps.iter().copied().chain(truncates).filter_map(|step| Some((step, self.logged(&step)?))).collect();
        logged.sort_by_key(|(step, _)| step.stamp.arrival);
        let (steps, logged): (Vec<Step>, Vec<Logged>) = logged.into_iter().unzip();

        let is_plain = |row: Row| self.events.kind(row as usize).is_none();
        let plain_rows = rows.iter().filter(|&&row| is_plain(row)).map(|&row| Stamp::of(&self.events, row as usize));
        let first_plain =
            plain_rows.filter(|stamp| !self.table_wide.voids(stamp.time, stamp.arrival)).map(|stamp| stamp.arrival);
        let is_same = |a: usize, b: usize| match (steps[a], steps[b]) {
            (a, b) if a.op != b.op => false,
            (a, b) if a.op == Op::Truncate => {
                self.table_wide.truncates[a.row as usize].shard == self.table_wide.truncates[b.row as usize].shard
            }
            (a, b) => cells.same(a.row, b.row, 0..cells.width()),
        };
        let arranged = arrange(&logged, self.rules.skew.0, first_plain.min(), is_same);

        let mut plain = std::mem::take(&mut self.steps).into_iter().filter(|step| is_plain(step.row)).peekable();
        let (mut merged, mut has_begun) = (Vec::with_capacity(rows.len()), false);
        for placed in arranged {
            let step = Step { time: placed.time, ..steps[placed.event] };
            merged.extend(std::iter::from_fn(|| plain.next_if(|row| row.rank(Order::Time) < step.rank(Order::Time))));
            merged.push(step);
            // A truncate is one event, and not one for each key.
            if step.op.has_key() && step.stamp.arrival >= self.pending_from {
                self.tally.reordered += u64::from(placed.reordered);
                // Only what follows an event of the key itself can have changed its history.
                self.ambiguities
                    .extend(placed.ambiguity.filter(|&ambiguity| has_begun || ambiguity == Ambiguity::LateSnapshot));
            }
            has_begun |= step.op.has_key();
        }
        merged.extend(plain);
        (self.steps, self.is_arranged) = (merged, true);
    }

    fn count(&mut self) {
        let (mut overtaken, mut next, mut tally) = (false, None::<&Step>, Tally::default());
        for step in self.steps.iter().rev().filter(|step| step.op.has_key()) {
            let is_pending = self.is_pending(step.stamp);
            tally.late += u64::from(overtaken && is_pending);
            overtaken |= !is_pending;
            if let Some(next) = next.replace(step) {
                let (first, second) = (step.stamp, next.stamp);
                let disagree =
                    first.position > second.position && second.position.is_some() || first.time > second.time;
                // A connector's events follow its log, and count as reordered instead.
                let follow_the_log = || self.is_arranged && self.logged(step).or(self.logged(next)).is_some();
                tally.disordered += u64::from(disagree && !follow_the_log() && (is_pending || self.is_pending(second)));
            }
        }
        self.tally += tally;
    }
}
