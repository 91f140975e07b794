//! A table's first load, where the fold has nothing to decide: each key has one upsert, which opens its one version.
//!
//! The history's values are then the log's, row for row, so its pages are copied instead of decoded and encoded again.
//! `verify` holds the result against the fold like any other.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, RecordBatch};
use arrow::datatypes::{Schema, TimestampMicrosecondType};
use iceberg::spec::Datum;
use itertools::Itertools;
use rayon::prelude::*;
use ziplake_history::event::{EventColumn, OP_ID, Op};
use ziplake_history::{Keys, OnDelete, Rollover, version};
use ziplake_lake::Result;
use ziplake_lake::file::{Encoded, Role};
use ziplake_read::{read_keys, read_whole};
use ziplake_table::{Side, TableFile, View};

/// A row group of versions.
pub(crate) struct LoadedGroup {
    /// For each of the history's columns, the log's pages if they will do as they are.
    pub ready: Vec<Option<Encoded>>,
    /// The other columns.
    pub rest: RecordBatch,
}

/// The whole history in key order, if the log holds a first load and nothing else.
pub(crate) fn first_load(view: &View) -> Result<Option<impl Iterator<Item = Result<LoadedGroup>> + Send + '_>> {
    let zipper = view.zipper();
    let upsert = Datum::string(Op::Upsert.name());
    let only_upserts = |file: &TableFile| {
        let bounds = [file.entry().file.lower_bounds(), file.entry().file.upper_bounds()];
        file.role == Role::Append
            && file.live.deletes.is_empty()
            && bounds.map(|of| of.get(&OP_ID)) == [Some(&upsert); 2]
    };
    let first = view.zipped().is_empty() && view.files(Side::History).is_empty() && zipper.frozen.is_none();
    if !first || zipper.rules.rollover != Rollover::None || !view.pending().iter().all(only_upserts) {
        return Ok(None);
    }
    let files = view.pending().iter().sorted_by_key(|file| &file.keys.0).collect_vec();
    if files.iter().tuple_windows().any(|(file, next)| file.keys.1 > next.keys.0) {
        return Ok(None);
    }
    let mut groups = Vec::new();
    for file in files {
        groups.extend((0..view.reader.parquet(file.entry())?.groups.len()).map(|group| (file, group)));
    }
    let ends = groups.par_iter().map(|&(file, group)| ends_of_distinct_keys(view, file, group));
    let ends = ends.collect::<Result<Option<Vec<_>>>>()?;
    let distinct = ends.is_some_and(|ends| ends.iter().tuple_windows().all(|(a, b)| a.1 < b.0));
    Ok(distinct.then(|| groups.into_iter().map(move |(file, group)| loaded_group(view, file, group))))
}

/// The first and the last key of a row group, if each key is above the one before.
fn ends_of_distinct_keys(view: &View, file: &TableFile, group: usize) -> Result<Option<(Vec<u8>, Vec<u8>)>> {
    let rows = &view.reader.parquet(file.entry())?.groups[group..=group];
    let keys = Keys::encode(read_keys(view, file, rows)?.columns())?;
    let rising = keys.iter().is_sorted_by(|left, right| Keys::compare(left, right).is_lt());
    Ok((rising && !keys.is_empty()).then(|| (keys.get(0).to_vec(), keys.get(keys.len() - 1).to_vec())))
}

fn loaded_group(view: &View, file: &TableFile, group: usize) -> Result<LoadedGroup> {
    let (zipper, parquet) = (view.zipper(), view.reader.parquet(file.entry())?);
    let (rules, width) = (&zipper.rules, zipper.source.len());
    // The key is encoded anew, for the sake of its bloom filter.
    let copied = |column: &usize| *column < width && !rules.key.contains(column);
    let all = 0..zipper.versions.fields().len();
    let fields = all.clone().filter(copied).map(|column| zipper.versions.field(column)).collect_vec();
    let mut found = parquet.encoded(&*view.reader.lake.store, group, &fields)?.into_iter();
    let ready = all.map(|column| copied(&column).then(|| found.next().flatten()).flatten()).collect_vec();

    let others = ready.iter().positions(Option::is_none).collect_vec();
    let decoded = others
        .iter()
        .copied()
        .filter(|&column| column < width)
        .chain([EventColumn::Time.index(&zipper.events)])
        .collect_vec();
    let schema: Arc<Schema> = Arc::new(zipper.events.project(&decoded)?);
    let mut events = read_whole(view, file, &schema, &parquet.groups[group..=group])?;
    let times = events.remove_column(decoded.len() - 1);
    let starts = times.as_primitive::<TimestampMicrosecondType>().values().iter().map(|&time| rules.instant(time));

    let mut columns = events.into_parts().1;
    columns.push(version::column(starts.collect(), rules.grain));
    columns.push(version::column(vec![rules.open_end(); times.len()], rules.grain));
    if rules.on_delete == OnDelete::Flag {
        columns.push(Arc::new(BooleanArray::from(vec![false; times.len()])) as ArrayRef);
    }
    Ok(LoadedGroup { ready, rest: RecordBatch::try_new(Arc::new(zipper.versions.project(&others)?), columns)? })
}
