//! Reads a script, runs its statements in turn, and writes their results.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use arrow::array::RecordBatch;
use encoding_rs_io::DecodeReaderBytesBuilder;
use ziplake_sql::{Outcome, Session};

use crate::context::Context;
use crate::failure::{Failure, Result};
use crate::output::Output;

pub(super) fn read_script(path: &Path) -> Result<String> {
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
pub(super) fn run_script(script: &str, session: &mut Session, context: &Context, output: Output) -> Result<usize> {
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

pub(super) fn failure(script: &str) -> impl Fn(ziplake_sql::Error) -> Failure {
    move |error| Failure::Sql(error.pointing_into(script))
}
