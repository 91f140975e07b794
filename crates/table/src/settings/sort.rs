//! `ziplake.sort`: the order in which compaction lays out the history's rows.

use itertools::Itertools;
use twox_hash::XxHash3_64;
use ziplake_history::event::field_id;
use ziplake_lake::{Error, Result};

use crate::property::{self, SORT};
use crate::settings::indexes::ordered_column;
use crate::zipper::Zipper;

/// Ranks have 16 bits, so that those of this many columns fill a `u128`.
pub const MOST_DIMENSIONS: usize = 8;

/// Columns are indices among the history's.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Sort {
    Key,
    Columns(Vec<usize>),
    ZOrder(Vec<usize>),
}

impl Sort {
    pub fn of(zipper: &Zipper) -> Result<Sort> {
        let text = zipper.column_settings().text(SORT).unwrap_or_default().trim();
        let invalid = |why: &str| Error::Invalid(format!("{SORT} cannot be {text:?}: {why}"));
        let (zorder, names) = match text.split_once('(') {
            Some((word, rest)) if word.trim().eq_ignore_ascii_case("zorder") => {
                (true, rest.strip_suffix(')').ok_or_else(|| invalid("it lacks a closing bracket"))?)
            }
            _ => (false, text),
        };
        let columns: Vec<usize> = property::list(Some(names))
            .map(|name| ordered_column(zipper, SORT, name))
            .try_collect()
            .map_err(|why| Error::Invalid(format!("{why}; write a sort order as a,b or as zorder(a,b)")))?;
        match columns.len() {
            _ if !columns.iter().all_unique() => Err(invalid("it names a column twice")),
            count if zorder && !(1..=MOST_DIMENSIONS).contains(&count) => {
                Err(invalid(&format!("a z-order takes 1 to {MOST_DIMENSIONS} columns")))
            }
            2.. if zorder => Ok(Sort::ZOrder(columns)),
            _ if zipper.rules.key.starts_with(&columns) => Ok(Sort::Key),
            _ => Ok(Sort::Columns(columns)),
        }
    }

    /// Empty for the key's order.
    pub fn columns(&self) -> &[usize] {
        match self {
            Sort::Key => &[],
            Sort::Columns(columns) | Sort::ZOrder(columns) => columns,
        }
    }

    /// As the setting spells it.
    pub fn text(&self, zipper: &Zipper) -> String {
        let names = |columns: &[usize]| columns.iter().map(|&column| zipper.versions.field(column).name()).join(",");
        match self {
            Sort::Key => names(&zipper.rules.key),
            Sort::Columns(columns) => names(columns),
            Sort::ZOrder(columns) => format!("zorder({})", names(columns)),
        }
    }

    /// Goes into the names of the files in this order, so it is the same in every release, and after a rename.
    pub fn fingerprint(&self, zipper: &Zipper) -> u32 {
        let ids = self.columns().iter().filter_map(|&column| field_id(zipper.versions.field(column))).join(",");
        let kind = if matches!(self, Sort::ZOrder(_)) { "zorder" } else { "sort" };
        XxHash3_64::oneshot(format!("{kind}({ids})").as_bytes()) as u32
    }
}
