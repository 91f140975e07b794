//! The commands. Each is a struct of its flags, whose doc comment is its help, with a `run`.

mod completions;
mod copy;
mod daemon;
mod define;
mod each_table;
mod erase;
mod ingest;
mod maintain;
mod next_steps;
mod overview;
mod read;
mod rejects;
mod repair;
mod sql;
mod status;
mod summary;
mod sync;
mod wait;

use clap::{Parser, Subcommand};

use crate::args::Global;
use crate::context::Context;
use crate::failure::Result;

#[derive(Subcommand)]
pub enum Command {
    Sync(Box<sync::Sync>),
    Ingest(ingest::Ingest),
    Import(ingest::Import),
    Create(define::Create),
    Alter(define::Alter),
    Rebuild(repair::Rebuild),
    Erase(erase::Erase),
    Rejects(rejects::Rejects),
    Rename(define::Rename),
    Drop(define::Drop),
    Tables(define::Tables),
    Sql(sql::Sql),
    Get(read::Get),
    History(read::History),
    Scan(read::Scan),
    Diff(read::Diff),
    Join(read::Join),
    Wait(wait::Wait),
    Status(status::Status),
    Maintain(maintain::Maintain),
    Advise(maintain::Advise),
    Verify(repair::Verify),
    Salvage(repair::Salvage),
    Copy(copy::Copy),
    Relocate(copy::Relocate),
    Worker(daemon::Worker),
    Serve(daemon::Serve),
    Completions(completions::Completions),
}

impl Command {
    /// None for the engine's default. `sync` answers no lookups, and would only fill a large cache with past commits.
    pub fn usual_cache_size(&self) -> Option<u64> {
        matches!(self, Command::Sync(_)).then_some(64 << 20)
    }

    pub fn is_daemon(&self) -> bool {
        match self {
            Command::Sync(command) => command.is_daemon(),
            other => matches!(other, Command::Worker(_) | Command::Serve(_)),
        }
    }

    pub fn run(self, context: &Context) -> Result {
        match self {
            Command::Sync(command) => command.run(context),
            Command::Ingest(command) => command.run(context),
            Command::Import(command) => command.run(context),
            Command::Create(command) => command.run(context),
            Command::Alter(command) => command.run(context),
            Command::Rebuild(command) => command.run(context),
            Command::Erase(command) => command.run(context),
            Command::Rename(command) => command.run(context),
            Command::Drop(command) => command.run(context),
            Command::Tables(command) => command.run(context),
            Command::Sql(command) => command.run(context),
            Command::Get(command) => command.run(context),
            Command::History(command) => command.run(context),
            Command::Scan(command) => command.run(context),
            Command::Diff(command) => command.run(context),
            Command::Join(command) => command.run(context),
            Command::Wait(command) => command.run(context),
            Command::Status(command) => command.run(context),
            Command::Maintain(command) => command.run(context),
            Command::Advise(command) => command.run(context),
            Command::Verify(command) => command.run(context),
            Command::Rejects(command) => command.run(context),
            Command::Salvage(command) => command.run(context),
            Command::Copy(command) => command.run(context),
            Command::Relocate(command) => command.run(context),
            Command::Worker(command) => command.run(context),
            Command::Serve(command) => command.run(context),
            Command::Completions(command) => command.run(context, <Cli as clap::CommandFactory>::command()),
        }
    }
}

/// Turn a database's change stream into its full history, on Apache Iceberg
#[derive(Parser)]
#[command(name = "ziplake", version, after_help = AFTER_HELP, max_term_width = 120)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub global: Global,
}

const AFTER_HELP: &str = "\
Get started, with a database:
  ziplake sync postgres://me@db/shop

Or with a file:
  printf 'id,tier,_event_time\\n1,free,2025-01-01\\n1,gold,2025-03-01\\n' > users.csv
  ziplake ingest shop.users users.csv --key id
  ziplake history shop.users 1
  ziplake get shop.users 1 --at 2025-02-14
  ziplake sql 'SELECT count(*) FROM shop.users__history'

A time is RFC 3339, '2025-03-01 08:00:00' or 2025-03-01; without an offset, it is in the table's time zone.
Exit status: 0 done, 1 failed, 2 wrong usage, 3 no such row.";
