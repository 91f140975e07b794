//! The `ziplake` command. Internal to ziplake: the command line is promised, this library is not.
//!
//! Each module of `commands` holds a command's flags and what it does. Results leave through `output`, and
//! everything meant for standard error through `messages`.

mod args;
mod commands;
mod context;
mod failure;
mod flags;
mod huge_pages;
mod messages;
mod output;
mod progress;
mod signals;
mod words;

use std::ffi::OsString;

use clap::{CommandFactory, Parser};

use crate::commands::Cli;
use crate::context::Context;
use crate::failure::Exit;
pub use crate::flags::Flags;

/// The command line's definition, from which its reference is generated.
pub fn definition() -> clap::Command {
    Cli::command()
}

/// Does what the words of a command line ask for, and gives the exit code. The first word is the program's name.
pub fn run(words: Vec<OsString>) -> u8 {
    ziplake_wording::install(&Flags);
    let mut cli = match Cli::try_parse_from(&words) {
        Ok(cli) => cli,
        Err(error) => return messages::usage(&args::with_tip(error)).into(),
    };
    messages::start(cli.global.log_format, || cli.command.is_daemon());
    cli.global.cache_size = cli.global.cache_size.or(cli.command.usual_cache_size());
    let ran = signals::survive_file_size_limit()
        .and_then(|()| cli.command.run(&Context::new(cli.global, words.into_iter().next())));
    let exit = ran.unwrap_or_else(|failure| {
        messages::error(&failure.to_string());
        if failure.is_damage() {
            messages::note("`ziplake verify TABLE` names each damaged file, and how to fix it");
        }
        if failure.is_usage() { Exit::Usage } else { Exit::Failed }
    });
    exit.into()
}
