//! What a table's queries call for: which columns have an index and why, and a sort order.

use std::cmp::Reverse;

use itertools::Itertools;
use serde::Serialize;
use ziplake_index::Kind;
use ziplake_lake::Result;
use ziplake_read::usage::{self, ColumnUsage};
use ziplake_table::property::{INDEX_AUTO, INDEX_BITMAP, INDEX_BLOOM};
use ziplake_table::{Sort, View, Zipper};

use crate::index::{Cause, HOT_QUERIES, Index, Indexes, tunable_column};
use crate::statistics;

/// A column shapes the sort order if at least one query in so many filters on it.
const SHARE: u64 = 5;
/// Each further column of a z-order weakens the others.
const MOST_SORT_COLUMNS: usize = 3;

/// The indexes and the sort order that a table's queries call for.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Advice {
    /// The columns that are filtered on or indexed, the most used first.
    pub columns: Vec<ColumnAdvice>,
    /// The order that the table has now, as `ziplake.sort` spells it.
    pub present: String,
    /// A value for `ziplake.sort`; None if the present order should stay.
    pub sort: Option<String>,
    /// Why that order, or why none.
    pub reason: String,
    /// Whether `ziplake.sort` was set to it.
    pub applied: bool,
}

/// How queries use one column, and its index.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ColumnAdvice {
    /// Its name.
    pub column: String,
    /// How many queries filtered on it.
    pub queries: u64,
    /// An estimate, over all versions; None without a sketch.
    pub distinct_values: Option<u64>,
    /// `bloom` or `bitmap`, if maintenance gives it one.
    pub index: Option<String>,
    /// Why it has that index, or none.
    pub reason: String,
}

pub fn advise(view: &View) -> Result<Advice> {
    let zipper = view.zipper();
    let usage = usage::read(&view.reader.lake, &zipper.history)?;
    let indexes = Indexes::given(zipper, &usage)?;
    let mut distinct = statistics::published(&zipper.history);
    if statistics::due(view) {
        let fresh = statistics::sketches(view, false)?.into_iter().flatten();
        distinct.extend(fresh.map(|(id, sketch)| (id, sketch.distinct_values())));
    }
    let describe = |id: i32| {
        let (column, index) = (tunable_column(zipper, id)?, indexes.on(id));
        let counts = usage.columns.get(&id).copied().or(index.map(|_| ColumnUsage::default()))?;
        let advice = ColumnAdvice {
            column: zipper.versions.field(column).name().clone(),
            queries: counts.queries(),
            distinct_values: distinct.get(&id).copied(),
            index: index.map(|index| if index.kind == Kind::Bitmap { "bitmap" } else { "bloom" }.to_owned()),
            reason: index_reason(index, counts),
        };
        Some((column, advice))
    };
    let ids = zipper.versions.fields().iter().filter_map(|field| ziplake_history::event::field_id(field));
    let columns = ids.filter_map(describe).sorted_by_key(|(_, advice)| Reverse(advice.queries)).collect_vec();
    let (sort, reason) = sort_order(zipper, &columns, usage.queries)?;
    let (columns, present) = (columns.into_iter().map(|(_, advice)| advice).collect(), Sort::of(zipper)?.text(zipper));
    Ok(Advice { columns, present, sort, reason, applied: false })
}

fn index_reason(index: Option<&Index>, counts: ColumnUsage) -> String {
    let asked = format!("{} of its queries asked for single values", counts.equality);
    match index.map(|index| (index.cause, index.kind)) {
        Some((Cause::Key, _)) => "it is the key".to_owned(),
        Some((Cause::Property, Kind::Bitmap)) => format!("{INDEX_BITMAP} names it"),
        Some((Cause::Property, _)) => format!("{INDEX_BLOOM} names it"),
        Some((_, Kind::Bloom)) => format!("{asked}, and it has too many values for bitmaps"),
        Some(_) => asked,
        None if counts.equality >= HOT_QUERIES => format!("{asked}, but {INDEX_AUTO} is false"),
        None if counts.equality == 0 => "its queries asked for ranges, which only a sort order helps".to_owned(),
        None => format!("{asked}; it gets an index at {HOT_QUERIES} such queries"),
    }
}

/// `columns` are the most used first, of `queries` in all.
fn sort_order(zipper: &Zipper, columns: &[(usize, ColumnAdvice)], queries: u64) -> Result<(Option<String>, String)> {
    let is_hot = |advice: &ColumnAdvice| advice.queries >= HOT_QUERIES.max(queries.div_ceil(SHARE));
    // No order helps a column with one value, and a list of names cannot hold every name.
    let is_usable = |advice: &ColumnAdvice| advice.distinct_values != Some(1) && !advice.column.contains([',', '(']);
    let hot = columns.iter().filter(|(_, advice)| is_hot(advice) && is_usable(advice)).take(MOST_SORT_COLUMNS);
    let (chosen, uses): (Vec<usize>, Vec<String>) =
        hot.map(|(column, advice)| (*column, format!("{} on {}", advice.queries, advice.column))).unzip();
    let best = match chosen[..] {
        [] => {
            let rule = format!("{HOT_QUERIES} filters on it, in at least one query of {SHARE}");
            return Ok((None, format!("no column is worth sorting by yet; that takes {rule}")));
        }
        [only] if only == zipper.rules.key[0] => Sort::Key,
        [_] => Sort::Columns(chosen),
        _ => Sort::ZOrder(chosen),
    };
    let uses = format!("of {queries} queries, there were filters in {}", uses.join(" and "));
    // A change in the columns' ranking alone is not worth rewriting the table.
    let serves = match (Sort::of(zipper)?, &best) {
        (Sort::ZOrder(present), Sort::ZOrder(best)) => best.iter().sorted().eq(present.iter().sorted()),
        (Sort::Columns(present), Sort::Columns(best)) => present.starts_with(best),
        (present, best) => present == *best,
    };
    Ok(match serves {
        true => (None, format!("{uses}; the present order serves them")),
        false => {
            (Some(best.text(zipper)), format!("{uses}; this order lets them skip files, and rewrites the history once"))
        }
    })
}
