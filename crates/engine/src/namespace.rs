//! An ingest to `namespace.*`: the inputs are split in one pass, and the tables take their parts side by side.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::{panic, thread};

use itertools::Itertools;
use ziplake_formats::Input;
use ziplake_lake::{Error, Result};
use ziplake_write::Request;
use ziplake_write::namespace::{Share, check_names, refusal, split};

use crate::options::Ingest;
use crate::owners::Owners;
use crate::report::Ingested;
use crate::zip_inline::finish;

/// A table that refuses its events does not keep the others from committing. Any other failure ends the call.
pub(crate) fn ingest(
    owners: &Owners,
    namespace: &str,
    inputs: &[Input],
    options: &Ingest,
    request: &Request,
) -> Result<Vec<Ingested>> {
    let held_memory = owners.reader.memory / 4;
    let shares = split(&owners.reader.lake, namespace, inputs, request, held_memory)?;
    if !options.of_namespace_stream {
        check_names(&owners.reader.lake, namespace, &shares, request)?;
    }
    // A small commit mostly waits for the disk, so there are more threads than processors.
    let threads = shares.len().clamp(1, 2 * rayon::current_num_threads() - 1);
    let memory = (owners.reader.memory - held_memory) / threads;

    // The tables' own reports of progress would mingle.
    let (mut quiet_options, mut quiet_request, done) = (options.clone(), request.clone(), AtomicU64::new(0));
    (quiet_options.progress, quiet_request.progress) = (None, Arc::new(|_, _, _| {}));
    let outcomes = side_by_side(&shares, threads, |share| {
        let outcome = ingest_share(owners, share, memory, &quiet_options, &quiet_request);
        (request.progress)("writing tables", done.fetch_add(1, Relaxed) + 1, shares.len() as u64);
        match outcome {
            Ok(report) => Ok(Ok(report)),
            Err(error) => error.refusal().map(|cause| Err((&share.source_table[..], cause))).ok_or(error),
        }
    })?;

    let (reports, refusals): (Vec<Ingested>, Vec<_>) = outcomes.into_iter().partition_result();
    if refusals.is_empty() {
        return Ok(reports);
    }
    let refused = refusal(&refusals, shares.len());
    if reports.is_empty() {
        return Err(refused);
    }
    let others = reports.iter().map(|report| &report.table).join(", ");
    Err(Error::Invalid(format!("{refused}\n  The other tables took their events: {others}")))
}

fn ingest_share(
    owners: &Owners,
    share: &Share,
    memory: usize,
    options: &Ingest,
    request: &Request,
) -> Result<Ingested> {
    let owner = owners.get(&share.table.clone()?);
    let mut reader = owner.reader_until(options.stop.as_ref());
    reader.memory = memory;
    let exists = reader.lake.catalog.pointer(&owner.name)?.is_some();
    let appended = ziplake_write::ingest(&reader, &owner.name, &share.inputs, &share.request(request, exists))?;
    Ok(finish(owner, memory, appended, options))
}

/// The results of `work`, in the order of the items. After a failure, no further item is begun.
///
/// Not on rayon's threads, which take up other tasks while they wait: there would be no bound on the tables under way.
fn side_by_side<'a, I: Sync, T: Send>(
    items: &'a [I],
    threads: usize,
    work: impl Fn(&'a I) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let (next, failed) = (AtomicUsize::new(0), AtomicBool::new(false));
    let work_on_next = || {
        let place = next.fetch_add(1, Relaxed);
        let result = work(items.get(place).filter(|_| !failed.load(Relaxed))?);
        failed.fetch_or(result.is_err(), Relaxed);
        Some((place, result))
    };
    let work_until_done = || std::iter::from_fn(work_on_next).collect_vec();
    let results = thread::scope(|scope| {
        let helpers = (1..threads).map(|_| scope.spawn(work_until_done)).collect_vec();
        let mut results = work_until_done();
        for helper in helpers {
            results.extend(helper.join().unwrap_or_else(|panic| panic::resume_unwind(panic)));
        }
        results
    });
    results.into_iter().sorted_by_key(|(place, _)| *place).map(|(_, result)| result).collect()
}
