//! Back-pressure: a table takes no push while it has too much to zip, or is ahead of its rate.

use std::sync::Arc;
use std::time::Duration;

use axum::http::StatusCode;

use crate::app::App;
use crate::failure::{Failure, Reply};
use crate::tables::Served;

/// For a push whose tables are not known yet: every open table that it may write to must have room.
pub(super) async fn all_targets(app: &App, name: &str) -> Reply<()> {
    match name.ends_with('*') {
        true => app.tables.opened_within(name).iter().try_for_each(|served| table(app, served)),
        false => if_exists(app.tables.get(name).await)?.map_or(Ok(()), |served| table(app, &served)),
    }
}

pub(super) fn if_exists(served: Reply<Arc<Served>>) -> Reply<Option<Arc<Served>>> {
    match served {
        Err(failure) if failure.status == StatusCode::NOT_FOUND => Ok(None),
        served => served.map(Some),
    }
}

pub(super) fn table(app: &App, served: &Served) -> Reply<()> {
    let (backlog, limit) = (served.table.last_view().backlog(), app.args.backlog_limit());
    let excess = if backlog.events >= limit.events {
        format!("{} events that are not zipped yet (--max-pending is {})", backlog.events, limit.events)
    } else if backlog.commits >= limit.commits {
        format!("{} commits that are not zipped yet (--max-pending-commits is {})", backlog.commits, limit.commits)
    } else {
        return served.throttle.admit(0, app.args.max_rate);
    };
    // No worker can zip what still waits in the log store.
    if let Some(log_store) = app.log_store.as_ref().filter(|_| served.table.last_view().unflushed_events() > 0) {
        log_store.flush_early(&served.table);
    }
    let table = served.table.name();
    let remedy = match app.args.no_worker {
        true => format!("this server has --no-worker, so run `ziplake worker` or `ziplake maintain {table}`"),
        false => "try again when the worker has caught up".to_owned(),
    };
    Err(Failure::busy(Duration::from_secs(1), format!("{table} has {excess}; {remedy}")))
}
