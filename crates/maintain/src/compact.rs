//! Compaction: merges files into sorted ones without their deleted rows.
//!
//! Each job only writes files, and returns its change. The jobs of a pass then share commits, since a commit costs as
//! much as the table has partitions.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::array::RecordBatch;
use itertools::Itertools;
use rayon::prelude::*;
use ziplake_history::version::{self, instants};
use ziplake_history::{Grain, Keys};
use ziplake_lake::file::{Layout, Role, TableWriter, stage_deletes};
use ziplake_lake::{Change, Entry, Error, LiveFile, Result, Staging, grace};
use ziplake_read::{in_turn, read_all};
use ziplake_sort::{Keyed, Sorter, pipelined};
use ziplake_table::{Settings, Side, Sort, TableFile, View, ranges};
use ziplake_write::{Moves, definition_lags, merge};

use crate::curve::Curve;
use crate::job::Job;
use crate::partitions::{cluster_role, partitions};
use crate::policy::{Action, Policy, Work};

/// How many rows the ranks of a sort order are taken from.
const SAMPLE_ROWS: u64 = 32_768;
/// Jobs commit once they have written this much together, so that a kill loses little.
const COMMIT_BYTES: u64 = 64 << 20;
/// A delete file with fewer rows is mostly its footer.
const FEW_DELETES: u64 = 1000;

/// A compaction, or a merge of delete files, that is due.
pub(crate) struct Compaction<'a> {
    pub job: Job,
    side: Side,
    action: Action,
    files: Vec<&'a TableFile>,
}

/// What a job has written, and not yet committed.
struct Written {
    job: Job,
    change: Change,
    /// None for a merge of delete files.
    moves: Option<Moves>,
}

pub(crate) fn plan<'a>(view: &'a View, settings: &Settings, force: bool) -> Result<Vec<Compaction<'a>>> {
    let handed_over = settings.spark_compacts && !force;
    // The history's files must not get ahead of its schema; and pending files of the log must stay apart from zipped ones.
    let history = if handed_over || definition_lags(view.zipper())? { &[] } else { view.files(Side::History) };
    let mut due = Vec::new();
    for (side, files) in [(Side::History, history), (Side::Log, view.zipped())] {
        for members in partitions(view, side, files)? {
            for Work { action, files, reason } in
                Policy(settings.compaction).decide(&members.files, members.ended, force)
            {
                let name = if action == Action::MergeDeletes { "deletes" } else { "compact" };
                let mut job = Job::new(name, view.zipper().table(side), reason);
                (job.partition, job.files_in) = (Some(members.label.clone()), files.len() as u64);
                due.push(Compaction {
                    job,
                    side,
                    action,
                    files: files.iter().map(|&at| members.planned[at]).collect(),
                });
            }
        }
    }
    Ok(due)
}

/// The report of each job that committed, and the error of each that did not.
pub(crate) fn run(view: &View, settings: &Settings, due: Vec<Compaction>) -> Vec<Result<Job>> {
    let (lake, mut outcomes) = (&view.reader.lake, Vec::new());
    let mut due = due.into_iter().peekable();
    while let Some(side) = due.peek().map(|next| next.side).filter(|_| !view.reader.cancel.is_set()) {
        let table = view.zipper().table(side);
        let (mut shared, mut written, mut bytes) = (Staging::new(lake, table), Vec::new(), 0);
        // No write may take half of the grace.
        let (began, patience) = (lake.clock.now(), grace(table).unwrap_or_default() / 8);
        let has_room =
            |bytes: u64, jobs: usize| jobs == 0 || bytes < COMMIT_BYTES && lake.clock.since(began) < patience;
        while let Some(compaction) = due.next_if(|next| next.side == side && has_room(bytes, written.len())) {
            let staging = Staging::new(lake, table);
            match write(view, settings, &staging, compaction) {
                Ok(done) => {
                    bytes += done.job.bytes_written;
                    shared.absorb(staging);
                    written.push(done);
                }
                Err(error) => outcomes.push(Err(error)),
            }
        }
        outcomes.extend(commit(view, &shared, written));
    }
    outcomes
}

fn write(
    view: &View,
    settings: &Settings,
    staging: &Staging,
    Compaction { mut job, side, action, files }: Compaction,
) -> Result<Written> {
    let (clock, began) = (&view.reader.lake.clock, view.reader.lake.clock.now());
    let (change, moves) = match action {
        Action::MergeDeletes => (merge_deletes(view, staging, &files, settings.compaction.delete_files)?, None),
        action => {
            compact(view, staging, side, &files, action == Action::Seal).map(|(change, moves)| (change, Some(moves)))?
        }
    };
    job.count(&change);
    Ok(Written { job: Job { seconds: clock.since(began).as_secs_f64(), ..job }, change, moves })
}

/// A job whose inputs another writer has changed is left out, and the others commit.
fn commit(view: &View, staging: &Staging, written: Vec<Written>) -> Vec<Result<Job>> {
    if written.is_empty() {
        return Vec::new();
    }
    let mut lost = HashMap::new();
    let committed = staging.commit(|table| {
        let (files, mut all) = (view.reader.lake.files(table)?, Change::default());
        let (live, paths): (_, HashSet<&str>) = (files.by_path(), files.entries().map(|entry| entry.path()).collect());
        lost.clear();
        for (index, Written { change, moves, .. }) in written.iter().enumerate() {
            let carried = match (change.remove.iter().find(|path| !paths.contains(&path[..])), moves) {
                (Some(gone), _) => Err(Error::Conflict(format!("another writer removed {gone} from {}", table.name))),
                (None, Some(moves)) => moves.carry_deletes(&view.reader, staging, &live, &change.add),
                (None, None) => Ok(Vec::new()),
            };
            match carried {
                Ok(deletes) => {
                    all.add.extend(change.add.iter().cloned().chain(deletes));
                    all.remove.extend(change.remove.iter().cloned());
                    all.same_rows = true;
                }
                Err(conflict @ Error::Conflict(_)) => _ = lost.insert(index, conflict),
                Err(error) => return Err(error),
            }
        }
        Ok(all)
    });
    if let Err(error) = committed {
        return vec![Err(error)];
    }
    let outcome = |(index, Written { job, change, .. })| match lost.remove(&index) {
        Some(conflict) => {
            view.reader.lake.discard(&change.add.iter().map(|file| file.path().to_owned()).collect_vec());
            Err(conflict)
        }
        None => Ok(job),
    };
    written.into_iter().enumerate().map(outcome).collect()
}

