//! Global transaction ids, which name a transaction on every server that replicates it.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

/// The MySQL server on which a transaction first committed, and its tag, which is mostly empty.
pub(super) type Origin = (Uuid, String);

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Gtid {
    MySql(Origin, u64),
    MariaDb(MariaDbGtid),
}

/// Sequence numbers rise within a domain, whichever server writes.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct MariaDbGtid {
    pub domain: u32,
    pub server: u32,
    pub sequence: u64,
}

/// The transactions before some place. It is stored as the text that the servers use.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub(super) struct GtidSet {
    /// MySQL's. The ranges are sorted, and do not touch.
    executed: BTreeMap<Origin, Vec<RangeInclusive<u64>>>,
    /// MariaDB's, by domain.
    last: BTreeMap<u32, MariaDbGtid>,
}

impl GtidSet {
    pub fn is_empty(&self) -> bool {
        self.executed.is_empty() && self.last.is_empty()
    }

    pub fn add(&mut self, gtid: Gtid) {
        match gtid {
            Gtid::MySql(origin, number) => self.add_range(origin, number..=number),
            Gtid::MariaDb(gtid) => drop(self.last.insert(gtid.domain, gtid)),
        }
    }

    pub fn add_range(&mut self, origin: Origin, new: RangeInclusive<u64>) {
        if new.is_empty() {
            return;
        }
        let ranges = self.executed.entry(origin).or_default();
        // The new range takes the place of those that it overlaps or touches.
        let from = ranges.partition_point(|range| range.end().saturating_add(1) < *new.start());
        let to = ranges.partition_point(|range| *range.start() <= new.end().saturating_add(1));
        let joined = ranges.drain(from..to).fold(new, |a, b| *a.start().min(b.start())..=*a.end().max(b.end()));
        ranges.insert(from, joined);
    }

    pub fn add_all(&mut self, other: &GtidSet) {
        for (origin, ranges) in &other.executed {
            ranges.iter().for_each(|range| self.add_range(origin.clone(), range.clone()));
        }
        for &gtid in other.last.values() {
            if !self.has_reached(gtid) {
                self.last.insert(gtid.domain, gtid);
            }
        }
    }

    pub fn contains(&self, gtid: &Gtid) -> bool {
        match gtid {
            Gtid::MySql(origin, number) => self.has_range(origin, &(*number..=*number)),
            Gtid::MariaDb(gtid) => self.has_reached(*gtid),
        }
    }

    pub fn includes(&self, other: &GtidSet) -> bool {
        other.executed.iter().all(|(origin, ranges)| ranges.iter().all(|range| self.has_range(origin, range)))
            && other.last.values().all(|&gtid| self.has_reached(gtid))
    }

    /// Whether a MariaDB with this `gtid_binlog_state`, the last GTID of each server in each domain, has all of these.
    ///
    /// [`GtidSet::includes`] cannot tell: a replica that is promoted too soon gives the numbers that it missed to
    /// transactions of its own.
    pub fn is_within_state(&self, state: &str) -> Result<bool, String> {
        let state: Vec<MariaDbGtid> = parts(state).map(str::parse).try_collect()?;
        let is_logged = |ours: &MariaDbGtid| {
            state
                .iter()
                .any(|its| (its.domain, its.server) == (ours.domain, ours.server) && its.sequence >= ours.sequence)
        };
        Ok(self.executed.is_empty() && self.last.values().all(is_logged))
    }

    /// Whether a binlog that has `logged` and then `next`, which is not among these, leaves out what lies between.
    ///
    /// That is so on a MariaDB that was set up from a later backup. MySQL lists such transactions as purged.
    pub fn has_gap_before(&self, next: &Gtid, logged: &GtidSet) -> bool {
        let Gtid::MariaDb(next) = next else { return false };
        let ours = self.last.get(&next.domain);
        match logged.last.contains_key(&next.domain) {
            true => ours.is_some_and(|&ours| !logged.has_reached(ours)),
            false => next.sequence.checked_sub(1) != Some(ours.map_or(0, |ours| ours.sequence)),
        }
    }

    fn has_range(&self, origin: &Origin, wanted: &RangeInclusive<u64>) -> bool {
        let ranges = self.executed.get(origin).map_or(&[][..], Vec::as_slice);
        let candidate = ranges.get(ranges.partition_point(|range| range.end() < wanted.end()));
        candidate.is_some_and(|range| range.start() <= wanted.start())
    }

    fn has_reached(&self, gtid: MariaDbGtid) -> bool {
        self.last.get(&gtid.domain).is_some_and(|last| last.sequence > gtid.sequence || *last == gtid)
    }
}

fn parts(text: &str) -> impl Iterator<Item = &str> {
    text.split(',').map(str::trim).filter(|part| !part.is_empty())
}

fn malformed<E>(_: E) -> String {
    "a set of GTIDs is malformed".to_owned()
}

impl FromStr for MariaDbGtid {
    type Err = String;

