//! Rules out rows of a data file without reading them.

use std::sync::Arc;

use arrow::array::Float64Array;
use arrow::datatypes::Field;
use roaring::RoaringBitmap;
use ziplake_history::Keys;
use ziplake_history::event::field_id;
use ziplake_index::{Bitmaps, hash};
use ziplake_lake::{Entry, FileId, Result};
use ziplake_table::bounds::file_span;
use ziplake_table::{Reader, sidecar};

use super::condition::Condition;
use super::values::Values;

/// What may be consulted, cheapest first. Each includes those before it.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Evidence {
    Manifest,
    Sidecar,
    Pages,
}

/// A superset of the rows of a data file that meet the condition; None means all of them.
pub(super) fn rows(condition: &Condition, reader: &Reader, file: &Entry) -> Result<Option<RoaringBitmap>> {
    let Some(all) = all_rows(file) else { return Ok(None) };
    let mut rows = RoaringBitmap::new();
    for evidence in [Evidence::Manifest, Evidence::Sidecar, Evidence::Pages] {
        rows = Pruner { reader, file, all: &all, evidence }.rows(condition)?;
        if rows.is_empty() {
            break;
        }
    }
    Ok((rows.len() < all.len()).then_some(rows))
}

pub(super) fn passes_manifest(condition: &Condition, reader: &Reader, file: &Entry) -> bool {
    let left = |all| Pruner { reader, file, all: &all, evidence: Evidence::Manifest }.rows(condition).ok();
    all_rows(file).and_then(left).is_none_or(|rows| !rows.is_empty())
}

fn all_rows(file: &Entry) -> Option<RoaringBitmap> {
    let mut all = RoaringBitmap::new();
    all.insert_range(0..u32::try_from(file.rows()).ok()?);
    Some(all)
}

struct Pruner<'a> {
    reader: &'a Reader,
    file: &'a Entry,
    all: &'a RoaringBitmap,
    evidence: Evidence,
}

impl Pruner<'_> {
    fn rows(&self, condition: &Condition) -> Result<RoaringBitmap> {
        match condition {
            Condition::All(parts) => parts.iter().try_fold(self.all.clone(), |rows, part| {
                Ok(if rows.is_empty() { rows } else { rows & self.rows(part)? })
            }),
            Condition::Any(parts) => parts.iter().try_fold(RoaringBitmap::new(), |rows, part| {
                Ok(if rows.len() == self.all.len() { rows } else { rows | self.rows(part)? })
            }),
            Condition::Within { field, values } => match field_id(field) {
                Some(id) => self.holding(values, id, field),
                None => Ok(self.all.clone()),
            },
        }
    }

    /// The rows in which a column may have one of the `wanted` values.
    fn holding(&self, wanted: &Values, id: i32, field: &Field) -> Result<RoaringBitmap> {
        let nulls = self.file.nulls(id);
        let nan = Keys::encode(&[Arc::new(Float64Array::from(vec![f64::NAN]))])?;
        let nan = field.data_type().is_floating().then(|| nan.get(0));
        // Bounds are silent on nulls and NaNs. Some writers even let a NaN spoil them.
        let wants_null = wanted.contains(&[]) && nulls != Some(0);
        let wants_nan = nan.is_some_and(|nan| wanted.contains(nan));
        let says = |bound: &[u8]| !bound.is_empty() && Some(bound) != nan;
        let admits = |values: &Values, least: &[u8], greatest: &[u8]| {
            wants_null || wants_nan || !says(least) || !says(greatest) || values.overlaps(least, greatest)
        };

        let (least, greatest) = file_span(self.file, id).unwrap_or_default();
        let points = wanted.points();
        let only_null = nulls == Some(self.all.len()) || points.as_ref().is_some_and(Vec::is_empty);
        if (only_null && !wants_null) || !admits(wanted, &least, &greatest) {
            return Ok(RoaringBitmap::new());
        }
        if self.evidence == Evidence::Manifest {
            return Ok(self.all.clone());
        }

        if let Some(rows) = self.by_bitmaps(wanted, id) {
            return Ok(rows);
        }
        let mut narrowed = None;
        if let Some(points) = points.filter(|_| !wants_null) {
            let (reader, file, file_id) = (self.reader, self.file, FileId::of(self.file.path()));
            let may_have =
                |hash| sidecar::bloom(reader, file, file_id, &[id], hash).is_none_or(|bloom| bloom.may_contain(hash));
            let present = points.into_iter().filter(|point| may_have(hash(point)));
            let present = narrowed.insert(Values::union(present.map(Values::only)));
            if *present == Values::default() || !admits(present, &least, &greatest) {
                return Ok(RoaringBitmap::new());
            }
        }
        if self.evidence == Evidence::Sidecar || wants_null || wants_nan {
            return Ok(self.all.clone());
        }

        let pages = self.reader.parquet(self.file)?.spans(field)?;
        let (least, greatest) = (Keys::encode(&[pages.least])?, Keys::encode(&[pages.greatest])?);
        let mut rows = RoaringBitmap::new();
        for (page, (least, greatest)) in pages.rows.into_iter().zip(least.iter().zip(greatest.iter())) {
            if admits(narrowed.as_ref().unwrap_or(wanted), least, greatest) {
                rows.insert_range(page);
            }
        }
        Ok(rows & self.all)
    }

    /// Exactly the rows, if the column has bitmaps and `wanted` is some values, or all but some.
    fn by_bitmaps(&self, wanted: &Values, id: i32) -> Option<RoaringBitmap> {
        let listed = |values: &Values| {
            let points = values.points()?.into_iter().chain(values.contains(&[]).then_some(&[][..]));
            // An empty index records that the column had too many values in this file.
            let bitmaps =
                sidecar::bitmaps(self.reader, self.file, id).filter(|bitmaps| **bitmaps != Bitmaps::default())?;
            Some(points.filter_map(|value| bitmaps.rows(value)).fold(RoaringBitmap::new(), |rows, more| rows | more))
        };
        listed(wanted).map(|rows| rows & self.all).or_else(|| Some(self.all - listed(&wanted.complement())?))
    }
}
