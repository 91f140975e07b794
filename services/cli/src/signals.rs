//! What signals do, where ending at once is not right.

use std::path::PathBuf;
use std::sync::{Arc, mpsc};
use std::thread;

use signal_hook::consts::{SIGINT, SIGTERM, SIGXFSZ};
use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;

use crate::failure::{Failure, Result};

fn listen(handle: impl FnOnce(Signals) + Send + 'static) -> Result<()> {
    let signals = Signals::new([SIGINT, SIGTERM]).map_err(Failure::Signals)?;
    thread::Builder::new().spawn(move || handle(signals)).map(drop).map_err(Failure::Signals)
}

/// Turns a write beyond `ulimit -f` into an error like that of a full disk, with a message and a clean-up.
pub fn survive_file_size_limit() -> Result<()> {
    signal_hook::flag::register(SIGXFSZ, Arc::default()).map(drop).map_err(Failure::Signals)
}

/// The first signal arrives on the channel. A second one ends the process, for whoever cannot wait.
pub fn stop_request() -> Result<mpsc::Receiver<()>> {
    let (request, requested) = mpsc::channel();
    listen(move |mut signals| {
        for (earlier, signal) in signals.forever().enumerate() {
            if earlier > 0 || request.send(()).is_err() {
                let _ = emulate_default_handler(signal);
            }
        }
    })?;
    Ok(requested)
}

/// Ctrl-C calls `interrupt`, instead of ending the process.
pub fn on_interrupt(interrupt: impl Fn() + Send + 'static) -> Result<()> {
    listen(move |mut signals| {
        for signal in signals.forever() {
            if signal == SIGINT { interrupt() } else { drop(emulate_default_handler(signal)) }
        }
    })
}

/// A signal still ends the process, but takes this unfinished file with it.
pub fn remove_on_signal(path: PathBuf) -> Result<()> {
    listen(move |mut signals| {
        for signal in signals.forever() {
            let _ = std::fs::remove_file(&path);
            let _ = emulate_default_handler(signal);
        }
    })
}
