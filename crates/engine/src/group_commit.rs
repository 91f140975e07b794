//! Group commit. One commit is under way at a time, and all the work that arrives meanwhile shares the next: a lone
//! writer waits for no timer, and a crowd costs few commits.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Hears the outcome of one caller's work.
pub(crate) type Done<O> = Box<dyn FnOnce(O) + Send>;

pub(crate) struct GroupCommit<T, O>(Mutex<Queue<T, O>>);

struct Queue<T, O> {
    waiting: Vec<(T, Done<O>)>,
    committing: bool,
}

impl<T, O> Default for GroupCommit<T, O> {
    fn default() -> Self {
        GroupCommit(Mutex::new(Queue { waiting: Vec::new(), committing: false }))
    }
}

impl<T, O> GroupCommit<T, O> {
    /// True if no thread is committing, so that the caller must see to it that [`GroupCommit::commit_all`] runs.
    pub fn add(&self, work: T, done: Done<O>) -> bool {
        let mut queue = self.queue();
        queue.waiting.push((work, done));
        !std::mem::replace(&mut queue.committing, true)
    }

    /// Commits group after group, until none waits. `commit` gives an outcome for each member of a group.
    pub fn commit_all(&self, commit: impl Fn(Vec<T>) -> Vec<O>) {
        let _reset = ResetOnPanic(self);
        while let Some((group, callers)) = self.next_group() {
            callers.into_iter().zip(commit(group)).for_each(|(done, outcome)| done(outcome));
        }
    }

    fn next_group(&self) -> Option<(Vec<T>, Vec<Done<O>>)> {
        let mut queue = self.queue();
        queue.committing = !queue.waiting.is_empty();
        queue.committing.then(|| queue.waiting.drain(..).unzip())
    }

    fn queue(&self) -> MutexGuard<'_, Queue<T, O>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Otherwise all later work would wait for ever for a thread that is gone.
struct ResetOnPanic<'a, T, O>(&'a GroupCommit<T, O>);

impl<T, O> Drop for ResetOnPanic<'_, T, O> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            *self.0.queue() = Queue { waiting: Vec::new(), committing: false };
        }
    }
}
