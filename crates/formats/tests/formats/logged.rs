//! Changes that a live source hands over as Arrow batches.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, StringArray};
use ziplake_formats::*;
use ziplake_history::event::{Kind, Op};

use crate::harness::*;

/// Keys 1, 2 and so on, each with the note `n`.
fn logged(note_column: &str, changes: &[LoggedChange]) -> [Input; 1] {
    let mut collected = LoggedChanges::default();
    changes.iter().for_each(|&change| collected.push(change));
    let notes: ArrayRef = Arc::new(StringArray::from(vec!["n"; changes.len()]));
    let ids: ArrayRef = Arc::new(Int64Array::from_iter_values(1..=changes.len() as i64));
    let batch = collected.finish(vec![(note_column.to_owned(), notes), ("id".to_owned(), ids)]).unwrap();
    // No memory, so the batch goes through the temporary file.
    let mut batches = Batches::new(batch.schema(), 0);
    batches.push(batch).unwrap();
    [Input::batches("users", batches)]
}

#[test]
fn rows_are_whole_but_for_the_columns_that_they_name() {
    let changes = [
        LoggedChange::new(Op::Upsert, AT, 7),
        LoggedChange { unchanged: &[0], kind: Some(Kind::KeyChange), ..LoggedChange::new(Op::Upsert, AT, 8) },
        LoggedChange::new(Op::Delete, AT, 9),
    ];
    let target = table("id bigint, dropped int, _op string");
    let loaded = decode_all(&logged("_op", &changes), &Options::default(), &target).unwrap();
    assert_eq!(loaded.rows, ["upsert 1|~|n", "upsert 2|~|n", "delete 3|~|~"]);
    assert_eq!(loaded.unchanged, ["~", "[9]", "~"]);
    assert_eq!(loaded.kinds, ["~", "key-change", "~"]);
    assert_eq!(loaded.positions, [Some(7), Some(8), Some(9)]);
}

#[test]
fn a_row_that_the_source_could_not_read_is_a_bad_record() {
    let good = LoggedChange::new(Op::Upsert, AT, 7);
    let inputs = logged("note", &[good, LoggedChange { fault: Some("note is no text"), ..good }, good]);
    assert_mentions(load_all(&inputs, &Options::default()).unwrap_err(), &["users: row 2", "note is no text"]);
    let loaded = load_all(&inputs, &quarantine()).unwrap();
    assert_eq!((loaded.rows.len(), loaded.rejected_lines()), (2, vec![2]));
}
