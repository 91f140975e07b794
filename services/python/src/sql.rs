//! Runs the statements of one call of `sql`, in a session of their own.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use arrow::array::ArrayRef;
use pyo3::prelude::*;
use ziplake_sql::{Database, Outcome, ScalarValue, Session};

use crate::errors::{InvalidInputError, of_sql};
use crate::interrupt;
use crate::stream::Stream;

/// Gives the rows of the last statement that has any. A parameter that is text or null takes the type that its place
/// calls for, and any other keeps its own.
pub(crate) fn run(
    py: Python,
    database: &Database,
    query: String,
    parameters: Vec<ArrayRef>,
    settings: [(&'static str, Option<String>); 2],
) -> PyResult<Stream> {
    let values = parameters.iter().map(|value| ScalarValue::try_from_array(value, 0)).collect::<Result<Vec<_>, _>>();
    let values = values.map_err(|error| InvalidInputError::new_err(format!("a parameter cannot be read: {error}")))?;
    let own_type = |value: &ScalarValue| Some(value.data_type()).filter(|own| !own.is_string() && !own.is_null());
    let types = Vec::from_iter(values.iter().map(own_type));

    let mut session = Session::new(database);
    let canceller = session.canceller();
    let work = move |stop: Arc<AtomicBool>| {
        let mut run_all = || {
            for (name, value) in &settings {
                value.iter().try_for_each(|value| session.set(name, value))?;
            }
            let mut last = None;
            for statement in ziplake_sql::parse(&query)? {
                if stop.load(Relaxed) {
                    break;
                }
                let outcome = match values.is_empty() || !statement.has_result() {
                    true => session.run(&statement)?,
                    false => session.execute(&session.prepare(&statement, &types)?, &values)?,
                };
                if let Outcome::Rows(rows) = outcome {
                    last = Some(Stream::new(rows.schema(), rows.collect::<ziplake_sql::Result<_>>()?));
                }
            }
            Ok(last)
        };
        let last = run_all().map_err(|error: ziplake_sql::Error| of_sql(&error, &query))?;
        last.ok_or_else(|| InvalidInputError::new_err("there is no query among the statements"))
    };
    interrupt::run_with(py, || canceller.cancel(), work)
}
