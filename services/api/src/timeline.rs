//! A key's history a page at a time, with how each version began and ended.

use std::ops::Range;
use std::sync::Arc;

use axum::extract::State;
use axum::{Extension, Json};
use serde::Serialize;
use serde_json::value::RawValue;
use ziplake_engine::access::Hidden;
use ziplake_engine::{Marks, Timeline, View, format_column};

use crate::app::App;
use crate::failure::{Failure, Reply};
use crate::lookup::{KnownAt, key};
use crate::permissions::hidden_beside_key;
use crate::request::{Parameters, Path};
use crate::rows::json_array;
use crate::schemas::{KeyParameter, TableParameter};
use crate::tokens::Caller;

const USUAL_LIMIT: usize = 100;
const MOST: usize = 1000;

#[derive(Serialize)]
pub(crate) struct Page {
    total: usize,
    offset: usize,
    found: Option<usize>,
    previous: Option<Entry>,
    versions: Vec<Entry>,
    index: Vec<(usize, Option<String>)>,
}

#[derive(Serialize)]
struct Entry {
    row: Box<RawValue>,
    #[serde(flatten)]
    marks: Marks,
}

/// A page of a key's versions, with when each was committed, and whether it came late or ended in a delete
#[utoipa::path(get, path = "/api/v1/tables/{table}/timeline", tag = "read",
    params(TableParameter, KeyParameter,
        ("limit" = Option<u32>, Query, description = "The most versions to give: 100, or up to 1000"),
        ("offset" = Option<u64>, Query, description = "The index of the first, from the oldest; without it, the last page"),
        ("at" = Option<String>, Query, description = "In place of `offset`: the page around this time"),
        KnownAt),
    responses((status = 200, body = Object,
        description = "`total`, `offset`, `found` (the index of the version at `at`), `versions` and the one `previous` to \
            them, each with `row`, `committed`, `late`, `deleted` and `deleted_late`; and an `index` of up to 1000 starts")))]
pub(crate) async fn timeline(
    State(app): State<Arc<App>>,
    Extension(caller): Extension<Caller>,
    Path(table): Path<String>,
    mut given: Parameters,
) -> Reply<Json<Page>> {
    let (parts, at, known_at) = (given.all("key"), given.time("at")?, KnownAt::take(&mut given)?);
    let offset = given.parsed("offset", "a number from 0", |text| text.parse::<usize>().ok())?;
    let is_allowed = |limit: &usize| (1..=MOST).contains(limit);
    let limit = given.parsed("limit", &format!("from 1 to {MOST}"), |text| text.parse().ok().filter(is_allowed))?;
    given.finish()?;
    if offset.is_some() && at.is_some() {
        return Err(Failure::invalid("a page is chosen by offset or at, not by both"));
    }
    let limit = limit.unwrap_or(USUAL_LIMIT);

    let read = move |view: &View| {
        let hidden = hidden_beside_key(&caller.access, view)?;
        let at = at.as_deref().map(|at| view.time(at)).transpose()?;
        let timeline = Timeline::of(&*known_at.apply(view)?, &key(view, &parts)?, at)?;
        let (total, last_page) = (timeline.marks.len(), timeline.marks.len().saturating_sub(limit));
        let around = timeline.begun.map(|(begun, _)| begun.saturating_sub(limit / 2 + 1).min(last_page));
        let offset = offset.or(around).unwrap_or(last_page).min(total);
        Ok(Json(Page {
            total,
            offset,
            found: timeline.begun.filter(|&(_, is_valid)| is_valid).map(|(begun, _)| begun - 1),
            previous: entries(&timeline, offset.saturating_sub(1)..offset, &hidden)?.pop(),
            versions: entries(&timeline, offset..total.min(offset + limit), &hidden)?,
            index: index(&timeline, view.state().zipper().valid_from())?,
        }))
    };
    app.tables.get(&table).await?.read(read).await
}

fn entries(timeline: &Timeline, range: Range<usize>, hidden: &Hidden) -> Reply<Vec<Entry>> {
    let rows = json_array(&hidden.remove_from(timeline.versions.slice(range.start, range.len())), |_| true)?;
    let rows: Vec<Box<RawValue>> = serde_json::from_slice(&rows).map_err(Failure::internal)?;
    Ok(rows.into_iter().zip(&timeline.marks[range]).map(|(row, &marks)| Entry { row, marks }).collect())
}

/// Evenly spaced versions, with the first and the last, each with its start.
fn index(timeline: &Timeline, valid_from: usize) -> Reply<Vec<(usize, Option<String>)>> {
    let (starts, total) = (timeline.versions.column(valid_from), timeline.marks.len());
    let count = total.min(MOST);
    let places = (0..count).map(|step| step * (total - 1) / (count - 1).max(1));
    places.map(|place| Ok((place, format_column(&starts.slice(place, 1))?.pop().flatten()))).collect()
}
