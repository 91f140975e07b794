//! Holds a view's reads against the model.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, StringArray};
use itertools::Itertools;
use serde_json::Value;
use ziplake_engine::{Diff, Scan, Time, View};

use crate::model::{Model, Values};
use crate::shop::{self, all_rows, collect, time};

/// A scan of all, a filtered one, and for each key and time of `probes` the lookups and the history.
pub fn assert_reads(view: &View, model: &Model, probes: &[(i64, Time)]) {
    let rows = model.rows();
    let (stored, expected): (_, Vec<_>) = (all_rows(view), rows.iter().map(|row| model.json(row)).collect());
    let lacking = |rows: &[Value], other: &[Value]| {
        rows.iter().filter(|row| !other.contains(row)).map(Value::to_string).collect::<Vec<_>>()
    };
    assert!(
        stored == expected,
        "extra: {:#?}\nmissing: {:#?}",
        lacking(&stored, &expected),
        lacking(&expected, &stored)
    );

    let (mut scan, at) = (Scan::default(), model.instant(probes[0].1));
    (scan.at, scan.filter) = (Some(probes[0].1), Some(shop::name_is(view, "Ana")));
    let found = collect(|sink| view.scan(&scan, sink)).into_iter().sorted_by_key(|row| row["id"].as_i64());
    let named = rows.iter().filter(|row| (row.from..row.to).contains(&at) && row.values["name"] == "Ana");
    assert_eq!(found.collect_vec(), named.map(|row| model.json(row)).collect_vec(), "{scan:?}");

    let ids: ArrayRef = Arc::new(Int64Array::from_iter_values(probes.iter().map(|(key, _)| *key)));
    let times: ArrayRef = Arc::new(StringArray::from_iter_values(probes.iter().map(|(_, time)| time.to_rfc3339())));
    let (many, versions) = (view.lookup(&[ids], Some(&times)).unwrap(), model.versions());
    for ((&(id, time), found), row) in probes.iter().zip(many.found).zip(shop::json(&many.rows)) {
        let valid = rows.iter().find(|row| row.key == id && (row.from..row.to).contains(&model.instant(time)));
        let (expected, key) = (valid.map(|row| model.json(row)), view.key(&[&id.to_string()]).unwrap());
        assert_eq!(found.then_some(row), expected, "lookup of {id} at {time}");
        let got = view.get(&key, Some(time)).unwrap().map(|row| shop::json(&row.to_batch()).remove(0));
        assert_eq!(got, expected, "{id} at {time}");
        if model.dropped_before.is_none() && model.blank_before.is_none() {
            let versions = versions.iter().filter(|row| row.key == id).map(|row| model.json(row)).collect_vec();
            assert_eq!(shop::json(&view.history(&key).unwrap()), versions, "history of {id}");
        }
    }
}

/// With the old values. `models` know what the states before and after do.
pub fn assert_diff(view: &View, mut diff: Diff, models: [&Model; 2], is_filtered: bool) {
    (diff.old_values, diff.filter) = (true, is_filtered.then(|| shop::name_is(view, "Ana")));
    let (before, after) = (live_rows(models[0], diff.from), live_rows(models[1], diff.to));
    let change = |key: &i64| {
        let (old, new) = (before.get(key), after.get(key));
        let is_listed = !is_filtered || old.into_iter().chain(new).any(|values| values["name"] == "Ana");
        let mut row = Value::Object(new.or(old)?.clone());
        row["id"] = (*key).into();
        row["_change"] = old.map_or("insert", |_| new.map_or("delete", |_| "update")).into();
        for &column in &models[0].columns {
            row[format!("_old_{column}")] = old.map_or(Value::Null, |values| values[column].clone());
        }
        (old != new && is_listed).then_some(row)
    };
    let expected = before.keys().merge(after.keys()).dedup().filter_map(change).collect_vec();
    assert_eq!(collect(|sink| view.diff_with(&diff, sink)), expected, "{diff:?}");
}

fn live_rows(model: &Model, at: Option<Time>) -> BTreeMap<i64, Values> {
    let at = model.instant(at.unwrap_or(time("9999-01-01")));
    let valid = model.rows().into_iter().filter(|row| (row.from..row.to).contains(&at));
    let live = valid.filter_map(|mut row| {
        let is_deleted = row.values.remove("is_deleted") == Some(true.into());
        (!is_deleted).then_some((row.key, row.values))
    });
    live.collect()
}
