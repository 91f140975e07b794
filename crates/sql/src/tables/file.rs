//! A local Parquet, CSV or JSON Lines file, or a folder of them, read as the facts of `join` are.

use std::path::Path;
use std::sync::Arc;

use arrow::datatypes::Schema;
use chrono_tz::Tz;
use ziplake_formats::{Input, PlainRows};
use ziplake_write::input_error;

use super::parts::in_zone;
use super::pushed::Pushed;
use crate::error::Result;

/// The namespace under which a file goes through the planner. No table can have it.
pub(crate) const FILES: &str = "file:";

pub(crate) struct LocalFile {
    path: String,
    rows: PlainRows,
}

impl LocalFile {
    pub fn open(path: &str, zone: Tz) -> Result<LocalFile> {
        let options = ziplake_formats::Options { timezone: zone, ..Default::default() };
        let inputs = Input::open(Path::new(path)).map_err(input_error)?;
        Ok(LocalFile { path: path.to_owned(), rows: PlainRows::survey(inputs, options).map_err(input_error)? })
    }

    pub(super) fn table(self: Arc<Self>, zone: Tz) -> Pushed {
        Pushed {
            description: format!("{:?}", self.path),
            schema: in_zone(&Schema::new(self.rows.fields().clone()), zone),
            push: Arc::new(move |sink| Ok(self.rows.read(&mut |rows| sink.write(&rows)).map_err(input_error)?)),
        }
    }
}
