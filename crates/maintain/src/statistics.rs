//! Counts of distinct values, merged from the sidecars' theta sketches and published as Iceberg table statistics
//! for other engines' planners.

use std::collections::HashMap;

use iceberg::TableUpdate;
use iceberg::spec::{BlobMetadata, Snapshot, SnapshotRef, StatisticsFile};
use itertools::Itertools;
use rayon::prelude::*;
use ziplake_index::puffin::{self, Footer};
use ziplake_index::{Blob, Damaged, Kind, Sketch};
use ziplake_lake::store::file_name;
use ziplake_lake::{Change, Error, Result, Staging, Table, checksummed};
use ziplake_table::{Side, TableFile, View};

use crate::index::sidecars::Sidecars;
use crate::index::wanted::sketch_indexes;

const NDV: &str = "ndv";
/// Starts the name of our statistics files. Those of other engines are left alone.
const PREFIX: &str = "ziplake-";
/// In commits.
const AFRESH_EVERY: i64 = 100;

fn failed(cause: Damaged) -> Error {
    Error::Corrupt(cause.to_string())
}

/// The history's current snapshot, if it has no statistics.
fn bare_snapshot(history: &Table) -> Option<&Snapshot> {
    let snapshot = history.metadata.current_snapshot()?;
    history.metadata.statistics_for_snapshot(snapshot.snapshot_id()).is_none().then_some(snapshot)
}

pub(crate) fn due(view: &View) -> bool {
    !view.zipper().stale && bare_snapshot(&view.zipper().history).is_some()
}

/// Gives the history's current snapshot its statistics, in place of those of older ones, in a commit that adds no
/// snapshot. False if nothing is due, if a file has no sidecar yet, or if the history has moved on.
pub(crate) fn publish(view: &View, thorough: bool) -> Result<bool> {
    let (lake, history) = (&view.reader.lake, &view.zipper().history);
    let Some(snapshot) = bare_snapshot(history).filter(|_| due(view)) else { return Ok(false) };
    let Some(sketches) = sketches(view, thorough)? else { return Ok(false) };

    let staging = Staging::new(lake, history);
    let (statistics, bytes) = statistics_file(history, snapshot, &sketches).map_err(failed)?;
    let path = staging.claim(&format!("metadata/{}", file_name(&statistics.statistics_path)));
    lake.store.write(vec![(path.clone(), bytes.into())])?;

    let mut replaced = Vec::new();
    let committed = staging.commit(|now| {
        replaced.clear();
        if bare_snapshot(now).map(Snapshot::snapshot_id) != Some(snapshot.snapshot_id()) {
            return Ok(Change::default());
        }
        let mut updates = vec![TableUpdate::SetStatistics { statistics: statistics.clone() }];
        for old in now.metadata.statistics_iter().filter(|old| file_name(&old.statistics_path).starts_with(PREFIX)) {
            updates.push(TableUpdate::RemoveStatistics { snapshot_id: old.snapshot_id });
            replaced.extend(Some(old.statistics_path.clone()).filter(|path| path.starts_with(&now.path("metadata/"))));
        }
        Ok(Change { updates, ..Change::default() })
    })?;
    lake.discard(&replaced);
    Ok(committed.metadata.statistics_iter().any(|file| file.statistics_path == path))
}

