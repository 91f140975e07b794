//! The hot path: inputs to batches of events, in one pass.

use std::ops::ControlFlow;

use arrow::array::RecordBatch;
use itertools::Itertools;

use crate::batch::{Builder, Layout};
use crate::parts::{Part, Parts};
use crate::{Error, Input, Options, Target};

#[derive(Debug, Clone)]
pub struct Decoded {
    /// The target's columns, then the `_event_` columns, with no arrival yet. May have no rows.
    ///
    /// Op and time are never null, nor is the key, except on a truncate.
    pub events: RecordBatch,
    /// The name of the input that they are from.
    pub file: String,
    pub rejects: Vec<Reject>,
    /// The latest time among the source's heartbeats, in microseconds.
    pub heartbeat: Option<i64>,
    /// Stored bytes consumed so far, over all inputs.
    pub bytes_read: u64,
}

/// A bad record, set aside under quarantine.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Reject {
    pub file: String,
    /// Its first line, or in Parquet its row, from 1; for a message, its offset.
    pub line: u64,
    /// As it was written; for Parquet, as JSON. Bytes that are not UTF-8 are shown as `\xNN`.
    pub record: String,
    pub reason: String,
}

/// What a part holds besides its events.
#[derive(Default)]
pub(crate) struct Outcome {
    pub rejects: Vec<Reject>,
    pub heartbeat: Option<i64>,
    pub tables: Vec<String>,
    pub failure: Option<Error>,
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
    let build = |part: &Part, read: &dyn Fn(&mut Builder) -> Outcome| {
        let mut builder = Builder::new(&layout);
        let mut outcome = read(&mut builder);
        let batch = builder.finish().map_err(|error| outcome.failure = Some(Error::invalid(part.file(), error)));
        (Vec::from_iter(batch), outcome)
    };
    let work = |part: &Part| match part {
        Part::Parquet(file, slice) => file.decode(slice, &layout, options),
        Part::Text(reader, block) => build(part, &|builder| reader.read(block, options, builder)),
        Part::Messages(reader, range) => build(part, &|builder| reader.read(range.clone(), options, builder, false)),
    };
    let mut tables: Vec<String> = Vec::new();
    Parts::new(inputs, options, &|| Some(target.clone())).for_table(target).process(work, |part, result, bytes_read| {
        let (batches, Outcome { mut rejects, heartbeat, tables: seen, failure }) = result;
        tables = tables.drain(..).chain(seen).unique().collect();
        if tables.len() > 1 {
            return Err(Error::Invalid(format!(
                "the input mixes the source tables {}; pick one with --source-table, or ingest into 'ns.*' to give \
                 each its own table",
                tables.join(", ")
            )));
        }
        failure.map_or(Ok(()), Err)?;
        let mut decoded = |events| Decoded {
            events,
            file: part.file().to_owned(),
            rejects: std::mem::take(&mut rejects),
            heartbeat,
            bytes_read,
        };
        Ok(batches.into_iter().try_for_each(|events| sink(decoded(events))))
    })
}
