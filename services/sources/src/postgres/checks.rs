//! What keeps a server or one of its tables from being followed, each with the SQL that mends it.

use itertools::Itertools;
use serde::Deserialize;

use super::catalog::Catalog;
use super::client::{Failure, literal, quoted};
use super::definition::{Column, Definition, Identity, Leaf};
use super::server::Server;
use crate::Result;
use crate::database::Plan;

/// The statements for so many partitions are spelled out.
const MOST_STATEMENTS: usize = 3;

#[derive(Deserialize)]
struct Settings {
    wal_level: String,
    slots: u32,
    free_slots: i64,
    senders: u32,
    may_replicate: bool,
    may_create: bool,
    /// What the slot of our name is for, if that is not pgoutput in this database.
    other_use: Option<String>,
}

pub(super) fn of_server(
    server: &Server,
    read_catalog: impl FnOnce() -> Result<std::sync::Arc<Catalog>>,
) -> Result<Vec<String>> {
    let (version, is_standby) = (server.facts.version / 10_000, server.facts.is_standby);
    if version < 14 {
        return Err(server.error(format_args!("it is version {version}, and ziplake needs 14 or later")));
    }
    let slot = literal(&server.slot);
    let settings: Settings = server.record(&format!(
        "SELECT current_setting('wal_level') AS wal_level, current_setting('max_replication_slots')::int AS slots, \
         current_setting('max_replication_slots')::int - (SELECT count(*) FROM pg_replication_slots WHERE slot_name <> {slot}) AS free_slots, \
         current_setting('max_wal_senders')::int AS senders, has_database_privilege(current_database(), 'CREATE') AS may_create, \
         rolsuper OR rolreplication OR EXISTS (SELECT FROM pg_roles r WHERE r.rolname = 'rds_replication' AND pg_has_role(r.oid, 'USAGE')) AS may_replicate, \
         (SELECT coalesce(plugin || ' in ' || database, 'a standby') FROM pg_replication_slots \
          WHERE slot_name = {slot} AND (plugin, database) IS DISTINCT FROM ('pgoutput', current_database())) AS other_use \
         FROM pg_roles WHERE rolname = current_user"
    ))?;
    let (user, publication, mut obstacles) = (quoted(&server.address.user), quoted(&server.publication), Vec::new());
    let mut require = |holds: bool, obstacle: String| obstacles.extend((!holds).then_some(obstacle));
    let restart = if is_standby { "and restart, here and on the primary" } else { "and restart the server" };
    require(
        !is_standby || version >= 16,
        format!("a standby of version {version} cannot decode its log; use the primary"),
    );
    require(
        settings.wal_level == "logical",
        format!("wal_level is {}; run ALTER SYSTEM SET wal_level = logical; {restart}", settings.wal_level),
    );
    require(
        settings.free_slots > 0,
        format!(
            "no replication slot is free; run ALTER SYSTEM SET max_replication_slots = {}; {restart}",
            settings.slots + 10
        ),
    );
    require(
        settings.senders > 0,
        format!("max_wal_senders is 0; run ALTER SYSTEM SET max_wal_senders = 10; {restart}"),
    );
    require(settings.may_replicate, format!("the user may not replicate; run ALTER ROLE {user} REPLICATION;"));
    if let Some(other_use) = &settings.other_use {
        require(false, format!("the slot {} is for {other_use}; name another slot", server.slot));
    }
    if settings.may_replicate && settings.senders > 0 {
        match server.connect(true) {
            Err(refusal @ Failure::Server { .. }) => {
                require(false, format!("it refuses a replication connection: {refusal}"))
            }
            connected => drop(connected.map_err(|failure| server.failed(failure))?),
        }
    }

    match &read_catalog()?.publication {
        None if is_standby => require(
            false,
            format!(
                "a standby cannot create the publication; on the primary, run CREATE PUBLICATION {publication} FOR TABLE ... WITH (publish_via_partition_root = true); with the tables to take"
            ),
        ),
        None => require(
            settings.may_create,
            format!(
                "the user may not create a publication; run GRANT CREATE ON DATABASE {} TO {user}; or name one that exists",
                quoted(&server.address.database)
            ),
        ),
        Some(found) => require(
            found.has_every_change,
            format!(
                "the publication leaves out some kinds of change; run ALTER PUBLICATION {publication} SET (publish = 'insert, update, delete, truncate');"
            ),
        ),
    }
    Ok(obstacles)
}

/// All of a table's obstacles, in one text.
pub(super) fn of_table(server: &Server, catalog: &Catalog, plan: &Plan<Definition>) -> Option<String> {
    let (definition, user) = (&plan.source.definition, quoted(&server.address.user));
    let (table, name) = (&definition.present, &definition.present.sql_name);
    let mut obstacles = Vec::from_iter(of_key(server, catalog, plan));
    if let Some(schema) = &table.closed_schema {
        obstacles.push(format!("the user may not use its schema; run GRANT USAGE ON SCHEMA {schema} TO {user};"));
    }
    if table.unreadable.iter().any(|column| !plan.destination.excludes(column)) {
        obstacles.push(format!("the user may not read it; run GRANT SELECT ON {name} TO {user};"));
    }
    if table.has_row_security {
        obstacles.push(format!("row security would hide rows from a snapshot; run ALTER ROLE {user} BYPASSRLS;"));
    }
    if let Some(statements) = for_leaves(&table.leaves, |leaf| (!leaf.is_logged).then(|| "SET LOGGED".to_owned())) {
        obstacles.push(format!("it is unlogged, so the log has none of its changes; exclude it, or run {statements}"));
    }
    if let Some(leaf) = table.leaves.iter().find(|leaf| leaf.is_foreign) {
        obstacles.push(format!(
            "its partition {} is a foreign table, whose changes are not in the log; exclude it",
            leaf.sql_name
        ));
    }
    obstacles.extend(of_publishing(server, catalog, plan));
    Some(obstacles.join(" Also, ")).filter(|all| !all.is_empty())
}

