//! Work that mostly waits for a disk or a server, on a few threads.

use std::sync::Mutex;
use std::{panic, thread};

use crate::running::lock;

/// The results of `work`, in the order of the items.
///
/// Not on rayon's threads, which take up other tasks while they wait: there would be no bound on the items under way.
pub(crate) fn in_parallel<I: Send, T: Send>(items: Vec<I>, threads: usize, work: impl Fn(I) -> T + Sync) -> Vec<T> {
    let (helpers, span) = (threads.min(items.len()).saturating_sub(1), tracing::Span::current());
    let queue = Mutex::new(items.into_iter().enumerate());
    let work_until_done = || {
        let _span = span.enter();
        let next = || lock(&queue).next();
        Vec::from_iter(std::iter::from_fn(next).map(|(place, item)| (place, work(item))))
    };
    let mut results = thread::scope(|scope| {
        let helpers = Vec::from_iter((0..helpers).map(|_| scope.spawn(work_until_done)));
        let mut results = work_until_done();
        for helper in helpers {
            results.extend(helper.join().unwrap_or_else(|panic| panic::resume_unwind(panic)));
        }
        results
    });
    results.sort_by_key(|(place, _)| *place);
    results.into_iter().map(|(_, result)| result).collect()
}
