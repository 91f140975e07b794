//! Reading by key: one row, a key's history, and many rows at once.

use std::borrow::Cow;
use std::sync::Arc;

use axum::Extension;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header};
use utoipa::IntoParams;
use ziplake_engine::{Key, View, write_json};

use crate::app::App;
use crate::failure::{Failure, Reply};
use crate::lookup_reply::LookupReply;
use crate::permissions::hidden_beside_key;
use crate::probes::{Probe, Probes};
use crate::request::{Body, Parameters, Path};
use crate::rows::{ARROW, JSON, json_array, reply};
use crate::schemas::{Binary, KeyParameter, Row, TableParameter};
use crate::tokens::Caller;

#[derive(Clone, IntoParams)]
#[into_params(parameter_in = Query)]
pub(crate) struct KnownAt {
    /// Answer from only the events that were committed by this time
    known_at: Option<String>,
}

impl KnownAt {
    pub fn take(given: &mut Parameters) -> Reply<KnownAt> {
        Ok(KnownAt { known_at: given.time("known_at")? })
    }

    pub fn apply<'a>(&self, view: &'a View) -> Reply<Cow<'a, View>> {
        match &self.known_at {
            Some(time) => Ok(Cow::Owned(view.known_at(view.time(time)?)?)),
            None => Ok(Cow::Borrowed(view)),
        }
    }
}

/// The version of a key at a time
#[utoipa::path(get, path = "/api/v1/tables/{table}/row", tag = "read",
    params(TableParameter, KeyParameter, ("at" = Option<String>, Query, description = "Without it, the open version"),
        KnownAt),
    responses(
        (status = 200, description = "The row", body = Row),
        (status = 404, description = "`NoSuchRowException`, or `NoSuchTableException`")))]
pub(crate) async fn row(
    State(app): State<Arc<App>>,
    Extension(caller): Extension<Caller>,
    Path(table): Path<String>,
    mut given: Parameters,
) -> Reply {
    let (parts, at) = (given.all("key"), given.time("at")?);
    let known_at = KnownAt::take(&mut given)?;
    given.finish()?;
    let read = move |view: &View| {
        let hidden = hidden_beside_key(&caller.access, view)?;
        let at = at.as_deref().map(|at| view.time(at)).transpose()?;
        match known_at.apply(view)?.get(&key(view, &parts)?, at)? {
            Some(row) if hidden.is_empty() => Ok(reply(JSON, row.to_json()?)),
            Some(row) => {
                let mut json = Vec::new();
                write_json(&hidden.remove_from(row.to_batch()), &mut json)?;
                Ok(reply(JSON, json))
            }
            None => Err(Failure::new(StatusCode::NOT_FOUND, "NoSuchRowException", "the key has no row at that time")),
        }
    };
    app.tables.get(&table).await?.read_key(read).await
}

/// Every version of a key, oldest first
#[utoipa::path(get, path = "/api/v1/tables/{table}/history", tag = "read",
    params(TableParameter, KeyParameter, KnownAt),
    responses((status = 200, description = "The versions; none for an unknown key", body = [Row])))]
pub(crate) async fn history(
    State(app): State<Arc<App>>,
    Extension(caller): Extension<Caller>,
    Path(table): Path<String>,
    mut given: Parameters,
) -> Reply {
    let (parts, known_at) = (given.all("key"), KnownAt::take(&mut given)?);
    given.finish()?;
    let read = move |view: &View| {
        let hidden = hidden_beside_key(&caller.access, view)?;
        let versions = known_at.apply(view)?.history(&key(view, &parts)?)?;
        Ok(reply(JSON, json_array(&hidden.remove_from(versions), |_| true)?))
    };
    app.tables.get(&table).await?.read(read).await
}

/// Many keys, each at its own time, from one state of the table
///
/// The reply has the media type of the request. An Arrow stream holds the key columns, by name, and may hold one
/// more with the times; in the reply, a key without a version is a row of nulls. A large reply is sent in parts as it is
/// read; if a later part fails, the connection closes before the reply is complete.
#[utoipa::path(post, path = "/api/v1/tables/{table}/lookup", tag = "read", params(TableParameter, KnownAt),
    request_body(content((Vec<Probe> = "application/json"), (Binary = "application/vnd.apache.arrow.stream"))),
    responses(
        (status = 200, description = "A row or null for each key, in order",
            content((Vec<Option<Row>> = "application/json"), (Binary = "application/vnd.apache.arrow.stream"))),
        (status = 413, description = "Over `--max-batch` keys or `--max-body` bytes")))]
pub(crate) async fn lookup(
    State(app): State<Arc<App>>,
    Extension(caller): Extension<Caller>,
    Path(table): Path<String>,
    mut given: Parameters,
    headers: HeaderMap,
    Body(body): Body,
) -> Reply {
    let known_at = KnownAt::take(&mut given)?;
    given.finish()?;
    let arrow = headers.get(header::CONTENT_TYPE).is_some_and(|media| media.as_bytes().starts_with(ARROW.as_bytes()));
    let limit = app.args.max_batch;
    let read = move |view: &View| {
        let hidden = hidden_beside_key(&caller.access, view)?;
        let parse = if arrow { Probes::from_arrow } else { Probes::from_json };
        let probes = parse(&body, &view.key_columns(), limit)?;
        LookupReply::start(&*known_at.apply(view)?, &probes, arrow, hidden)
    };
    let started = app.tables.get(&table).await?.read(read).await?;
    Ok(reply(if arrow { ARROW } else { JSON }, started.into_body(&app.turns.stream).await?))
}

pub(crate) fn key(view: &View, parts: &[String]) -> ziplake_engine::Result<Key> {
    view.key(&parts.iter().map(String::as_str).collect::<Vec<_>>())
}
