//! Gives each fact the version that was valid at its own time. Whatever their sizes, the table is read once.

use std::collections::HashSet;
use std::ops::ControlFlow;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Field, FieldRef, Fields, Schema};
use itertools::Itertools;
use rayon::prelude::*;
use ziplake_formats::{Input, Options, PlainRows};
use ziplake_lake::{Error, Result};
use ziplake_read::{Facts, Joined, JoinedTable};
use ziplake_sort::pipelined;
use ziplake_wording::option;
use ziplake_write::input_error;

use crate::options::Join;
use crate::sink::{Sink, with_at_least_one_batch};
use crate::view::View;

/// Gives `sink` the facts in their order, each with its columns and then the table's other than the key. Where a
/// name is taken, the table's column gets the table's name before its own.
pub fn join(view: &View, facts: &[Input], join: &Join, sink: &mut dyn Sink) -> Result<()> {
    let zipper = view.inner.zipper();
    let options = Options { timezone: zipper.rules.timezone, ..join.reading.options()? };
    let facts = PlainRows::survey(facts.to_vec(), options).map_err(input_error)?;
    let fields = facts.fields();
    let column = |name: &String| {
        let found = fields.iter().position(|field| field.name().to_lowercase() == name.trim().to_lowercase());
        found.ok_or_else(|| {
            Error::Invalid(format!(
                "the facts have no column {name:?}; they have {}",
                fields.iter().map(|field| field.name()).join(", ")
            ))
        })
    };
    let on: Vec<usize> = in_key_order(view, &join.on).iter().map(column).try_collect()?;
    if on.len() != zipper.rules.key.len() {
        let key = view.key_columns().join(", ");
        return Err(Error::Invalid(format!(
            "{on} must name one of the facts' columns for each of the key's: {key}",
            on = option("on")
        )));
    }
    let time = column(&join.time_column)?;

    let added = (0..zipper.versions.fields().len()).filter(|column| !zipper.rules.key.contains(column)).collect_vec();
    let schema = Arc::new(Schema::new(joined_fields(
        fields,
        added.iter().map(|&at| zipper.versions.field(at)),
        zipper.name().table(),
    )));
    let probes = |facts: &RecordBatch| {
        view.probes_of_facts(facts.project(&on)?.columns(), facts.column(time)).map_err(|cause| {
            let (on, key) = (on.iter().map(|&at| fields[at].name()).join(", "), view.key_columns().join(", "));
            let time = fields[time].name();
            Error::Invalid(format!(
                "cannot read the facts' ({on}) as the key ({key}), and {time} as their time: {cause}"
            ))
        })
    };
    let beside = |Joined { facts, versions }| -> Result<RecordBatch> {
        Ok(RecordBatch::try_new(schema.clone(), [facts.columns(), versions.columns()].concat())?)
    };

    with_at_least_one_batch(schema.clone(), sink, |sink| {
        let mut joining = ziplake_read::Join::new(JoinedTable::new(&view.inner, &added, !join.inner, 1));
        let mut give = |joined: Joined| Ok(sink(beside(joined)?).is_continue());
        // Some facts are joined while the sink has those before.
        let mut ready: Vec<Joined> = Vec::new();
        let mut take = |rows: RecordBatch| -> Result<ControlFlow<()>> {
            let (earlier, mut next) = (std::mem::take(&mut ready), Ok(Vec::new()));
            let goes_on = rayon::in_place_scope(|scope| {
                scope.spawn(|_| next = probes(&rows).and_then(|(keys, at)| joining.push(Facts { rows, keys, at })));
                earlier.into_iter().try_fold(true, |goes_on, joined| Ok::<_, Error>(goes_on && give(joined)?))
            });
            ready = next?;
            Ok(if goes_on? { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
        };
        let mut outcome = Ok(ControlFlow::Continue(()));
        let read = facts.read(&mut |rows| {
            outcome = take(rows);
            *outcome.as_ref().unwrap_or(&ControlFlow::Break(()))
        });
        if outcome?.is_break() {
            return Ok(());
        }
        read.map_err(input_error)?;
        pipelined(ready.into_iter().map(Ok).chain(joining.finish()?), give)
    })
}

/// The `columns` of the version that was valid for each fact, or nulls, in the facts' order. A batch of `facts` has a
/// column for each of the key's, and then one of times.
pub fn versions_of_facts(view: &View, facts: &[RecordBatch], columns: &[String]) -> Result<Vec<RecordBatch>> {
    let columns: Vec<usize> = columns.iter().map(|name| view.inner.zipper().column(name)).try_collect()?;
    let (mut joining, mut joined) =
        (ziplake_read::Join::new(JoinedTable::new(&view.inner, &columns, true, 1)), Vec::new());
    let prepare = |rows: &RecordBatch| -> Result<Facts> {
        let no_time = || Error::Invalid("the facts have no column of times".to_owned());
        let (times, keys) = rows.columns().split_last().ok_or_else(no_time)?;
        let (keys, at) = view.probes_of_facts(keys, times)?;
        Ok(Facts { rows: rows.project(&[rows.num_columns() - 1])?, keys, at })
    };
    for some in facts.chunks(4 * rayon::current_num_threads()) {
        view.inner.reader.cancel.check()?;
        for facts in some.par_iter().map(prepare).collect::<Result<Vec<_>>>()? {
            joined.extend(joining.push(facts)?);
        }
    }
    joined.into_iter().map(Ok).chain(joining.finish()?).map_ok(|joined| joined.versions).collect()
}

/// Columns that bear the key's own names are matched by them, in whatever order they are given.
fn in_key_order(view: &View, on: &[String]) -> Vec<String> {
    let key = view.key_columns();
    let names = |columns: &[String]| columns.iter().map(|name| name.trim().to_lowercase()).sorted().collect_vec();
    if on.is_empty() || names(on) == names(&key) { key } else { on.to_vec() }
}

fn joined_fields<'a>(facts: &Fields, added: impl Iterator<Item = &'a Field>, table: &str) -> Vec<FieldRef> {
    let mut taken: HashSet<String> = facts.iter().map(|field| field.name().to_lowercase()).collect();
    let plain = |name: &str, field: &Field| Arc::new(Field::new(name, field.data_type().clone(), true));
    let added = added.map(|field| {
        let mut name = field.name().clone();
        while !taken.insert(name.to_lowercase()) {
            name = format!("{table}_{name}");
        }
        plain(&name, field)
    });
    facts.iter().map(|field| plain(field.name(), field)).chain(added).collect()
}
