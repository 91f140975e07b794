//! What a zipper table is at one moment: its two Iceberg tables, its rules and schemas, and how far it is zipped.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::buffer::ScalarBuffer;
use arrow::datatypes::{Fields, Schema, SchemaRef};
use iceberg::arrow::schema_to_arrow_schema;
use ziplake_history::event::{event_schema, field_id, is_source_id};
use ziplake_history::version::{instants, version_fields};
use ziplake_history::{Cut, Instant, OnDelete, Retention, Rules, Skew};
use ziplake_lake::{Error, Lake, Result, Table, TableName};
use ziplake_wording::operation;

use crate::property;

pub const LOG_SUFFIX: &str = "__changes";
pub const REJECTS_SUFFIX: &str = "__rejects";

/// The zipper table of which an Iceberg table is a part; for a plain table, itself.
pub fn zipper_name(table: &TableName) -> TableName {
    [LOG_SUFFIX, REJECTS_SUFFIX].iter().find_map(|suffix| table.without_suffix(suffix)).unwrap_or_else(|| table.clone())
}

/// When some versions start and end.
pub struct Validity {
    pub starts: ScalarBuffer<Instant>,
    pub ends: ScalarBuffer<Instant>,
}

/// How far the history has read the log.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct ZipPosition {
    /// The last commit of the log that is zipped.
    pub cursor: i64,
    /// The time of the latest zipped event.
    pub latest: Option<i64>,
}

#[derive(Debug, Clone)]
pub struct Zipper {
    pub log: Table,
    pub history: Table,
    pub rules: Rules,
    pub source: Fields,
    pub key_ids: Vec<i32>,
    /// The schema of the log's rows.
    pub events: SchemaRef,
    /// The schema of the history's rows, derived from the log's; the stored one catches up at the next zip.
    pub versions: SchemaRef,
    pub position: ZipPosition,
    /// Whether the history was made from an earlier generation of the log, and so counts as empty.
    pub stale: bool,
    pub retention: Retention,
    /// The time before which the log no longer holds every event.
    pub frozen: Option<i64>,
}

impl Zipper {
    pub fn find(lake: &Lake, name: &TableName) -> Result<Option<Zipper>> {
        // The history first: the log that is read after it then holds all that it has zipped.
        match lake.find_both(name, &name.with_suffix(LOG_SUFFIX))? {
            (None, _) => Ok(None),
            (Some(history), Some(log)) => Zipper::new(log, history).map(Some),
            (Some(history), None) => {
                let text = name.to_string();
                let cause = match (text.strip_suffix(LOG_SUFFIX), text.strip_suffix(REJECTS_SUFFIX)) {
                    (Some(table), _) => {
                        format!("it is the log of {table}, which the change feed and other engines read")
                    }
                    (_, Some(table)) => format!(
                        "it has the bad records of {table}, which {scan} shows",
                        scan = operation("scan", Some(&name.to_string()), &[])
                    ),
                    _ if history.text(property::KEY).is_some() => {
                        format!("there is no {name}{LOG_SUFFIX}; if a rename was interrupted, run it again")
                    }
                    _ => format!("there is no {name}{LOG_SUFFIX}"),
                };
                Err(Error::Invalid(format!("{name} is not a zipper table: {cause}")))
            }
        }
    }

    pub fn load(lake: &Lake, name: &TableName) -> Result<Zipper> {
        Zipper::find(lake, name)?.ok_or_else(|| {
            Error::NotFound(format!(
                "there is no table {name}; {tables} lists them",
                tables = operation("tables", None, &[])
            ))
        })
    }

    /// None if neither table has changed.
    pub fn newer(&self, lake: &Lake) -> Result<Option<Zipper>> {
        let (history, log) = (lake.reload(&self.history)?, lake.reload(&self.log)?);
        let same = (&history.pointer, &log.pointer) == (&self.history.pointer, &self.log.pointer);
        if same { Ok(None) } else { Zipper::new(log, history).map(Some) }
    }

    pub fn reload(&self, lake: &Lake) -> Result<Zipper> {
        Ok(self.newer(lake)?.unwrap_or_else(|| self.clone()))
    }

