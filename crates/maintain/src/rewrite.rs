//! Writes single files again with rows left out or values blanked, for retention.

use arrow::array::RecordBatch;
use ziplake_lake::file::Role;
use ziplake_lake::{Change, Error, Files, Result, Staging};
use ziplake_read::read_all;
use ziplake_table::{Side, TableFile, View};
use ziplake_write::{SortingWriter, table_writer};

/// The change that replaces each of `files` with what `edit` makes of its live rows.
pub(crate) fn rewrite(
    view: &View,
    staging: &Staging,
    files: &[&TableFile],
    edit: impl Fn(RecordBatch) -> Result<RecordBatch>,
) -> Result<Change> {
    let (zipper, mut change) = (view.zipper(), Change::default());
    for file in files {
        let (moving, columns) = view.for_moving(file.side);
        let role = if file.role == Role::Seal { Role::Seal } else { Role::Compact };
        let mut rows = SortingWriter::new(table_writer(staging, zipper, role)?, zipper, view.reader.memory);
        read_all(&moving, file)?.try_for_each(|batch| rows.push(edit(batch?.project(&columns)?)?))?;

        let written = rows.finish(drop)?.into_iter();
        // A file of the log is zipped or pending by its data sequence number.
        change.add.extend(
            written.map(|new| if file.side == Side::Log { new.at_sequence(file.live.sequence()) } else { new }),
        );
        change.remove.insert(file.entry().path().to_owned());
    }
    Ok(change)
}

/// Fails if rows were deleted from `files` after they were read, as writing them again would bring those back.
pub(crate) fn check_no_new_deletes(view: &View, files: &[&TableFile], now: &Files) -> Result<()> {
    let live = now.by_path();
    for file in files {
        let path = file.entry().path();
        if live.get(path).map(|current| view.reader.deleted(current)).transpose()?.as_ref() != Some(view.deleted(file)?)
        {
            return Err(Error::Conflict(format!("another writer changed {path} while it was being rewritten")));
        }
    }
    Ok(())
}
