//! Where the rows of some files went when they were written again. Rows that a zip deletes from the old files meanwhile
//! are then deleted from the new ones, so that neither job has to wait for the other, or start again.

use std::collections::{BTreeMap, HashMap};

use arrow::array::RecordBatch;
use itertools::Itertools;
use roaring::RoaringBitmap;
use ziplake_lake::file::{TableWriter, stage_deletes};
use ziplake_lake::{Entry, Error, LiveFile, Result, Staging};
use ziplake_table::{Origin, Reader, TableFile, View, origins};

pub struct Moves {
    /// By their index in the view that they were read from.
    inputs: BTreeMap<u32, Input>,
    /// For each partition that is written, the origins of its rows, in order.
    written: BTreeMap<Vec<Option<i32>>, Vec<Vec<Origin>>>,
}

struct Input {
    path: String,
    /// When it was read.
    deleted: RoaringBitmap,
}

impl Moves {
    pub fn new(view: &View, inputs: &[&TableFile]) -> Result<Moves> {
        let input = |file: &&TableFile| {
            Ok((file.index, Input { path: file.entry().path().to_owned(), deleted: view.deleted(file)?.clone() }))
        };
        Ok(Moves { inputs: inputs.iter().map(input).collect::<Result<_>>()?, written: BTreeMap::new() })
    }

    /// For each batch of versions, with their origins, that goes to `writer`. The log's rows have none, and ziplake
    /// never deletes from it.
    pub fn note(&mut self, batch: &RecordBatch, writer: &TableWriter) -> Result<()> {
        for (partition, rows) in writer.rows_by_partition(batch)? {
            let origins = rows.into_iter().map(|row| row as usize).map(origins(batch));
            self.written.entry(partition).or_default().push(origins.collect());
        }
        Ok(())
    }

    /// The delete files that `outputs` need, now that the table has the `live` files. It is a conflict if an input is
    /// gone, or has lost a row whose move is not known.
    pub fn carry_deletes(
        &self,
        reader: &Reader,
        staging: &Staging,
        live: &HashMap<&str, &LiveFile>,
        outputs: &[Entry],
    ) -> Result<Vec<Entry>> {
        let lost = |what: &str| Error::Conflict(format!("another writer changed {what} during the rewrite"));
        let mut gone = BTreeMap::new();
        for (&index, input) in &self.inputs {
            let rows = reader.deleted(live.get(&input.path[..]).ok_or_else(|| lost(&input.path))?)? - &input.deleted;
            gone.extend((!rows.is_empty()).then_some((index, rows)));
        }
        if gone.is_empty() {
            return Ok(Vec::new());
        }
        // The writer returns its files by partition, in the order of their values, so one count runs through them all.
        let mut written = self.written.values().flatten().flatten();
        let is_gone = |origin: &Origin| gone.get(&origin.file).is_some_and(|rows| rows.contains(origin.row));
        let of_file = |file: &Entry| {
            written.by_ref().take(file.rows() as usize).positions(is_gone).map(|row| row as u32).collect()
        };
        let deleted: Vec<RoaringBitmap> = outputs.iter().map(of_file).collect();
        if deleted.iter().map(RoaringBitmap::len).sum::<u64>() != gone.values().map(RoaringBitmap::len).sum::<u64>() {
            return Err(lost("a file"));
        }
        let needed = outputs.iter().zip(&deleted).filter(|(_, rows)| !rows.is_empty());
        needed.map(|(file, rows)| stage_deletes(staging, file, rows)).collect()
    }
}
