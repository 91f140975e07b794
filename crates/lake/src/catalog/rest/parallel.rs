//! Many requests to a catalog, a few at a time.

use std::thread;

use itertools::Itertools;

use crate::Result;

const REQUESTS_AT_ONCE: usize = 8;

/// On threads of its own: these wait for the network, and rayon's are for computing.
pub(super) fn in_parallel<T: Sync, R: Send>(items: &[T], request: impl Fn(&T) -> Result<R> + Sync) -> Result<Vec<R>> {
    let request = &request;
    thread::scope(|scope| {
        let shares = items.chunks(items.len().div_ceil(REQUESTS_AT_ONCE).max(1));
        let threads = shares.map(|share| scope.spawn(move || share.iter().map(request).collect_vec())).collect_vec();
        threads
            .into_iter()
            .flat_map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect()
    })
}
