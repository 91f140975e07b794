//! Runs long work without the GIL, and ends it on Ctrl-C.
//!
//! Python handles a signal only on its main thread, and only between its own steps. So the work gets a thread of its own,
//! and the calling one looks for signals while it waits.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::Duration;

use pyo3::prelude::*;

use crate::errors::Error;
use crate::{gil, process};

const SIGNAL_POLL: Duration = Duration::from_millis(50);
/// Work that takes longer to notice ends in the background, and commits nothing more.
const PATIENCE: Duration = Duration::from_secs(2);
/// As much as a main thread has.
const STACK_BYTES: usize = 8 << 20;

/// `work` is given a flag that asks it to stop.
pub(crate) fn run<T: Send + 'static>(
    py: Python,
    work: impl FnOnce(Arc<AtomicBool>) -> PyResult<T> + Send + 'static,
) -> PyResult<T> {
    run_with(py, || {}, work)
}

/// As [`run`], for work that is asked to stop by a call of `cancel`.
pub(crate) fn run_with<T: Send + 'static>(
    py: Python,
    cancel: impl FnOnce(),
    work: impl FnOnce(Arc<AtomicBool>) -> PyResult<T> + Send + 'static,
) -> PyResult<T> {
    process::check()?;
    let (stop, (sender, results)) = (Arc::<AtomicBool>::default(), mpsc::channel());
    let asked_to_stop = stop.clone();
    let builder = thread::Builder::new().name("ziplake-call".to_owned()).stack_size(STACK_BYTES);
    builder.spawn(move || sender.send(work(asked_to_stop)).is_ok())?;

    let results = Mutex::new(results);
    let wait = |time| gil::without(py, || results.lock().unwrap_or_else(PoisonError::into_inner).recv_timeout(time));
    loop {
        match wait(SIGNAL_POLL) {
            Ok(result) => return result,
            Err(RecvTimeoutError::Disconnected) => {
                return Err(Error::new_err("the call crashed; this is a bug in ziplake"));
            }
            Err(RecvTimeoutError::Timeout) => {}
        }
        if let Err(interrupt) = py.check_signals() {
            stop.store(true, Relaxed);
            cancel();
            drop(wait(PATIENCE));
            return Err(interrupt);
        }
    }
}
