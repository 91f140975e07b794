//! The hot path: inputs to batches of events, in one pass.

use std::mem::take;
use std::ops::ControlFlow;

use arrow::array::RecordBatch;
use itertools::Itertools;
use ziplake_wording::option;

use crate::batch::Layout;
use crate::error::some_of;
use crate::findings::{Findings, Reject};
use crate::format::parquet::decode_slice;
use crate::parts::{Part, Parts};
use crate::tally::Tally;
use crate::{ColumnsSeen, Error, Input, Options, Target, Warnings};

#[derive(Debug, Clone)]
pub struct Decoded {
    /// The target's columns, then the `_event_` columns, with no arrival yet. May have no rows.
    ///
    /// Op and time are never null, nor is the key, except on a truncate.
    pub events: RecordBatch,
    /// The name of the input that they are from.
    pub file: String,
    pub rejects: Vec<Reject>,
    pub warnings: Warnings,
    pub columns: ColumnsSeen,
    /// The latest time, in microseconds, up to which the connector shows that it has sent every change.
    pub heartbeat: Option<i64>,
    /// Stored bytes consumed so far, over all inputs.
    pub bytes_read: u64,
}

/// Streams the events of `inputs` to `sink`, in order, in batches of bounded size.
///
/// After an error, the batches already given must be discarded.
pub fn decode(
    inputs: &[Input],
    options: &Options,
    target: &Target,
    sink: &mut dyn FnMut(Decoded) -> ControlFlow<()>,
) -> Result<(), Error> {
    let layout = Layout::new(target, options);
    // `resumed` is where a part goes on after a full batch.
    let work = |part: &Part, resumed: Option<usize>| {
        let build = |read: &dyn Fn(&mut Tally) -> Findings| {
            let mut tally = Tally::new(&layout, resumed.is_some());
            let mut findings = read(&mut tally);
            let batch = tally.builder.finish(&mut findings);
            let failed = |error| findings.failure = Some(Error::invalid(part.input().name(), error));
            (Vec::from_iter(batch.map_err(failed)), findings)
        };
        match part {
            Part::Columns(file, slice) => decode_slice(file, slice, &layout, options),
            Part::Text(reader, block) => build(&|tally| reader.read(block, resumed.unwrap_or(0), options, tally)),
            Part::Messages(reader, range) => {
                build(&|tally| reader.read(resumed.unwrap_or(range.start)..range.end, options, tally, false))
            }
        }
    };
    let mut tables: Vec<String> = Vec::new();
    let deliver = |part: &Part, mut result: (Vec<RecordBatch>, Findings), bytes_read| loop {
        let (batches, Findings { mut rejects, mut warnings, mut columns, heartbeat, tables: seen, failure, rest }) =
            result;
        tables = tables.drain(..).chain(seen).unique().collect();
        if tables.len() > 1 {
            return Err(Error::Invalid(format!(
                "the input mixes the source tables {}; pick one with {source_table}, or ingest into 'ns.*' to give \
                 each its own table",
                some_of(tables.iter().map(String::as_str)),
                source_table = option("source-table")
            )));
        }
        failure.map_or(Ok(()), Err)?;
        part.add_contexts(&mut rejects, options);
        let flow = batches.into_iter().try_for_each(|events| {
            let (rejects, warnings, columns) = (take(&mut rejects), take(&mut warnings), take(&mut columns));
            let file = part.input().name().to_owned();
            sink(Decoded { events, file, rejects, warnings, columns, heartbeat, bytes_read })
        });
        if flow.is_break() || rest.is_none() {
            return Ok(flow);
        }
        result = work(part, rest);
    };
    Parts::new(inputs, options, &|| Some(target.clone())).for_table(target).process(|part| work(part, None), deliver)
}
