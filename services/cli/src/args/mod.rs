//! The command line's root, and the flags that several commands share.

mod input;
mod roles;
mod rules;
mod tips;

use std::path::PathBuf;

use bytesize::ByteSize;
use clap::Args;

pub use self::input::{ReadingArgs, open_inputs, open_inputs_to_commit};
pub use self::roles::RoleArgs;
pub use self::rules::RuleArgs;
pub use self::tips::with_tip;
use crate::messages::LogFormat;
use crate::output::Format;
use crate::words::key_text;

#[derive(Args)]
#[command(next_help_heading = "Global options", next_display_order = 900)]
pub struct Global {
    /// Where the tables are: a folder, or s3://BUCKET/FOLDER with the usual AWS_* variables
    #[arg(long, global = true, value_name = "DIR|URL", default_value = Global::WAREHOUSE)]
    #[arg(env = "ZIPLAKE_WAREHOUSE", hide_env_values = true)]
    pub warehouse: PathBuf,
    /// The catalog: sqlite:PATH, postgres://USER@HOST/DATABASE, or an Iceberg REST catalog's http(s):// URL; by
    /// default catalog.db in the warehouse's folder
    #[arg(long, global = true, value_name = "URL", env = "ZIPLAKE_CATALOG", hide_env_values = true)]
    pub catalog: Option<String>,
    /// The format of the result; by default that of --out's extension, or else a table
    #[arg(short, long, global = true, value_name = "FORMAT", ignore_case = true)]
    pub output: Option<Format>,
    /// Write the result to a file, which appears only once it is complete
    #[arg(long, global = true, value_name = "FILE")]
    pub out: Option<PathBuf>,
    /// In CSV, put ' before text that a spreadsheet would run as a formula
    #[arg(long, global = true)]
    pub spreadsheet_safe: bool,
    /// The memory that sorting and rewriting may use; by default 1GiB
    #[arg(long, global = true, value_name = "SIZE", value_parser = size)]
    pub memory: Option<u64>,
    /// The memory for all caches: pages, indexes, manifests and pending events; by default 512MiB, or 64MiB in `sync`
    #[arg(long, global = true, value_name = "SIZE", value_parser = size)]
    pub cache_size: Option<u64>,
    /// The folder for copies of what is read from an object store; by default ~/.cache/ziplake
    #[arg(long, global = true, value_name = "DIR", env = "ZIPLAKE_DISK_CACHE", hide_env_values = true)]
    pub disk_cache: Option<PathBuf>,
    /// The disk space that those copies may use, or 0 for none; by default 4GiB
    #[arg(long, global = true, value_name = "SIZE", value_parser = size)]
    #[arg(env = "ZIPLAKE_DISK_CACHE_SIZE", hide_env_values = true)]
    pub disk_cache_size: Option<u64>,
    /// The disk space in that folder for the row cache, which serves lookups that outgrow --cache-size, or 0 for none;
    /// by default 4GiB
    #[arg(long, global = true, value_name = "SIZE", value_parser = size)]
    #[arg(env = "ZIPLAKE_ROW_CACHE_SIZE", hide_env_values = true)]
    pub row_cache_size: Option<u64>,
    /// The format of logs and messages on stderr
    #[arg(long, global = true, value_name = "FORMAT", default_value = "text")]
    pub log_format: LogFormat,
}

impl Global {
    pub const WAREHOUSE: &str = "./warehouse";
}

/// `512MiB`, `2GB`, or a number of bytes.
pub fn size(text: &str) -> Result<u64, &'static str> {
    text.trim().parse::<ByteSize>().map(|size| size.0).map_err(|_| "write a size such as 512MiB or 2GB")
}

#[derive(Args)]
pub struct TableArg {
    /// The table, as namespace.table; a bare name is in the namespace 'default'
    #[arg(id = "table", value_name = "TABLE")]
    pub name: String,
}

#[derive(Args)]
pub struct TablesArg {
    /// The table, as namespace.table, or 'namespace.*' for each table of a namespace in turn
    #[arg(id = "table", value_name = "TABLE")]
    pub name: String,
}

impl TablesArg {
    pub fn is_namespace(&self) -> bool {
        self.name.ends_with(".*") || self.name == "*"
    }
}

#[derive(Args)]
pub struct KeyArg {
    /// One value for each key column; put -- before text that starts with a hyphen
    #[arg(id = "key", value_name = "KEY", required = true, allow_negative_numbers = true)]
    values: Vec<String>,
}

impl KeyArg {
    pub fn parts(&self) -> Vec<&str> {
        self.values.iter().map(String::as_str).collect()
    }
}

impl std::fmt::Display for KeyArg {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str(&key_text(&self.values))
    }
}

#[cfg(test)]
mod tests {
    use super::size;

    #[test]
    fn sizes_take_binary_and_decimal_units() {
        assert_eq!(["512MiB", "1.5 GB", "4096"].map(size), [Ok(512 << 20), Ok(1_500_000_000), Ok(4096)]);
        assert!(["", "-1MiB", "much", "5 parsecs"].into_iter().all(|text| size(text).is_err()));
    }

    #[test]
    fn the_definition_is_consistent() {
        crate::definition().debug_assert();
    }
}