    fn from_str(text: &str) -> Result<MariaDbGtid, String> {
        let (domain, server, sequence) = text.split('-').collect_tuple().ok_or(()).map_err(malformed)?;
        Ok(MariaDbGtid {
            domain: domain.parse().map_err(malformed)?,
            server: server.parse().map_err(malformed)?,
            sequence: sequence.parse().map_err(malformed)?,
        })
    }
}

impl FromStr for GtidSet {
    type Err = String;

    /// MySQL writes `UUID:1-5:7:tag:1-2`, where a tag holds for the ranges after it. MariaDB writes `0-1-5`.
    fn from_str(text: &str) -> Result<GtidSet, String> {
        let mut set = GtidSet::default();
        for part in parts(text) {
            let Some((server, ranges)) = part.split_once(':') else {
                set.add(Gtid::MariaDb(part.parse()?));
                continue;
            };
            let mut origin = (Uuid::try_parse(server).map_err(malformed)?, String::new());
            for range in ranges.split(':') {
                if range.starts_with(|first: char| first.is_ascii_digit()) {
                    let (first, last) = range.split_once('-').unwrap_or((range, range));
                    set.add_range(origin.clone(), first.parse().map_err(malformed)?..=last.parse().map_err(malformed)?);
                } else {
                    origin.1 = tag(range.as_bytes())?;
                }
            }
        }
        Ok(set)
    }
}

/// Refuses what would not read back from a set's text.
pub(super) fn tag(name: &[u8]) -> Result<String, String> {
    let is_word = name.iter().all(|&byte| byte.is_ascii_alphanumeric() || byte == b'_');
    match is_word && !name.first().is_some_and(u8::is_ascii_digit) {
        true => Ok(String::from_utf8_lossy(name).to_lowercase()),
        false => Err(malformed(())),
    }
}

impl fmt::Display for GtidSet {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let range = |range: &RangeInclusive<u64>| [range.start(), range.end()].into_iter().dedup().join("-");
        let executed = self.executed.iter().map(|((server, tag), ranges)| {
            let colon = if tag.is_empty() { "" } else { ":" };
            format!("{server}{colon}{tag}:{}", ranges.iter().map(range).join(":"))
        });
        let last = self.last.values().map(|gtid| format!("{}-{}-{}", gtid.domain, gtid.server, gtid.sequence));
        out.write_str(&executed.chain(last).join(","))
    }
}

impl TryFrom<String> for GtidSet {
    type Error = String;

    fn try_from(text: String) -> Result<GtidSet, String> {
        text.parse()
    }
}

impl From<GtidSet> for String {
    fn from(set: GtidSet) -> String {
        set.to_string()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    const A: &str = "3e11fa47-71ca-11e1-9e33-c80aa9429562";

    fn set(text: &str) -> GtidSet {
        text.replace('A', A).parse().unwrap()
    }

    #[test]
    fn a_tag_has_numbers_of_its_own() {
        let tagged = set("A:1-5:7:blue:2:3,\nA:6");
        assert_eq!(tagged.to_string().replace(A, "A"), "A:1-7,A:blue:2-3");
        assert!(tagged.includes(&set("A:blue:3")) && !tagged.includes(&set("A:blue:1")));
    }

    #[test]
    fn ranges_hold_the_numbers_that_were_added() {
        let origin = Origin::default();
        for seed in 0..200 {
            let (mut dice, mut ranges, mut plain) =
                (fastrand::Rng::with_seed(seed), GtidSet::default(), BTreeSet::new());
            for _ in 0..8 {
                let first = dice.u64(1..30);
                let range = first..=first + dice.u64(..4);
                plain.extend(range.clone());
                ranges.add_range(origin.clone(), range);
            }
            for (first, last) in (0..36).tuple_combinations().chain((0..36).map(|one| (one, one))) {
                let expected = (first..=last).all(|number| plain.contains(&number));
                assert_eq!(ranges.has_range(&origin, &(first..=last)), expected, "seed {seed}");
            }
        }
    }

    #[test]
    fn a_number_that_mariadb_gave_out_twice_is_told_by_its_server() {
        let read = set("0-1-10,5-1-3");
        assert!(set("0-2-11,5-1-3").includes(&read));
        assert!(!set("0-2-10,5-1-3").includes(&read) && !set("0-1-11").includes(&read));
        assert!(read.is_within_state("0-1-10,0-2-11,5-1-3").unwrap());
        assert!(!read.is_within_state("0-1-9,0-2-11,5-1-3").unwrap());
    }

    #[test]
    fn a_binlog_that_starts_too_late_has_a_gap() {
        let has_gap =
            |logged, next: &str| set("0-1-10").has_gap_before(&Gtid::MariaDb(next.parse().unwrap()), &set(logged));
        assert!(has_gap("", "0-1-12") && has_gap("0-1-9", "0-2-11") && has_gap("0-1-10", "5-1-2"));
        assert!(!has_gap("", "0-1-11") && !has_gap("0-1-10", "0-2-15") && !has_gap("0-1-10", "5-1-1"));
    }
}
