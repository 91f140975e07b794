//! The calls that `ziplake.Warehouse` makes. Keys and times come as text, and reports go back as JSON.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use arrow::array::{ArrayData, RecordBatch, make_array};
use arrow_pyarrow::PyArrowType;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use serde::Serialize;
use ziplake_engine::{Batches, Engine, Error, Ingest, Input, Result, Row, Time, View, input_error, versions_of_facts};

use crate::errors::{InvalidInputError, Keywords, of_engine, of_sql};
use crate::open_tables::OpenTables;
use crate::options::{IngestOptions, OpenOptions};
use crate::stream::{Frame, Stream};
use crate::{gil, interrupt, process, row, sql};

/// Few enough that a frame of one batch keeps several cores busy.
const FACTS_PER_BATCH: usize = 1 << 17;

#[pyclass(frozen, module = "ziplake._ziplake")]
pub(crate) struct Warehouse {
    open: Arc<OpenTables>,
    is_remote: bool,
}

/// Closing waits for threads that a forked process does not have.
impl Drop for Warehouse {
    fn drop(&mut self) {
        if process::is_forked() {
            std::mem::forget(self.open.clone());
        }
    }
}

fn time(view: &View, text: Option<&str>) -> Result<Option<Time>> {
    text.map(|text| view.time(text)).transpose()
}

fn known(view: View, known_at: Option<&str>) -> Result<View> {
    time(&view, known_at)?.map_or(Ok(view.clone()), |time| view.known_at(time))
}

fn key(view: &View, parts: &[String]) -> Result<ziplake_engine::Key> {
    view.key(&Vec::from_iter(parts.iter().map(String::as_str)))
}

fn get(view: &View, parts: &[String], at: Option<&str>) -> Result<Option<Row>> {
    view.get(&key(view, parts)?, time(view, at)?)
}

fn json(report: &impl Serialize) -> Result<String> {
    serde_json::to_string(report).map_err(|error| Error::Invalid(error.to_string()))
}

impl Warehouse {
    /// Runs `read` on a table as it is now, or as it was known at a time.
    fn read<T: Send + 'static>(
        &self,
        py: Python,
        (table, known_at): (String, Option<String>),
        read: impl FnOnce(&View) -> Result<T> + Send + 'static,
    ) -> PyResult<T> {
        let open = self.open.clone();
        interrupt::run(py, move |stop| {
            let view = open.view(&table, Some(stop)).and_then(|view| known(view, known_at.as_deref()));
            view.and_then(|view| read(&view)).map_err(of_engine)
        })
    }

    fn with_engine<T: Send + 'static>(
        &self,
        py: Python,
        work: impl FnOnce(&Engine) -> Result<T> + Send + 'static,
    ) -> PyResult<T> {
        let open = self.open.clone();
        interrupt::run(py, move |_| work(&open.engine).map_err(of_engine))
    }
}

#[pymethods]
impl Warehouse {
    #[new]
    fn open(py: Python, options: OpenOptions) -> PyResult<Warehouse> {
        ziplake_wording::install(&Keywords);
        let max_staleness = Duration::try_from_secs_f64(options.max_staleness)
            .map_err(|_| InvalidInputError::new_err("`max_staleness` must be a number of seconds, from 0"))?;
        let is_remote = options.is_remote();
        let engine =
            interrupt::run(py, move |_| Engine::open(&options.location, &options.config()).map_err(of_engine))?;
        Ok(Warehouse { open: Arc::new(OpenTables::new(engine, max_staleness)), is_remote })
    }

    fn tables(&self, py: Python) -> PyResult<Vec<String>> {
        self.with_engine(py, Engine::tables)
    }

    fn status(&self, py: Python, table: String) -> PyResult<String> {
        self.with_engine(py, move |engine| json(&engine.table(&table)?.status()?))
    }

    /// The names of its columns, those of its key, and that of `valid_to`.
    fn columns(&self, py: Python, table: String) -> PyResult<(Vec<String>, Vec<String>, String)> {
        self.read(py, (table, None), |view| {
            let ([_, valid_to], schema) = (view.valid_columns(), view.schema());
            Ok((schema.fields().iter().map(|field| field.name().clone()).collect(), view.key_columns(), valid_to))
        })
    }

    fn ingest(
        &self,
        py: Python,
        table: String,
        frame: Option<Bound<PyAny>>,
        paths: Vec<PathBuf>,
        options: IngestOptions,
    ) -> PyResult<String> {
        let (open, mut options) = (self.open.clone(), Ingest::try_from(options)?);
        let frame = frame.as_ref().map(Frame::of).transpose()?;
        let ingest = move |stop: Arc<AtomicBool>| {
            let mut inputs = Vec::new();
            if let Some(frame) = frame {
                let mut batches = Batches::new(frame.schema.clone(), open.engine.memory());
                for batch in frame.take_while(|_| !stop.load(Relaxed)) {
                    batches.push(batch?).map_err(input_error)?;
                }
                inputs.push(Input::batches("the frame", batches));
            }
            for path in paths {
                inputs.extend(Input::open(&path).map_err(input_error)?);
            }
            if stop.load(Relaxed) {
                return Err(Error::Cancelled);
            }
            options.stop = Some(stop);
            json(&open.engine.ingest(&table, &inputs, &options)?)
        };
        let reports = interrupt::run(py, move |stop| ingest(stop).map_err(of_engine));
        self.open.forget_freshness();
        reports
    }

