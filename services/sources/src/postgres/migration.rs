//! What has happened to a table, from two of its definitions. The log shows none of this.

use super::client::Failure;
use super::definition::{Column, Definition, Leaf};
use super::server::Server;
use crate::Result;
use crate::database::{Migration, Plan, Renames, Reread};

pub(super) fn renamed_columns(stored: &Definition, now: &Definition) -> Option<(Renames, Definition)> {
    let new_name =
        |column: &Column| now.column(column.number).map(|now| &now.name).filter(|name| **name != column.name);
    let renames = Renames::from_iter(
        stored.columns.iter().filter_map(|column| Some((column.name.clone(), new_name(column)?.clone()))),
    );
    if renames.is_empty() {
        return None;
    }
    let mut renamed = stored.clone();
    for column in &mut renamed.columns {
        // A dropped column whose name is taken over is moved aside in the stored table.
        let is_in_the_way = now.column(column.number).is_none() && renames.iter().any(|(_, new)| *new == column.name);
        let name = new_name(column).cloned().or(is_in_the_way.then(|| format!("{}_dropped", column.name)));
        column.former_names.extend(name.map(|name| std::mem::replace(&mut column.name, name)));
    }
    Some((renames, renamed))
}

pub(super) fn migration(
    server: &Server,
    stored: &Definition,
    plan: &Plan<Definition>,
) -> Result<Migration<Definition>> {
    let now = &plan.source.definition;
    let is_stored = |column: &Column| !plan.destination.excludes(&column.name);
    let mut reread = changed_values(stored, now, is_stored).map(Reread::whole);
    if reread.is_none() && now.present.is_partitioned {
        reread = changed_partitions(server, stored, now)?;
    }
    let is_same_column =
        |(stored, now): (&Column, &Column)| (stored.version, &stored.labels) == (now.version, &now.labels);
    let is_same = stored.files == now.files
        && stored.columns.len() == now.columns.len()
        && stored.columns.iter().zip(&now.columns).all(is_same_column);
    Ok(Migration { definition: (reread.is_none() && !is_same).then(|| now.clone()), reread })
}

/// Why the values of rows may have changed.
fn changed_values(stored: &Definition, now: &Definition, is_stored: impl Fn(&Column) -> bool) -> Option<String> {
    if stored.membership != now.membership {
        return Some("it was out of the publication for a time".to_owned());
    }
    if (stored.last_number..now.last_number).any(|before| now.column(before + 1).is_none()) {
        return Some("a column was added and dropped again".to_owned());
    }
    // A truncate and `VACUUM FULL` rewrite it too, but they leave its columns alone.
    let is_rewritten = stored.files.iter().any(|(oid, file)| now.files.get(oid).is_some_and(|new| new != file));
    let of_column = |column: &Column| match stored.column(column.number) {
        None if column.present.fills_old_rows || is_rewritten => Some("was added with values"),
        None => None,
        Some(old) if old.type_oid != column.type_oid => Some("has another type"),
        Some(old) if old.version != column.version && is_rewritten => Some("was rewritten"),
        Some(old) if column.generation.is_some() && old.generation != column.generation => {
            Some("has another expression")
        }
        Some(old) if !column.labels.starts_with(&old.labels) => Some("has other labels"),
        Some(_) => None,
    };
    let changed = now.columns.iter().filter_map(|column| Some((column, of_column(column)?)));
    let dropped = stored.columns.iter().filter(|old| now.column(old.number).is_none()).map(|old| (old, "was dropped"));
    let (column, change) = changed.chain(dropped).find(|(column, _)| is_stored(column))?;
    Some(format!("the column {} {change}", column.name))
}

fn changed_partitions(server: &Server, stored: &Definition, now: &Definition) -> Result<Option<Reread>> {
    for leaf in now.present.leaves.iter().filter(|leaf| !stored.files.contains_key(&leaf.oid)) {
        if came_with_rows(server, leaf)? {
            return Ok(Some(Reread::whole(format!("the partition {} was attached with rows", leaf.sql_name))));
        }
    }
    let has_lost_rows = stored.files.iter().any(|(oid, file)| now.files.get(oid) != Some(file));
    Ok(has_lost_rows.then(|| Reread::differences("a partition was truncated, detached or dropped")))
}

/// Whether a new partition has rows from before it joined the table, or may have. Most are created empty.
fn came_with_rows(server: &Server, leaf: &Leaf) -> Result<bool> {
    let Leaf { oid, sql_name, .. } = leaf;
    // A partition of a partition joined with the latest of its links. A migration that has it locked is not waited for.
    let query = format!(
        "SET LOCAL lock_timeout = '1s'; SELECT FROM {sql_name} WHERE age(xmin) >= (SELECT min(age(xmin)) FROM pg_inherits \
         WHERE inhrelid IN (SELECT relid FROM pg_partition_ancestors({oid}))) LIMIT 1"
    );
    match server.try_query(&query) {
        Ok(rows) => Ok(!rows.is_empty()),
        Err(Failure::Server { .. }) => Ok(true),
        Err(failure) => Err(server.failed(failure)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn table(file: u32, columns: &[(i16, &str, u32)]) -> Definition {
        let column = |&(number, name, version): &(i16, &str, u32)| Column {
            number,
            name: name.to_owned(),
            version,
            ..Column::default()
        };
        Definition { columns: columns.iter().map(column).collect(), files: [(1, file)].into(), ..Definition::default() }
    }

    #[test]
    fn only_a_rewrite_with_a_changed_column_changes_values() {
        let stored = table(10, &[(1, "id", 5), (2, "price", 5)]);
        let cause = |now| changed_values(&stored, &now, |column| column.name != "secret");
        assert_eq!(cause(table(11, &[(1, "id", 5), (2, "price", 5)])), None, "a truncate");
        assert_eq!(
            cause(table(10, &[(1, "id", 5), (2, "price", 6), (3, "note", 7)])),
            None,
            "a default and a new column"
        );
        assert_eq!(cause(table(11, &[(1, "id", 5), (2, "price", 5), (3, "secret", 7)])), None);
        assert_eq!(cause(table(11, &[(1, "id", 5), (2, "price", 6)])).unwrap(), "the column price was rewritten");
        assert_eq!(cause(table(10, &[(1, "id", 5)])).unwrap(), "the column price was dropped");
    }

    #[test]
    fn a_dropped_column_makes_way_for_one_that_takes_its_name() {
        let stored = table(10, &[(1, "price", 5), (2, "new_price", 5)]);
        let (renames, renamed) = renamed_columns(&stored, &table(10, &[(2, "price", 6)])).unwrap();
        assert_eq!(renames, [("new_price".to_owned(), "price".to_owned())]);
        assert_eq!(Vec::from_iter(renamed.columns.iter().map(|column| &column.name[..])), ["price_dropped", "price"]);
    }
}
