//! The change feed: the log's events in the order of their commits, by cursor and long poll.

use std::sync::Arc;

use axum::extract::State;
use axum::{Extension, Json};
use serde::Serialize;
use serde_json::value::RawValue;
use tokio::time::{Instant, sleep_until};
use utoipa::ToSchema;
use ziplake_engine::View;
use ziplake_engine::access::Hidden;

use crate::app::App;
use crate::failure::{Failure, Reply};
use crate::lookup::KnownAt;
use crate::permissions::hidden;
use crate::request::{Parameters, Path};
use crate::rows::json_array;
use crate::schemas::{Row, TableParameter};
use crate::tokens::Caller;

const PAGE: usize = 1000;

#[derive(Serialize, ToSchema)]
pub(crate) struct Page {
    /// Rows of the log: the source's columns, `_event_op`, `_event_time` and so on.
    #[schema(value_type = Vec<Row>)]
    events: Box<RawValue>,
    /// The `after` of the next request.
    next: String,
}

/// The events after a cursor, in the order of their commits
#[utoipa::path(get, path = "/api/v1/tables/{table}/changes", tag = "read",
    params(TableParameter,
        ("after" = Option<String>, Query, description = "The `next` of the page before; without it, the log's start"),
        ("wait" = Option<String>, Query, description = "How long to wait for an event, up to `--timeout`", example = "5s"),
        ("limit" = Option<u32>, Query, description = "The most events to give: 1000, or up to `--max-batch`"),
        KnownAt),
    responses((status = 200, description = "A page; an empty one if the wait ran out", body = Page)))]
pub(crate) async fn changes(
    State(app): State<Arc<App>>,
    Extension(caller): Extension<Caller>,
    Path(table): Path<String>,
    mut given: Parameters,
) -> Reply<Json<Page>> {
    let (most, longest) = (app.args.max_batch, app.args.timeout);
    let mut after = given.parsed("after", "the `next` of an earlier page", |text| text.parse().ok())?.unwrap_or(0);
    let limit = given.parsed("limit", &format!("from 1 to {most} (--max-batch)"), |text| {
        text.parse().ok().filter(|limit| (1..=most).contains(limit))
    })?;
    let form = format!("a duration such as 5s, of up to {} (--timeout)", humantime::format_duration(longest));
    let wait =
        given.parsed("wait", &form, |text| humantime::parse_duration(text).ok().filter(|&wait| wait <= longest))?;
    let known_at = KnownAt::take(&mut given)?;
    given.finish()?;

    let (limit, deadline) = (limit.unwrap_or(PAGE.min(most)), Instant::now() + wait.unwrap_or_default());
    loop {
        let served = app.tables.get(&table).await?;
        // Before the read, so that a commit between the read and the wait is not missed.
        let mut refreshed = served.refreshed.subscribe();
        let (known_at, access) = (known_at.clone(), caller.access.clone());
        let read = move |view: &View| read_page(&*known_at.apply(view)?, after, limit, &hidden(&access, view)?);
        let (count, next, page) = served.read(read).await?;
        if count > 0 {
            return Ok(Json(page));
        }
        after = next;
        tokio::select! {
            biased;
            () = sleep_until(deadline) => return Ok(Json(page)),
            () = app.stopped() => return Ok(Json(page)),
            _ = refreshed.changed() => {}
        }
    }
}

/// The number of events, the cursor after them, and the page.
fn read_page(view: &View, after: u64, limit: usize, hidden: &Hidden) -> Reply<(usize, u64, Page)> {
    let changes = view.changes(after, limit)?;
    let events = json_array(&hidden.remove_from(changes.events.clone()), |_| true)?;
    let events = serde_json::from_slice(&events).map_err(Failure::internal)?;
    Ok((changes.events.num_rows(), changes.next, Page { events, next: changes.next.to_string() }))
}
