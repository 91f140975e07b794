//! Which indexes a table's files should have, which files lack them, and the job that writes their sidecars.

mod blobs;
pub(crate) mod sidecars;
pub(crate) mod wanted;

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use blobs::Builder;
use itertools::Itertools;
use rayon::prelude::*;
pub(crate) use sidecars::{Sidecar, Sidecars};
pub(crate) use wanted::{Cause, Index};
use ziplake_history::Keys;
use ziplake_history::event::field_id;
use ziplake_index::{Kind, SidecarWriter};
use ziplake_lake::{Change, Entry, Error, Result, Staging, Table};
use ziplake_read::Filter;
use ziplake_read::usage::{self, Usage};
use ziplake_table::{IndexSettings, Side, View, Zipper, property};

use crate::index::wanted::sketch_indexes;
use crate::statistics;

/// So many queries for single values of a column earn it an index. Counts only grow, so it then keeps it.
pub(crate) const HOT_QUERIES: u64 = 20;
/// An automatic index is a bloom filter on a column with more distinct values than this.
const FEW_VALUES: u64 = 1000;

/// What each data file of one side of a table should have in its sidecar.
#[derive(Debug, Clone)]
pub(crate) struct Indexes(Vec<Index>);

impl Indexes {
    /// Unless it is `thorough`, this may go by counts of queries that are some minutes old.
    pub fn of(view: &View, side: Side, thorough: bool) -> Result<Indexes> {
        let zipper = view.zipper();
        match side {
            Side::Log => Ok(Indexes(vec![Index::new(zipper, Kind::Bloom, Cause::Key, zipper.rules.key.clone())])),
            Side::History => {
                // A query that earns a column its index says so in this property.
                let key = format!("usage {:?}", zipper.history.text(property::QUERIED));
                if thorough {
                    view.reader.memo.forget(&key);
                }
                Indexes::given(zipper, &*view.reader.listing(&key, || usage::read(&view.reader.lake, &zipper.history))?)
            }
        }
    }

    /// Those of the history, after these queries.
    pub(crate) fn given(zipper: &Zipper, usage: &Usage) -> Result<Indexes> {
        let mut all = vec![Index::new(zipper, Kind::Bloom, Cause::Key, zipper.rules.key.clone())];
        let IndexSettings { named, automatic } = IndexSettings::of(zipper)?;
        all.extend(named.into_iter().map(|(column, kind)| Index::new(zipper, kind, Cause::Property, vec![column])));
        if automatic {
            let distinct = statistics::published(&zipper.history);
            for (&id, _) in usage.columns.iter().filter(|(_, counts)| counts.equality >= HOT_QUERIES) {
                let column = tunable_column(zipper, id).filter(|_| all.iter().all(|index| index.ids != [id]));
                let kind = if distinct.get(&id) > Some(&FEW_VALUES) { Kind::Bloom } else { Kind::Bitmap };
                all.extend(column.map(|column| Index::new(zipper, kind, Cause::Queries, vec![column])));
            }
        }
        all.extend(sketch_indexes(zipper));
        Ok(Indexes(all.into_iter().unique_by(|index| (index.kind, index.ids.clone())).collect()))
    }

    /// The index that filters on this column use.
    pub(crate) fn on(&self, id: i32) -> Option<&Index> {
        let own = self.0.iter().filter(|index| index.kind != Kind::Theta && index.ids == [id]);
        own.min_by_key(|index| index.kind != Kind::Bitmap)
    }

    /// The files whose sidecar is absent, is damaged or lacks an index. A process reads a sound sidecar only once;
    /// after that, one listing tells that it is still there.
    ///
    /// A process that makes one commit must not read them all. So unless it is `thorough`, its first look reads one, a
    /// different one with each commit, and the others only if that fails.
    pub fn missing(&self, view: &View, side: Side, thorough: bool) -> Result<Vec<Arc<Entry>>> {
        let sidecars = Sidecars::of(view, side)?;
        let listed = sidecars.indexed_files(thorough)?;
        let (known, token) = (sidecars.known_to_be_sound(), self.tokens());
        let (first_look, known) = (known.is_none(), known.unwrap_or_default());
        let is_sound = |file: &Entry| -> Result<bool> {
            if !listed.contains(file.name()) || known.contains(&token(file)) {
                return Ok(listed.contains(file.name()));
            }
            let sidecar = sidecars.read(file)?.and_then(|sidecar| sidecar.ok());
            Ok(sidecar.is_some_and(|sidecar| self.0.iter().all(|index| index.is_in(&sidecar.contents, file.rows()))))
        };
        let files = view.files(side).iter().map(|file| file.entry()).filter(|file| sidecars.path(file).is_some());
        if first_look && !thorough {
            let (present, absent): (Vec<_>, Vec<_>) = files.clone().partition(|file| listed.contains(file.name()));
            let turn = view.zipper().log.sequence() as usize % present.len().max(1);
            if present.get(turn).map_or(Ok(true), |file| is_sound(file))? {
                sidecars.distrust();
                return Ok(absent.into_iter().cloned().collect());
            }
        }
        let checked = files.collect_vec().into_par_iter().map(|file| Ok((file, is_sound(file)?)));
        let checked: Vec<_> = view.reader.lake.store.overlap(|| checked.collect::<Result<_>>())?;
        let (good, bad): (Vec<_>, Vec<_>) = checked.into_iter().partition(|(_, sound)| *sound);
        sidecars.remember_as_sound(good.into_iter().map(|(file, _)| token(file)).collect());
        Ok(bad.into_iter().map(|(file, _)| file.clone()).collect())
    }

