//! Builds a small table from a list of things, column by column.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, BooleanArray, Int64Array, ListArray, ListBuilder, RecordBatch, StringArray, StringBuilder,
};
use arrow::datatypes::Int64Type;
use itertools::Itertools;

use crate::error::Result;

pub(super) const NO_TEXT: Option<String> = None;
pub(super) const NO_NUMBER: Option<i64> = None;
pub(super) const NO_TEXTS: Option<Vec<String>> = None;
pub(super) const NO_NUMBERS: Option<Vec<i64>> = None;

pub(super) trait Value: Sized {
    fn array(values: Vec<Self>) -> ArrayRef;
}

macro_rules! values {
    ($($value:ty => $array:ty),*) => {
        $(impl Value for $value {
            fn array(values: Vec<Self>) -> ArrayRef {
                Arc::new(<$array>::from(values))
            }
        })*
    };
}

values!(
    bool => BooleanArray, Option<bool> => BooleanArray, i64 => Int64Array, Option<i64> => Int64Array,
    &str => StringArray, String => StringArray, Option<String> => StringArray
);

impl Value for Option<Vec<i64>> {
    fn array(lists: Vec<Self>) -> ArrayRef {
        let lists = lists.into_iter().map(|list| Some(list?.into_iter().map(Some)));
        Arc::new(ListArray::from_iter_primitive::<Int64Type, _, _>(lists))
    }
}

impl Value for Option<Vec<String>> {
    fn array(lists: Vec<Self>) -> ArrayRef {
        let mut builder = ListBuilder::new(StringBuilder::new());
        builder.extend(lists.into_iter().map(|list| Some(list?.into_iter().map(Some))));
        Arc::new(builder.finish())
    }
}

/// Where a method takes `names`, they are those of one or more columns, with spaces between.
pub(super) struct Rows<'a, T> {
    items: &'a [T],
    columns: Vec<(&'static str, ArrayRef)>,
}

impl<'a, T> Rows<'a, T> {
    pub fn of(items: &'a [T]) -> Self {
        Rows { items, columns: Vec::new() }
    }

    pub fn each<V: Value>(mut self, names: &'static str, value: impl Fn(&'a T) -> V) -> Self {
        let column = V::array(self.items.iter().map(value).collect());
        self.columns.extend(names.split_whitespace().map(|name| (name, column.clone())));
        self
    }

    pub fn all<V: Value + Clone>(self, names: &'static str, value: V) -> Self {
        self.each(names, |_| value.clone())
    }

    pub fn finish(self) -> Result<RecordBatch> {
        let nullable = self.columns.into_iter().map(|(name, column)| (name, column, true));
        Ok(RecordBatch::try_from_iter_with_nullable(nullable)?)
    }
}

pub(crate) fn text_table<const N: usize>(
    names: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> Result<RecordBatch> {
    let rows = rows.into_iter().collect_vec();
    let column = |at: usize| Arc::new(StringArray::from_iter_values(rows.iter().map(|row| &row[at]))) as ArrayRef;
    Ok(RecordBatch::try_from_iter(names.into_iter().zip((0..N).map(column)))?)
}
