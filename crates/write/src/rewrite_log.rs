//! Writes the whole log again under other columns, while appends go on. The history is then made anew from it.

use arrow::array::{BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use iceberg::TableUpdate;
use ziplake_history::event::{Events, commit_of};
use ziplake_lake::file::Role;
use ziplake_lake::{Change, Entry, Error, Result, Staging, Table};
use ziplake_read::{in_turn, read_all, skipped_events};
use ziplake_table::{Side, View, Zipper};

use crate::choices::check_rules;
use crate::definition::{check_same_definition, next_generation};
use crate::{SortingWriter, log_store, table_writer};

/// Commits `updates` to the log, together with what `convert` makes of each batch of its events. `convert` is also given
/// the table as it will be.
pub(crate) fn rewrite_log(
    view: &View,
    mut updates: Vec<TableUpdate>,
    convert: impl Fn(&RecordBatch, &Zipper) -> Result<RecordBatch>,
) -> Result<()> {
    let zipper = view.zipper();
    updates.push(TableUpdate::SetProperties { updates: [next_generation(zipper)?].into() });
    let altered = Zipper::new(zipper.log.with_updates(&updates)?, zipper.history.clone())?;
    check_rules(&altered)?;
    let staging = Staging::new(&view.reader.lake, &altered.log);
    let (mut written, mut last_commit) = (Vec::<Entry>::new(), -1);

    // Converts the events that were committed since the last call, and gives all that is written so far.
    let mut catch_up = |view: &View| -> Result<Vec<Entry>> {
        let mut writer =
            SortingWriter::new(table_writer(&staging, &altered, Role::Compact)?, &altered, view.reader.memory);
        let new_files = view.files(Side::Log).iter().filter(|file| file.live.sequence() > last_commit);
        for batch in in_turn(new_files.collect(), |file| read_all(view, file)) {
            // A compaction may have put new events into one file with old ones.
            let batch = batch?;
            let is_new =
                BooleanArray::from_unary(Events::of(&batch)?.arrivals, |arrival| commit_of(arrival) > last_commit);
            writer.push(convert(&filter_record_batch(&batch, &is_new)?, &altered)?)?;
        }
        last_commit = view.zipper().log.sequence();
        written.extend(writer.finish(drop)?.into_iter().map(|file| file.at_sequence(last_commit)));
        Ok(written.clone())
    };
    let with_log = |view: &View, log: &Table| {
        check_same_definition(zipper, log)?;
        view.advance(Zipper::new(log.clone(), zipper.history.clone())?)
    };

    let (_closed, view) = log_store::close(view)?;
    check_same_definition(zipper, &view.zipper().log)?;
    // Twice before the commit's turn, which should be short: much may have come during the first.
    catch_up(&view)?;
    let mut view = with_log(&view, &view.reader.lake.reload(&zipper.log)?)?;
    catch_up(&view)?;
    staging.commit(|log| {
        log_store::check_closed(&view.reader.lake, log)?;
        view = with_log(&view, log)?;
        let add = catch_up(&view)?;
        if view.zipper().frozen.is_some() || add.iter().map(Entry::rows).sum::<u64>() != count_events(&view)? {
            return Err(Error::Conflict(format!("events were removed from {} while it was altered", zipper.name())));
        }
        let remove = view.files(Side::Log).iter().map(|file| file.entry().path().to_owned()).collect();
        Ok(Change { add, remove, same_rows: true, updates: updates.clone(), ..Change::default() })
    })?;
    Ok(())
}

fn count_events(view: &View) -> Result<u64> {
    let files = view.files(Side::Log);
    let live_rows = files
        .iter()
        .map(|file| Ok(file.entry().rows() - view.deleted(file)?.range_cardinality(..file.entry().rows() as u32)));
    Ok(live_rows.sum::<Result<u64>>()? - skipped_events(view, files)?)
}