/// Leaves each of `files` with at most `most` delete files of its own.
fn merge_deletes(view: &View, staging: &Staging, files: &[&TableFile], most: usize) -> Result<Change> {
    let tiers = files
        .iter()
        .map(|file| LiveFile { data: file.entry().clone(), deletes: smallest_tier(&file.live, most) })
        .collect_vec();
    let merged = tiers.par_iter().map(|tier| stage_deletes(staging, &tier.data, &view.reader.deleted(tier)?));
    Ok(Change {
        add: merged.collect::<Result<_>>()?,
        remove: tiers.iter().flat_map(|tier| &tier.deletes).map(|delete| delete.path().to_owned()).collect(),
        ..Change::default()
    })
}

/// The smallest of a file's own delete files: as many as must go, and then those that are not much larger than all
/// before them. A large one is so written again only once its own size in new deletes has come.
fn smallest_tier(file: &LiveFile, most: usize) -> Vec<Arc<Entry>> {
    let own = file.deletes.iter().filter(|delete| delete.target().is_some()).sorted_by_key(|delete| delete.rows());
    let (must_go, mut tier, mut rows) = ((own.len() + 1).saturating_sub(most), Vec::new(), 0);
    for delete in own {
        if tier.len() >= must_go && delete.rows() > FEW_DELETES.max(2 * rows) {
            break;
        }
        rows += delete.rows();
        tier.push(delete.clone());
    }
    tier
}

fn compact(view: &View, staging: &Staging, side: Side, files: &[&TableFile], seal: bool) -> Result<(Change, Moves)> {
    let zipper = view.zipper();
    let sealed = seal || files.iter().any(|file| file.role == Role::Seal);
    let role = cluster_role(view, side)?.unwrap_or(if sealed { Role::Seal } else { Role::Compact });
    let mut layout = Layout::new(&staging.table, role, &zipper.key_ids)?;
    let large = files.iter().map(|file| file.entry().bytes()).sum::<u64>() > 2 * layout.target_bytes;
    let order = match role {
        Role::Cluster(_) => Some(sort_order(view, files)?),
        _ => (seal && large && side == Side::History).then(|| start_order(view)),
    };
    layout.sorted = order.is_none();

    let (mut writer, mut moves) = (TableWriter::new(staging, layout), Moves::new(view, files)?);
    let (moving, columns) = view.for_moving(side);
    let write = |batch: RecordBatch| {
        view.reader.cancel.check()?;
        if side == Side::History {
            moves.note(&batch, &writer)?;
        }
        writer.write(&batch.project(&columns)?).map(|()| true)
    };
    match order {
        None => pipelined(merge(&moving, files.to_vec())?, write)?,
        Some(keys) => {
            let mut sorter = Sorter::new(view.reader.memory);
            for batch in in_turn(files.to_vec(), |file| read_all(&moving, file)) {
                let batch = view.reader.cancel.check().and(batch)?;
                sorter.push(0, Keyed { keys: keys(&batch)?, batch })?;
            }
            pipelined(sorter.sorted(), write)?;
        }
    }
    let mut add = writer.finish()?;
    if side == Side::Log {
        let sequence = files.iter().map(|file| file.live.sequence()).max().unwrap_or_default();
        add = add.into_iter().map(|file| file.at_sequence(sequence)).collect();
    }
    let remove = files.iter().map(|file| file.entry().path().to_owned()).collect();
    Ok((Change { add, remove, ..Change::default() }, moves))
}

type Order<'a> = Box<dyn Fn(&RecordBatch) -> Result<Keys> + 'a>;

/// The table's own sort order, on ranks among rows from all over `files`.
fn sort_order<'a>(view: &'a View, files: &[&TableFile]) -> Result<Order<'a>> {
    let sort = Sort::of(view.zipper())?;
    let schema = Arc::new(view.zipper().versions.project(sort.columns())?);
    let step = files.iter().map(|file| file.entry().rows()).sum::<u64>().div_ceil(SAMPLE_ROWS).max(1);
    let sample = in_turn(files.to_vec(), |file| {
        let rows = ranges((0..file.entry().rows() as u32).step_by(step as usize));
        view.reader.read(file.entry(), &schema, &rows)
    });
    let curve = Curve::new(&sort, &sample.collect::<Result<Vec<_>>>()?)?;
    Ok(Box::new(move |batch| curve.keys(batch.project(sort.columns())?.columns())))
}

/// By the month in which a version starts, then by key, so that a scan as of an earlier month skips files.
fn start_order(view: &View) -> Order<'_> {
    let zipper = view.zipper();
    Box::new(|batch| {
        let months =
            instants(batch.column(zipper.valid_from()))?.iter().map(|&start| zipper.rules.next_month(start)).collect();
        let key = zipper.rules.key.iter().map(|&column| batch.column(column).clone());
        Ok(Keys::encode(&[version::column(months, Grain::Exact)].into_iter().chain(key).collect_vec())?)
    })
}
