//! `copy` and `relocate`: a warehouse in another place.

use std::path::PathBuf;

use arrow::datatypes::DataType::Int64;
use clap::Args;
use ziplake_engine::{CopyOptions, Engine};

use crate::context::Context;
use crate::failure::{Exit, Result};
use crate::words::{count, printable, size};
use crate::{messages, progress};

/// Copy one consistent state of the warehouse, as a warehouse of its own: a backup, a restore, or a laptop's copy
///
/// Writers need not stop. A second run copies only what is new, and an interrupted one leaves the last copy whole. It
/// exits with 1 if another engine's table could not be copied.
#[derive(Args)]
#[command(after_help = "Examples:
  ziplake copy backup
  ziplake copy s3://backups/warehouse 'shop.*'
  ziplake --warehouse s3://backups/warehouse copy ./restored")]
pub struct Copy {
    /// A folder, or s3://BUCKET/FOLDER
    #[arg(value_name = "DESTINATION")]
    destination: PathBuf,

    /// The tables to copy, in whose names * stands for any text; by default all
    #[arg(value_name = "TABLE")]
    tables: Vec<String>,

    /// The copy's catalog: sqlite:PATH or postgres://USER@HOST/DATABASE; by default catalog.db in the destination
    #[arg(long, value_name = "URL", env = "ZIPLAKE_TO_CATALOG", hide_env_values = true)]
    to_catalog: Option<String>,

    /// Replace tables there that are not copies of these or have been written to, and check every file that is there
    #[arg(long)]
    overwrite: bool,
}

impl Copy {
    pub fn run(self, context: &Context) -> Result {
        let output = context.output()?;
        let source = context.warehouse_to_copy()?;
        let mut config = context.config(true);
        // What is written there is not read again, and what is checked there must come from the store itself.
        (config.catalog, config.disk_cache_bytes) = (self.to_catalog, 0);
        let destination = Engine::open_for_copy(&self.destination, &config)?;
        let (tables, overwrite) = (self.tables, self.overwrite);
        let copied = progress::during("copying", |progress| {
            source.copy_to(&destination, &CopyOptions { tables, overwrite, progress })
        })?;

        copied.warnings.iter().for_each(|warning| messages::warning(warning));
        let columns = ["tables", "changed_tables", "files", "bytes"].map(|name| (name, Int64));
        output.report(&[&copied], &columns, || {
            let (place, tables) = (self.destination.display().to_string(), count(copied.tables, "table"));
            match copied.changed_tables {
                0 => format!("{} has {tables}, and was up to date.", printable(&place)),
                changed => {
                    let written = format!("{} in {}", count(copied.files, "file"), size(copied.bytes));
                    format!("Copied {changed} of {tables} to {}: {written}.", printable(&place))
                }
            }
        })?;
        Ok(exit_after(&copied.skipped))
    }
}

fn exit_after(skipped: &[String]) -> Exit {
    skipped.iter().for_each(|cause| messages::error(&format!("a table was left out: {cause}")));
    if skipped.is_empty() { Exit::Done } else { Exit::Failed }
}

/// Adopt a warehouse whose files were moved here
///
/// Iceberg's metadata holds absolute paths, so it is rewritten for this location. Data files stay as they are. Stop
/// every process that uses the warehouse first.
#[derive(Args)]
#[command(after_help = "Examples:
  mv warehouse lake && ziplake --warehouse lake relocate")]
pub struct Relocate;

impl Relocate {
    pub fn run(self, context: &Context) -> Result {
        let output = context.output()?;
        let warehouse = context.warehouse()?;
        let relocated = progress::during("relocating", |progress| warehouse.relocate(progress.as_ref()))?;
        output.report(&[&relocated], &[("tables", Int64)], || match relocated.tables {
            0 if relocated.skipped.is_empty() => "Every table refers to this location already.".to_owned(),
            tables => format!("Relocated {} to {}.", count(tables, "table"), printable(&context.location())),
        })?;
        Ok(exit_after(&relocated.skipped))
    }
}
