//! Events grouped into transactions: which changes commit, when, and where one ends.

use std::collections::{BTreeSet, HashMap, VecDeque};

use super::boundary::Boundary;
use super::cursor::Parsed;
use super::item::Item;
use crate::mysql::position::{Mark, Position, Transaction};
use crate::mysql::statement::Effect;

#[derive(Default)]
enum State {
    #[default]
    Between,
    /// The transaction is the next statement, unless that is `BEGIN`.
    Announced,
    Open,
    /// The first phase of an XA transaction, whose changes count only when its commit is logged.
    Preparing {
        xid: String,
        items: Vec<Item>,
    },
}

pub(super) struct Transactions {
    /// The latest one.
    pub current: Transaction,
    pub ready: VecDeque<Item>,
    /// Where the latest one started, or the end of the last if none is under way.
    pub boundary: Boundary,
    /// Whether the latest one is yet to be counted in the boundary's GTIDs.
    is_uncounted: bool,
    state: State,
    touched: BTreeSet<String>,
    /// By their XA ids, with their starts.
    prepared: HashMap<String, (Position, Vec<Item>)>,
}

impl Transactions {
    pub fn new(boundary: Boundary) -> Transactions {
        Transactions {
            current: Transaction::default(),
            ready: VecDeque::from([Item::Boundary]),
            boundary,
            is_uncounted: false,
            state: State::Between,
            touched: BTreeSet::new(),
            prepared: HashMap::new(),
        }
    }

    pub fn is_between(&self) -> bool {
        matches!(self.state, State::Between)
    }

    /// From where a new reader would see all that is yet to commit.
    pub fn resume(&self) -> &Position {
        let starts = self.prepared.values().map(|(start, _)| start);
        starts.min_by_key(|start| start.place()).unwrap_or(self.boundary.reachable())
    }

    pub fn announce(&mut self, transaction: Transaction) -> Parsed<()> {
        if !self.is_between() {
            return Err("a transaction starts within another".to_owned());
        }
        (self.current, self.state, self.is_uncounted) = (transaction, State::Announced, true);
        Ok(())
    }

    pub fn open(&mut self) {
        self.state = State::Open;
    }

    pub fn open_xa(&mut self) {
        self.state = State::Preparing { xid: String::new(), items: Vec::new() };
    }

    pub fn push(&mut self, item: Item) {
        if let Item::Rows(rows) = &item
            && !self.touched.contains(&rows.shape().table)
        {
            self.touched.insert(rows.shape().table.clone());
        }
        match &mut self.state {
            State::Preparing { items, .. } => items.push(item),
            _ => self.ready.push_back(item),
        }
    }

    /// Some of the rows so far did not commit. This is rare: it takes a table without transactions, or a crash.
    fn disown(&mut self) {
        for table in std::mem::take(&mut self.touched) {
            self.push(Item::Effect(Some(table), Effect::Changed));
        }
    }

    /// Takes one of the statements that the server writes around changes. False for any other.
    pub fn control(&mut self, statement: &str) -> bool {
        if statement == "BEGIN" {
            self.open();
        } else if statement == "COMMIT" {
            self.commit();
        } else if statement == "ROLLBACK" {
            self.abandon();
        } else if statement.starts_with("ROLLBACK TO") {
            self.disown();
        } else if statement.starts_with("XA START") {
            self.open_xa();
        } else if let (Some(ended), State::Preparing { xid, .. }) = (statement.strip_prefix("XA END "), &mut self.state)
        {
            ended.clone_into(xid);
        } else if let Some(xid) = statement.strip_prefix("XA COMMIT ") {
            // One that was prepared before we began to read may have changed any table.
            let unknown = || vec![Item::Effect(None, Effect::Changed)];
            self.ready.extend(self.prepared.remove(xid).map_or_else(unknown, |(_, items)| items));
            self.commit();
        } else if let Some(xid) = statement.strip_prefix("XA ROLLBACK ") {
            self.prepared.remove(xid);
            self.commit();
        } else {
            return false;
        }
        true
    }

    pub fn end_statement(&mut self) {
        if matches!(self.state, State::Announced) {
            self.commit();
        }
    }

    pub fn prepare(&mut self) {
        if let State::Preparing { xid, items } = std::mem::take(&mut self.state) {
            self.prepared.insert(xid, (self.boundary.reachable().clone(), items));
        }
    }

    pub fn commit(&mut self) {
        if let State::Preparing { items, .. } = std::mem::take(&mut self.state) {
            self.ready.extend(items);
        }
    }

    /// A crash can leave half a transaction at the end of a file. The server gives its GTID to another.
    pub fn end_file(&mut self) {
        self.abandon();
        self.is_uncounted = false;
    }

    fn abandon(&mut self) {
        self.disown();
        self.state = State::Between;
    }

    /// Ends an event, which left the binlog at `mark`.
    pub fn settle(&mut self, mark: &Mark) {
        if self.is_between() {
            self.boundary.move_to(mark);
            if std::mem::take(&mut self.is_uncounted) {
                self.boundary.pass_transaction(self.current.gtid.clone());
            }
            self.touched.clear();
            self.ready.push_back(Item::Boundary);
        }
    }
}
