//! Changes a column's type. Where Iceberg allows the change, no file is touched. Otherwise the log is written again
//! with the column under a new field id, and the history is made anew from it.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int32Builder, ListArray, ListBuilder, RecordBatch};
use arrow::datatypes::{Field, Int32Type};
use iceberg::TableUpdate;
use iceberg::spec::NestedFieldRef;
use itertools::Itertools;
use ziplake_history::event::{EventColumn, Events, field_id, unchanged_element};
use ziplake_lake::{Error, Result};
use ziplake_table::{View, Zipper};

use crate::definition::{redefine, source_column};
use crate::guesses::Guesses;
use crate::masking::stored_masks;
use crate::rewrite_log::rewrite_log;
use crate::types::Ids;
use crate::{layout, type_name};

pub(crate) fn retype(view: &View, column: &str, new_type: &str) -> Result<()> {
    let zipper = view.zipper();
    let column = source_column(zipper, column)?;
    let old = &zipper.source[column];
    let wanted = ziplake_formats::parse_type(new_type).map_err(Error::Invalid)?.with_name(old.name());
    if stored_masks(zipper, &[]).hashes(old.name()) && wanted.data_type() != old.data_type() {
        return Err(Error::Invalid(format!("the column {} is hashed, so it stays a string", old.name())));
    }
    // The user has now declared it.
    let mut updates = Vec::from_iter(Guesses::of(&zipper.log).without(old).update(&zipper.log));
    let (mut fields, mut ids) = (layout::source_fields(&zipper.log), Ids(zipper.log.metadata.last_column_id()));
    if let Some(widened) = ids.widen(&fields[column], wanted.data_type())? {
        fields[column] = widened;
        updates.extend(layout::set_schema(&zipper.log, layout::log_schema(fields)?));
        return redefine(&view.reader, zipper, &updates);
    }
    let convert = |values: &ArrayRef, field: &Field| ziplake_formats::convert(values, field, zipper.rules.timezone);
    replace_column(view, column, ids.field(&wanted)?, updates, convert)
}

/// Rewrites the log with `new`, which has a new field id, in the place of a column. `updates` commit with it.
pub(crate) fn replace_column(
    view: &View,
    column: usize,
    new: NestedFieldRef,
    mut updates: Vec<TableUpdate>,
    convert: impl Fn(&ArrayRef, &Field) -> std::result::Result<ArrayRef, String>,
) -> Result<()> {
    let (zipper, mut fields) = (view.zipper(), layout::source_fields(&view.zipper().log));
    fields[column] = new;
    updates.extend(layout::set_schema(&zipper.log, layout::log_schema(fields)?));
    let ids = |zipper: &Zipper| zipper.source.iter().filter_map(|field| field_id(field)).collect_vec();
    rewrite_log(view, updates, |batch, retyped| {
        let (field, mut columns) = (&retyped.source[column], batch.columns().to_vec());
        columns[column] = convert(&columns[column], field).map_err(|cause| {
            Error::Invalid(format!("{} cannot become {}: {cause}", field.name(), type_name(field.data_type())))
        })?;
        columns[EventColumn::Unchanged.index(&retyped.events)] =
            renumber(Events::of(batch)?.unchanged, &ids(zipper), &ids(retyped));
        Ok(RecordBatch::try_new(retyped.events.clone(), columns)?)
    })
}

/// `_event_unchanged`, naming the same columns by their new ids.
fn renumber(lists: &ListArray, old_ids: &[i32], new_ids: &[i32]) -> ArrayRef {
    let last = new_ids.iter().copied().max().unwrap_or_default();
    let mut builder = ListBuilder::new(Int32Builder::new()).with_field(unchanged_element());
    for list in lists.iter() {
        builder.append_option(list.map(|list| {
            let listed = list.as_primitive::<Int32Type>().values();
            let above = listed.iter().filter(|&&id| id < 0).map(|id| id.saturating_neg()).min();
            let left_out = old_ids
                .iter()
                .zip(new_ids)
                .filter(|(old, _)| listed.contains(old) || above.is_some_and(|above| **old > above));
            left_out.map(|(_, &new)| new).chain(above.map(|_| -last)).map(Some).collect_vec()
        }));
    }
    Arc::new(builder.finish())
}
