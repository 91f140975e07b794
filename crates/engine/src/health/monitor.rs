//! Reads the figures of all tables from their metadata. A table that has not changed costs nothing the next time.

use std::collections::{BTreeMap, HashMap};

use itertools::Itertools;
use rayon::prelude::*;
use ziplake_lake::{Result, TableName};
use ziplake_maintain::source_status;
use ziplake_read::committed::pending_since;
use ziplake_table::{Erasure, REJECTS_SUFFIX, SOURCE_SUFFIX, Settings, Side, SourceRecord, TableFile, View, property};
use ziplake_write::rejects;

use super::{Figures, Overview, TableHealth, WORKER_LEASE, Worker};
use crate::engine::Engine;
use crate::options::Time;
use crate::table::Table;

pub struct Monitor {
    engine: Engine,
    known: HashMap<String, Known>,
}

#[derive(Clone)]
struct Known {
    /// The token of the history and the log, and the pointer of the rejects.
    version: (String, Option<String>),
    table: Table,
    rejected: u64,
}

impl Monitor {
    pub fn new(engine: &Engine) -> Monitor {
        Monitor { engine: engine.clone(), known: HashMap::new() }
    }

    /// Fails if the catalog or the store does. A table that cannot be read is a finding.
    pub fn read(&mut self) -> Result<Overview> {
        let lake = self.engine.lake().clone();
        let as_of = Time::from_timestamp_micros(lake.clock.now()).unwrap_or_default();
        let pointers = lake.catalog.pointers()?;

        // Before the tables, which so have all that a record calls complete.
        let mut records = BTreeMap::new();
        for name in pointers.keys().filter(|name| name.table().ends_with(SOURCE_SUFFIX)) {
            records.extend(SourceRecord::find(&lake, name).ok().flatten().map(|record| (name.to_string(), record)));
        }

        let versions = self.engine.versions()?;
        let read = |(name, token): (&String, &String)| {
            let rejects = name.parse::<TableName>().ok().map(|name| name.with_suffix(REJECTS_SUFFIX));
            let version = (token.clone(), rejects.and_then(|rejects| pointers.get(&rejects)).cloned());
            (name.clone(), self.catch_up(name, version))
        };
        let tables: Vec<_> = lake.store.overlap(|| versions.par_iter().map(read).collect());

        let describe = |(name, known): &(String, Result<Known>)| {
            known.clone().and_then(|known| figures(&known, &records)).unwrap_or_else(|error| Figures {
                health: TableHealth { table: name.clone(), ..TableHealth::default() },
                error: Some(error.to_string()),
                ..Figures::default()
            })
        };
        let figures = tables.iter().map(describe).collect_vec();
        self.known = tables.into_iter().filter_map(|(name, known)| Some((name, known.ok()?))).collect();

        let worker = match lake.catalog.is_claimed(WORKER_LEASE)? {
            Some(true) => Worker::Running,
            Some(false) => Worker::None,
            None => Worker::Unknown,
        };
        let sources = records.into_values().map(|record| (record.source.clone(), record)).collect();
        Ok(Overview { as_of, worker, sources, figures, failures_elsewhere: self.engine.failures().of_others()? })
    }

    fn catch_up(&self, name: &str, version: (String, Option<String>)) -> Result<Known> {
        let known = self.known.get(name);
        if let Some(known) = known.filter(|known| known.version == version) {
            return Ok(known.clone());
        }
        let table = known.map_or_else(|| self.engine.table(name), |known| Ok(known.table.clone()))?;
        table.view()?;
        let rejected = match known {
            Some(known) if known.version.1 == version.1 => known.rejected,
            _ if version.1.is_none() => 0,
            _ => rejects::count(&table.owner().reader.lake, table.table_name())?,
        };
        Ok(Known { version, table, rejected })
    }
}

/// `records` are by the names of the tables that hold them.
fn figures(known: &Known, records: &BTreeMap<String, SourceRecord>) -> Result<Figures> {
    let view: &View = &known.table.last_view().inner;
    let (zipper, table) = (view.zipper(), known.table.name());
    let record = zipper.log.text(property::FOLLOWS).and_then(|name| records.get(name));
    let watermark = record.map_or_else(|| zipper.watermark(), |record| record.watermark(view))?;
    let live_rows = |file: &TableFile| file.entry().rows() - file.live.deleted_rows();
    let files = view.files(Side::History).iter().chain(view.files(Side::Log));
    let timing = Settings::of(zipper)?.zip;
    let health = TableHealth {
        versions: view.files(Side::History).iter().map(live_rows).sum(),
        bytes: files.map(|file| file.entry().bytes()).sum(),
        pending_events: view.pending_events(),
        pending_since: pending_since(view).and_then(Time::from_timestamp_micros),
        rejected: known.rejected,
        reordered_events: zipper.reordered_events(),
        last_commit: Time::from_timestamp_millis(zipper.log.metadata.last_updated_ms()),
        watermark: watermark.and_then(Time::from_timestamp_micros),
        source: record.map(|record| source_status(record, &table)),
        table,
        ..TableHealth::default()
    };
    // Events in the log store wait for their flush before they wait for a zip.
    let until_flush = view.unflushed().flush_at.zip(pending_since(view)).map_or(0, |(flush, since)| flush - since);
    Ok(Figures {
        health,
        error: None,
        usual_lag: timing.delay.max(timing.max_delay) + std::time::Duration::from_micros(until_flush.max(0) as u64),
        has_unfinished_erasure: !Erasure::unfinished(&zipper.log).is_empty(),
        is_detached: record.is_some_and(SourceRecord::is_detached),
        log: Some(zipper.log.clone()),
    })
}
