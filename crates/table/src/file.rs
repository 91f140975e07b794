//! A data file of either table, with what is known of it.

use std::sync::{Arc, OnceLock};

use iceberg::spec::{Datum, PrimitiveLiteral};
use roaring::RoaringBitmap;
use ziplake_history::event::{ARRIVAL_ID, KIND_ID, Kind, POSITION_ID, TIME_ID, arrival};
use ziplake_history::version::{FROM_ID, TO_ID};
use ziplake_index::Bloom;
use ziplake_lake::file::Role;
use ziplake_lake::{Entry, FileId, LiveFile, Pinned};

use crate::bounds;
use crate::key_pages::KeyPages;
use crate::row_cache::FileRows;
use crate::zipper::Side;

/// In bytes.
const SMALL_APPEND: u64 = 1 << 20;

/// A data file, with what its manifest entry says in the form that reads ask for.
pub struct TableFile {
    pub live: LiveFile,
    pub side: Side,
    /// Its place among the files of its side.
    pub index: u32,
    pub role: Role,
    /// Of a log file, its events' times; of a history file, its versions' ends. Both ends are included.
    pub span: (i64, i64),
    /// Of a history file, the earliest start of a version.
    pub first_start: i64,
    pub id: FileId,
    /// Bounds on the key's first column; empty where unknown.
    pub keys: (Vec<u8>, Vec<u8>),
    pub(crate) deleted: OnceLock<Arc<RoaringBitmap>>,
    /// The key's bloom filter, once it is loaded, if the cache has room to pin it.
    pub bloom: OnceLock<Pinned<Bloom>>,
    /// Likewise.
    pub pages: OnceLock<Pinned<KeyPages>>,
    /// From when a lookup first misses one of its pages.
    pub row_cache: OnceLock<Arc<FileRows>>,
}

impl TableFile {
    pub(crate) fn new(live: &LiveFile, side: Side, index: u32, id: FileId, first_key_id: i32) -> TableFile {
        let span_id = if side == Side::History { TO_ID } else { TIME_ID };
        TableFile {
            live: live.clone(),
            side,
            index,
            id,
            role: Role::of(&live.data),
            span: live.data.span(span_id).unwrap_or((i64::MIN, i64::MAX)),
            first_start: live.data.span(FROM_ID).map_or(i64::MIN, |(least, _)| least),
            keys: bounds::file_span(&live.data, first_key_id).unwrap_or_default(),
            deleted: OnceLock::new(),
            bloom: OnceLock::new(),
            pages: OnceLock::new(),
            row_cache: OnceLock::new(),
        }
    }

    /// The same file in a later state of the table. Only its deleted rows can have changed.
    pub(crate) fn carried_over(&self, live: &LiveFile, index: u32) -> TableFile {
        let has_same_deletes =
            live.deletes.iter().map(|file| file.path()).eq(self.live.deletes.iter().map(|file| file.path()));
        TableFile {
            live: live.clone(),
            index,
            keys: self.keys.clone(),
            deleted: if has_same_deletes { self.deleted.clone() } else { OnceLock::new() },
            bloom: self.bloom.clone(),
            pages: self.pages.clone(),
            row_cache: self.row_cache.clone(),
            ..*self
        }
    }

    /// Whether it is so small an append that lookups keep its events in memory until they are zipped.
    pub fn is_small_append(&self) -> bool {
        self.role.adds_events() && self.live.deletes.is_empty() && self.entry().bytes() <= SMALL_APPEND
    }

    pub fn entry(&self) -> &Arc<Entry> {
        &self.live.data
    }

    /// A row's arrival, from what is stored for it.
    ///
    /// An append writes the commit that it expects to be, and may lose that race; its data sequence number knows
    /// better. Compaction then stores the true value.
    #[inline]
    pub fn arrival(&self, stored: Option<i64>, row: u32) -> i64 {
        match stored {
            Some(stored) if self.role != Role::Append => stored,
            stored => arrival(self.live.sequence(), stored.map_or(row, |stored| stored as u32)),
        }
    }
}

/// What a log file's manifest entry says of the connectors' events in it.
impl TableFile {
    pub fn may_have_connector_events(&self) -> bool {
        // A file of format version 1 has no such column, and another engine need not count nulls.
        self.entry().nulls(KIND_ID).map_or(self.role == Role::Foreign, |nulls| nulls < self.entry().rows())
    }

    pub fn may_have_snapshot_rows(&self) -> bool {
        let last = self.entry().file.upper_bounds().get(&KIND_ID);
        self.may_have_connector_events() && last.is_none_or(|last| *last >= Datum::string(Kind::Load.name()))
    }

    pub fn lowest_position(&self) -> i128 {
        position(self.entry().file.lower_bounds().get(&POSITION_ID)).unwrap_or(i128::MIN)
    }

    /// None if it has no position at all.
    pub fn highest_position(&self) -> Option<i128> {
        let has_any = self.entry().nulls(POSITION_ID) != Some(self.entry().rows());
        has_any.then(|| position(self.entry().file.upper_bounds().get(&POSITION_ID)).unwrap_or(i128::MAX))
    }

    /// No event of the file arrived earlier.
    pub fn first_arrival(&self) -> i64 {
        match self.role {
            Role::Append => arrival(self.live.sequence(), 0),
            _ => self.entry().span(ARRIVAL_ID).map_or(0, |(first, _)| first),
        }
    }

    /// No event of the file arrived later.
    pub fn last_arrival(&self) -> i64 {
        let has_true_arrivals = self.role != Role::Append && self.entry().nulls(ARRIVAL_ID) == Some(0);
        let stored = self.entry().span(ARRIVAL_ID).filter(|_| has_true_arrivals);
        stored.map_or(arrival(self.live.sequence(), u32::MAX), |(_, last)| last)
    }
}

fn position(bound: Option<&Datum>) -> Option<i128> {
    match bound?.literal() {
        PrimitiveLiteral::Int128(position) => Some(*position),
        _ => None,
    }
}
