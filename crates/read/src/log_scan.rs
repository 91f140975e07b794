//! Scans the log: some columns of its events, less those that a condition rules out.

use std::sync::Arc;

use arrow::array::{RecordBatch, new_null_array};
use arrow::datatypes::FieldRef;
use itertools::Itertools;
use ziplake_history::event::{ARRIVAL_ID, COMMITTED_ID, field_id};
use ziplake_lake::Result;
use ziplake_lake::file::Role;
use ziplake_table::{Later, Side, View};

use crate::committed::commit_span;
use crate::filter::{Condition, Filter};
use crate::later::known_events;
use crate::log::valid_events;

/// These `columns` of the events in one of the log's files. Some that do not meet `condition` may be among them.
pub fn scan_log_file(
    view: View,
    index: u32,
    condition: &Condition,
    columns: &[usize],
) -> Result<impl Iterator<Item = Result<RecordBatch>> + Send + use<>> {
    let (zipper, file) = (view.zipper(), &view.files(Side::Log)[index as usize]);
    // A file's bounds are those of its stored values, but only a compaction of ours stores all as they are read.
    let is_filled_in = |field: &FieldRef| match file.role {
        Role::Foreign => true,
        Role::Append => field_id(field).is_some_and(|id| id == ARRIVAL_ID || id == COMMITTED_ID),
        _ => false,
    };
    let (first, last) = commit_span(&view, file);
    let is_in_time = first == i64::MIN || condition.may_hold_between(COMMITTED_ID, first, last);
    let condition = if is_in_time { condition.without(&is_filled_in) } else { Condition::never() };
    let rows = match view.later(file) {
        Later::All => Vec::new(),
        _ => match Filter::pruning(condition).rows(&view.reader, file.entry())? {
            Some(left) if left.is_empty() => Vec::new(),
            left => view.live_rows(file, left.as_ref())?,
        },
    };

    // What makes an event valid is read with what is asked for. The other columns stay null.
    let is_read = |column: &usize| {
        *column >= zipper.source.len() || zipper.rules.key.contains(column) || columns.contains(column)
    };
    let read = (0..zipper.events.fields().len()).filter(is_read).collect_vec();
    let schema = Arc::new(zipper.events.project(&read)?);
    let batches = (!rows.is_empty()).then(|| view.reader.read(file.entry(), &schema, &rows)).transpose()?;
    let (mut rows, columns) = (rows.into_iter().flatten(), columns.to_vec());
    Ok(batches.into_iter().flatten().map(move |batch| {
        view.reader.cancel.check()?;
        let (batch, schema) = (batch?, &view.zipper().events);
        let column = |(column, field): (usize, &FieldRef)| match read.binary_search(&column) {
            Ok(place) => batch.column(place).clone(),
            Err(_) => new_null_array(field.data_type(), batch.num_rows()),
        };
        let whole = RecordBatch::try_new(schema.clone(), schema.fields().iter().enumerate().map(column).collect())?;
        let rows = rows.by_ref().take(batch.num_rows()).collect_vec();
        let events = valid_events(&view, &view.files(Side::Log)[index as usize], &whole, &rows)?;
        Ok(known_events(&view, &events)?.project(&columns)?)
    }))
}
