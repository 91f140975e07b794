//! The columns of all tables, for listings. They are kept from query to query, and read again for a table that commits.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use ziplake_engine::Engine;
use ziplake_table::Zipper;

use crate::error::Result;

const READERS: usize = 8;

/// By table. One that cannot be read is left out, so that it does not hide the others.
pub(crate) type ByTable = HashMap<String, Arc<Zipper>>;

/// Each with its table's version.
#[derive(Default)]
pub(crate) struct Shapes(Mutex<HashMap<String, (String, Arc<Zipper>)>>);

impl Shapes {
    pub fn current(&self, engine: &Engine) -> Result<ByTable> {
        let versions = engine.commit_versions()?;
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        known.retain(|name, (version, _)| versions.get(name) == Some(version));
        let missing: Vec<_> = versions.iter().filter(|(name, _)| !known.contains_key(*name)).collect();
        let read = |(name, version): &(&String, &String)| {
            let shape =
                load(engine, name).inspect_err(|error| tracing::warn!(table = name, %error, "cannot list its columns"));
            Some(((*name).clone(), ((*version).clone(), Arc::new(shape.ok()?))))
        };
        // On an object store, most of the time goes to waiting.
        std::thread::scope(|threads| {
            let shares = missing.chunks(missing.len().div_ceil(READERS).max(1));
            let readers: Vec<_> =
                shares.map(|share| threads.spawn(|| share.iter().filter_map(read).collect::<Vec<_>>())).collect();
            known.extend(readers.into_iter().filter_map(|reader| reader.join().ok()).flatten());
        });
        Ok(known.iter().map(|(name, (_, shape))| (name.clone(), shape.clone())).collect())
    }
}

fn load(engine: &Engine, name: &str) -> ziplake_lake::Result<Zipper> {
    Zipper::load(&engine.lake().for_owner(), &name.parse()?)
}
