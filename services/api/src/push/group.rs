//! Group commit. A table has one commit under way at a time, and all the pushes that arrive meanwhile share the
//! next: a lone push waits for no timer, and a crowd costs few commits.

use std::mem;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::sync::oneshot;
use ziplake::{ErrorKind, Events};

use crate::app::blocking;
use crate::failure::{Failure, Reply};
use crate::tables::Served;

#[derive(Default)]
pub(crate) struct Group(Mutex<Queue>);

#[derive(Default)]
struct Queue {
    waiting: Vec<(Events, oneshot::Sender<Reply<()>>)>,
    committing: bool,
}

impl Group {
    fn queue(&self) -> MutexGuard<'_, Queue> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Returns when the events are in the log and in the table's cached view.
pub(super) async fn commit(served: Arc<Served>, events: Events) -> Reply<()> {
    let (sender, outcome) = oneshot::channel();
    let idle = {
        let mut queue = served.group.queue();
        queue.waiting.push((events, sender));
        !mem::replace(&mut queue.committing, true)
    };
    if idle {
        // A task of its own, since the group must not depend on one client's staying connected.
        tokio::spawn(commit_all(served));
    }
    outcome.await.map_err(Failure::unavailable)?
}

async fn commit_all(served: Arc<Served>) {
    loop {
        let (events, senders): (Vec<_>, Vec<_>) = {
            let mut queue = served.group.queue();
            queue.committing = !queue.waiting.is_empty();
            queue.waiting.drain(..).unzip()
        };
        if events.is_empty() {
            return;
        }
        let served = served.clone();
        let outcomes = blocking(move || append(&served, &events)).await;
        let outcomes = outcomes.unwrap_or_else(|failure| vec![Err(failure); senders.len()]);
        for (sender, outcome) in senders.into_iter().zip(outcomes) {
            // The client may have gone.
            let _ = sender.send(outcome);
        }
    }
}

/// Each push's outcome, or a failure of them all.
fn append(served: &Served, pushes: &[Events]) -> Reply<Vec<Reply<()>>> {
    let _span = tracing::debug_span!("commit", table = served.table.name(), pushes = pushes.len()).entered();
    let outcomes = match served.table.append(pushes) {
        Ok(()) => vec![Ok(()); pushes.len()],
        // Nothing was committed, and one push may be to blame.
        Err(error) if pushes.len() > 1 && matches!(error.kind(), ErrorKind::Invalid | ErrorKind::Conflict) => {
            pushes.chunks(1).map(|push| Ok(served.table.append(push)?)).collect()
        }
        Err(error) => return Err(error.into()),
    };
    served.refresh().map_err(Failure::unavailable)?;
    Ok(outcomes)
}
