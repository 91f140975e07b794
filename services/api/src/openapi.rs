//! The API's description, gathered from the handlers.

use axum::Json;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa::openapi::{self, Content, Ref, RefOr, Response};
use utoipa::{Modify, OpenApi};

use crate::failure::ErrorReply;
use crate::rows::JSON;
use crate::{access, feed, lookup, observe, operate, overview, push, readiness, sources, sql, timeline};

#[derive(OpenApi)]
#[openapi(
    info(
        title = "ziplake",
        description = "Lookups in the history of tables, push, the change feed and SQL. The routes under \
            `/iceberg` follow Apache Iceberg's REST catalog specification, and are not repeated here."
    ),
    paths(
        lookup::row, lookup::history, lookup::lookup, feed::changes, push::push, operate::list, operate::status,
        operate::jobs, operate::advice, operate::apply_advice, sources::list, access::token, observe::health,
        observe::metrics, sql::query, timeline::timeline, overview::overview, access::session, readiness::ready
    ),
    components(schemas(ErrorReply)),
    security(("token" = [])),
    modifiers(&Common)
)]
struct Description;

pub(crate) async fn describe() -> Json<openapi::OpenApi> {
    Json(Description::openapi())
}

/// Adds what holds for all routes: the tokens, and the shape of errors.
struct Common;

impl Modify for Common {
    fn modify(&self, api: &mut openapi::OpenApi) {
        let components = api.components.get_or_insert_default();
        components.add_security_scheme("token", SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer)));
        components.add_security_scheme("client", SecurityScheme::Http(Http::new(HttpAuthScheme::Basic)));

        let operations = api.paths.paths.values_mut().flat_map(|path| path.get.iter_mut().chain(&mut path.post));
        for responses in operations.map(|operation| &mut operation.responses.responses) {
            responses.insert("default".to_owned(), Response::new("Any other failure").into());
            for (status, response) in responses {
                if let (false, RefOr::T(response)) = (status.starts_with('2'), response) {
                    response.content.insert(JSON.to_owned(), Content::new(Some(Ref::from_schema_name("ErrorReply"))));
                }
            }
        }
    }
}
