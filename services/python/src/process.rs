//! The engine's threads, and the locks that they hold, do not survive a `fork`. So it serves only the process that
//! started it.

use std::sync::OnceLock;

use pyo3::PyResult;

use crate::errors::ForkError;

static OWNER: OnceLock<u32> = OnceLock::new();

pub(crate) fn is_forked() -> bool {
    *OWNER.get_or_init(std::process::id) != std::process::id()
}

pub(crate) fn check() -> PyResult<()> {
    if !is_forked() {
        return Ok(());
    }
    Err(ForkError::new_err(
        "this process was forked from one that had opened a warehouse, and ziplake's threads do not survive a fork. \
         Start workers with multiprocessing.get_context(\"spawn\"), or open the first warehouse after the fork",
    ))
}
