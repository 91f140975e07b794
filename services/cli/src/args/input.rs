//! The flags that say how files are read.

use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use clap::Args;
use itertools::Itertools;
use ziplake_engine::spelling::{delimiter, names};
use ziplake_engine::{Input, Reading};

use crate::messages;

/// A pipe that is open for longer than this may be one that never ends.
const PIPE_PATIENCE: Duration = Duration::from_secs(5);
const FORMATS: [&str; 10] =
    ["debezium", "canal", "maxwell", "ogg", "wal2json", "dms", "csv", "jsonl", "avro", "parquet"];

#[derive(Args)]
#[command(next_help_heading = "Reading files")]
pub struct ReadingArgs {
    /// The input's format; by default detected from its content. gzip and zstd are unpacked
    #[arg(long, value_parser = FORMATS, ignore_case = true)]
    format: Option<String>,
    /// The encoding of text, such as gbk or windows-1252; by default UTF-8, or what a byte-order mark says
    #[arg(long, value_name = "NAME")]
    encoding: Option<String>,
    /// What separates the fields of CSV: a character, or 'tab'; by default detected from the first rows
    #[arg(long, value_name = "CHAR", value_parser = delimiter)]
    delimiter: Option<u8>,
    /// The column names of CSV that has no header
    #[arg(long, value_name = "COLS")]
    columns: Option<Vec<String>>,
    /// Whether 03/04/2025 in CSV has its day or its month first
    #[arg(long, value_name = "ORDER", value_parser = ["dmy", "mdy"], ignore_case = true)]
    date_order: Option<String>,
    /// Numbers in CSV are written as 1.234,50
    #[arg(long)]
    decimal_comma: bool,
}

impl From<ReadingArgs> for Reading {
    fn from(args: ReadingArgs) -> Reading {
        let mut reading = Reading::default();
        reading.format = args.format;
        reading.encoding = args.encoding;
        reading.delimiter = args.delimiter;
        reading.columns = args.columns.as_deref().map(names);
        reading.date_order = args.date_order;
        reading.decimal_comma = args.decimal_comma;
        reading
    }
}

pub fn open_inputs(paths: &[PathBuf]) -> ziplake_engine::Result<Vec<Input>> {
    paths.iter().map(|path| Input::open(path).map_err(ziplake_engine::input_error)).flatten_ok().collect()
}

/// As [`open_inputs`], for a command that commits. A sender such as `pg_recvlogical` tells its database that a change
/// is safe once it has written it to the pipe, so the user must hear that it is not.
pub fn open_inputs_to_commit(paths: &[PathBuf]) -> ziplake_engine::Result<Vec<Input>> {
    let is_pipe = |path: &&PathBuf| *path == Path::new("-") || !(path.is_file() || path.is_dir());
    let Some(pipe) = paths.iter().find(is_pipe) else { return open_inputs(paths) };
    let name = if pipe == Path::new("-") { "standard input".to_owned() } else { pipe.display().to_string() };
    let (opening, opened) = mpsc::channel::<()>();
    std::thread::spawn(move || {
        if opened.recv_timeout(PIPE_PATIENCE) == Err(RecvTimeoutError::Timeout) {
            messages::warning(&format!(
                "{name} is still open, and nothing is committed until it ends. If its sender acknowledges changes, as \
                 pg_recvlogical does, stopping now loses them: have it write files, or push to `ziplake serve`"
            ));
        }
    });
    let inputs = open_inputs(paths);
    drop(opening);
    inputs
}
