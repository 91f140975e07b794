//! The keys and times of a batch lookup, from JSON or from an Arrow stream.

use std::panic::catch_unwind;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use arrow::buffer::Buffer;
use arrow::compute::concat_batches;
use arrow::ipc::reader::StreamDecoder;
use serde::Deserialize;
use serde_json::value::RawValue;
use utoipa::ToSchema;

use crate::failure::{Failure, Reply};

pub(crate) struct Probes {
    /// One array for each key column.
    pub keys: Vec<ArrayRef>,
    pub at: Option<ArrayRef>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "an object with a key")]
pub(crate) struct Probe<'a> {
    /// One string, number or boolean for each key column.
    // Raw, so that no digit of a long number is lost to a float.
    #[serde(borrow)]
    #[schema(value_type = Vec<Value>, example = json!([42]))]
    key: Vec<&'a RawValue>,
    /// Without it, the open version.
    #[schema(example = "2025-03-01T08:00:00Z")]
    at: Option<String>,
}

impl Probes {
    pub fn from_json(body: &[u8], key_columns: &[String], limit: usize) -> Reply<Probes> {
        let probes: Vec<Probe> = serde_json::from_slice(body).map_err(|error| {
            Failure::invalid(format!(r#"the body must be like [{{"key": [42], "at": "2025-03-01"}}]: {error}"#))
        })?;
        within(probes.len(), limit)?;
        if let Some(index) = probes.iter().position(|probe| probe.key.len() != key_columns.len()) {
            let columns = key_columns.join(", ");
            return Err(Failure::invalid(format!("key {} must have one value for each of: {columns}", index + 1)));
        }
        let column = |part: usize| {
            let texts = probes.iter().map(|probe| key_text(probe.key[part]).map(Some));
            Ok(Arc::new(texts.collect::<Reply<StringArray>>()?) as ArrayRef)
        };
        let keys = (0..key_columns.len()).map(column).collect::<Reply<_>>()?;
        let at: StringArray = probes.iter().map(|probe| probe.at.as_deref()).collect();
        Ok(Probes { keys, at: Some(Arc::new(at)) })
    }

    /// The key columns are found by name; one more column, if there is one, holds the times.
    pub fn from_arrow(body: &[u8], key_columns: &[String], limit: usize) -> Reply<Probes> {
        // arrow's reader panics on some malformed streams.
        let mut rows = catch_unwind(|| read_stream(body, limit)).map_err(|_| not_arrow("it is malformed"))??;
        let mut take = |name: &String| match rows.schema().index_of(name) {
            Ok(index) => Ok(rows.remove_column(index)),
            Err(_) => Err(Failure::invalid(format!("the Arrow stream lacks the key column {name}"))),
        };
        let keys = key_columns.iter().map(&mut take).collect::<Reply<_>>()?;
        match rows.columns() {
            [] | [_] => Ok(Probes { keys, at: rows.columns().first().cloned() }),
            _ => Err(Failure::invalid("beside the key, the Arrow stream may have only one column: the times")),
        }
    }
}

fn key_text(part: &RawValue) -> Reply<String> {
    match part.get().as_bytes().first() {
        Some(b'"') => serde_json::from_str(part.get()).map_err(Failure::invalid),
        Some(b'n' | b'[' | b'{') => Err(Failure::invalid("a key's values must be strings, numbers or booleans")),
        _ => Ok(part.get().to_owned()),
    }
}

/// Not `StreamReader`, which allocates whatever length the stream claims.
fn read_stream(body: &[u8], limit: usize) -> Reply<RecordBatch> {
    let (mut decoder, mut rest) = (StreamDecoder::new(), Buffer::from(body));
    let (mut batches, mut rows) = (Vec::new(), 0usize);
    while let Some(batch) = decoder.decode(&mut rest).map_err(not_arrow)? {
        rows = rows.saturating_add(batch.num_rows());
        within(rows, limit)?;
        if batch.columns().iter().any(|column| column.data_type().is_nested()) {
            return Err(Failure::invalid("keys and times cannot be nested values"));
        }
        batches.push(batch);
    }
    decoder.finish().map_err(not_arrow)?;
    concat_batches(&decoder.schema().ok_or_else(|| not_arrow("it has no schema"))?, &batches).map_err(not_arrow)
}

fn not_arrow(cause: impl std::fmt::Display) -> Failure {
    Failure::invalid(format!("the body is not an uncompressed Arrow IPC stream: {cause}"))
}

fn within(keys: usize, limit: usize) -> Reply<()> {
    if keys > limit {
        return Err(Failure::too_large(format!("a lookup takes up to {limit} keys (--max-batch); send them in parts")));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fuzz_seeds::{check_damaged, seeds};

    fn read(seed: &[u8]) -> Reply<Probes> {
        let parse = if seed.starts_with(b"[") { Probes::from_json } else { Probes::from_arrow };
        parse(seed, &["id".to_owned(), "region".to_owned()], 100)
    }

    #[test]
    fn damaged_seeds_cause_no_panic() {
        for (name, seed) in seeds("lookups") {
            assert!(read(&seed).is_ok(), "{name}");
        }
        check_damaged("lookups", read);
    }
}
