//! One index that a file should have, and why.

use itertools::Itertools;
use ziplake_history::Keys;
use ziplake_history::event::field_id;
use ziplake_index::{Block, Contents, Kind};
use ziplake_table::Zipper;

/// At most so many columns get a sketch, starting with the key.
const SKETCHED_COLUMNS: usize = 32;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Cause {
    Key,
    Property,
    Queries,
    Statistics,
}

/// One blob of a sidecar.
#[derive(Debug, Clone)]
pub(crate) struct Index {
    pub kind: Kind,
    pub cause: Cause,
    /// Indices in the side's schema, and their field ids.
    pub columns: Vec<usize>,
    pub ids: Vec<i32>,
}

impl Index {
    pub fn new(zipper: &Zipper, kind: Kind, cause: Cause, columns: Vec<usize>) -> Index {
        let ids = columns.iter().filter_map(|&column| field_id(zipper.versions.field(column))).collect();
        Index { kind, cause, columns, ids }
    }

    /// Either kind does for an automatic index, so that a count of values near the limit rebuilds nothing.
    pub fn accepted_kinds(&self) -> Vec<Kind> {
        if self.cause == Cause::Queries { vec![Kind::Bitmap, Kind::Bloom] } else { vec![self.kind] }
    }

    /// Whether the sidecar of a file with so many rows has it.
    pub fn is_in(&self, contents: &Contents, rows: u64) -> bool {
        let block = |kind| Block::all(rows).next().filter(|_| kind == Kind::Bloom);
        self.accepted_kinds().into_iter().any(|kind| contents.range(kind, &self.ids, block(kind)).is_some())
    }
}

/// The theta sketches of the history's files.
pub(crate) fn sketch_indexes(zipper: &Zipper) -> Vec<Index> {
    let columns = zipper.rules.key.iter().copied().chain(0..zipper.source.len()).unique();
    let primitive = columns.filter(|&column| Keys::can_encode(zipper.source[column].data_type()));
    let sketch = |column| Index::new(zipper, Kind::Theta, Cause::Statistics, vec![column]);
    primitive.take(SKETCHED_COLUMNS).map(sketch).collect()
}
