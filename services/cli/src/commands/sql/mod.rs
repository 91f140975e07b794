//! `sql`: a query, a script, or a prompt.

mod completion;
mod prompt;

use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::path::{Path, PathBuf};

use arrow::array::RecordBatch;
use clap::Args;
use encoding_rs_io::DecodeReaderBytesBuilder;
use ziplake_sql::{Database, Options, Outcome, Session};

use crate::context::Context;
use crate::failure::{Exit, Failure, Result};
use crate::output::Output;

/// Ask the tables and their histories in SQL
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

fn read_script(path: &Path) -> Result<String> {
    let read = || {
        let bytes: Box<dyn Read> =
            if path == Path::new("-") { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
        let mut script = String::new();
        // Enough for the parser to see that it is too long.
        let most = 4 * ziplake_sql::LONGEST as u64;
        DecodeReaderBytesBuilder::new().build(bytes.take(most)).read_to_string(&mut script).map(|_| script)
    };
    read().map_err(|error| Failure::Sql(format!("cannot read {}: {error}", path.display())))
}

/// Stops at the first error, and gives the number of statements.
fn run_script(script: &str, session: &mut Session, context: &Context, output: Output) -> Result<usize> {
    let statements = ziplake_sql::parse(script).map_err(failure(script))?;
    if output.takes_one_result() && statements.iter().filter(|statement| statement.has_result()).count() > 1 {
        return Err(Failure::Usage("--out and Parquet take one result, and there are several queries".to_owned()));
    }
    let mut output = Some(output);
    for statement in &statements {
        let Outcome::Rows(mut rows) = session.run(statement).map_err(failure(script))? else { continue };
        // A query that fails at once prints no header.
        let first =
            rows.next().unwrap_or_else(|| Ok(RecordBatch::new_empty(rows.schema()))).map_err(failure(script))?;
        output.take().map_or_else(|| context.output(), Ok)?.stream(|sink| {
            for batch in [Ok(first)].into_iter().chain(rows) {
                if sink.write(&batch.map_err(failure(script))?).is_break() {
                    break;
                }
            }
            Ok::<_, Failure>(())
        })?;
    }
    Ok(statements.len())
}

fn failure(script: &str) -> impl Fn(ziplake_sql::Error) -> Failure {
    move |error| Failure::Sql(error.pointing_into(script))
}