    pub fn new(log: Table, history: Table) -> Result<Zipper> {
        let name = &history.name;
        match log.property::<u32>(property::FORMAT)?.max(history.property(property::FORMAT)?) {
            None => return Err(Error::Invalid(format!("{name} is not a zipper table: ziplake did not create it"))),
            Some(format) if format > property::MASKING_FORMAT => {
                return Err(Error::Invalid(format!(
                    "{name} is in format version {format}, which needs a newer ziplake"
                )));
            }
            Some(_) => {}
        }
        let stored = schema_to_arrow_schema(log.metadata.current_schema())?;
        let source: Fields =
            stored.fields().iter().filter(|field| field_id(field).is_some_and(is_source_id)).cloned().collect();
        let columns = |list| {
            let find = |column| source.find(column).map(|(index, _)| index);
            let missing = |column| Error::Invalid(format!("{list} names {column}, which is not a column of {name}"));
            property::list(log.text(list))
                .map(|column| find(column).ok_or_else(|| missing(column)))
                .collect::<Result<Vec<_>>>()
        };
        let rules = Rules {
            key: columns(property::KEY)?,
            untracked: columns(property::UNTRACKED)?,
            grain: log.property(property::GRAIN)?.unwrap_or_default(),
            timezone: log.property(property::TIMEZONE)?.unwrap_or_default(),
            rollover: log.property(property::ROLLOVER)?.unwrap_or_default(),
            on_delete: log.property(property::ON_DELETE)?.unwrap_or_default(),
            order: log.property(property::ORDER)?.unwrap_or_default(),
            skew: micros(&log, property::SKEW)?.map(Skew).unwrap_or_default(),
        };
        let valid: Vec<_> = property::list(log.text(property::VALID_COLUMNS)).collect();
        let (&[from, to], false) = (&valid[..], rules.key.is_empty()) else {
            return Err(Error::Invalid(format!("{name} needs a key, and two names in {}", property::VALID_COLUMNS)));
        };
        let horizon = |name: &str| Ok::<_, Error>(history.property::<i64>(name)?.map(|time| rules.instant(time)));
        let mut retention = Retention { versions: horizon(property::HORIZON)?, columns: Vec::new() };
        for name in history.metadata.properties().keys() {
            let id = name.strip_prefix(property::HORIZON).and_then(|rest| rest.strip_prefix('.')?.parse::<i32>().ok());
            let column = id.and_then(|id| source.iter().position(|field| field_id(field) == Some(id)));
            retention.columns.extend(column.zip(if column.is_some() { horizon(name)? } else { None }));
        }
        retention.columns.sort_unstable();
        let stale = log.text(property::GENERATION) != history.text(property::GENERATION);
        Ok(Zipper {
            key_ids: rules.key.iter().filter_map(|&column| field_id(&source[column])).collect(),
            events: Arc::new(event_schema(&source)),
            versions: Arc::new(Schema::new([&source[..], &version_fields(&rules, [from, to])].concat())),
            position: if stale { ZipPosition::default() } else { ZipPosition::of(&history) },
            frozen: log.property(property::FROZEN)?,
            stale,
            retention,
            rules,
            source,
            log,
            history,
        })
    }

    pub fn name(&self) -> &TableName {
        &self.history.name
    }

    pub fn table(&self, side: Side) -> &Table {
        match side {
            Side::History => &self.history,
            Side::Log => &self.log,
        }
    }

    pub fn schema(&self, side: Side) -> &SchemaRef {
        match side {
            Side::History => &self.versions,
            Side::Log => &self.events,
        }
    }

    /// The index of `valid_from` among the history's columns.
    pub fn valid_from(&self) -> usize {
        self.source.len()
    }

    pub fn valid_to(&self) -> usize {
        self.source.len() + 1
    }

    /// The index of `is_deleted`, if deletes are flagged.
    pub fn deleted_flag(&self) -> Option<usize> {
        (self.rules.on_delete == OnDelete::Flag).then(|| self.source.len() + 2)
    }

    /// `versions` starts with the history's columns.
    pub fn validity(&self, versions: &RecordBatch) -> Result<Validity> {
        Ok(Validity {
            starts: instants(versions.column(self.valid_from()))?,
            ends: instants(versions.column(self.valid_to()))?,
        })
    }

