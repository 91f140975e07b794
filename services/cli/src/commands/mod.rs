//! The commands. Each is a struct of its flags, whose doc comment is its help, with a `run`.

mod completions;
mod daemon;
mod define;
mod ingest;
mod maintain;
mod next_steps;
mod read;
mod repair;
mod status;
mod summary;
mod wait;

use clap::Subcommand;

use crate::context::Context;
use crate::failure::Result;

#[derive(Subcommand)]
pub enum Command {
    Ingest(ingest::Ingest),
    Import(ingest::Import),
    Create(define::Create),
    Alter(define::Alter),
    Rebuild(repair::Rebuild),
    Erase(repair::Erase),
    Drop(define::Drop),
    Tables(define::Tables),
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
    Worker(daemon::Worker),
    Serve(daemon::Serve),
    Completions(completions::Completions),
}

impl Command {
    pub fn is_daemon(&self) -> bool {
        matches!(self, Command::Worker(_) | Command::Serve(_))
    }

    pub fn run(self, context: &Context) -> Result {
        match self {
            Command::Ingest(command) => command.run(context),
            Command::Import(command) => command.run(context),
            Command::Create(command) => command.run(context),
            Command::Alter(command) => command.run(context),
            Command::Rebuild(command) => command.run(context),
            Command::Erase(command) => command.run(context),
            Command::Drop(command) => command.run(context),
            Command::Tables(command) => command.run(context),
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
            Command::Worker(command) => command.run(context),
            Command::Serve(command) => command.run(context),
            Command::Completions(command) => command.run(context),
        }
    }
}
