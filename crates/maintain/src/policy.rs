//! When to compact, and what: a pure function from one partition's files to work, each piece with its reason.

use itertools::Itertools;
use ziplake_table::{Compaction, Trigger};

/// One job rewrites at most about this much, or eight files of the target size if that is more.
const GROUP_BYTES: u64 = 1 << 30;
/// Fewer rows than this lie in a page or two, whatever their order.
const ROWS_WORTH_CLUSTERING: u64 = 4096;

/// What the policy knows of a data file.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct File {
    pub bytes: u64,
    pub rows: u64,
    pub deleted_rows: u64,
    pub delete_files: usize,
    /// The commit that added it, unless a compaction did.
    pub commit: Option<i64>,
    pub sealed: bool,
    /// Whether the table asks for a sort order that this file does not have.
    pub unclustered: bool,
    /// Whether it is packed for speed: open versions as a zip wrote them, or the log's first commit, whose pages they took.
    pub loose: bool,
    /// Whether it has open versions, so that its month never ends.
    pub open: bool,
}

/// How the sizes of a partition's small files lie about the target. Full files would only dilute it.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct Spread {
    pub files: usize,
    pub mean: f64,
    pub variance: f64,
    /// The mean square distance from the target, from 0 to 1. The variance alone is zero for equally tiny files.
    pub deviation: f64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Action {
    Compact,
    Seal,
    /// Merges the smaller of each file's delete files.
    MergeDeletes,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Work {
    pub action: Action,
    /// Indices among the partition's files.
    pub files: Vec<usize>,
    pub reason: String,
}

pub(crate) struct Policy(pub Compaction);

impl Policy {
    fn is_small(&self, bytes: u64) -> bool {
        bytes < self.0.target_bytes - self.0.target_bytes / 4
    }

    pub fn spread(&self, files: &[File]) -> Spread {
        let sizes = files.iter().filter(|file| self.is_small(file.bytes)).map(|file| file.bytes as f64).collect_vec();
        if sizes.is_empty() {
            return Spread::default();
        }
        let (count, target) = (sizes.len() as f64, self.0.target_bytes as f64);
        let mean = sizes.iter().sum::<f64>() / count;
        let variance = sizes.iter().map(|size| (size - mean).powi(2)).sum::<f64>() / count;
        Spread { files: sizes.len(), mean, variance, deviation: (variance + (target - mean).powi(2)) / target.powi(2) }
    }

    /// How many commits have added small files that no compaction has taken yet.
    pub fn commits(&self, files: &[File]) -> usize {
        files.iter().filter(|file| self.is_small(file.bytes)).filter_map(|file| file.commit).unique().count()
    }

    /// The work that is due in a partition. No file is in two pieces of it.
    pub fn decide(&self, files: &[File], month_has_ended: bool, force: bool) -> Vec<Work> {
        let those = |test: &dyn Fn(&File) -> bool| files.iter().positions(test).collect_vec();
        let gains_alone =
            |file: &File| file.deleted_rows > 0 || file.unclustered || file.loose && file.bytes >= 1 << 20;
        let untidy = those(&|file| self.is_small(file.bytes) || gains_alone(file));
        let helps = untidy.len() > 1 || untidy.iter().any(|&at| gains_alone(&files[at]));
        if force {
            return self.bounded(files, Action::Compact, if helps { untidy } else { Vec::new() }, "forced");
        }
        if self.0.trigger == Trigger::Off {
            return Vec::new();
        }
        if month_has_ended && helps && !files.iter().any(|file| file.sealed) {
            return self.bounded(files, Action::Seal, untidy, "the month has ended");
        }

        let much_deleted =
            |file: &File| file.deleted_rows > 0 && file.deleted_rows as f64 >= self.0.deleted_share * file.rows as f64;
        let deleted_reason = format!("{:.0}% or more of the rows are deleted", self.0.deleted_share * 100.0);
        let deleted = Some((those(&much_deleted), deleted_reason));
        let triggers = [self.small_files(files), self.unclustered(files), loosely_packed(files), deleted];
        let triggers = triggers.into_iter().flatten().filter(|(chosen, _)| !chosen.is_empty()).collect_vec();
        let chosen = triggers.iter().flat_map(|(chosen, _)| chosen).copied().sorted().dedup().collect_vec();

        let mut cluttered = those(&|file| file.delete_files > self.0.delete_files);
        cluttered.retain(|file| chosen.binary_search(file).is_err());
        let mut work =
            self.bounded(files, Action::Compact, chosen, &triggers.iter().map(|(_, reason)| reason).join("; "));
        if !cluttered.is_empty() {
            let reason = format!("more than {} delete files on one data file", self.0.delete_files);
            work.push(Work { action: Action::MergeDeletes, files: cluttered, reason });
        }
        work
    }

    fn small_files(&self, files: &[File]) -> Option<(Vec<usize>, String)> {
        let small = files.iter().positions(|file| self.is_small(file.bytes)).collect_vec();
        if self.0.trigger == Trigger::Commits {
            let commits = self.commits(files);
            return (commits >= self.0.commits && small.len() > 1)
                .then(|| (small, format!("{commits} commits since the last compaction")));
        }
        let Spread { files: count, deviation, .. } = self.spread(files);
        let reason =
            format!("{count} small files deviate {deviation:.3} from the target size (threshold {})", self.0.threshold);
        (count >= self.0.min_files && deviation >= self.0.threshold).then(|| (self.tier(files, small), reason))
    }

    /// The most of the smallest files that are worth merging: together they make a full file, or one several times
    /// the largest of them. A row is then rewritten a logarithmic number of times.
    ///
    /// Rows are the measure, since a tiny file's bytes are mostly its footer.
    fn tier(&self, files: &[File], mut small: Vec<usize>) -> Vec<usize> {
        let live = |at: usize| files[at].rows - files[at].deleted_rows;
        let growth = (self.0.min_files as f64 * 5.0 / 8.0).min(5.0);
        small.sort_by_key(|&at| live(at));
        let (mut rows, mut bytes, mut best) = (0, 0, 0);
        for (count, &at) in (1..).zip(&small) {
            (rows, bytes) = (rows + live(at), bytes + files[at].bytes);
            let fills_a_file = bytes >= self.0.target_bytes && files[at].bytes * 2 <= bytes;
            if fills_a_file || count >= self.0.min_files && rows as f64 >= growth * live(at) as f64 {
                best = count;
            }
        }
        small.truncate(best);
        small
    }

    /// Files wait for the sort order until they fill a file, or are most of the partition.
    fn unclustered(&self, files: &[File]) -> Option<(Vec<usize>, String)> {
        let waiting = files.iter().positions(|file| file.unclustered).collect_vec();
        let (bytes, rows) =
            waiting.iter().fold((0, 0), |(bytes, rows), &at| (bytes + files[at].bytes, rows + files[at].rows));
        let most = rows >= ROWS_WORTH_CLUSTERING && rows * 2 > files.iter().map(|file| file.rows).sum();
        (most || !self.is_small(bytes)).then(|| (waiting, "files are not in the table's sort order".to_owned()))
    }

    fn bounded(&self, files: &[File], action: Action, chosen: Vec<usize>, reason: &str) -> Vec<Work> {
        let (limit, mut bytes) = (GROUP_BYTES.max(self.0.target_bytes.saturating_mul(8)), 0);
        let groups = chosen.into_iter().chunk_by(|&at| {
            bytes += files[at].bytes;
            (bytes - files[at].bytes) / limit
        });
        groups
            .into_iter()
            .map(|(_, files)| Work { action, files: files.collect(), reason: reason.to_owned() })
            .collect()
    }
}

/// Loose files take about three times the room of packed ones. Below this share of the bytes, the open versions so take
/// less than one and a half times what they must. Only the loose files are written again, and so each row once.
fn loosely_packed(files: &[File]) -> Option<(Vec<usize>, String)> {
    const SHARE: f64 = 0.4;
    const WORTH_PACKING: u64 = 8 << 20;
    let loose = files.iter().positions(|file| file.loose && file.open).collect_vec();
    let (bytes, all): (u64, u64) =
        (loose.iter().map(|&at| files[at].bytes).sum(), files.iter().map(|file| file.bytes).sum());
    let reason = format!(
        "{:.0}% of the open versions' bytes are still encoded for fast writing, not for size",
        100.0 * bytes as f64 / all as f64
    );
    (bytes >= WORTH_PACKING && bytes as f64 >= SHARE * all as f64).then_some((loose, reason))
}

#[cfg(test)]
mod tests {
    use super::*;

    const POLICY: Compaction = Compaction {
        trigger: Trigger::Variance,
        target_bytes: 128 << 20,
        threshold: 0.25,
        min_files: 8,
        commits: 5,
        deleted_share: 0.3,
        delete_files: 4,
    };

    fn file(rows: u64) -> File {
        File { bytes: 2_000 + rows * 30, rows, ..File::default() }
    }

    fn chosen(policy: Compaction, files: &[File]) -> Vec<Vec<usize>> {
        Policy(policy).decide(files, false, false).into_iter().map(|work| work.files).collect()
    }

    #[test]
    fn the_deviation_is_taken_about_the_target() {
        let sized = |bytes| File { bytes, ..File::default() };
        let spread =
            Policy(Compaction { target_bytes: 100, ..POLICY }).spread(&[sized(10), sized(30), sized(75), sized(100)]);
        assert_eq!(spread, Spread { files: 2, mean: 20.0, variance: 100.0, deviation: 0.65 });
    }

    #[test]
    fn equally_tiny_files_fire_at_min_files_and_a_large_one_is_left_alone() {
        assert!(chosen(POLICY, &[file(1); 7]).is_empty());
        assert_eq!(chosen(POLICY, &[[file(1); 8].as_slice(), &[file(1000)]].concat()), [(0..8).collect_vec()]);
        assert!(chosen(Compaction { trigger: Trigger::Off, ..POLICY }, &[file(1); 50]).is_empty());
        assert!(chosen(POLICY, &[File { bytes: 90 << 20, ..file(1) }; 20]).is_empty());
    }

    #[test]
    fn deletes_wear_a_file_out_or_get_merged() {
        let with = |deleted_rows, delete_files| [File { deleted_rows, delete_files, ..file(100) }];
        let actions =
            |files: &[File]| Policy(POLICY).decide(files, false, false).iter().map(|work| work.action).collect_vec();
        assert_eq!(actions(&with(29, 4)), []);
        assert_eq!(actions(&with(29, 5)), [Action::MergeDeletes]);
        assert_eq!(actions(&with(30, 5)), [Action::Compact]);
    }

    #[test]
    fn a_month_is_sealed_once() {
        assert_eq!(Policy(POLICY).decide(&[file(5), file(1)], true, false)[0].action, Action::Seal);
        assert_eq!(Policy(POLICY).decide(&[File { sealed: true, ..file(6) }, file(1)], true, false), []);
    }

    #[test]
    fn a_first_load_is_packed_when_its_month_ends_however_full_its_files() {
        let full = File { bytes: 128 << 20, ..file(1) };
        let files = [File { loose: true, ..full }, full];
        assert_eq!(Policy(POLICY).decide(&files, false, false), []);
        assert_eq!(Policy(POLICY).decide(&files, true, false)[0].files, [0]);
    }

    #[test]
    fn open_versions_are_packed_once_two_fifths_of_their_bytes_are_loose() {
        let sized = |megabytes: u64, loose| File { bytes: megabytes << 20, loose, open: true, ..file(1) };
        assert!(chosen(POLICY, &[sized(7, true)]).is_empty());
        assert!(chosen(POLICY, &[sized(100, false), sized(60, true)]).is_empty());
        assert_eq!(chosen(POLICY, &[sized(100, false), sized(60, true), sized(10, true)]), [[1, 2]]);
    }

    #[test]
    fn ten_thousand_commits_rewrite_a_row_at_most_six_times() {
        let (mut files, mut rewritten, mut most_files) = (Vec::new(), 0, 0);
        for _ in 0..10_000 {
            files.push(file(10));
            while let Some(group) = chosen(POLICY, &files).pop() {
                let rows = group.iter().rev().map(|&at| files.remove(at).rows).sum();
                rewritten += rows;
                files.push(file(rows));
            }
            most_files = most_files.max(files.len());
        }
        assert!(rewritten <= 6 * 100_000 && most_files < 32, "{rewritten} rows rewritten, {most_files} files");
    }
}