    /// What inputs may call a column, and its name in the table.
    pub fn aliases(&self) -> HashMap<String, String> {
        let properties = self.log.metadata.properties().iter();
        properties
            .filter_map(|(name, column)| Some((name.strip_prefix(property::ALIAS)?.to_owned(), column.clone())))
            .collect()
    }

    /// Whether the source has renamed columns since the last zip.
    pub fn has_unzipped_renames(&self) -> bool {
        self.log.text(property::RENAMES) != self.history.text(property::RENAMES)
    }

    /// The table from which the settings that name columns are read. A source's rename commits to the log alone.
    pub fn column_settings(&self) -> &Table {
        if self.has_unzipped_renames() { &self.log } else { &self.history }
    }

    /// The index of a column of the history: by its name, in any letter case, or by a name that it had before.
    pub fn column(&self, name: &str) -> Result<usize> {
        let (name, fields) = (name.trim(), self.versions.fields());
        let exact = |name: &str| fields.find(name).map(|(index, _)| index);
        let found = exact(name)
            .or_else(|| fields.iter().position(|field| field.name().to_lowercase() == name.to_lowercase()))
            .or_else(|| exact(self.log.text(&format!("{}{name}", property::ALIAS))?));
        found.ok_or_else(|| {
            let known: Vec<&str> = fields.iter().take(40).map(|field| field.name().as_str()).collect();
            Error::Invalid(format!("{} has no column {name:?}; it has {}", self.name(), known.join(", ")))
        })
    }

    /// The cut that folds a key from its first event, or from as far back as the log goes.
    pub fn deepest_cut(&self) -> Cut {
        Cut { instant: self.frozen.map_or(Instant::MIN, |time| self.rules.instant(time)), replay: true }
    }

    /// The time up to which the history is taken to be complete.
    pub fn watermark(&self) -> Result<Option<i64>> {
        self.watermark_at(self.position.latest.max(self.history.property(property::HEARTBEAT)?))
    }

    pub fn watermark_at(&self, latest: Option<i64>) -> Result<Option<i64>> {
        let lateness = self.lateness()?;
        Ok(latest.map(|latest| latest.saturating_sub(lateness)))
    }

    /// In microseconds.
    pub fn lateness(&self) -> Result<i64> {
        const FIFTEEN_MINUTES: i64 = 15 * 60_000_000;
        Ok(micros(&self.history, property::LATENESS)?.unwrap_or(FIFTEEN_MINUTES))
    }

    /// How many of the zipped events follow their source's log against their times.
    pub fn reordered_events(&self) -> u64 {
        let count = self.history.text(property::REORDERED).filter(|_| self.position.cursor > 0);
        count.and_then(|count| count.parse().ok()).unwrap_or_default()
    }
}

/// A setting that is a duration.
fn micros(table: &Table, name: &str) -> Result<Option<i64>> {
    let duration = table.property::<humantime::Duration>(name)?;
    Ok(duration.map(|duration| duration.as_micros().try_into().unwrap_or(i64::MAX)))
}

impl ZipPosition {
    /// The snapshots follow a rollback, and the properties outlive another engine's expiry. Where a rollback went
    /// behind all that is known, nothing counts as zipped.
    pub fn of(history: &Table) -> ZipPosition {
        let number = |values: &HashMap<String, String>, name| values.get(name)?.parse::<i64>().ok();
        let read = |values| {
            Some(ZipPosition { cursor: number(values, property::CURSOR)?, latest: number(values, property::LATEST) })
        };
        let properties = history.metadata.properties();
        let in_snapshots = history.ancestry().find_map(|snapshot| read(&snapshot.summary().additional_properties));
        let since = number(properties, property::CURSOR_SEQUENCE);
        let in_properties = || read(properties).filter(|_| since.is_some_and(|since| since <= history.sequence()));
        in_snapshots.or_else(in_properties).unwrap_or_default()
    }

    pub fn entries(self) -> HashMap<String, String> {
        let latest = self.latest.map_or(String::new(), |latest| latest.to_string());
        [(property::CURSOR.to_owned(), self.cursor.to_string()), (property::LATEST.to_owned(), latest)].into()
    }
}

/// One of the two Iceberg tables of a zipper table.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Side {
    History,
    Log,
}
