//! What a part of an input holds besides its events.

use crate::columns_seen::ColumnsSeen;
use crate::error::{Error, Fault};
use crate::input::Input;
use crate::mask::redact::WITHHELD;
use crate::options::Options;
use crate::warnings::Warnings;

/// A bad record, set aside under quarantine.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Reject {
    pub file: String,
    /// Its first line, or in Parquet its row, from 1; for a message, its offset.
    pub line: u64,
    /// As it was written; for Parquet, as JSON. Bytes that are not UTF-8 are shown as `\xNN`. Masked values are left out.
    pub record: String,
    pub reason: String,
    /// Whether the reason is that it has no key.
    pub keyless: bool,
    /// Whether `record` has all of its values as they came, but for the masked ones.
    pub is_exact: bool,
    /// How it was read, as JSON: all that reading it again takes.
    pub context: String,
}

impl Reject {
    pub(crate) fn new(input: &Input, line: u64, record: String, fault: Fault) -> Reject {
        let keyless = matches!(fault, Fault::Keyless(_));
        let (file, reason) = (input.name().to_owned(), fault.into_cause());
        Reject { file, line, record, reason, keyless, is_exact: true, context: String::new() }
    }
}

#[derive(Default)]
pub(crate) struct Findings {
    pub rejects: Vec<Reject>,
    pub warnings: Warnings,
    pub columns: ColumnsSeen,
    pub heartbeat: Option<i64>,
    pub tables: Vec<String>,
    pub failure: Option<Error>,
    /// The first record for which the batch had no room.
    pub rest: Option<usize>,
}

impl Findings {
    /// Sets a bad record aside, or else makes its fault the failure, unless there is an earlier one.
    ///
    /// `redact` takes the masked values out of the record, if it can.
    pub fn refuse(
        &mut self,
        fault: Fault,
        (input, line): (&Input, u64),
        record: &[u8],
        redact: impl FnOnce(&str) -> Option<String>,
        options: &Options,
    ) {
        let has_masks = !options.masks.is_empty();
        match if has_masks { fault.without_quote() } else { fault } {
            _ if self.failure.is_some() => {}
            fault if options.quarantine && !matches!(fault, Fault::Outgrown(_)) => {
                let is_exact = str::from_utf8(record).is_ok_and(|text| !text.contains(char::REPLACEMENT_CHARACTER));
                let record = match has_masks {
                    true => str::from_utf8(record).ok().and_then(redact).unwrap_or_else(|| WITHHELD.to_owned()),
                    false => legible(record),
                };
                self.rejects.push(Reject { is_exact, ..Reject::new(input, line, record, fault) });
            }
            fault => self.failure = Some(fault.at(input.place(line))),
        }
    }
}

fn legible(bytes: &[u8]) -> String {
    bytes.utf8_chunks().map(|chunk| format!("{}{}", chunk.valid(), chunk.invalid().escape_ascii())).collect()
}
