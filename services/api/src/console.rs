//! The console's files, which are part of the binary. They hold no data, so they need no token.

use axum::Router;
use axum::http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY};
use axum::routing::get;

/// Nothing inline, nothing from elsewhere, and no text ever parsed as markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

const SCRIPT: &str = "text/javascript; charset=utf-8";
const STYLE: &str = "text/css; charset=utf-8";

/// An entry of [`FILES`] for a file of the folder `console`.
macro_rules! asset {
    ($media_type:expr, $name:literal) => {
        (concat!("/console/", $name), $media_type, include_str!(concat!("../console/", $name)))
    };
}

/// Path, media type, content.
const FILES: &[(&str, &str, &str)] = &[
    ("/", "text/html; charset=utf-8", include_str!("../console/index.html")),
    asset!("image/svg+xml", "logo.svg"),
    asset!("text/plain; charset=utf-8", "vendor/LICENSE"),
    asset!(STYLE, "styles/base.css"),
    asset!(STYLE, "styles/charts.css"),
    asset!(STYLE, "styles/components.css"),
    asset!(STYLE, "styles/history.css"),
    asset!(STYLE, "styles/layout.css"),
    asset!(STYLE, "styles/tables.css"),
    asset!(STYLE, "styles/timeline.css"),
    asset!(SCRIPT, "main.js"),
    asset!(SCRIPT, "components/axis.js"),
    asset!(SCRIPT, "components/basics.js"),
    asset!(SCRIPT, "components/connection.js"),
    asset!(SCRIPT, "components/grid.js"),
    asset!(SCRIPT, "components/health.js"),
    asset!(SCRIPT, "components/loaded.js"),
    asset!(SCRIPT, "components/sign-in.js"),
    asset!(SCRIPT, "components/value.js"),
    asset!(SCRIPT, "history/changes.js"),
    asset!(SCRIPT, "history/lanes.js"),
    asset!(SCRIPT, "history/lifetime.js"),
    asset!(SCRIPT, "history/range.js"),
    asset!(SCRIPT, "history/record.js"),
    asset!(SCRIPT, "history/timeline.js"),
    asset!(SCRIPT, "history/versions.js"),
    asset!(SCRIPT, "history/view.js"),
    asset!(SCRIPT, "lib/api.js"),
    asset!(SCRIPT, "lib/csv.js"),
    asset!(SCRIPT, "lib/format.js"),
    asset!(SCRIPT, "lib/preact.js"),
    asset!(SCRIPT, "lib/query.js"),
    asset!(SCRIPT, "lib/resource.js"),
    asset!(SCRIPT, "lib/route.js"),
    asset!(SCRIPT, "lib/schema.js"),
    asset!(SCRIPT, "lib/ticks.js"),
    asset!(SCRIPT, "lib/time.js"),
    asset!(SCRIPT, "overview/page.js"),
    asset!(SCRIPT, "overview/sources.js"),
    asset!(SCRIPT, "overview/tables.js"),
    asset!(SCRIPT, "overview/welcome.js"),
    asset!(SCRIPT, "rows/filters.js"),
    asset!(SCRIPT, "rows/query.js"),
    asset!(SCRIPT, "rows/view.js"),
    asset!(SCRIPT, "sql/chart.js"),
    asset!(SCRIPT, "sql/page.js"),
    asset!(SCRIPT, "sql/result.js"),
    asset!(SCRIPT, "table/page.js"),
    asset!(SCRIPT, "upkeep/advice.js"),
    asset!(SCRIPT, "upkeep/jobs.js"),
    asset!(SCRIPT, "upkeep/partitions.js"),
    asset!(SCRIPT, "upkeep/view.js"),
    asset!(SCRIPT, "vendor/hooks.umd.js"),
    asset!(SCRIPT, "vendor/preact.umd.js"),
];

pub(crate) fn serves(route: &str) -> bool {
    FILES.iter().any(|(path, ..)| *path == route)
}

pub(crate) fn router<S: Clone + Send + Sync + 'static>() -> Router<S> {
    FILES.iter().fold(Router::new(), |router, &(path, media_type, content)| {
        let headers = [
            (CONTENT_TYPE, media_type),
            (CONTENT_SECURITY_POLICY, POLICY),
            (CACHE_CONTROL, "no-cache"),
            (REFERRER_POLICY, "same-origin"),
        ];
        router.route(path, get((headers, content)))
    })
}