/// The log must show the old key of each row that is updated or deleted. A table with no replica identity at all must
/// not even be published: the application could then neither update nor delete its rows.
fn of_key(server: &Server, catalog: &Catalog, plan: &Plan<Definition>) -> Option<String> {
    let (definition, key) = (&plan.source.definition, &plan.destination.key);
    let (table, name) = (&definition.present, &definition.present.sql_name);
    if key.is_empty() {
        return Some(format!(
            "it has no primary key; run ALTER TABLE {name} ADD PRIMARY KEY (...); or configure a key for it and run \
             ALTER TABLE {name} REPLICA IDENTITY FULL; or exclude it."
        ));
    }
    let covers_key = |columns: &Vec<String>| key.iter().all(|column| columns.contains(column));
    let mend = |leaf: &Leaf| match (&leaf.identity, leaf.candidates.iter().find(|(_, columns)| covers_key(columns))) {
        (Identity::Full, _) => None,
        (Identity::Columns(columns), _) if covers_key(columns) => None,
        (_, Some((index, _))) => Some(format!("REPLICA IDENTITY USING INDEX {index}")),
        (_, None) => Some("REPLICA IDENTITY FULL".to_owned()),
    };
    if let Some(statements) = for_leaves(&table.leaves, mend) {
        let why = if table.has_deferrable_key { ", as a deferrable key is no replica identity" } else { "" };
        return Some(format!("the log would not show its key ({}){why}; run {statements}", key.join(", ")));
    }
    if table.is_partitioned && !table.has_immediate_primary_key && catalog.is_publication_ours() {
        return Some(format!(
            "a new partition would have no replica identity, and so refuse updates; run ALTER TABLE {name} ADD PRIMARY KEY (...); \
             or publish it yourself, and name that publication."
        ));
    }

    let sends_stored =
        server.facts.version >= 180_000 && catalog.publication.as_ref().is_none_or(|found| found.has_generated_columns);
    let is_unsent = |column: &&Column| column.generation.is_some() && (column.present.is_virtual || !sends_stored);
    let is_full = table.leaves.iter().any(|leaf| leaf.identity == Identity::Full);
    let is_refused = |column: &&Column| key.contains(&column.name) || is_full && server.facts.version >= 180_000;
    let column = definition.columns.iter().filter(is_unsent).find(is_refused)?;
    let mend = match server.facts.version >= 180_000 && !column.present.is_virtual {
        true => {
            format!("run ALTER PUBLICATION {} SET (publish_generated_columns = stored);", quoted(&server.publication))
        }
        false => "give it a key and a replica identity without that column, or exclude it.".to_owned(),
    };
    Some(format!("its generated column {} is part of its replica identity, and is not published; {mend}", column.name))
}

fn of_publishing(server: &Server, catalog: &Catalog, plan: &Plan<Definition>) -> Option<String> {
    let (definition, publication) = (&plan.source.definition, quoted(&server.publication));
    let (table, name) = (&definition.present, &definition.present.sql_name);
    let add = format!("ALTER PUBLICATION {publication} ADD TABLE {};", definition.rows_sql());
    let is_left_out = |column: &&Column| {
        let is_listed = table.published_columns.as_ref().is_none_or(|listed| listed.contains(&column.number));
        !is_listed && column.generation.is_none() && !plan.destination.excludes(&column.name)
    };
    let add_anew = format!("ALTER PUBLICATION {publication} DROP TABLE {name}; {add}");
    if definition.membership.is_none() && (!catalog.is_publication_ours() || server.facts.is_standby) {
        Some(format!("it is not in the publication; run {add}"))
    } else if definition.membership.is_none() && !table.is_owned {
        let (owner, user) = (&table.owner, quoted(&server.address.user));
        Some(format!(
            "only its owner may publish it; have the owner publish it, and name that publication. Or, to give ziplake all \
             of the owner's rights, run GRANT {owner} TO {user};"
        ))
    } else if table.is_partitioned && catalog.publication.as_ref().is_some_and(|found| !found.is_via_root) {
        Some(format!(
            "its partitions are published one by one; run ALTER PUBLICATION {publication} SET (publish_via_partition_root = true);"
        ))
    } else if table.has_row_filter {
        Some(format!("the publication has only some of its rows; run {add_anew}"))
    } else {
        let column = &definition.columns.iter().find(is_left_out)?.name;
        Some(format!("the publication leaves out its column {column}; exclude that, or run {add_anew}"))
    }
}

/// An `ALTER TABLE` for each leaf that `clause` gives one for. None if it gives none.
fn for_leaves(leaves: &[Leaf], clause: impl Fn(&Leaf) -> Option<String>) -> Option<String> {
    let statements = leaves
        .iter()
        .filter_map(|leaf| Some(format!("ALTER TABLE {} {};", leaf.sql_name, clause(leaf)?)))
        .collect_vec();
    let shown = statements.iter().take(MOST_STATEMENTS).join(" ");
    match statements.len() {
        0 => None,
        1..=MOST_STATEMENTS => Some(shown),
        all => Some(format!("{shown} and the same for {} more partitions.", all - MOST_STATEMENTS)),
    }
}
