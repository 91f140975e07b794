//! `sql`: a query, a script, or a prompt.

mod completion;
mod prompt;
mod script;
mod shortcut;

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use clap::Args;
use ziplake_sql::{Database, Options, Session};

use self::script::{failure, read_script, run_script};
use crate::context::Context;
use crate::failure::{Exit, Failure, Result};

/// Query the tables and their histories in SQL
///
/// In FROM, TABLE is the current rows, TABLE__history every version, TABLE FOR SYSTEM_TIME AS OF x those of one time,
/// TABLE__changes the log, TABLE__rejects the bad records, and 'FILE' a Parquet, CSV or JSON Lines file. With no query
/// it gives a prompt, or reads a script from standard input.
#[derive(Args)]
#[command(after_help = "Examples:
  ziplake sql 'SELECT tier, count(*) FROM shop.users GROUP BY tier' --at 2025-03-01
  ziplake sql 'SELECT name, valid_from FROM shop.users__history WHERE id = 1' -o csv")]
pub struct Sql {
    /// One statement, or several with semicolons between them
    #[arg(allow_hyphen_values = true, value_parser = query)]
    query: Option<String>,
    /// Read the statements from a file, or with - from standard input
    #[arg(short, long, conflicts_with = "query")]
    file: Option<PathBuf>,
    /// Read each table as it was at this time, unless the query names another
    #[arg(long, value_name = "TIME")]
    at: Option<String>,
    /// Answer from only the events that ziplake had committed by this time
    #[arg(long, value_name = "TIME")]
    known_at: Option<String>,
}

/// A query may start with a comment, and so with hyphens. One word that does is a mistyped flag.
fn query(text: &str) -> std::result::Result<String, &'static str> {
    let is_flag = text.starts_with('-') && !text.contains(char::is_whitespace);
    if is_flag { Err("there is no such flag") } else { Ok(text.to_owned()) }
}

impl Sql {
    pub fn run(self, context: &Context) -> Result {
        let output = context.output()?;
        let database = Database::new(context.warehouse()?, Options::local()).map_err(failure(""))?;
        let mut session = Session::new(&database);
        for (setting, time) in [("ziplake.at", &self.at), ("ziplake.known_at", &self.known_at)] {
            time.iter().try_for_each(|time| session.set(setting, time)).map_err(failure(""))?;
        }
        let script = match (self.query, self.file) {
            (Some(query), _) => query,
            (None, Some(file)) => read_script(&file)?,
            (None, None) if !io::stdin().is_terminal() => read_script(Path::new("-"))?,
            (None, None) if output.takes_one_result() => {
                return Err(Failure::Usage("--out and Parquet take one result; give a query".to_owned()));
            }
            (None, None) => return prompt::run(context, &database, session),
        };
        match run_script(&script, &mut session, context, output)? {
            0 => Err(Failure::Usage("there is no statement to run".to_owned())),
            _ => Ok(Exit::Done),
        }
    }
}
