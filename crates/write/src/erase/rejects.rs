//! Takes what is erased out of a table's rejects.

use std::cell::LazyCell;
use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use itertools::{Itertools, multiunzip};
use ziplake_formats::{Masks, StoredReject};
use ziplake_history::Keys;
use ziplake_lake::{Change, Result, Table};
use ziplake_table::{REJECTS_SUFFIX, Reader, Zipper};

use super::purge::{fenced, purge};
use super::search::Search;
use crate::rejects::{self, CONTEXT, REASON, RECORD, rejects_in, rows_of};
use crate::retry::again_if_overtaken;

/// A record, its reason and its context.
type Texts = (Option<String>, String, Option<String>);
/// What a reject is to become, if it is to change.
type Edit<'a> = &'a dyn Fn(StoredReject) -> Result<Option<Texts>>;

/// Blanks the records of these keys, which `texts` spell, and gives their number. One whose keys cannot be read is
/// searched as text. It keeps its file and line, so a false find can still be traced.
pub(super) fn blank(reader: &Reader, zipper: &Zipper, keys: &Keys, texts: &[Vec<String>]) -> Result<u64> {
    let (columns, keys) = (rejects::key_with_aliases(zipper), keys.iter().collect::<HashSet<_>>());
    let search = LazyCell::new(|| Search::new(columns.iter().map(|column| column.names.clone()).collect(), texts));
    rewrite(reader, zipper, &|reject| {
        let finds = |text: Option<&str>| text.map_or(Ok(false), |text| search.finds(text));
        let is_found = match reject.keys(&columns, zipper.rules.timezone) {
            Some(own) => Keys::encode(&own)?.iter().any(|key| keys.contains(key)),
            None => finds(reject.record)? || finds(reject.message_key().as_deref())?,
        };
        Ok(is_found.then(|| (None, "erased".to_owned(), None)))
    })
}

pub(super) fn redact(reader: &Reader, zipper: &Zipper, masks: &Masks) -> Result<()> {
    rewrite(reader, zipper, &|reject| Ok(Some(reject.redacted(masks)))).map(drop)
}

fn rewrite(reader: &Reader, zipper: &Zipper, edit: Edit) -> Result<u64> {
    let name = zipper.name().with_suffix(REJECTS_SUFFIX);
    again_if_overtaken(|| match reader.lake.find(&name)? {
        None => Ok(0),
        Some(table) => purge(&reader.lake, &table, || commit(reader, &reader.lake.reload(&table)?, edit)),
    })
}

/// Makes one fenced commit, and gives the table after it with the number of records that changed.
fn commit(reader: &Reader, table: &Table, edit: Edit) -> Result<(Table, u64)> {
    let staging = rejects::staging(&reader.lake, table)?;
    let (mut change, mut records) = (Change::default(), 0);
    for file in &reader.lake.files(&staging.table)?.data {
        let count = |batch: Result<RecordBatch>| {
            rows_of(&batch?).map(edit).fold_ok(0, |sum, new| sum + u64::from(new.is_some()))
        };
        let found: u64 = rejects_in(reader, file)?.map(count).sum::<Result<_>>()?;
        // A row that another engine has deleted is still on the disk, and is not searched.
        if found == 0 && file.deletes.is_empty() {
            continue;
        }
        let mut writer = rejects::writer(&staging)?;
        rejects_in(reader, file)?.try_for_each(|batch| writer.write(&edited(&batch?, edit)?))?;
        change.add.extend(writer.finish()?.into_iter().map(|new| new.at_sequence(file.sequence())));
        change.remove.insert(file.data.path().to_owned());
        records += found;
    }
    let change = fenced(change);
    Ok((staging.commit(|_| Ok(change.clone()))?, records))
}

fn edited(batch: &RecordBatch, edit: Edit) -> Result<RecordBatch> {
    let texts = |reject: StoredReject| {
        let as_it_is =
            || (reject.record.map(str::to_owned), reject.reason.to_owned(), reject.context.map(str::to_owned));
        Ok(edit(reject)?.unwrap_or_else(as_it_is))
    };
    let rows: Vec<Texts> = rows_of(batch).map(texts).collect::<Result<_>>()?;
    let (records, reasons, contexts): (Vec<_>, Vec<_>, Vec<_>) = multiunzip(rows);
    let (schema, mut columns, _) = batch.clone().into_parts();
    for (column, texts) in [(RECORD, StringArray::from(records)), (REASON, reasons.into()), (CONTEXT, contexts.into())]
    {
        columns[column] = Arc::new(texts) as ArrayRef;
    }
    Ok(RecordBatch::try_new(schema, columns)?)
}
