//! The way of most pushes: their events fit tables that exist, and share their commit with other pushes.

use std::sync::Arc;

use tokio::sync::oneshot;
use ziplake_engine::{ErrorKind, Events, Ingest, Input, LogStore, Push, Stored};

use super::admit;
use crate::app::App;
use crate::blocking::on_pool;
use crate::failure::{Failure, Reply};
use crate::tables::Served;

/// A push's events for one table.
pub(super) struct Part {
    served: Arc<Served>,
    /// For a push to `namespace.*`.
    source_table: Option<String>,
    events: Events,
}

pub(super) struct Committed {
    pub table: String,
    pub source_table: Option<String>,
    pub events: u64,
    pub reordered: u64,
    pub warnings: Vec<String>,
}

/// No parts if any of the input needs an ingest.
pub(super) async fn decode(app: &Arc<App>, name: &str, input: &Input, options: &Ingest) -> Reply<Vec<Part>> {
    let (input, mut options) = (input.clone(), options.clone());
    if let Some(namespace) = name.strip_suffix(".*") {
        let (shared, namespace) = (app.clone(), namespace.to_owned());
        return on_pool(&app.turns.decode, move || decode_namespace(&shared, &namespace, &input, &options)).await;
    }
    let Some(served) = admit::if_exists(app.tables.get(name).await)? else { return Ok(Vec::new()) };
    admit::table(app, &served)?;
    // A connector's URL names the key for the sake of its first request; that must not slow all the others.
    if options.rules.key == served.table.last_view().key_columns() {
        options.rules.key.clear();
    }
    on_pool(&app.turns.decode, move || {
        let events = served.table.decode(&input, &options)?;
        Ok(events.map(|events| Part { served, source_table: None, events }).into_iter().collect())
    })
    .await
}

/// What is wrong with the input is left for the ingest to find, which still gives the sound tables their events.
fn decode_namespace(app: &App, namespace: &str, input: &Input, options: &Ingest) -> Reply<Vec<Part>> {
    let mut parts = Vec::new();
    for share in app.warehouse.split(namespace, input, options)? {
        // If another table's commit fails, this one must be left out of the ingest by name, where `*` is a wildcard.
        let table = share.table.as_ref().ok().filter(|_| !share.source_table.contains('*'));
        let Some(served) = table.and_then(|table| app.tables.open(&table.to_string()).ok()) else {
            return Ok(Vec::new());
        };
        admit::table(app, &served)?;
        let Ok(Some(events)) = served.table.decode_share(&share, options) else { return Ok(Vec::new()) };
        parts.push(Part { served, source_table: Some(share.source_table), events });
    }
    Ok(parts)
}

/// Makes the parts durable: together in the log store if there is one, or else side by side in their logs. A part
/// gives None if its table was changed or dropped after it was decoded, and so took none of it.
pub(super) async fn commit(app: &App, parts: Vec<Part>) -> Reply<Vec<Option<Committed>>> {
    for part in &parts {
        part.served.throttle.admit(part.events.len() as u64, app.args.max_rate)?;
    }
    let (mut push, mut reports) = (Push::new(), Vec::new());
    for Part { served, source_table, events } in parts {
        let committed = Committed {
            table: served.table.name(),
            source_table,
            events: events.len() as u64,
            reordered: events.reordered(),
            warnings: events.warnings(),
        };
        push.push((served.table.clone(), events));
        reports.push((served, committed));
    }
    let stored = match app.log_store.as_ref().filter(|_| !push.is_empty()) {
        Some(log_store) => store(log_store, push).await?,
        None => Stored::No(push),
    };
    let taken = match stored {
        Stored::Yes => reports.iter().map(|_| Ok(true)).collect(),
        Stored::No(push) => append(push).await,
    };
    reports.iter().for_each(|(served, _)| served.note_new_view());
    reports.into_iter().zip(taken).map(|((_, committed), taken)| Ok(taken?.then_some(committed))).collect()
}

/// The client may be gone before the outcome is known. For that reason, a group commits on a thread of its own.
async fn store(log_store: &LogStore, push: Push) -> Reply<Stored> {
    for (table, _) in push.iter().filter(|(table, _)| !log_store.is_open(table)) {
        let (log_store, table) = (log_store.clone(), table.clone());
        tokio::task::spawn_blocking(move || log_store.open(&table)).await.map_err(Failure::internal)?;
    }
    let (sender, outcome) = oneshot::channel();
    if let Some(store_all) = log_store.store_in_group(push, |result| drop(sender.send(result))) {
        tokio::task::spawn_blocking(store_all);
    }
    Ok(outcome.await.map_err(Failure::internal)??)
}

/// Tells for each table whether it took its events.
async fn append(push: Push) -> Vec<Reply<bool>> {
    let mut queued = Vec::new();
    for (table, events) in push {
        let (sender, outcome) = oneshot::channel();
        if let Some(commit_all) = table.append_in_group(events, |result| drop(sender.send(result))) {
            tokio::task::spawn_blocking(commit_all);
        }
        queued.push(outcome);
    }
    let mut taken = Vec::new();
    for outcome in queued {
        taken.push(match outcome.await {
            Ok(Err(error)) if matches!(error.kind(), ErrorKind::Conflict | ErrorKind::NotFound) => Ok(false),
            Ok(appended) => appended.map(|()| true).map_err(Failure::from),
            Err(gone) => Err(Failure::internal(gone)),
        });
    }
    taken
}
