//! A tree of sets of values, one of which a row's column must have.

use std::collections::{BTreeMap, BTreeSet};

use arrow::datatypes::FieldRef;
use itertools::Itertools;
use ziplake_history::Keys;
use ziplake_history::event::field_id;
use ziplake_table::Zipper;

use super::values::Values;

/// More keys than this are found by a scan.
const MOST_KEYS: usize = 10_000;

#[derive(Debug, Clone)]
pub enum Condition {
    /// `field` is a column as it is stored, with its id.
    Within {
        field: FieldRef,
        values: Values,
    },
    All(Vec<Condition>),
    Any(Vec<Condition>),
}

/// How a condition narrows a column down, and so what could speed it up.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Narrowing {
    Equality,
    Range,
}

impl Condition {
    pub fn always() -> Condition {
        Condition::All(Vec::new())
    }

    pub fn never() -> Condition {
        Condition::Any(Vec::new())
    }

    /// `AND`. All that the parts say of one column becomes one set.
    pub fn all(parts: Vec<Condition>) -> Condition {
        let flat = parts.into_iter().flat_map(|part| if let Condition::All(inner) = part { inner } else { vec![part] });
        merged(flat, Values::intersection)
            .into_iter()
            .exactly_one()
            .unwrap_or_else(|rest| Condition::All(rest.collect()))
    }

    /// `OR`, likewise.
    pub fn any(parts: Vec<Condition>) -> Condition {
        let flat = parts.into_iter().flat_map(|part| if let Condition::Any(inner) = part { inner } else { vec![part] });
        merged(flat, Values::union).into_iter().exactly_one().unwrap_or_else(|rest| Condition::Any(rest.collect()))
    }

    /// The same, but silent on the columns that `is_left_out` names.
    pub fn without(&self, is_left_out: &dyn Fn(&FieldRef) -> bool) -> Condition {
        let each = |parts: &[Condition]| parts.iter().map(|part| part.without(is_left_out)).collect();
        match self {
            Condition::Within { field, .. } if is_left_out(field) => Condition::always(),
            Condition::Within { .. } => self.clone(),
            Condition::All(parts) => Condition::All(each(parts)),
            Condition::Any(parts) => Condition::Any(each(parts)),
        }
    }

    /// False if no row can meet it whose integer or time in the column `id` lies from `least` to `greatest`.
    pub(crate) fn may_hold_between(&self, id: i32, least: i64, greatest: i64) -> bool {
        let may_hold = |part: &Condition| part.may_hold_between(id, least, greatest);
        match self {
            Condition::Within { field, values } if field_id(field) == Some(id) => {
                let [least, greatest] = [least, greatest].map(|bound| {
                    let mut encoded = Vec::new();
                    Keys::push_integer(bound, &mut encoded);
                    encoded
                });
                values.overlaps(&least, &greatest)
            }
            Condition::Within { .. } => true,
            Condition::All(parts) => parts.iter().all(may_hold),
            Condition::Any(parts) => parts.iter().any(may_hold),
        }
    }

    /// If only a few keys of a table can meet it, those: sorted and distinct.
    pub fn keys(&self, zipper: &Zipper) -> Option<Keys> {
        let keys = self.encoded_keys(&zipper.key_ids)?;
        Some(keys.iter().sorted().dedup().collect())
    }

    fn encoded_keys(&self, key_ids: &[i32]) -> Option<Vec<Vec<u8>>> {
        let parts = match self {
            Condition::Any(parts) => {
                let each = parts.iter().map(|part| part.encoded_keys(key_ids));
                return each.into_iter().try_fold(Vec::new(), |mut keys, more| {
                    keys.append(&mut more?);
                    (keys.len() <= MOST_KEYS).then_some(keys)
                });
            }
            Condition::All(parts) => &parts[..],
            Condition::Within { .. } => std::slice::from_ref(self),
        };
        let points = |&id: &i32| {
            parts.iter().find_map(|part| match part {
                Condition::Within { field, values } if field_id(field) == Some(id) => values.points(),
                _ => None,
            })
        };
        let Some(points) = key_ids.iter().map(points).collect::<Option<Vec<_>>>() else {
            return parts
                .iter()
                .filter(|part| matches!(part, Condition::Any(_)))
                .find_map(|part| part.encoded_keys(key_ids));
        };
        let count = points.iter().fold(1_usize, |count, values| count.saturating_mul(values.len()));
        // A key's encoding is that of its columns, one after another.
        (count <= MOST_KEYS).then(|| points.into_iter().multi_cartesian_product().map(|key| key.concat()).collect())
    }

    /// The field ids that are compared with literals.
    pub(crate) fn narrowings(&self) -> BTreeSet<(i32, Narrowing)> {
        match self {
            Condition::All(parts) | Condition::Any(parts) => parts.iter().flat_map(Condition::narrowings).collect(),
            Condition::Within { field, values } => {
                let narrowing = match (values.points(), values.complement().points()) {
                    (Some(points), _) if !points.is_empty() => Some(Narrowing::Equality),
                    (None, None) => Some(Narrowing::Range),
                    _ => None,
                };
                field_id(field).zip(narrowing).into_iter().collect()
            }
        }
    }
}

fn merged(parts: impl Iterator<Item = Condition>, combine: fn(Vec<Values>) -> Values) -> Vec<Condition> {
    let (mut by_column, mut others) = (BTreeMap::<String, (FieldRef, Vec<Values>)>::new(), Vec::new());
    for part in parts {
        match part {
            Condition::Within { field, values } => {
                by_column.entry(field.name().clone()).or_insert((field, Vec::new())).1.push(values);
            }
            other => others.push(other),
        }
    }
    by_column
        .into_values()
        .map(|(field, sets)| Condition::Within { field, values: combine(sets) })
        .chain(others)
        .collect()
}
