//! What a name in `FROM` stands for.

mod file;
mod log;
mod parts;
mod pushed;
mod versions;

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use chrono_tz::Tz;
use datafusion::catalog::{MemTable, TableProvider};
use ziplake_engine::Engine;
use ziplake_lake::Cancel;
use ziplake_table::{LOG_SUFFIX, REJECTS_SUFFIX};

pub(crate) use self::file::{FILES, LocalFile};
pub(crate) use self::parts::{conformed, in_zone};
pub(crate) use self::versions::{Versions, as_of_function_name, is_as_of_function, micros, without_later_ends};
use crate::catalog::{Catalog, HISTORY_SUFFIX, TableState};
use crate::error::{Error, ErrorKind, Result};
use crate::settings::Settings;
use crate::system::{self, DATABASE};

#[derive(Clone)]
pub(crate) enum Relation {
    /// Read at a time in microseconds, or at the present.
    Current(TableState, Option<i64>),
    History(TableState),
    Log(TableState),
    Rejects(Engine, String),
    File(Arc<LocalFile>),
    System(RecordBatch),
}

/// All that decides which rows one statement's names stand for.
pub(crate) struct Scope<'a> {
    pub catalog: Arc<Catalog>,
    pub settings: &'a Settings,
    pub reads_files: bool,
    pub cancel: Cancel,
}

impl Scope<'_> {
    pub fn resolve(&self, path: &[&str]) -> Result<Relation> {
        if let [FILES, file] = path {
            if !self.reads_files {
                return Err(Error::new(ErrorKind::Forbidden, "a query on a server can read only tables, and no files"));
            }
            return Ok(Relation::File(Arc::new(LocalFile::open(file, self.settings.zone.unwrap_or(Tz::UTC))?)));
        }
        let path = match path {
            [DATABASE, rest @ ..] if rest.len() == 2 => rest,
            whole => whole,
        };
        if let Some(rows) = system::table(&self.catalog, self.settings, path)? {
            return Ok(Relation::System(rows));
        }
        let name = match path {
            [bare] if let Some(namespace) = system::on_search_path(&self.catalog, self.settings, bare)? => {
                format!("{namespace}.{bare}")
            }
            _ => path.join("."),
        };
        if let Some(table) = name.strip_suffix(LOG_SUFFIX) {
            return Ok(Relation::Log(self.table(table)?));
        }
        if let Some(table) = name.strip_suffix(REJECTS_SUFFIX) {
            let view = self.catalog.find(table)?.view;
            if self.catalog.access.hides_text_of(&view.zipper().log) {
                let message = format!("{name} may hold values of the columns that this token hides");
                return Err(Error::new(ErrorKind::Forbidden, message));
            }
            return Ok(Relation::Rejects(self.catalog.engine.clone(), view.zipper().name().to_string()));
        }
        // A source may have a table of such a name itself, and then `t FOR SYSTEM_TIME` still reads that of `t`.
        match name.strip_suffix(HISTORY_SUFFIX).map(|table| self.table(table)) {
            Some(Err(error)) if error.kind == ErrorKind::UnknownTable => self.current(&name).or(Err(error)),
            Some(table) => Ok(Relation::History(table?)),
            None => self.current(&name),
        }
    }

    pub fn current(&self, name: &str) -> Result<Relation> {
        let table = self.table(name)?;
        let at = time(self.settings.at.as_deref(), &table)?;
        Ok(Relation::Current(table, at))
    }

    fn table(&self, name: &str) -> Result<TableState> {
        let mut table = self.catalog.find(name)?;
        table.view.reader.cancel = self.cancel.clone();
        if let Some(known_at) = time(self.settings.known_at.as_deref(), &table)? {
            table.view = ziplake_read::known_at(&table.view, known_at)?;
        }
        Ok(table)
    }
}

fn time(text: Option<&str>, table: &TableState) -> Result<Option<i64>> {
    let parse = |text| ziplake_formats::parse_time(text, table.view.zipper().rules.timezone).map_err(Error::invalid);
    text.map(parse).transpose()
}

impl Relation {
    pub fn state(&self) -> Option<&TableState> {
        match self {
            Relation::Current(table, _) | Relation::History(table) | Relation::Log(table) => Some(table),
            _ => None,
        }
    }

    /// `zone` is the query's.
    pub fn provider(&self, zone: Tz) -> Result<Arc<dyn TableProvider>> {
        Ok(match self.clone() {
            Relation::Current(table, at) => Arc::new(Versions::current(table, at, zone)?),
            Relation::History(table) => Arc::new(Versions::history(table, zone)?),
            Relation::Log(table) => Arc::new(log::Log::new(table, zone)?),
            Relation::Rejects(engine, table) => Arc::new(rejects(engine, table, zone)),
            Relation::File(file) => Arc::new(file.table(zone)),
            Relation::System(rows) => Arc::new(MemTable::try_new(rows.schema(), vec![vec![rows]])?),
        })
    }

    pub fn schema(&self) -> Result<SchemaRef> {
        Ok(self.provider(Tz::UTC)?.schema())
    }
}

fn rejects(engine: Engine, table: String, zone: Tz) -> pushed::Pushed {
    pushed::Pushed {
        description: format!("{table}{REJECTS_SUFFIX}"),
        schema: in_zone(&ziplake_write::rejects_schema(), zone),
        push: Arc::new(move |sink| Ok(engine.rejects(&table, sink)?)),
    }
}
