//! Commits a source's [`SourceRecord`], and only over the one that it follows from.

use std::sync::Arc;

use iceberg::spec::{NestedField, PrimitiveType, Schema, Type};
use itertools::Itertools;
use ziplake_lake::{Change, Error, Lake, Result, Staging, TableName};
use ziplake_table::{SourceRecord, property};

use crate::layout;

/// Fails with [`Error::Conflict`] unless the stored record is `from`.
pub fn save_source_record(
    lake: &Arc<Lake>,
    name: &TableName,
    from: Option<&SourceRecord>,
    to: &SourceRecord,
) -> Result<()> {
    let text = serde_json::to_string(to).map_err(|error| Error::Invalid(error.to_string()))?;
    let entry = (property::SOURCE_RECORD.to_owned(), text);
    let overtaken =
        || Error::Conflict(format!("another process has advanced the position of the source {}", to.source));
    let Some(table) = lake.find(name)? else {
        if from.is_some() {
            return Err(overtaken());
        }
        let properties = layout::default_properties().into_iter().chain([entry]).collect();
        // Engines cannot open a table without a column.
        let column = NestedField::optional(1, "unused", Type::Primitive(PrimitiveType::String));
        let schema = Schema::builder().with_fields([column.into()]).build()?;
        let table = layout::new_table(name, lake.site(name)?, properties, schema, Vec::new())?;
        return lake.register(&mut [table]);
    };

    // With a REST catalog each commit adds an empty snapshot, and no worker looks after this table.
    let mut expired_lists = Vec::new();
    Staging::new(lake, &table).commit(|table| {
        match SourceRecord::of(table)? {
            None => return Err(Error::Invalid(format!("the source needs the name {name}, which another table has"))),
            stored if stored.as_ref() != from => return Err(overtaken()),
            _ => {}
        }
        let expired = table.ancestry().skip(1).collect_vec();
        expired_lists = expired.iter().map(|snapshot| snapshot.manifest_list().to_owned()).collect();
        let ids = expired.iter().map(|snapshot| snapshot.snapshot_id()).collect_vec();
        let updates = if ids.is_empty() { Vec::new() } else { table.removal(ids) };
        Ok(Change { properties: [entry.clone()].into(), updates, ..Change::default() })
    })?;
    lake.discard(&expired_lists);
    Ok(())
}