    /// A number for a file's having all of these indexes.
    fn tokens(&self) -> impl Fn(&Entry) -> u64 + Sync + use<> {
        let mut wanted = DefaultHasher::new();
        self.0.iter().for_each(|index| (index.accepted_kinds(), &index.ids).hash(&mut wanted));
        move |file| {
            let mut hasher = wanted.clone();
            file.name().hash(&mut hasher);
            hasher.finish()
        }
    }

    /// Writes the sidecars of these files, and returns their bytes. Ends early, without an error, once it is cancelled.
    pub fn build(&self, view: &View, side: Side, files: &[Arc<Entry>]) -> Result<u64> {
        let sidecars = Sidecars::of(view, side)?;
        // In rounds, or a thread that waits for one file's columns would start another file, without limit.
        let rounds = files.chunks(rayon::current_num_threads()).take_while(|_| !view.reader.cancel.is_set());
        let build = |file: &Arc<Entry>| self.build_one(view, side, &sidecars, file);
        // A file that cannot be read must not keep the others from their sidecars.
        let written: Vec<_> = rounds.flat_map(|files| files.par_iter().map(build).collect::<Vec<_>>()).collect();
        view.reader.sidecar_changed();
        written.into_iter().sum()
    }

    fn build_one(&self, view: &View, side: Side, sidecars: &Sidecars, file: &Entry) -> Result<u64> {
        let parquet = view.reader.parquet(file)?;
        // What the old sidecar holds is kept, so that a new index reads only its own column.
        let old = sidecars.read(file)?.and_then(|sidecar| sidecar.ok());
        let mut output = blobs::Output::new(SidecarWriter::new(file.name()));
        let lacking =
            self.0.iter().filter(|index| !old.as_ref().is_some_and(|old| output.copy(old, index, file.rows())));
        let lacking = lacking.collect_vec();
        let mut builders: Vec<_> = lacking.iter().map(|index| Builder::new(index.kind, file.rows())).try_collect()?;

        let columns = lacking.iter().flat_map(|index| &index.columns).copied().sorted().dedup().collect_vec();
        let schema = Arc::new(view.zipper().schema(side).project(&columns)?);
        let mut first_row = 0;
        for batch in view.reader.read(file, &schema, &parquet.groups)? {
            if view.reader.cancel.is_set() {
                return Ok(0);
            }
            let batch = batch?;
            let array = |column: &usize| batch.column(columns.partition_point(|other| other < column)).clone();
            builders.par_iter_mut().zip(&lacking).try_for_each(|(builder, index)| {
                builder.add(&index.columns.iter().map(array).collect_vec(), first_row)
            })?;
            first_row += batch.num_rows() as u32;
        }
        builders.into_iter().zip(lacking).for_each(|(builder, index)| builder.finish(&index.ids, &mut output));
        sidecars.write(file, output.finish()?)
    }
}

/// A sentence for each sidecar of a live file that is there but fails its checks.
pub(crate) fn damaged(view: &View, side: Side) -> Result<Vec<String>> {
    let sidecars = Sidecars::of(view, side)?;
    let fault = |file: &Entry| {
        let why = sidecars.read(file)?.and_then(|sidecar| sidecar.err());
        Ok(why.zip(sidecars.path(file)).map(|(why, path)| format!("the sidecar {path} is {why}")))
    };
    let faults = view.files(side).par_iter().filter_map(|file| fault(file.entry()).transpose());
    let faults: Vec<String> = faults.collect::<Result<_>>()?;
    if !faults.is_empty() {
        sidecars.distrust();
    }
    Ok(faults)
}

/// The column with this id, if an index or a sort could help filters on it. Partitions serve the validity columns.
pub(crate) fn tunable_column(zipper: &Zipper, id: i32) -> Option<usize> {
    let (column, field) = zipper.versions.fields().iter().find_position(|field| field_id(field) == Some(id))?;
    let validity = [zipper.valid_from(), zipper.valid_to()];
    (Keys::can_encode(field.data_type()) && !validity.contains(&column)).then_some(column)
}

/// Counts a query's filter. Once that has earned a column its index, a commit says so, which wakes the worker: it does
/// not look at idle tables. A failure is only logged, since a warehouse that cannot be written must still answer.
pub fn count_query(view: &View, filter: &Filter) {
    let (lake, history) = (&view.reader.lake, &view.zipper().history);
    let columns = usage::record(lake, history, filter);
    let announce = || {
        let announced =
            |table: &Table| property::list(table.text(property::QUERIED)).flat_map(str::parse::<i32>).collect_vec();
        let (named, known) = (Indexes::given(view.zipper(), &Usage::default())?, announced(history));
        let mut columns = columns.into_iter().filter(|id| !known.contains(id) && named.on(*id).is_none()).collect_vec();
        if columns.is_empty() || !IndexSettings::of(view.zipper())?.automatic {
            return Ok(());
        }
        let usage = usage::read(lake, history)?;
        columns.retain(|id| usage.columns.get(id).is_some_and(|counts| counts.equality >= HOT_QUERIES));
        if !columns.is_empty() {
            Staging::new(lake, history).commit(|history| {
                let all = announced(history).iter().chain(&columns).sorted().dedup().join(",");
                Ok(Change { properties: [(property::QUERIED.to_owned(), all)].into(), ..Change::default() })
            })?;
        }
        Ok::<_, Error>(())
    };
    if let Err(error) = announce() {
        tracing::debug!(%error, "cannot tell the worker that a column needs an index");
    }
}
