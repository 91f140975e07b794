//! `worker` and `serve`: the commands that run until they are stopped.

use std::num::NonZeroUsize;

use clap::Args;

use crate::context::Context;
use crate::failure::{Exit, Result};
use crate::signals;

/// Keep every table zipped, compacted and indexed, until stopped
///
/// It acts on commits, by any process or engine, and logs each job with its reason. A table whose job fails is tried
/// again after a growing pause, and does not delay the others. SIGTERM or Ctrl-C stops it cleanly.
#[derive(Args)]
pub struct Worker {
    /// How many tables to maintain at once
    #[arg(long, value_name = "N", default_value = "2")]
    concurrency: NonZeroUsize,
}

impl Worker {
    pub fn run(self, context: &Context) -> Result {
        let stop = signals::stop_request()?;
        let options = ziplake_worker::Options { concurrency: self.concurrency.get(), ..Default::default() };
        let worker = ziplake_worker::Worker::start(context.warehouse_or_new()?, options);
        tracing::info!(warehouse = context.location(), "watching for commits");
        let _ = stop.recv();
        tracing::info!("stopping");
        worker.stop();
        Ok(Exit::Done)
    }
}

/// Serve lookups, pushed events, the Iceberg REST catalog and the console over HTTP
///
/// It runs the worker too, and reads the sources that --config declares. ZIPLAKE_TOKEN (read and write) and
/// ZIPLAKE_READ_TOKEN set bearer tokens; with neither, it listens on loopback only. SIGTERM or Ctrl-C lets the
/// requests under way finish.
#[derive(Args)]
#[command(after_help = "Examples:
  ziplake serve
  curl 'http://127.0.0.1:8181/api/v1/tables/shop.users/row?key=1&at=2025-03-01'")]
pub struct Serve {
    #[command(flatten)]
    args: ziplake_api::ServeArgs,
}

impl Serve {
    pub fn run(self, context: &Context) -> Result {
        ziplake_api::serve(context.warehouse_or_new()?, self.args)?;
        Ok(Exit::Done)
    }
}
