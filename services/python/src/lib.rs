//! The native part of the Python package, and its `ziplake` command. They share this one copy of the engine.
//!
//! The package's API, with its types and its docs, is in the folder `ziplake`. That turns Python's values into text and
//! Arrow streams, so that this part stays narrow.

mod errors;
mod gil;
mod interrupt;
mod open_tables;
mod options;
mod process;
mod row;
mod sql;
mod stream;
mod warehouse;

use std::ffi::OsString;
use std::io::Write;

use pyo3::prelude::*;

/// The same as the `ziplake` binary's.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Runs the `ziplake` command, and gives its exit code.
#[pyfunction]
fn run_command(py: Python, words: Vec<OsString>) -> u8 {
    let code = py.detach(|| ziplake_cli::run(words));
    // Only a Rust program flushes this as it ends. If the reader has gone, there is no one to tell.
    _ = std::io::stdout().flush();
    code
}

#[pymodule]
fn _ziplake(module: &Bound<PyModule>) -> PyResult<()> {
    module.add("VERSION", env!("CARGO_PKG_VERSION"))?;
    module.add_function(wrap_pyfunction!(run_command, module)?)?;
    module.py().import("atexit")?.call_method1("register", (wrap_pyfunction!(gil::before_exit, module)?,))?;
    module.add_class::<stream::Stream>()?;
    module.add_class::<warehouse::Warehouse>()
}
