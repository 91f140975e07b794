//! Gives up and takes the GIL in ways that survive the end of the interpreter.
//!
//! Before 3.14, Python ends a daemon thread that asks for the GIL while it is finalizing, by unwinding its stack. Through
//! Rust's frames, that aborts the process. So once Python starts to exit, other threads keep away from the GIL.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Mutex, PoisonError};
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use pyo3::prelude::*;

use crate::process;

/// If Python still runs after so long, one of its exit handlers may be waiting for this very thread.
const EXIT_PAUSE: Duration = Duration::from_secs(1);

/// The thread that runs Python's exit handlers, once it does.
static EXITING: Mutex<Option<ThreadId>> = Mutex::new(None);
/// How many threads wait for the GIL, or run Python code for the engine.
static ENTERING: AtomicUsize = AtomicUsize::new(0);

pub(crate) fn without<T: Send>(py: Python, work: impl FnOnce() -> T + Send) -> T {
    let result = py.detach(|| {
        let result = work();
        prepare_to_enter();
        result
    });
    ENTERING.fetch_sub(1, SeqCst);
    result
}

/// For the engine's threads. None if Python has ended.
pub(crate) fn with<T>(work: impl FnOnce(Python) -> T) -> Option<T> {
    prepare_to_enter();
    let result = Python::try_attach(work);
    ENTERING.fetch_sub(1, SeqCst);
    result
}

fn prepare_to_enter() {
    let exiting = EXITING.lock().unwrap_or_else(PoisonError::into_inner);
    if exiting.is_some_and(|other| other != thread::current().id()) {
        drop(exiting);
        thread::sleep(EXIT_PAUSE);
        while Python::try_attach(|_| ()).is_none() {
            thread::park();
        }
    }
    ENTERING.fetch_add(1, SeqCst);
}

/// An exit handler. It lets the threads that are on their way finish, but does not wait for a frame that is stuck.
#[pyfunction]
pub(crate) fn before_exit(py: Python) {
    if process::is_forked() {
        return;
    }
    *EXITING.lock().unwrap_or_else(PoisonError::into_inner) = Some(thread::current().id());
    let start = Instant::now();
    py.detach(|| {
        while ENTERING.load(SeqCst) > 0 && start.elapsed() < EXIT_PAUSE {
            thread::sleep(Duration::from_millis(1));
        }
    });
}
