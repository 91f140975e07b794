//! Reads a table's rejects again, as they were read the first time, and takes those that it can now hold.
//!
//! The events commit first, and then the rejects lose their records. A kill between the two leaves the records open, and
//! the next replay appends their events once more, which does not change the history.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use arrow::array::{BooleanArray, RecordBatch, StringArray};
use arrow::compute::filter_record_batch;
use itertools::Itertools;
use serde::Serialize;
use ziplake_formats::{Replay, replays};
use ziplake_lake::file::{TableWriter, batch_bytes};
use ziplake_lake::{Change, FENCE, LiveFile, Result, Table, TableName};
use ziplake_table::{REJECTS_SUFFIX, Reader, Zipper};

use super::stored::{REASON, rejects_in, rows_of, staging, writer};
use crate::ingest::ingest;
use crate::masking::stored_masks;
use crate::request::{Replaying, Request};
use crate::retry::again_if_overtaken;

/// So much of the records is read again at once.
const HELD_BYTES: usize = 16 << 20;

#[derive(Debug, Clone, Default, Serialize)]
pub struct Replayed {
    pub table: String,
    /// The records that are no longer rejects.
    pub replayed: u64,
    /// The events that they gave.
    pub events: u64,
    /// The records that stay.
    pub rejected: u64,
    pub warnings: Vec<String>,
}

/// The options of `request` that say how to read outrank those that were kept with a record.
pub fn replay(reader: &Reader, name: &TableName, request: &Request) -> Result<Replayed> {
    again_if_overtaken(|| replay_once(reader, name, request))
}

fn replay_once(reader: &Reader, name: &TableName, request: &Request) -> Result<Replayed> {
    let zipper = Zipper::load(&reader.lake, name)?;
    let replay = Some(Replaying(zipper.log.text(FENCE).map(str::to_owned)));
    let mut run = Run {
        reader,
        request: Request { replay, skip_taken: false, ..request.clone() },
        zipper,
        report: Replayed { table: name.to_string(), ..Replayed::default() },
        obstacles: BTreeMap::new(),
    };
    if let Some(rejects) = reader.lake.find(&name.with_suffix(REJECTS_SUFFIX))? {
        run.replace(&rejects, &reader.lake.files(&rejects)?.data)?;
    }
    let left = run.obstacles.into_iter().map(|(why, records)| format!("{records} cannot be replayed: {why}"));
    Ok(Replayed { warnings: run.report.warnings.drain(..).unique().chain(left).collect(), ..run.report })
}

struct Run<'a> {
    reader: &'a Reader,
    request: Request,
    zipper: Zipper,
    report: Replayed,
    /// Why records were not even tried, with their number.
    obstacles: BTreeMap<String, usize>,
}

impl Run<'_> {
    /// Replaces the files with what is still bad in them.
    fn replace(&mut self, rejects: &Table, files: &[LiveFile]) -> Result<()> {
        let Some(last) = files.last() else { return Ok(()) };
        let staging = staging(&self.reader.lake, rejects)?;
        let (mut left, mut held, mut bytes) = (writer(&staging)?, Vec::new(), 0);
        let total = files.iter().map(|file| file.data.rows()).sum();
        for file in files {
            for batch in rejects_in(self.reader, file)? {
                let batch = batch?;
                bytes += batch_bytes(&batch);
                held.push(batch);
                if bytes >= HELD_BYTES {
                    self.replay(&std::mem::take(&mut held), &mut left)?;
                    bytes = 0;
                    (self.request.progress)("replaying", self.report.replayed + self.report.rejected, total);
                }
            }
        }
        self.replay(&held, &mut left)?;
        let change = Change {
            add: left.finish()?.into_iter().map(|file| file.at_sequence(last.sequence())).collect(),
            remove: files.iter().map(|file| file.data.path().to_owned()).collect(),
            ..Change::default()
        };
        staging.commit(|_| Ok(change.clone())).map(drop)
    }

    fn replay(&mut self, batches: &[RecordBatch], left: &mut TableWriter) -> Result<()> {
        let (name, rejects) = (self.zipper.name().clone(), batches.iter().flat_map(rows_of).collect_vec());
        let masks = stored_masks(&self.zipper, &[]);
        let (replays, obstacles) = replays(&format!("the rejects of {name}"), &rejects, &self.request.options, &masks);
        obstacles.into_iter().for_each(|why| *self.obstacles.entry(why).or_default() += 1);

        // By index: the reason why a record stays. Those that are tried get a new one, or none.
        let mut reasons: HashMap<usize, String> =
            rejects.iter().map(|reject| reject.reason.to_owned()).enumerate().collect();
        for Replay { input, options, indices } in replays {
            let request = Request { options, progress: Arc::new(|_, _, _| {}), ..self.request.clone() };
            match ingest(self.reader, &name, &[input], &request) {
                Ok(appended) => {
                    indices.iter().for_each(|index| _ = reasons.remove(index));
                    reasons.extend(appended.still_bad.into_iter().map(|(index, reason)| (index as usize, reason)));
                    self.report.events += appended.events;
                    self.report.warnings.extend(appended.warnings);
                }
                Err(error) => *self.obstacles.entry(error.refusal().ok_or(error)?).or_default() += indices.len(),
            }
        }
        self.report.rejected += reasons.len() as u64;
        self.report.replayed += (rejects.len() - reasons.len()) as u64;

        let mut reasons = (0..).map(|index| reasons.remove(&index));
        for batch in batches {
            let own: StringArray = reasons.by_ref().take(batch.num_rows()).collect();
            let stays: BooleanArray = own.iter().map(|reason| Some(reason.is_some())).collect();
            let (schema, mut columns, _) = batch.clone().into_parts();
            columns[REASON] = Arc::new(own);
            left.write(&filter_record_batch(&RecordBatch::try_new(schema, columns)?, &stays)?)?;
        }
        Ok(())
    }
}
