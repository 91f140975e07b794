//! Sets of values of one type, as intervals of their [`Keys`](ziplake_history::Keys) encoding.
//!
//! Null is encoded as the empty string, so it is the least value and needs no case of its own. What follows a value
//! most closely is that value with a zero byte added, so every interval can be half-open.

use itertools::Itertools;

/// The least encoding that is not null.
const FIRST: &[u8] = &[0];

/// The edges at which membership changes, ascending: the first is in the set, the second is not, and so on.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Values(Vec<Vec<u8>>);

/// The least encoding above `value`.
fn after(value: &[u8]) -> Vec<u8> {
    [value, &[0]].concat()
}

impl Values {
    /// From `start` up to but without `end`.
    pub fn between(start: &[u8], end: &[u8]) -> Values {
        Values(if start < end { vec![start.to_vec(), end.to_vec()] } else { Vec::new() })
    }

    pub fn only(value: &[u8]) -> Values {
        Values::between(value, &after(value))
    }

    pub fn null() -> Values {
        Values::only(&[])
    }

    /// Without null.
    pub fn below(end: &[u8]) -> Values {
        Values::between(FIRST, end)
    }

    pub fn starting_at(start: &[u8]) -> Values {
        Values(vec![start.to_vec()])
    }

    pub fn complement(&self) -> Values {
        match self.0.split_first() {
            Some((first, rest)) if first.is_empty() => Values(rest.to_vec()),
            _ => Values([Vec::new()].into_iter().chain(self.0.iter().cloned()).collect()),
        }
    }

    pub fn union(sets: impl IntoIterator<Item = Values>) -> Values {
        let steps = sets.into_iter().flat_map(|set| set.0.into_iter().zip([1, -1].into_iter().cycle()));
        let steps = steps.sorted().coalesce(|a, b| if a.0 == b.0 { Ok((a.0, a.1 + b.1)) } else { Err((a, b)) });
        let mut depth = 0;
        let changes = steps.filter_map(|(edge, step)| {
            let was_inside = depth > 0;
            depth += step;
            (was_inside != (depth > 0)).then_some(edge)
        });
        Values(changes.collect())
    }

    pub fn intersection(sets: impl IntoIterator<Item = Values>) -> Values {
        Values::union(sets.into_iter().map(|set| set.complement())).complement()
    }

    fn edges_up_to(&self, value: &[u8]) -> usize {
        self.0.partition_point(|edge| ziplake_history::Keys::compare(edge, value).is_le())
    }

    pub fn contains(&self, value: &[u8]) -> bool {
        self.edges_up_to(value) % 2 == 1
    }

    /// Whether it has anything from `least` to `greatest`, both included.
    pub fn overlaps(&self, least: &[u8], greatest: &[u8]) -> bool {
        let passed = self.edges_up_to(least);
        passed % 2 == 1 || self.0.get(passed).is_some_and(|next| next.as_slice() <= greatest)
    }

    /// Its members other than null, if they are single values and not ranges.
    pub fn points(&self) -> Option<Vec<&[u8]>> {
        let (intervals, []) = self.0.as_chunks::<2>() else { return None };
        let intervals = intervals.iter().map(|[start, end]| (start.as_slice().max(FIRST), end.as_slice()));
        let filled = intervals.filter(|(start, end)| start < end);
        filled.map(|(start, end)| (end.split_last() == Some((&0, start))).then_some(start)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sets_combine_as_their_members_do() {
        let domain: Vec<Vec<u8>> = [vec![]].into_iter().chain((0..5).map(|byte| vec![byte])).collect();
        let members = |bits: u32| domain.iter().zip(0..).filter(move |(_, at)| bits >> at & 1 == 1).map(|(v, _)| v);
        let set = |bits| Values::union(members(bits).map(|value| Values::only(value)));
        for (a, b) in (0..64).cartesian_product(0..64) {
            assert_eq!(Values::union([set(a), set(b)]), set(a | b));
            assert_eq!(Values::intersection([set(a), set(b).complement()]), set(a & !b));
            assert!(domain.iter().filter(|value| set(a).contains(value)).eq(members(a)));
            assert_eq!(set(a).overlaps(&[1], &[3]), a & 0b11100 != 0);
            assert_eq!(set(a).points().unwrap(), members(a & !1).collect_vec());
            assert_eq!(set(a).complement().points(), None);
        }
    }
}
