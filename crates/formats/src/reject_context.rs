//! How a bad record was being read. It is stored beside the record as JSON, so its names are part of the stored format.

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::format::csv::Shape;
use crate::letter_case::same;
use crate::options::{Format, Options};
use crate::share::Sample;
use crate::value::number::Mark;
use crate::value::time::DateOrder;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Context {
    pub format: Format,
    pub origin: Origin,
    /// Set for a topic's message.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<Envelope>,
    /// Of a message. A file's record is kept as UTF-8.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub encoding: Option<String>,
    pub date_order: Option<DateOrder>,
    pub decimal_mark: Option<Mark>,
    pub at: Option<i64>,
    pub op_column: Option<String>,
    pub time_column: Option<String>,
    pub sequence_column: Option<String>,
    pub deleted_column: Option<String>,
    pub source_table: Option<String>,
    pub excluded_tables: Vec<String>,
    pub separate_tables: bool,
    pub listed_table: Option<String>,
}

/// What the start of the input had settled.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Origin {
    Csv(Shape),
    Json(Sample),
    /// Why the record cannot be read again.
    Lost(String),
}

/// What a message has beside its value.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Envelope {
    pub topic: String,
    pub partition: i32,
    pub time: Option<i64>,
    pub key: Option<String>,
    pub is_tombstone: bool,
}

/// Some bad records of files, as an input. Each is a number that stands for its line, and its text.
#[derive(Debug)]
pub(crate) struct Rejects {
    pub context: Context,
    pub records: Vec<(u64, String)>,
}

impl Context {
    pub fn new(options: &Options, format: Format, origin: Origin) -> Context {
        let origin = match () {
            () if options.dump => Origin::Lost("it is a row of a dump, which counts only as a whole".to_owned()),
            () if options.rows_only => Origin::Lost("it is a version of an import; import it again".to_owned()),
            () => origin,
        };
        Context {
            format,
            origin,
            message: None,
            encoding: None,
            date_order: options.date_order,
            decimal_mark: options.decimal_comma.then_some(Mark::Comma),
            at: options.at,
            op_column: options.op_column.clone(),
            time_column: options.time_column.clone(),
            sequence_column: options.sequence_column.clone(),
            deleted_column: options.deleted_column.clone(),
            source_table: options.source_table.clone(),
            excluded_tables: options.excluded_tables.clone(),
            separate_tables: options.separate_tables,
            listed_table: options.listed_table.clone(),
        }
    }

    /// Of the sample's names, it keeps those that can say what a row's event is.
    pub fn of_json(options: &Options, format: Format, sample: &Sample) -> Context {
        let named = [&options.op_column, &options.time_column, &options.sequence_column, &options.deleted_column];
        let has_role = |name: &&String| {
            name.trim_start().starts_with('_') || named.into_iter().flatten().any(|named| same(name, named))
        };
        let names = sample.names.iter().filter(has_role).sorted().dedup().cloned().collect();
        Context::new(options, format, Origin::Json(Sample { names, ..*sample }))
    }

    pub fn of_inexact_record(options: &Options) -> Context {
        let why = "its text could not be kept exactly; ingest its file again, in the right encoding";
        Context::new(options, options.format.unwrap_or(Format::Jsonl), Origin::Lost(why.to_owned()))
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }

    pub fn from_json(json: &str) -> Option<Context> {
        serde_json::from_str(json).ok()
    }
}
