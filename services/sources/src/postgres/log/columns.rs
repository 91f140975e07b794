//! Which of a table's columns the log's are.
//!
//! The log names them as they were called when the row was written, and does not give their numbers. But it lists
//! them in the order of their numbers, and a column that exists now has been there ever since it was added. So only
//! the dropped ones leave a choice, which their names and types settle.

use super::pgoutput::SentColumn;
use crate::postgres::definition::{Column, Definition};

const SAME_NAME: i64 = 4;
const SAME_TYPE: i64 = 1;
/// For passing over a column that must be there, since a later one is.
const MISSING: i64 = -8;

struct Candidate<'a> {
    number: i16,
    /// As it is stored, and as it is now. A column that came and went in between has neither.
    known: Vec<&'a Column>,
    is_always_sent: bool,
}

impl Candidate<'_> {
    fn score(&self, sent: &SentColumn) -> i64 {
        let has_name =
            self.known.iter().any(|column| column.name == sent.name || column.former_names.contains(&sent.name));
        let has_type = self.known.iter().any(|column| column.type_oid == sent.type_oid);
        let is_generated = self.known.iter().any(|column| column.generation.is_some());
        match has_name {
            true => SAME_NAME + SAME_TYPE * i64::from(has_type),
            // A strange name is likelier that of a column which came and went, than a known one's in between.
            false if self.known.is_empty() => SAME_TYPE + 1,
            false if is_generated => -SAME_NAME,
            false => SAME_TYPE * i64::from(has_type),
        }
    }
}

/// The number of each sent column, if they are just the stored ones, with or without those that are generated.
pub(super) fn as_stored(sent: &[SentColumn], stored: &Definition) -> Option<Vec<i16>> {
    let is_sent = |column: &&Column| column.generation.is_none() || sent.iter().any(|sent| sent.name == column.name);
    let columns = || stored.columns.iter().filter(is_sent);
    let is_same =
        columns().map(|column| (&column.name, column.type_oid)).eq(sent.iter().map(|sent| (&sent.name, sent.type_oid)));
    is_same.then(|| columns().map(|column| column.number).collect())
}

/// The number of each sent column. `now` is None if the table has been dropped.
pub(super) fn align(sent: &[SentColumn], stored: &Definition, now: Option<&Definition>) -> Option<Vec<i16>> {
    let unknown = i16::try_from(sent.len()).ok()?;
    let last = now.map_or(stored.last_number.saturating_add(unknown), |now| now.last_number);
    let candidate = |number: i16| {
        let (then, column) = (stored.column(number), now.and_then(|now| now.column(number)));
        let is_listed =
            now.and_then(|now| now.present.published_columns.as_ref()).is_none_or(|listed| listed.contains(&number));
        let is_always_sent =
            is_listed && column.is_some() && then.iter().chain(&column).all(|column| column.generation.is_none());
        Candidate { number, known: then.into_iter().chain(column).collect(), is_always_sent }
    };
    // The columns that the stored definition lacks had been dropped before any change that is still to be read.
    let candidates = Vec::from_iter(
        (1..=last)
            .map(candidate)
            .filter(|candidate| candidate.number > stored.last_number || !candidate.known.is_empty()),
    );

    // `best[s][c]` is the highest score for the sent columns from `s` on, among the candidates from `c` on.
    let mut best = vec![vec![None; candidates.len() + 1]; sent.len() + 1];
    best[sent.len()].fill(Some(0));
    let choices = |best: &[Vec<Option<i64>>], s: usize, c: usize| {
        let taken = best[s + 1][c + 1].map(|rest| rest + candidates[c].score(&sent[s]));
        (taken, best[s][c + 1].map(|rest| rest + MISSING * i64::from(candidates[c].is_always_sent)))
    };
    for s in (0..sent.len()).rev() {
        for c in (0..candidates.len()).rev() {
            let (taken, passed) = choices(&best, s, c);
            best[s][c] = taken.max(passed);
        }
    }
    best[0][0]?;
    let mut numbers = Vec::new();
    for (c, candidate) in candidates.iter().enumerate() {
        if numbers.len() < sent.len() && choices(&best, numbers.len(), c).0 == best[numbers.len()][c] {
            numbers.push(candidate.number);
        }
    }
    Some(numbers)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A dot stands for a column that has been dropped.
    fn table(names: &str) -> Definition {
        let column = |(number, name): (i16, &str)| Column { number, name: name.to_owned(), ..Column::default() };
        let columns = (1..).zip(names.split(' ')).filter(|(_, name)| *name != ".").map(column).collect();
        Definition { columns, last_number: names.split(' ').count() as i16, ..Definition::default() }
    }

    fn aligned(sent: &str, stored: &str, now: Option<&str>) -> Vec<i16> {
        let sent =
            Vec::from_iter(sent.split(' ').map(|name| SentColumn { name: name.to_owned(), type_oid: 0, modifier: -1 }));
        align(&sent, &table(stored), now.map(table).as_ref()).unwrap()
    }

    #[test]
    fn columns_are_found_under_names_that_they_had_only_in_between() {
        assert_eq!(aligned("id b a", "id a b", Some("id a b")), [1, 2, 3], "swapped");
        assert_eq!(aligned("id between", "id . first", Some("id . last more")), [1, 3]);
        assert_eq!(aligned("id a b", "id a b", Some("id . b c")), [1, 2, 3], "before the drop");
        assert_eq!(aligned("id between c", "id a b", Some("id . last c")), [1, 3, 4], "after it");
        assert_eq!(aligned("id brief", "id", Some("id . later")), [1, 2], "added and dropped");
        assert_eq!(aligned("id b c", "id a b", None), [1, 3, 4], "of a dropped table");
    }
}
