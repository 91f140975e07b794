//! Whether this server should be sent requests.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;

use crate::app::App;
use crate::failure::{Failure, Reply};

const PATIENCE: Duration = Duration::from_secs(2);

/// Readiness
///
/// A failed source or job leaves the server ready, since it can still answer lookups and take pushes.
#[utoipa::path(get, path = "/readyz", tag = "operations", security(()),
    responses(
        (status = 200, description = "The catalog and the store answer", body = String),
        (status = 503, description = "One of them does not, or the server is stopping")))]
pub(crate) async fn ready(State(app): State<Arc<App>>) -> Reply<&'static str> {
    if *app.stopping.borrow() {
        return Err(Failure::unavailable("the server is stopping"));
    }
    match app.probes.get(PATIENCE).await.error {
        None => Ok("ready\n"),
        // The route needs no token, so the cause, which names hosts and paths, goes to the log alone.
        Some(cause) => {
            tracing::warn!(cause, "the server is not ready");
            Err(Failure::unavailable("the catalog or the store does not answer; the server's log has the cause"))
        }
    }
}
