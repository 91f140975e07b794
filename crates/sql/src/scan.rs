//! Scans that take their condition as SQL: of a table, of its log, and of its rejects.

use std::ops::ControlFlow;

use arrow::array::RecordBatch;
use arrow::compute::filter_record_batch;
use arrow::datatypes::Schema;
use itertools::Itertools;
use ziplake_engine::{Engine, Error, Result, Sink, Time, View};
use ziplake_read::filter::Condition;
use ziplake_read::{Filter, scan_log_file};
use ziplake_table::Side;

use crate::condition::{filter, parse_condition};

/// Which rows and columns a scan gives. By default, the open versions.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Scan {
    /// The versions that were valid at this time.
    pub at: Option<Time>,
    /// Every row as stored, whatever `at` says.
    pub all: bool,
    /// A SQL condition, such as `tier = 'gold' AND age > 30`.
    pub filter: Option<String>,
    /// Only these columns.
    pub select: Option<Vec<String>>,
    /// One snapshot of the history, without the log's tail.
    pub snapshot: Option<i64>,
}

/// Gives `sink` the rows, in no particular order.
pub fn scan(view: &View, scan: &Scan, sink: &mut dyn Sink) -> Result<()> {
    let mut compiled = ziplake_engine::Scan::default();
    (compiled.at, compiled.all, compiled.snapshot) = (scan.at, scan.all, scan.snapshot);
    compiled.select.clone_from(&scan.select);
    compiled.filter = scan.filter.as_ref().map(|sql| filter(view, sql)).transpose()?;
    view.scan(&compiled, sink)
}

/// Gives `sink` the events of a table's log, in no particular order. Of `scan`, only `filter` and `select` count.
pub fn scan_log(view: &View, scan: &Scan, sink: &mut dyn Sink) -> Result<()> {
    let view = view.state();
    let mut selection = Selection::new(&view.zipper().events, view.zipper().rules.timezone, scan, sink)?;
    let condition = selection.filter.as_ref().map_or_else(Condition::always, |filter| filter.condition().clone());
    let all = (0..view.zipper().events.fields().len()).collect_vec();
    if selection.write(&RecordBatch::new_empty(view.zipper().events.clone()))?.is_break() {
        return Ok(());
    }
    for file in view.files(Side::Log) {
        for events in scan_log_file(view.clone(), file.index, &condition, &all)? {
            if selection.write(&events?)?.is_break() {
                return Ok(());
            }
        }
    }
    Ok(())
}

/// As [`scan_log`], for the bad records that were set aside for a table, oldest first.
pub fn scan_rejects(engine: &Engine, table: &str, scan: &Scan, sink: &mut dyn Sink) -> Result<()> {
    let mut selection = Selection::new(&ziplake_write::rejects_schema(), chrono_tz::UTC, scan, sink)?;
    let mut outcome = Ok(ControlFlow::Continue(()));
    engine.rejects(table, &mut |rows: &RecordBatch| {
        outcome = selection.write(rows);
        *outcome.as_ref().unwrap_or(&ControlFlow::Break(()))
    })?;
    outcome.map(drop)
}

/// Passes some rows and columns on.
struct Selection<'a> {
    filter: Option<Filter>,
    columns: Vec<usize>,
    sink: &'a mut dyn Sink,
}

impl<'a> Selection<'a> {
    fn new(schema: &Schema, zone: chrono_tz::Tz, scan: &Scan, sink: &'a mut dyn Sink) -> Result<Selection<'a>> {
        let names = || schema.fields().iter().map(|field| field.name());
        let column = |name: &String| {
            let found = schema
                .index_of(name)
                .ok()
                .or_else(|| names().position(|own| own.to_lowercase() == name.to_lowercase()));
            found
                .ok_or_else(|| Error::Invalid(format!("there is no column {name:?}; there are {}", names().join(", "))))
        };
        let columns = match scan.select.as_ref().filter(|names| !names.is_empty()) {
            Some(names) => names.iter().map(column).try_collect()?,
            None => (0..schema.fields().len()).collect(),
        };
        let filter = scan.filter.as_ref().map(|sql| parse_condition(sql, schema, zone)).transpose()?;
        Ok(Selection { filter, columns, sink })
    }

    fn write(&mut self, rows: &RecordBatch) -> Result<ControlFlow<()>> {
        let mut chosen = rows.project(&self.columns)?;
        if let Some(filter) = &self.filter {
            chosen = filter_record_batch(&chosen, &filter.matches(rows)?)?;
        }
        Ok(self.sink.write(&chosen))
    }
}
