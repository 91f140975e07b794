//! A REST catalog's namespaces, whose levels we join by dots, and the listing of all that they hold.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;
use reqwest::StatusCode;
use serde::Deserialize;
use serde_json::json;
use url::Url;

use super::tables::Rest;
use crate::catalog::rest::parallel::in_parallel;
use crate::http::transport::Repeat;
use crate::{Result, TableName};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Page {
    namespaces: Vec<Vec<String>>,
    identifiers: Vec<Identifier>,
    next_page_token: Option<String>,
}

#[derive(Deserialize)]
struct Identifier {
    name: String,
}

/// Every page of a listing; none if the answer's status is one of `empty`.
fn pages(rest: &Rest, url: &Url, empty: &[u16]) -> Result<Vec<Page>> {
    let (mut pages, mut tokens, mut next) = (Vec::new(), HashSet::new(), Some(String::new()));
    while let Some(token) = next {
        let mut url = url.clone();
        url.query_pairs_mut().append_pair("pageToken", &token);
        if !tokens.insert(token) {
            return Err(rest.client.unreadable(&"a listing never ends, because its page tokens repeat"));
        }
        let response = rest.client.get(&url)?;
        if pages.is_empty() && empty.contains(&response.status.as_u16()) {
            break;
        }
        let mut page: Page = rest.client.read(&response)?;
        next = page.next_page_token.take().filter(|token| !token.is_empty());
        pages.push(page);
    }
    Ok(pages)
}

fn children(rest: &Rest, parent: &[String]) -> Result<Vec<Vec<String>>> {
    let mut url = rest.routes.at(&["namespaces"]);
    if !parent.is_empty() {
        url.query_pairs_mut().append_pair("parent", &parent.join(&rest.routes.separator));
    }
    // A catalog with one level refuses the question, or ignores it. A shared one has namespaces that are not ours.
    let pages = pages(rest, &url, if parent.is_empty() { &[] } else { &[400, 403, 404, 406] })?;
    let is_child = |levels: &Vec<String>| levels.len() > parent.len() && levels.starts_with(parent);
    let can_be_named = |levels: &Vec<String>| levels.iter().all(|level| TableName::check(level).is_ok());
    Ok(pages.into_iter().flat_map(|page| page.namespaces).filter(is_child).filter(can_be_named).collect())
}

pub(super) fn all_namespaces(rest: &Rest) -> Result<Vec<String>> {
    let (mut all, mut level) = (Vec::new(), vec![Vec::new()]);
    while !level.is_empty() {
        level = in_parallel(&level, |parent| children(rest, parent))?.concat();
        all.extend(level.iter().map(|levels| levels.join(".")));
    }
    Ok(all.into_iter().sorted().dedup().collect())
}

pub(super) fn all_tables(rest: &Rest) -> Result<Vec<TableName>> {
    let tables = |namespace: &String| {
        let pages = pages(rest, &rest.routes.namespace(namespace, &["tables"]), &[403, 404])?;
        let listed = pages.into_iter().flat_map(|page| page.identifiers);
        Ok(listed.filter_map(|table| TableName::new(namespace, &table.name).ok()).collect_vec())
    };
    Ok(in_parallel(&all_namespaces(rest)?, tables)?.concat())
}

pub(super) fn properties(rest: &Rest, namespace: &str) -> Result<Option<HashMap<String, String>>> {
    #[derive(Deserialize)]
    struct Described {
        properties: Option<HashMap<String, String>>,
    }
    if TableName::check_namespace(namespace).is_err() {
        return Ok(None);
    }
    match rest.client.get(&rest.routes.namespace(namespace, &[]))? {
        response if response.status == StatusCode::NOT_FOUND => Ok(None),
        response => Ok(Some(rest.client.read::<Described>(&response)?.properties.unwrap_or_default())),
    }
}

/// Makes the namespace exist, and those above it.
pub(super) fn ensure_namespace(rest: &Rest, namespace: &str) -> Result<()> {
    if properties(rest, namespace)?.is_some() {
        return Ok(());
    }
    if let Some((parent, _)) = namespace.rsplit_once('.') {
        ensure_namespace(rest, parent)?;
    }
    let request = json!({"namespace": namespace.split('.').collect_vec(), "properties": {}});
    match rest.client.post(&rest.routes.at(&["namespaces"]), Repeat::Freely, &request)? {
        response if response.status == StatusCode::CONFLICT => Ok(()),
        response => rest.client.accept(&response),
    }
}

pub(super) fn set_properties(rest: &Rest, namespace: &str, properties: &HashMap<String, String>) -> Result<()> {
    TableName::check_namespace(namespace)?;
    ensure_namespace(rest, namespace)?;
    let old = self::properties(rest, namespace)?.unwrap_or_default();
    // Catalogs add a location of their own accord, and some cannot do without it.
    let removals = old.keys().filter(|&key| !properties.contains_key(key) && key != "location").collect_vec();
    if removals.is_empty() && properties.iter().all(|(key, value)| old.get(key) == Some(value)) {
        return Ok(());
    }
    let (url, request) =
        (rest.routes.namespace(namespace, &["properties"]), json!({"removals": removals, "updates": properties}));
    rest.client.accept(&rest.client.post(&url, Repeat::Freely, &request)?)
}
