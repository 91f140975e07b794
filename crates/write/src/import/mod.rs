//! Imports an existing zipper table or dbt snapshot, by writing the events that would produce it.

mod places;
mod versions;

use std::sync::Arc;

use arrow::array::{AsArray, BooleanArray, RecordBatch};
use arrow::compute::{cast, filter_record_batch};
use arrow::datatypes::DataType;
use itertools::Itertools;
use ziplake_formats::Input;
use ziplake_history::event::{FUTURE, event_schema, with_id};
use ziplake_history::{Keys, Order};
use ziplake_lake::{Error, Result, Staging, TableName};
use ziplake_sort::{Keyed, Sorter};
use ziplake_table::Reader;
use ziplake_wording::option_with;

use self::versions::Versions;
pub use self::versions::{Ends, Import, Overlaps};
use crate::append::Appender;
use crate::attempt::Attempt;
use crate::rejects::Rejects;
use crate::{Appended, Request, destination, input_error};

/// What dbt adds to a snapshot besides the validity. Later inputs will not have it.
const DBT_COLUMNS: [&str; 3] = ["dbt_scd_id", "dbt_updated_at", DBT_DELETED];
const DBT_DELETED: &str = "dbt_is_deleted";

pub fn import(
    reader: &Reader,
    name: &TableName,
    inputs: &[Input],
    import: &Import,
    request: &Request,
) -> Result<Appended> {
    let mut request = request.clone();
    request.options.rows_only = true;
    Attempt::run(reader, name, inputs, &request, |attempt| run(import, attempt))
}

fn run(import: &Import, attempt: &mut Attempt) -> Result<()> {
    let mut surveyed =
        attempt.survey()?.ok_or_else(|| Error::Invalid("the input holds no row to import".to_owned()))?;
    let known = attempt.existing.as_ref().map_or(0, |zipper| zipper.source.len());
    let names = surveyed.fields.iter().take(40).map(|field| field.name()).join(", ");
    let mut set_aside = |name: &str| {
        let index =
            surveyed.fields.iter().skip(known).position(|field| field.name().eq_ignore_ascii_case(name.trim()))?;
        Some(surveyed.fields.remove(known + index))
    };
    let mut extra = Vec::new();
    for name in [import.from_column, import.to_column] {
        extra.push(
            set_aside(name)
                .ok_or_else(|| Error::Invalid(format!("the input has no validity column {name:?} among {names}")))?,
        );
    }
    extra.extend(DBT_COLUMNS.into_iter().filter_map(set_aside));

    let destination = attempt.destination(Some(&surveyed))?;
    let zipper = &destination.zipper;
    if zipper.rules.order == Order::Position {
        return Err(Error::Invalid(format!(
            "an imported history has no positions, so {position} cannot take it",
            position = option_with("order", "position")
        )));
    }
    let mut target = destination::surveyed_target(zipper, &attempt.request.renames);
    let extra = extra.into_iter().zip(zipper.log.metadata.last_column_id() + 1..).map(|(field, id)| with_id(field, id));
    target.fields = target.fields.iter().cloned().chain(extra).collect();

    let (mut sorter, mut rejects) =
        (Sorter::new(attempt.reader.memory / 2), Rejects::new(attempt.reader, attempt.request));
    let mut versions = Versions::new(import, zipper, attempt.request.now + FUTURE);
    let decoded = attempt.decode(&target, |decoded| {
        rejects.push(&decoded.rejects)?;
        let batch = without_dbt_deletes(versions.places.mark(decoded)?)?;
        versions.learn_precision(&batch)?;
        sorter.push(0, Keyed { keys: Keys::of(&batch, &zipper.rules.key)?, batch })
    });
    decoded?.map_err(input_error)?;

    let staging = Staging::new(&attempt.reader.lake, &destination.zipper.log);
    let mut appender = Appender::new(attempt.reader, &destination, &staging)?;
    let schema = Arc::new(event_schema(&target.fields));
    for chunk in sorter.chunks() {
        appender.push(&versions.events(&chunk?.unsorted(0, &schema)?)?)?;
    }
    attempt.report.warnings.extend(versions.finish()?);
    attempt.report.events = appender.events.into();
    attempt.commit(&destination, appender, rejects)
}

/// dbt may record a delete as a version of its own. The version before it ends there, which says as much.
fn without_dbt_deletes(rows: RecordBatch) -> Result<RecordBatch> {
    let Some(column) =
        rows.schema_ref().fields().iter().position(|field| field.name().eq_ignore_ascii_case(DBT_DELETED))
    else {
        return Ok(rows);
    };
    let deleted = cast(rows.column(column), &DataType::Boolean)?;
    let kept: BooleanArray = deleted.as_boolean().iter().map(|deleted| Some(deleted != Some(true))).collect();
    Ok(filter_record_batch(&rows, &kept)?)
}
