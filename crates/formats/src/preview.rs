//! Looks at a message without taking it.

use ziplake_history::event::Op;

use crate::change::{Change, Changes, Consumer};
use crate::error::Fault;
use crate::options::Options;
use crate::value::Dialect;

/// What a message holds, in short.
#[derive(Default)]
pub(crate) struct Preview {
    /// The op, time and position of its last change.
    pub last: Option<(Op, Option<i64>, Option<i128>)>,
    /// The tables whose key it names the columns of; None for one without a name.
    pub naming_key: Vec<Option<String>>,
    pub tables: Vec<String>,
    pub heartbeat: Option<i64>,
    pub is_bad: bool,
}

impl Consumer for Preview {
    fn begin(&mut self, _line: u64) {}

    fn take(&mut self, table: Option<&str>, change: &Change, _dialect: &Dialect) -> Result<(), Fault> {
        self.last = Some((change.op, change.time, change.position));
        if !change.key.is_empty() && self.naming_key.last().is_none_or(|last| last.as_deref() != table) {
            self.naming_key.push(table.map(str::to_owned));
        }
        Ok(())
    }

    fn undo(&mut self) {}
}

impl Preview {
    pub fn of(options: &Options, dialect: Dialect, read: impl FnOnce(&mut Changes) -> Result<(), Fault>) -> Preview {
        let mut preview = Preview::default();
        let mut changes = Changes::new(options, dialect, &mut preview);
        let is_bad = read(&mut changes).is_err();
        let (tables, heartbeat) = (changes.selected.tables, changes.heartbeat);
        Preview { tables, heartbeat, is_bad, ..preview }
    }
}
