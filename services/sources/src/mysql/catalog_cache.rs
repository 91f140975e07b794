//! The catalog as it was last read. The binlog shows most changes to it, so it is read again only then, and now and then.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::cascades::Cascades;
use super::catalog;
use super::definition::{Definition, describe};
use super::obstacles::denial_of;
use super::schema::Schema;
use super::server::Server;
use crate::Result;
use crate::database::SourceTable;
use crate::running::lock;

/// For what the binlog does not show, such as a grant.
const LONGEST_KEPT: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(super) struct Catalog {
    pub tables: Vec<Arc<SourceTable<Definition>>>,
    pub cascades: Cascades,
    /// For each missing table that has been asked about: what mends it, if the user may not read it.
    denials: Mutex<HashMap<String, Option<String>>>,
}

impl Catalog {
    /// The catalog leaves out a table on which the user has no privilege, just as one that has been dropped.
    ///
    /// The answer is kept, since after a new grant the table is still missing from this catalog.
    pub fn denial_of(&self, server: &Server, schema: &Schema, table: &str) -> Result<Option<String>> {
        let mut denials = lock(&self.denials);
        if !denials.contains_key(table) {
            denials.insert(table.to_owned(), denial_of(server, schema, table)?);
        }
        Ok(denials.get(table).cloned().flatten())
    }
}

/// With the time at which it was read, unless it is known to be outdated.
#[derive(Default)]
pub(super) struct CatalogCache(Mutex<(Arc<Catalog>, Option<Instant>)>);

impl CatalogCache {
    pub fn read(&self, server: &Server, schema: &Schema) -> Result<Arc<Catalog>> {
        let mut kept = lock(&self.0);
        if kept.1.is_none_or(|read| read.elapsed() > LONGEST_KEPT) {
            let mut connection = server.connect_unchecked()?;
            let tables = catalog::tables(server, schema, &mut connection)?;
            server.close(connection)?;
            let cascades = Cascades::of(&tables, schema);
            let tables = tables.into_iter().map(describe).map(Arc::new).collect();
            *kept = (Arc::new(Catalog { tables, cascades, denials: Mutex::default() }), Some(Instant::now()));
        }
        Ok(kept.0.clone())
    }

    pub fn last(&self) -> Arc<Catalog> {
        lock(&self.0).0.clone()
    }

    pub fn outdate(&self) {
        lock(&self.0).1 = None;
    }
}
