//! Namespaces and their properties.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex, PoisonError};

use axum::extract::State;
use axum::http::StatusCode;
use axum::{Extension, Json};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use ziplake_lake::Lake;

use super::common::{already_exists, with_lake};
use crate::app::App;
use crate::failure::{Failure, Reply};
use crate::permissions::{check_namespace, check_write};
use crate::request::{Body, Parameters, Path};
use crate::tokens::Caller;

type Properties = HashMap<String, String>;

/// The catalog replaces a namespace's properties whole, so two changes must not overlap.
static CHANGING: Mutex<()> = Mutex::new(());

#[derive(Serialize, Deserialize)]
pub(super) struct Namespace {
    namespace: Vec<String>,
    properties: Option<Properties>,
}

#[derive(Deserialize)]
struct Update {
    removals: Option<BTreeSet<String>>,
    updates: Option<Properties>,
}

/// The properties of a namespace that must exist.
pub(super) fn require(lake: &Lake, namespace: &str) -> Reply<Properties> {
    lake.catalog.namespace(namespace)?.ok_or_else(|| {
        Failure::new(StatusCode::NOT_FOUND, "NoSuchNamespaceException", format!("there is no namespace {namespace:?}"))
    })
}

pub(super) async fn list(
    State(app): State<Arc<App>>,
    Extension(Caller { access, .. }): Extension<Caller>,
    mut given: Parameters,
) -> Reply<Json<Value>> {
    let parent = given.one("parent")?.filter(|parent| !parent.is_empty());
    let names = with_lake(app, move |lake| match parent {
        Some(parent) => check_namespace(&access, &parent).and_then(|()| require(lake, &parent)).map(|_| Vec::new()),
        None => Ok(lake.catalog.namespaces()?.into_iter().filter(|name| access.may_read_in(name)).collect()),
    });
    Ok(Json(json!({"namespaces": names.await?.into_iter().map(|name| [name]).collect::<Vec<_>>()})))
}

pub(super) async fn create(
    State(app): State<Arc<App>>,
    Extension(Caller { access, .. }): Extension<Caller>,
    body: Body,
) -> Reply<Json<Namespace>> {
    let Namespace { namespace, properties } = body.json()?;
    with_lake(app, move |lake| {
        let [name] = &namespace[..] else {
            let message = "a namespace must have exactly one level in this catalog";
            return Err(Failure::new(StatusCode::NOT_ACCEPTABLE, "UnsupportedOperationException", message));
        };
        check_write(&access, &format!("{name}.*"))?;
        let _changing = CHANGING.lock().unwrap_or_else(PoisonError::into_inner);
        if lake.catalog.namespace(name)?.is_some() {
            return Err(already_exists(format!("the namespace {name}")));
        }
        let properties = properties.unwrap_or_default();
        lake.catalog.put_namespace(name, &properties)?;
        Ok(Json(Namespace { namespace, properties: Some(properties) }))
    })
    .await
}

pub(super) async fn load(State(app): State<Arc<App>>, Path(name): Path<String>) -> Reply<Json<Namespace>> {
    with_lake(app, |lake| Ok(Json(Namespace { properties: Some(require(lake, &name)?), namespace: vec![name] }))).await
}

pub(super) async fn exists(app: State<Arc<App>>, name: Path<String>) -> Reply<StatusCode> {
    load(app, name).await.map(|_| StatusCode::NO_CONTENT)
}

pub(super) async fn remove(State(app): State<Arc<App>>, Path(name): Path<String>) -> Reply<StatusCode> {
    with_lake(app, move |lake| {
        let _changing = CHANGING.lock().unwrap_or_else(PoisonError::into_inner);
        require(lake, &name)?;
        if !lake.catalog.drop_namespace(&name)? {
            let message = format!("the namespace {name} is not empty");
            return Err(Failure::new(StatusCode::CONFLICT, "NamespaceNotEmptyException", message));
        }
        Ok(StatusCode::NO_CONTENT)
    })
    .await
}

pub(super) async fn update(State(app): State<Arc<App>>, Path(name): Path<String>, body: Body) -> Reply<Json<Value>> {
    let Update { removals, updates } = body.json()?;
    let (removals, updates) = (removals.unwrap_or_default(), updates.unwrap_or_default());
    if let Some(key) = removals.iter().find(|&key| updates.contains_key(key)) {
        let message = format!("the property {key:?} is both updated and removed");
        return Err(Failure::new(StatusCode::UNPROCESSABLE_ENTITY, "UnprocessableEntityException", message));
    }
    with_lake(app, move |lake| {
        let _changing = CHANGING.lock().unwrap_or_else(PoisonError::into_inner);
        let mut properties = require(lake, &name)?;
        let (removed, missing): (Vec<_>, Vec<_>) = removals.iter().partition(|&key| properties.remove(key).is_some());
        let updated: BTreeSet<_> = updates.keys().cloned().collect();
        properties.extend(updates);
        lake.catalog.put_namespace(&name, &properties)?;
        Ok(Json(json!({"updated": updated, "removed": removed, "missing": missing})))
    })
    .await
}
