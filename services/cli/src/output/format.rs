//! The formats in which rows are printed or saved.

use std::path::Path;

use clap::ValueEnum;

use crate::failure::{Failure, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Table,
    #[value(alias = "jsonl")]
    Json,
    Csv,
    Parquet,
}

impl Format {
    pub fn of_file(path: &Path) -> Result<Format> {
        match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
            Some("txt") => Ok(Format::Table),
            Some("json" | "jsonl" | "ndjson") => Ok(Format::Json),
            Some("csv") => Ok(Format::Csv),
            Some("parquet") => Ok(Format::Parquet),
            _ => Err(Failure::Usage(format!(
                "cannot tell a format from the name {}; add -o table, json, csv or parquet",
                path.display()
            ))),
        }
    }
}
