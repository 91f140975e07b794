//! Theta sketches of a column's distinct values, in the form that Iceberg's table statistics have.

use datasketches::hash::value::raw_bytes;
use datasketches::theta::{CompactThetaSketch, ThetaSketch, ThetaSketchBuilder, ThetaUnionBuilder};

use crate::{Blob, Damaged, Kind, Result};

/// 2,048 entries: a standard error of 2.2%, in at most 16 KiB a column.
const LG_K: u8 = 11;

pub struct SketchBuilder(ThetaSketch);

impl SketchBuilder {
    pub fn new() -> Result<SketchBuilder> {
        ThetaSketchBuilder::default().lg_k(LG_K).build().map(SketchBuilder).map_err(|_| Damaged("a sketch's size"))
    }

    /// `value` is in Iceberg's single-value form, so that other engines' sketches agree.
    pub fn insert(&mut self, value: &[u8]) {
        self.0.update(raw_bytes::from_slice(value));
    }

    pub fn finish(mut self) -> Sketch {
        self.0.trim();
        Sketch(self.0.compact(true))
    }
}

pub struct Sketch(CompactThetaSketch);

impl Sketch {
    pub fn union<'a>(sketches: impl IntoIterator<Item = &'a Sketch>) -> Result<Sketch> {
        let mut union = ThetaUnionBuilder::default().lg_k(LG_K).build().map_err(|_| Damaged("a sketch's size"))?;
        for sketch in sketches {
            union.update(&sketch.0).map_err(|_| Damaged("a sketch of another seed"))?;
        }
        Ok(Sketch(union.to_sketch(true)))
    }

    pub fn distinct_values(&self) -> u64 {
        self.0.estimate().round() as u64
    }
}

impl Blob for Sketch {
    const KIND: Kind = Kind::Theta;

    fn to_bytes(&self) -> Vec<u8> {
        self.0.serialize()
    }

    fn from_bytes(bytes: &[u8]) -> Result<Sketch> {
        CompactThetaSketch::deserialize(bytes).map(Sketch).map_err(|_| Damaged("not a theta sketch"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_union_counts_shared_values_once() {
        let sketch = |values: std::ops::Range<i64>| {
            let mut builder = SketchBuilder::new().unwrap();
            values.for_each(|value| builder.insert(&value.to_le_bytes()));
            Sketch::from_bytes(&builder.finish().to_bytes()).unwrap()
        };
        assert_eq!(Sketch::union([&sketch(0..60), &sketch(40..100)]).unwrap().distinct_values(), 100);
        let estimate = Sketch::union([&sketch(0..60_000), &sketch(40_000..100_000)]).unwrap().distinct_values();
        assert!((94_000..106_000).contains(&estimate), "{estimate}");
    }
}
