//! The routes, and what goes around every request.

use std::sync::Arc;
use std::time::Instant;

use axum::extract::{MatchedPath, Request, State};
use axum::http::{HeaderValue, Method, StatusCode, Uri, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Router, middleware};
use tracing::Instrument;

use crate::access::TOKEN;
use crate::app::App;
use crate::failure::{Failure, Reply};
use crate::permissions::{LOOKUP, SQL};
use crate::{
    access, catalog, console, feed, lookup, observe, openapi, operate, overview, permissions, push, readiness, sources,
    sql, timeline,
};

const HEALTH: &str = "/healthz";
const READY: &str = "/readyz";

pub(crate) fn router(app: &Arc<App>) -> Router {
    Router::new()
        .route("/api/v1/tables", get(operate::list))
        .route("/api/v1/tables/{table}", get(operate::status))
        .route("/api/v1/tables/{table}/row", get(lookup::row))
        .route("/api/v1/tables/{table}/history", get(lookup::history))
        .route("/api/v1/tables/{table}/timeline", get(timeline::timeline))
        .route(LOOKUP, post(lookup::lookup))
        .route("/api/v1/tables/{table}/events", post(push::push))
        .route("/api/v1/tables/{table}/changes", get(feed::changes))
        .route("/api/v1/tables/{table}/jobs", get(operate::jobs))
        .route("/api/v1/tables/{table}/advice", get(operate::advice).post(operate::apply_advice))
        .route("/api/v1/sources", get(sources::list))
        .route("/api/v1/overview", get(overview::overview))
        .route("/api/v1/session", get(access::session))
        .route(SQL, post(sql::query))
        .route(TOKEN, post(access::token))
        .route(HEALTH, get(observe::health))
        .route(READY, get(readiness::ready))
        .route("/metrics", get(observe::metrics))
        .route("/openapi.json", get(openapi::describe))
        .merge(catalog::router())
        .merge(console::router())
        .fallback(no_route)
        .method_not_allowed_fallback(wrong_method)
        .layer(middleware::from_fn_with_state(app.clone(), around))
        .with_state(app.clone())
}

/// Goes around every request: its span, its admission and its metrics.
async fn around(State(app): State<Arc<App>>, request: Request, next: Next) -> Response {
    let (start, matched) = (Instant::now(), request.extensions().get::<MatchedPath>().cloned());
    let route = matched.as_ref().map_or("unknown", MatchedPath::as_str);
    // Without the query, which holds keys.
    let span = tracing::info_span!("request", method = %request.method(), path = request.uri().path());
    let mut response = match admit(&app, matched.as_ref().map(MatchedPath::as_str), request).await {
        Ok(request) => next.run(request).instrument(span.clone()).await,
        Err(failure) => failure.into_response(),
    };
    response.headers_mut().insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));

    let (status, seconds) = (response.status(), start.elapsed().as_secs_f64());
    tracing::debug!(parent: &span, status = status.as_u16(), seconds, "answered");
    app.metrics.answered(route, status, seconds);
    response
}

/// Gives the request back with its caller, whom the handlers ask for.
async fn admit(app: &App, route: Option<&str>, request: Request) -> Reply<Request> {
    if route.is_some_and(|route| matches!(route, HEALTH | READY) || console::serves(route)) {
        return Ok(request);
    }
    let (mut parts, body) = request.into_parts();
    let caller = access::identify(&app.tokens, route.unwrap_or_default(), &parts.headers)?;
    permissions::check(&caller.access, route, &mut parts).await?;
    parts.extensions.insert(caller);
    Ok(Request::from_parts(parts, body))
}

async fn no_route(uri: Uri) -> Failure {
    let message = format!("there is no route {}; /openapi.json lists them", uri.path());
    Failure::new(StatusCode::NOT_FOUND, "NoSuchRouteException", message)
}

async fn wrong_method(method: Method, uri: Uri) -> Failure {
    let message = format!("{} does not take {method}", uri.path());
    Failure::new(StatusCode::METHOD_NOT_ALLOWED, "UnsupportedOperationException", message)
}