    /// A lookup that finds all in memory is over before giving up the GIL would be.
    fn get<'py>(
        &self,
        py: Python<'py>,
        table: &str,
        parts: Vec<String>,
        at: Option<&str>,
        known_at: Option<&str>,
    ) -> PyResult<Option<Bound<'py, PyDict>>> {
        process::check()?;
        let recent = self.open.recent_view(table).filter(|_| known_at.is_none());
        let found = match recent.map(|view| get(&view.cached_only(), &parts, at)) {
            Some(Ok(found)) => found,
            None | Some(Err(_)) => {
                let (open, table) = (self.open.clone(), table.to_owned());
                let (at, known_at) = (at.map(str::to_owned), known_at.map(str::to_owned));
                let read = move || {
                    let get_in = |view| get(&known(view, known_at.as_deref())?, &parts, at.as_deref());
                    match open.recent_view(&table).map(get_in) {
                        Some(Ok(found)) => Ok(found),
                        // Its files may have expired since.
                        None | Some(Err(_)) => open.view(&table, None).and_then(get_in).map_err(of_engine),
                    }
                };
                // Only a network can keep a lookup waiting for long enough to be worth a thread.
                if self.is_remote { interrupt::run(py, move |_| read())? } else { gil::without(py, read)? }
            }
        };
        let to_dict = |found: Row| {
            let (batch, place) = found.in_place();
            row::to_dict(py, batch, place)
        };
        found.map(to_dict).transpose()
    }

    fn history(&self, py: Python, table: String, parts: Vec<String>, known_at: Option<String>) -> PyResult<Stream> {
        self.read(py, (table, known_at), move |view| Ok(Stream::of(vec![view.history(&key(view, &parts)?)?])))
    }

    /// `when` is the time, and whether to give every version instead.
    fn scan(
        &self,
        py: Python,
        table: String,
        when: (Option<String>, bool),
        condition: Option<String>,
        select: Option<Vec<String>>,
        known_at: Option<String>,
    ) -> PyResult<Stream> {
        self.read(py, (table, known_at), move |view| {
            let mut scan = ziplake_sql::Scan::default();
            (scan.at, scan.all, scan.filter, scan.select) = (time(view, when.0.as_deref())?, when.1, condition, select);
            Stream::collect(|sink| ziplake_sql::scan(view, &scan, sink))
        })
    }

    fn diff(
        &self,
        py: Python,
        table: String,
        since: String,
        until: Option<String>,
        known_at: Option<String>,
    ) -> PyResult<Stream> {
        self.read(py, (table, known_at), move |view| {
            let mut diff = ziplake_engine::Diff::default();
            (diff.from, diff.to) = (Some(view.time(&since)?), time(view, until.as_deref())?);
            Stream::collect(|sink| view.diff_with(&diff, sink))
        })
    }

    /// `facts` has a column for each of the key's, and then one of times.
    fn versions_of_facts(
        &self,
        py: Python,
        table: String,
        facts: Bound<PyAny>,
        columns: Vec<String>,
        known_at: Option<String>,
    ) -> PyResult<Stream> {
        let facts = Frame::of(&facts)?;
        self.read(py, (table, known_at), move |view| {
            let mut batches = Vec::new();
            // One batch at least, so that the result has its columns.
            let empty = RecordBatch::new_empty(facts.schema.clone());
            for batch in facts {
                let batch = batch?;
                let rows = batch.num_rows();
                let starts = (0..rows).step_by(FACTS_PER_BATCH);
                batches.extend(starts.map(|start| batch.slice(start, FACTS_PER_BATCH.min(rows - start))));
            }
            batches.extend(batches.is_empty().then_some(empty));
            versions_of_facts(view, &batches, &columns).map(Stream::of)
        })
    }

    /// `parameters` has an array of one value for each.
    fn sql(
        &self,
        py: Python,
        query: String,
        parameters: Vec<PyArrowType<ArrayData>>,
        at: Option<String>,
        known_at: Option<String>,
    ) -> PyResult<Stream> {
        process::check()?;
        let database = self.open.database().map_err(|error| of_sql(error, ""))?;
        let parameters = parameters.into_iter().map(|value| make_array(value.0)).collect();
        sql::run(py, database, query, parameters, [("ziplake.at", at), ("ziplake.known_at", known_at)])
    }
}
