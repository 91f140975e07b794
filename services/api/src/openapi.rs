//! The API's description, gathered from the handlers.

use axum::Json;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa::openapi::{self, Content, Ref, RefOr, Response};
use utoipa::{IntoParams, Modify, OpenApi, ToSchema};

use crate::failure::ErrorReply;
use crate::rows::JSON;
use crate::{access, feed, lookup, observe, operate, push, sources};

#[derive(OpenApi)]
#[openapi(
    info(
        title = "ziplake",
        description = "Lookups in the history of tables, push, and the change feed. The routes under `/iceberg` \
            follow Apache Iceberg's REST catalog specification, and are not repeated here."
    ),
    paths(
        lookup::row, lookup::history, lookup::lookup, feed::changes, push::push, operate::list, operate::status,
        operate::jobs, operate::advice, operate::apply_advice, sources::list, access::token, observe::health,
        observe::metrics
    ),
    components(schemas(ErrorReply)),
    security(("token" = [])),
    modifiers(&Common)
)]
struct Description;

pub(crate) async fn describe() -> Json<openapi::OpenApi> {
    Json(Description::openapi())
}

/// A table's columns by name. Decimals are strings, times are RFC 3339, and binary values are hexadecimal.
#[derive(ToSchema)]
#[schema(value_type = Object)]
pub(crate) struct Row(());

#[derive(ToSchema)]
#[schema(value_type = String, format = Binary)]
pub(crate) struct Binary(());

#[derive(IntoParams)]
#[into_params(parameter_in = Path)]
#[expect(dead_code, reason = "only described")]
pub(crate) struct TableParameter {
    /// `namespace.table`; a bare name is in `default`
    table: String,
}

#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
#[expect(dead_code, reason = "only described")]
pub(crate) struct KeyParameter {
    /// Once for each key column, in their order
    key: Vec<String>,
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
