//! The prompt: statements of several lines, a history, and Ctrl-C for the query that runs.

use std::path::PathBuf;

use rustyline::error::ReadlineError;
use rustyline::history::FileHistory;
use rustyline::{CompletionType, Config, Editor};
use ziplake_sql::{Database, Session};

use super::completion::Completion;
use super::script::run_script;
use super::shortcut::Shortcut;
use crate::context::Context;
use crate::failure::{Exit, Failure, Result};
use crate::{messages, signals};

const HELP: &str = "End a statement with a semicolon. SHOW TABLES; lists the tables, and DESCRIBE TABLE; the columns of \
                    one. Tab completes a name, Ctrl-C cancels a query, and Ctrl-D leaves.";

pub(super) fn run(context: &Context, database: &Database, mut session: Session) -> Result {
    let failed = |error: ReadlineError| Failure::Sql(format!("cannot read from the terminal: {error}"));
    let config =
        Config::builder().completion_type(CompletionType::List).max_history_size(1000).map_err(failed)?.build();
    let mut editor: Editor<Completion, FileHistory> = Editor::with_config(config).map_err(failed)?;
    editor.set_helper(Some(Completion::new(database)));
    let history = history_file();
    // There is none at first, and the prompt works without one.
    let _ = history.as_ref().map(|file| editor.load_history(file));
    let canceller = session.canceller();
    signals::on_interrupt(move || canceller.cancel())?;
    messages::note(HELP);
    loop {
        let typed = match editor.readline("ziplake> ") {
            Ok(typed) => typed,
            Err(ReadlineError::Interrupted) => continue,
            Err(ReadlineError::Eof) => return Ok(Exit::Done),
            Err(error) => return Err(failed(error)),
        };
        editor.add_history_entry(&typed).map_err(failed)?;
        let _ = history.as_ref().map(|file| editor.append_history(file));
        let script = match Shortcut::of(&typed) {
            Some(Shortcut::Quit) => return Ok(Exit::Done),
            Some(Shortcut::Help) => {
                messages::note(HELP);
                continue;
            }
            Some(Shortcut::For(statement)) => statement,
            None => typed,
        };
        if let Err(failure) = context.output().and_then(|output| run_script(&script, &mut session, context, output)) {
            messages::error(&failure.to_string());
        }
    }
}

fn history_file() -> Option<PathBuf> {
    let named = std::env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|folder| folder.is_absolute());
    let folder = named.or_else(|| Some(std::env::home_dir()?.join(".local/state")))?.join("ziplake");
    std::fs::create_dir_all(&folder).ok().map(|()| folder.join("sql-history"))
}