fn statistics_file(
    history: &Table,
    snapshot: &Snapshot,
    sketches: &[(i32, Sketch)],
) -> ziplake_index::Result<(StatisticsFile, Vec<u8>)> {
    let (snapshot_id, sequence_number) = (snapshot.snapshot_id(), snapshot.sequence_number());
    let (mut writer, mut blob_metadata) = (puffin::Writer::default(), Vec::new());
    writer.footer.properties.insert("created-by".to_owned(), concat!("ziplake ", env!("CARGO_PKG_VERSION")).to_owned());
    for (id, sketch) in sketches {
        let blob = puffin::BlobMetadata {
            blob_type: Kind::Theta.blob_type().to_owned(),
            fields: vec![*id],
            snapshot_id,
            sequence_number,
            properties: [(NDV.to_owned(), sketch.distinct_values().to_string())].into(),
            ..puffin::BlobMetadata::default()
        };
        writer.add(blob.clone(), &sketch.to_bytes());
        let puffin::BlobMetadata { blob_type, fields, properties, .. } = blob;
        blob_metadata.push(BlobMetadata { r#type: blob_type, snapshot_id, sequence_number, fields, properties });
    }
    let bytes = writer.finish()?;
    let file = StatisticsFile {
        snapshot_id,
        statistics_path: checksummed::path(&history.path(&format!("metadata/{PREFIX}{snapshot_id}-")), "stats", &bytes),
        file_size_in_bytes: bytes.len() as i64,
        file_footer_size_in_bytes: Footer::size(&bytes)? as i64,
        key_metadata: None,
        blob_metadata,
    };
    Ok((file, bytes))
}

/// The distinct values by field id, as last published by any engine.
pub fn published(history: &Table) -> HashMap<i32, u64> {
    let blobs = history.metadata.statistics_iter().flat_map(|file| &file.blob_metadata);
    let count =
        |blob: &BlobMetadata| Some((*blob.fields.iter().exactly_one().ok()?, blob.properties.get(NDV)?.parse().ok()?));
    blobs.sorted_by_key(|blob| blob.sequence_number).filter_map(count).collect()
}

/// A sketch of the whole history for each sketched field id; None while a file has none.
///
/// Unless it is `thorough`, the files that are new since the last statistics are added to those, so that a small commit
/// costs the same in a table of any size. That forgets no value, so it is not done for long, nor if the new files are
/// most of the rows.
pub(crate) fn sketches(view: &View, thorough: bool) -> Result<Option<Vec<(i32, Sketch)>>> {
    let history = &view.zipper().history;
    let mut ids = sketch_indexes(view.zipper()).into_iter().flat_map(|index| index.ids).collect_vec();
    // A new column reaches the stored schema only with the next zip.
    ids.retain(|&id| history.metadata.current_schema().field_by_id(id).is_some());

    let (mut files, mut total) = (view.files(Side::History).iter().collect_vec(), merge(ids.len(), &[])?);
    if let Some((sequence, earlier)) = (!thorough).then(|| last_published(view, &ids)).flatten() {
        let (new, old): (Vec<_>, Vec<_>) = files.iter().partition(|file| file.live.sequence() > sequence);
        let rows = |files: &[&TableFile]| files.iter().map(|file| file.entry().rows()).sum::<u64>();
        if rows(&new) < rows(&old) && sequence / AFRESH_EVERY == history.sequence() / AFRESH_EVERY {
            (files, total) = (new, earlier);
        }
    }
    let sidecars = Sidecars::of(view, Side::History)?;
    let of_file = |file: &&TableFile| -> Result<Option<Vec<Sketch>>> {
        let sidecar = sidecars.read(file.entry())?.and_then(|read| read.inspect_err(|_| sidecars.distrust()).ok());
        Ok(sidecar.and_then(|sidecar| ids.iter().map(|&id| sidecar.blob(&[id])).collect()))
    };
    for files in files.chunks(32) {
        let Some(read) = files.par_iter().map(of_file).collect::<Result<Option<Vec<_>>>>()? else { return Ok(None) };
        total = merge(ids.len(), &[&total].into_iter().chain(&read).map(Vec::as_slice).collect_vec())?;
    }
    Ok(Some(ids.into_iter().zip(total).collect()))
}

/// The sequence number and the sketches of our statistics of an earlier snapshot, if they are sound and have all `ids`.
fn last_published(view: &View, ids: &[i32]) -> Option<(i64, Vec<Sketch>)> {
    let history = &view.zipper().history;
    let ours = |snapshot: &SnapshotRef| {
        let path = &history.metadata.statistics_for_snapshot(snapshot.snapshot_id())?.statistics_path;
        file_name(path).starts_with(PREFIX).then(|| (snapshot.sequence_number(), path))
    };
    let (sequence, path) = history.ancestry().find_map(ours)?;
    let bytes = checksummed::read(&*view.reader.lake.store, path).ok()?;
    let footer = Footer::parse(&bytes).ok()?;
    let sketch = |&id: &i32| {
        let range = footer.blobs.iter().find(|blob| blob.fields == [id])?.range();
        Sketch::from_bytes(bytes.get(range.start as usize..range.end as usize)?).ok()
    };
    Some((sequence, ids.iter().map(sketch).collect::<Option<_>>()?))
}

/// Unites the parts' sketches, column by column.
fn merge(columns: usize, parts: &[&[Sketch]]) -> Result<Vec<Sketch>> {
    let column = |column| Sketch::union(parts.iter().filter_map(|part| part.get(column))).map_err(failed);
    (0..columns).map(column).collect()
}
