//! How to read an input, and what its events must fit.

use std::fmt;
use std::str::FromStr;

use chrono_tz::Tz;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::mask::Masks;
use crate::value::time::DateOrder;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    Debezium,
    Canal,
    Maxwell,
    Ogg,
    Wal2json,
    Dms,
    Csv,
    Jsonl,
    Parquet,
}

impl Format {
    pub const ALL: [Format; 9] = {
        use Format::*;
        [Debezium, Canal, Maxwell, Ogg, Wal2json, Dms, Csv, Jsonl, Parquet]
    };

    pub fn name(self) -> &'static str {
        match self {
            Format::Debezium => "debezium",
            Format::Canal => "canal",
            Format::Maxwell => "maxwell",
            Format::Ogg => "ogg",
            Format::Wal2json => "wal2json",
            Format::Dms => "dms",
            Format::Csv => "csv",
            Format::Jsonl => "jsonl",
            Format::Parquet => "parquet",
        }
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl FromStr for Format {
    type Err = String;

    fn from_str(text: &str) -> Result<Format, String> {
        let found = Format::ALL.into_iter().find(|format| format.name().eq_ignore_ascii_case(text.trim()));
        found.ok_or_else(|| format!("unknown format \"{text}\"; use one of {}, avro", Format::ALL.iter().join(", ")))
    }
}

/// How records are encoded. Either may hold Debezium's changes as well as plain rows, so neither is a [`Format`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum BinaryFormat {
    Avro,
    Protobuf,
}

/// Times here are microseconds since 1970, UTC.
#[derive(Debug, Clone, Default)]
pub struct Options {
    /// `None`: told from the content of each input.
    pub format: Option<Format>,
    /// Named in the place of `format`. A file that is not in it is refused; a message has its own schema.
    pub binary_format: Option<BinaryFormat>,
    pub op_column: Option<String>,
    pub time_column: Option<String>,
    pub sequence_column: Option<String>,
    /// A row is a delete where this column is true, or holds a time.
    pub deleted_column: Option<String>,
    /// The time of rows that carry none.
    pub at: Option<i64>,
    /// Every row is an upsert at `at`, with no position. Any other op is refused.
    pub dump: bool,
    /// The rows are not events: no column is special, none is the key, and each is an upsert at time 0, with its
    /// line (in Parquet, its row) for a position.
    pub rows_only: bool,
    /// Take only this table: `db.table`, `schema.table`, `db.schema.table` or a bare name. With `*` in it, take all
    /// that match, as the shards of one table.
    pub source_table: Option<String>,
    /// Leave out the tables that match any of these.
    pub excluded_tables: Vec<String>,
    /// Each source table goes to a table of its own, so those that match `source_table` are no shards.
    pub separate_tables: bool,
    /// Take only the table with this very name, as [`split_by_table`](crate::split_by_table) gives it.
    pub listed_table: Option<String>,
    /// The source's name for a column, and the name under which a survey proposes it.
    pub renames: Vec<(String, String)>,
    pub masks: Masks,
    /// The header of a CSV file that has none.
    pub columns: Option<Vec<String>>,
    pub encoding: Option<String>,
    pub delimiter: Option<u8>,
    pub date_order: Option<DateOrder>,
    /// Numbers in CSV are written as 1.234,50.
    pub decimal_comma: bool,
    /// The zone of times that have no offset and must become instants.
    pub timezone: Tz,
    /// Bad records become [`Reject`](crate::Reject)s instead of an error.
    pub quarantine: bool,
    /// An event without a position is a bad record.
    pub needs_position: bool,
    /// An event before this time is a bad record.
    pub earliest: Option<i64>,
    /// An event at or after this time is a bad record.
    pub latest: Option<i64>,
    /// Ends the message about an event outside `earliest..latest`.
    pub window_hint: String,
}
