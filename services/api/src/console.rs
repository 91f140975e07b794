//! The console's files, which are part of the binary. They hold no data, so they need no token.

use axum::Router;
use axum::http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY};
use axum::routing::get;

/// Nothing inline, nothing from elsewhere, and no text ever parsed as markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

const SCRIPT: &str = "text/javascript; charset=utf-8";

/// Path, media type, content.
const FILES: [(&str, &str, &str); 9] = [
    ("/", "text/html; charset=utf-8", include_str!("../console/index.html")),
    ("/console/style.css", "text/css; charset=utf-8", include_str!("../console/style.css")),
    ("/console/logo.svg", "image/svg+xml", include_str!("../console/logo.svg")),
    ("/console/main.js", SCRIPT, include_str!("../console/main.js")),
    ("/console/api.js", SCRIPT, include_str!("../console/api.js")),
    ("/console/dom.js", SCRIPT, include_str!("../console/dom.js")),
    ("/console/format.js", SCRIPT, include_str!("../console/format.js")),
    ("/console/history.js", SCRIPT, include_str!("../console/history.js")),
    ("/console/upkeep.js", SCRIPT, include_str!("../console/upkeep.js")),
];

pub(crate) fn serves(route: &str) -> bool {
    FILES.iter().any(|(path, ..)| *path == route)
}

pub(crate) fn router<S: Clone + Send + Sync + 'static>() -> Router<S> {
    FILES.into_iter().fold(Router::new(), |router, (path, media_type, content)| {
        let headers = [
            (CONTENT_TYPE, media_type),
            (CONTENT_SECURITY_POLICY, POLICY),
            (CACHE_CONTROL, "no-cache"),
            (REFERRER_POLICY, "same-origin"),
        ];
        router.route(path, get((headers, content)))
    })
}
