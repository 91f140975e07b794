//! Standard error: errors, warnings and notes for a person, or all of them as JSON log lines.

use std::io::{self, IsTerminal, Write};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};

use clap::ValueEnum;
use indicatif::{MultiProgress, ProgressBar};
use itertools::Itertools;
use tracing::Level;
use tracing_subscriber::filter::{LevelFilter, Targets, filter_fn};
use tracing_subscriber::prelude::*;

use crate::failure::Exit;
use crate::words::printable;

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

/// The target of our own messages, which no log filter may silence.
const MESSAGE: &str = "message";

static JSON: AtomicBool = AtomicBool::new(false);

/// Bars that stay below the log's lines.
static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

/// Standard error, with the bars out of the way of each write.
struct AboveBars;

impl Write for AboveBars {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        BARS.suspend(|| io::stderr().write_all(line)).map(|()| line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stderr().flush()
    }
}

/// Sets up logging. A daemon tells what it does; other commands log only what went wrong.
pub fn start(format: LogFormat, is_daemon: impl FnOnce() -> bool) {
    JSON.store(format == LogFormat::Json, Ordering::Relaxed);
    let own = if is_daemon() { Level::INFO } else { Level::WARN };
    let usual = Targets::new().with_default(Level::WARN).with_target("ziplake", own);
    let chosen = std::env::var("ZIPLAKE_LOG").ok().filter(|text| !text.is_empty()).map(|text| text.parse::<Targets>());
    let filter = chosen.as_ref().and_then(|parsed| parsed.as_ref().ok()).cloned().unwrap_or(usual);
    // sqlx warns of a malformed line in ~/.pgpass by quoting it, password and all.
    let discreet = filter_fn(|event| !(event.target().starts_with("sqlx") && event.fields().field("line").is_some()));
    // rustls would print whole handshakes. Its errors reach the user in our own messages.
    let filter = filter.with_target("rustls", LevelFilter::OFF);
    let logs = tracing_subscriber::registry().with(discreet).with(filter.with_target(MESSAGE, Level::INFO));
    let lines =
        tracing_subscriber::fmt::layer().with_writer(|| AboveBars).with_target(false).log_internal_errors(false);
    match format {
        LogFormat::Json => logs.with(lines.json().flatten_event(true)).init(),
        LogFormat::Text => {
            logs.with(lines.with_ansi(io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none())).init();
        }
    }
    if let Some(Err(cause)) = chosen {
        warning(&format!("ZIPLAKE_LOG is ignored: {cause}"));
    }
}

pub fn are_json() -> bool {
    JSON.load(Ordering::Relaxed)
}

pub fn shows_progress() -> bool {
    io::stderr().is_terminal() && !are_json()
}

pub fn add_bar(bar: ProgressBar) -> ProgressBar {
    BARS.add(bar)
}

/// An error that has several causes lists them on indented lines.
pub fn error(text: &str) {
    if are_json() {
        return tracing::error!(target: MESSAGE, "{text}");
    }
    for (number, part) in text.split("\n  ").enumerate() {
        line(&format!("{}{part}", if number == 0 { "error: " } else { "  " }));
    }
}

pub fn warning(text: &str) {
    if are_json() { tracing::warn!(target: MESSAGE, "{text}") } else { line(&format!("warning: {text}")) }
}

pub fn note(text: &str) {
    if are_json() { tracing::info!(target: MESSAGE, "{text}") } else { line(text) }
}

/// One line as it is, in either log format.
pub fn line(text: &str) {
    // If standard error is gone, there is nowhere to say so.
    let _ = io::stderr().write_all(format!("{}\n", printable(text)).as_bytes());
}

/// Prints what clap has to say, which may also be the help or the version.
pub fn usage(error: &clap::Error) -> Exit {
    // clap quotes arguments as they are, and a shell pattern can bring in any file's name.
    let hostile = std::env::args_os().any(|word| word.to_string_lossy().contains(char::is_control));
    let _ = if hostile && error.use_stderr() {
        writeln!(io::stderr(), "{}", error.to_string().lines().map(printable).join("\n"))
    } else {
        error.print()
    };
    if error.use_stderr() { Exit::Usage } else { Exit::Done }
}
