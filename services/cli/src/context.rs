//! What the flags common to all commands amount to: a warehouse to open, and somewhere to put results.

use std::ffi::OsString;

use ziplake_engine::{Config, Engine, ErrorKind, Table};

use crate::args::Global;
use crate::failure::{Failure, Result};
use crate::output::Output;

pub struct Context {
    global: Global,
    /// As it was typed.
    program: Option<OsString>,
}

impl Context {
    pub fn new(global: Global, program: Option<OsString>) -> Context {
        Context { global, program }
    }

    /// Opens the warehouse, which must exist: a mistyped path should not leave an empty one behind.
    pub fn warehouse(&self) -> ziplake_engine::Result<Engine> {
        self.open(false)
    }

    pub fn warehouse_or_new(&self) -> ziplake_engine::Result<Engine> {
        self.open(true)
    }

    pub fn table(&self, name: &str) -> Result<Table> {
        open_table(&self.warehouse()?, name)
    }

    /// Commands call this before they change anything, so that a bad `--out` fails while nothing has happened.
    pub fn output(&self) -> Result<Output> {
        Output::open(self.global.output, self.global.out.as_deref(), self.global.spreadsheet_safe)
    }

    pub fn location(&self) -> String {
        self.global.warehouse.display().to_string()
    }

    /// The words with which another command, typed in the same shell, reaches the same binary and the same tables.
    pub fn invocation(&self) -> Option<Vec<String>> {
        let mut words = vec![self.program.clone()?.into_string().ok()?];
        let implied = std::env::var_os("ZIPLAKE_WAREHOUSE").unwrap_or_else(|| Global::WAREHOUSE.into());
        if self.global.warehouse != implied {
            words.extend(["--warehouse".to_owned(), self.global.warehouse.to_str()?.to_owned()]);
        }
        match &self.global.catalog {
            catalog if *catalog == std::env::var("ZIPLAKE_CATALOG").ok() => {}
            Some(url) if url.starts_with("sqlite:") => words.extend(["--catalog".to_owned(), url.clone()]),
            // Any other URL may hold a password.
            _ => return None,
        }
        Some(words)
    }

    /// The warehouse as the source of a copy, which may be an earlier copy in a bucket.
    pub fn warehouse_to_copy(&self) -> ziplake_engine::Result<Engine> {
        Engine::open_for_copy(&self.global.warehouse, &self.config(false))
    }

    fn open(&self, create: bool) -> ziplake_engine::Result<Engine> {
        Engine::open(&self.global.warehouse, &self.config(create))
    }

    pub fn config(&self, create: bool) -> Config {
        let mut config = Config::default();
        config.create = create;
        config.catalog.clone_from(&self.global.catalog);
        config.memory_bytes = self.global.memory.unwrap_or(config.memory_bytes);
        config.cache_bytes = self.global.cache_size.unwrap_or(config.cache_bytes);
        config.disk_cache.clone_from(&self.global.disk_cache);
        config.disk_cache_bytes = self.global.disk_cache_size.unwrap_or(config.disk_cache_bytes);
        config.row_cache_bytes = self.global.row_cache_size.unwrap_or(config.row_cache_bytes);
        crate::huge_pages::avoid_under_small_budget(&config);
        config
    }
}

pub fn open_table(warehouse: &Engine, name: &str) -> Result<Table> {
    let name = ziplake_engine::source::full_name(name)?;
    warehouse.table(&name).map_err(|error| with_similar_table(warehouse, &name, error))
}

/// If there is no such table, the failure names one of another namespace, letter case or nearly the same spelling.
pub fn with_similar_table(warehouse: &Engine, name: &str, error: ziplake_engine::Error) -> Failure {
    if error.kind() != ErrorKind::NotFound {
        return error.into();
    }
    let bare = |name: &str| name.rsplit('.').next().unwrap_or_default().to_lowercase();
    let distance =
        |table: &String| (strsim::osa_distance(&bare(table), &bare(name)), strsim::osa_distance(table, name));
    let tables = warehouse.tables().unwrap_or_default();
    match tables
        .into_iter()
        .min_by_key(distance)
        .filter(|table| table != name && distance(table).0 <= bare(name).len() / 4)
    {
        Some(similar) => Failure::Mistyped { name: name.to_owned(), similar },
        None => error.into(),
    }
}
