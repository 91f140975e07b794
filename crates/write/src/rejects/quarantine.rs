//! Sets an input's bad records aside.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray, TimestampMicrosecondArray};
use iceberg::arrow::arrow_schema_to_schema;
use ziplake_formats::Reject;
use ziplake_history::event::UTC;
use ziplake_lake::{Change, Error, Result, Table, TableName};
use ziplake_sort::Spool;
use ziplake_table::{REJECTS_SUFFIX, Reader, property};

use super::stored::{staging, stored_schema, writer};
use crate::layout;
use crate::request::Request;

pub(crate) struct Rejects {
    held: Spool,
    /// In a replay, each record's line and reason take the place of `held`.
    reasons: Option<Vec<(u64, String)>>,
    now: i64,
    pub count: u64,
}

impl Rejects {
    pub fn new(reader: &Reader, request: &Request) -> Rejects {
        let reasons = request.replay.as_ref().map(|_| Vec::new());
        Rejects { held: Spool::new(reader.memory / 8), reasons, now: request.now, count: 0 }
    }

    pub fn push(&mut self, rejects: &[Reject]) -> Result<()> {
        self.count += rejects.len() as u64;
        if let Some(reasons) = &mut self.reasons {
            reasons.extend(rejects.iter().map(|reject| (reject.line, reject.reason.clone())));
        }
        if rejects.is_empty() || self.reasons.is_some() {
            return Ok(());
        }
        let text = |part: fn(&Reject) -> &String| {
            Arc::new(StringArray::from_iter_values(rejects.iter().map(part))) as ArrayRef
        };
        let columns = vec![
            text(|reject| &reject.file),
            Arc::new(Int64Array::from_iter_values(rejects.iter().map(|reject| reject.line as i64))),
            text(|reject| &reject.record),
            text(|reject| &reject.reason),
            Arc::new(TimestampMicrosecondArray::from_value(self.now, rejects.len()).with_timezone(UTC)),
            text(|reject| &reject.context),
        ];
        self.held.push(RecordBatch::try_new(stored_schema(), columns)?)
    }

    pub fn take_reasons(&mut self) -> Vec<(u64, String)> {
        self.reasons.as_mut().map(std::mem::take).unwrap_or_default()
    }

    /// Runs before the events commit: a crash between the two may keep a bad record twice, but never loses one.
    ///
    /// `log` is the version that they were read for, if the table existed.
    pub fn commit(self, reader: &Reader, table: &TableName, log: Option<&Table>) -> Result<()> {
        if self.count == 0 || self.reasons.is_some() {
            return Ok(());
        }
        let (lake, name) = (&reader.lake, table.with_suffix(REJECTS_SUFFIX));
        if lake.find(&name)?.is_none() {
            let schema = arrow_schema_to_schema(&stored_schema())?;
            let new = layout::new_table(&name, lake.site(&name)?, layout::default_properties(), schema, Vec::new())?;
            match lake.register(&mut [new]) {
                Ok(()) | Err(Error::Conflict(_)) => {}
                Err(error) => return Err(error),
            }
        }
        let staging = staging(lake, &lake.load(&name)?)?;
        // They may hold what is being erased. An erasure that begins after this look fences the staging, or finds them.
        if let Some(log) = log {
            let now = lake.reload(log)?;
            if [property::DROPPED_COLUMNS, property::BARRED_FILE].iter().any(|name| log.text(name) != now.text(name)) {
                return Err(Error::Conflict(format!("a key or a column of {table} was erased during the write")));
            }
        }
        let mut writer = writer(&staging)?;
        self.held.into_batches().try_for_each(|batch| writer.write(&batch?))?;
        let change = Change { add: writer.finish()?, ..Change::default() };
        staging.commit(|_| Ok(change.clone())).map(drop)
    }
}
