//! The replication slot, by which the server keeps its log until ziplake has it.

use std::thread;
use std::time::{Duration, Instant};

use serde::Deserialize;

use super::catalog::CatalogReader;
use super::client::{Connection, literal, quoted};
use super::lsn::{Lsn, Origin, WalPosition};
use super::publication;
use super::server::{NOW, Now, Server};
use crate::database::Attached;
use crate::running::lock;
use crate::{Error, Result};

/// How long the server may take to notice that the slot's last reader has gone.
const RELEASE_PATIENCE: Duration = Duration::from_secs(5);
const RELEASE_POLL: Duration = Duration::from_millis(50);

#[derive(Deserialize)]
struct Slot {
    active_pid: Option<u32>,
    confirmed: Option<u64>,
    is_invalid: bool,
}

pub(super) fn attach(
    server: &Server,
    catalog: &CatalogReader,
    stopped_at: Option<&WalPosition>,
) -> Result<Attached<WalPosition>> {
    let slot = released_slot(server)?;
    // Before the slot, since the log is decoded under the catalog of its own time.
    if catalog.read(server)?.publication.is_none() {
        publication::create(server)?;
    }
    let publication = catalog.read(server)?.publication.as_ref().map_or(0, |publication| publication.oid);
    let mut replication = server.connect(true).map_err(|failure| server.failed(failure))?;
    let identified = replication.query("IDENTIFY_SYSTEM").map_err(|failure| server.failed(failure))?;
    let timeline = identified.first().and_then(|row| row.get(1)?.as_ref()?.parse().ok()).unwrap_or_default();
    let origin = Origin { system: server.facts.system.cast_unsigned(), timeline, publication };
    *lock(&server.origin) = origin;

    let gap = match stopped_at {
        Some(stopped_at) => match gap(server, &mut replication, slot.as_ref(), origin, stopped_at)? {
            None => return Ok(Attached::Continues),
            gap => gap,
        },
        None => None,
    };
    let is_usable = slot.as_ref().is_some_and(|slot| !slot.is_invalid);
    if !is_usable {
        slot.map(|_| drop_slot(server)).transpose()?;
        create(server)?;
    }
    // What a slot holds from before is in the snapshots.
    let now: Now = server.record(NOW)?;
    Ok(Attached::Starts { position: WalPosition { lsn: Lsn(now.flushed), origin }, gap })
}

/// The slots that sources of this name have in the database, whatever their warehouses.
fn slots_of_any_warehouse(server: &Server) -> Result<Vec<String>> {
    let slots = server.query(&format!(
        "SELECT slot_name FROM pg_replication_slots WHERE database = current_database() AND starts_with(slot_name, {})",
        literal(&server.slot_prefix)
    ))?;
    Ok(slots.into_iter().flatten().flatten().collect())
}

/// A copy has a slot of its own. If it was restored, nobody reads its original's any more.
fn other_warehouses(server: &Server) -> Result<String> {
    let hint = |slot| {
        format!(
            "; if this warehouse is a copy and its original is gone, drop the slot {slot}, which keeps the log for it"
        )
    };
    Ok(slots_of_any_warehouse(server)?.into_iter().map(hint).collect())
}

/// Why the log cannot go on where the source stopped.
fn gap(
    server: &Server,
    replication: &mut Connection,
    slot: Option<&Slot>,
    now: Origin,
    stopped_at: &WalPosition,
) -> Result<Option<String>> {
    let (name, WalPosition { lsn, origin: then }) = (&server.slot, *stopped_at);
    let end = if then.timeline < now.timeline && then.system == now.system {
        end_of_timeline(server, replication, then.timeline, now.timeline)?
    } else {
        Some(Lsn(server.record::<Now>(NOW)?.flushed)).filter(|_| then.timeline == now.timeline)
    };
    // A standby that is behind will catch up.
    let is_behind = end.is_none_or(|end| end < lsn && !(server.facts.is_standby && then.timeline == now.timeline));
    Ok(Some(match slot {
        _ if then.system != now.system => format!("{} is another cluster than the one that was read", server.address),
        None => format!("the slot {name} is lost: it does not exist any more{}", other_warehouses(server)?),
        Some(slot) if slot.is_invalid => {
            format!("the slot {name} is lost: the server has invalidated it, as for max_slot_wal_keep_size")
        }
        Some(slot) if slot.confirmed > Some(lsn.0) => {
            format!("the slot {name} has been moved past the checkpoint at {lsn}")
        }
        _ if is_behind => {
            format!("the server lacks transactions that were read up to {lsn}, as after a restore or a failover")
        }
        _ if then.publication != now.publication => {
            format!("the publication {} is not the one that was read", server.publication)
        }
        Some(_) => return Ok(None),
    }))
}

/// Where the server's history left an earlier timeline. None if it never was on it.
fn end_of_timeline(server: &Server, replication: &mut Connection, earlier: u32, present: u32) -> Result<Option<Lsn>> {
    let rows = replication.query(&format!("TIMELINE_HISTORY {present}")).map_err(|failure| server.failed(failure))?;
    let history = rows.first().and_then(|row| row.get(1)?.as_deref()).unwrap_or_default();
    Ok(Lsn::end_of_timeline(history, earlier))
}

/// None if there is no slot of our name.
fn released_slot(server: &Server) -> Result<Option<Slot>> {
    let (query, began) = (
        format!(
            "SELECT active_pid, confirmed_flush_lsn - '0/0' AS confirmed, wal_status = 'lost' IS TRUE \
             OR (to_jsonb(s) ->> 'conflicting')::bool IS TRUE OR to_jsonb(s) ->> 'invalidation_reason' IS NOT NULL AS is_invalid \
             FROM pg_replication_slots s WHERE slot_name = {}",
            literal(&server.slot)
        ),
        Instant::now(),
    );
    loop {
        match server.records::<Slot>(&query)?.pop() {
            Some(Slot { active_pid: Some(pid), .. }) if began.elapsed() > RELEASE_PATIENCE => {
                return Err(Error::InUse(format!(
                    "{}: the slot {} is in use by its process {pid}",
                    server.address, server.slot
                )));
            }
            Some(Slot { active_pid: Some(_), .. }) => thread::sleep(RELEASE_POLL),
            slot => return Ok(slot),
        }
    }
}

fn create(server: &Server) -> Result<()> {
    let name = &server.slot;
    tracing::info!("creating the slot {name}, which waits for the transactions that are running");
    // Standbys with `sync_replication_slots` keep a copy of such a slot, on which the source goes on after a failover.
    let failover = if server.facts.version >= 170_000 && !server.facts.is_standby { ", failover => true" } else { "" };
    server
        .query(&format!("SELECT FROM pg_create_logical_replication_slot({}, 'pgoutput'{failover})", literal(name)))?;
    if !server.query("SELECT WHERE current_setting('max_slot_wal_keep_size') = '-1'")?.is_empty() {
        tracing::warn!(
            "while ziplake is stopped, the slot {name} makes PostgreSQL keep its log, without a limit; set \
             max_slot_wal_keep_size, and run `ziplake sync --detach` when you are done with it"
        );
    }
    Ok(())
}

fn drop_slot(server: &Server) -> Result<()> {
    server.query(&format!("SELECT pg_drop_replication_slot({})", literal(&server.slot))).map(drop)
}

pub(super) fn detach(server: &Server, catalog: &CatalogReader) -> Result<Vec<String>> {
    let mut dropped = Vec::new();
    if released_slot(server)?.is_some() {
        drop_slot(server)?;
        dropped.push(format!("the slot {}", server.slot));
    } else {
        for slot in slots_of_any_warehouse(server)? {
            tracing::warn!(
                "the slot {slot} still keeps the log, for another warehouse; detach with that warehouse, or if it is gone, \
                 run SELECT pg_drop_replication_slot({})",
                literal(&slot)
            );
        }
    }
    if catalog.read(server)?.publication.as_ref().is_some_and(|publication| publication.is_ours)
        && !server.facts.is_standby
    {
        server.query(&format!("DROP PUBLICATION {}", quoted(&server.publication)))?;
        dropped.push(format!("the publication {}", server.publication));
    }
    Ok(dropped)
}
