//! `kill -9` in the middle of each command that writes.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;
use std::{fs, thread};

use itertools::Itertools;

use crate::shell::Shell;

/// How often each command is killed. `ZIPLAKE_KILLS` asks for more.
const KILLS: usize = 4;

fn files(folder: &Path) -> BTreeSet<PathBuf> {
    let paths = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    paths.flat_map(|path| if path.is_dir() { files(&path) } else { [path].into() }).collect()
}

/// Runs a command, and kills it once it has made or deleted `most` files. Gives that number if it ends first.
///
/// Counting files spreads the kills over the writing, however slow the machine is.
fn run_until(shell: &Shell, line: &str, most: usize) -> Option<usize> {
    let (folder, mut changes) = (shell.path("warehouse"), 0);
    let mut seen = files(&folder);
    let mut child = shell.command(&format!("exec {line}")).stdout(Stdio::null()).spawn().unwrap();
    while changes < most {
        thread::sleep(Duration::from_micros(500));
        let (ended, now) = (child.try_wait().unwrap(), files(&folder));
        changes += now.symmetric_difference(&seen).count();
        seen = now;
        if let Some(status) = ended {
            assert!(status.success(), "{line}");
            return Some(changes);
        }
    }
    child.kill().unwrap();
    child.wait().unwrap();
    None
}

fn rows(shell: &Shell) -> Vec<String> {
    shell.ok("ziplake scan t --all -o csv").lines().map(str::to_owned).sorted().collect()
}

/// Three months of changes to 200 keys. The fourth waits in a file.
fn shell_with_months() -> Shell {
    let shell = Shell::new();
    for month in 1..=4 {
        let lines = (0..200).step_by(month).map(|id| format!("{id},name {month},2025-0{month}-01\n")).join("");
        shell.write(&format!("{month}.csv"), &format!("id,name,_event_time\n{lines}"));
    }
    shell.ok("for month in 1 2 3; do ziplake ingest t $month.csv --key id || exit; done");
    shell
}

/// Wherever `line` is killed, the table reads as before or as after it, and running it again finishes the work.
fn survives_kills(shell: &Shell, line: &str) {
    let restore = || shell.ok("rm -r warehouse && cp -a saved warehouse");
    shell.ok("cp -a warehouse saved");
    let before = rows(shell);
    let changes = run_until(shell, line, usize::MAX).unwrap();
    let after = rows(shell);

    let kills = std::env::var("ZIPLAKE_KILLS").map_or(KILLS, |kills| kills.parse().unwrap());
    let mut killed = 0;
    for share in 0..kills {
        restore();
        let most = 1 + (share * changes + fastrand::usize(..changes)) / kills;
        killed += usize::from(run_until(shell, line, most).is_none());
        let (left, verified) = (rows(shell), shell.run("ziplake verify t"));
        assert!(left == before || left == after, "killed after {most} files: {left:?}");
        // Between its commits to the log and to the history, an erasure leaves the two apart.
        let is_half_erased =
            line.contains("erase") && left == before && verified.stdout.contains("does not match the log");
        assert!(verified.status == Some(0) || is_half_erased, "killed after {most} files: {verified:#?}");

        shell.ok(&format!("{line} && ziplake verify t"));
        assert_eq!(rows(shell), after, "killed after {most} files");
    }
    assert!(killed > 0, "{line} always ended first");
}

#[test]
fn a_killed_ingest_is_all_or_nothing() {
    survives_kills(&shell_with_months(), "ziplake ingest t 4.csv");
}

#[test]
fn a_killed_zip_loses_nothing() {
    let shell = shell_with_months();
    shell.ok("ziplake maintain t --force && ziplake ingest t 4.csv --defer");
    survives_kills(&shell, "ziplake maintain t");
}

#[test]
fn a_killed_compaction_expiry_or_sweep_loses_nothing() {
    let shell = shell_with_months();
    shell.ok("ziplake alter t --set history.expire.max-snapshot-age-ms=0");
    survives_kills(&shell, "ziplake maintain t --force");
}

#[test]
fn a_killed_erasure_is_finished_by_the_next() {
    survives_kills(&shell_with_months(), "ziplake erase t 6");
}

#[test]
fn a_killed_rebuild_is_all_or_nothing() {
    survives_kills(&shell_with_months(), "ziplake rebuild t --grain day");
}

#[test]
fn a_killed_erasure_of_many_keys_is_finished_by_the_next() {
    survives_kills(&shell_with_months(), "ziplake erase t --keys 4.csv --bar");
}

#[test]
fn a_killed_drop_of_a_column_is_finished_by_the_next() {
    survives_kills(&shell_with_months(), "ziplake alter t --drop-column name");
}

#[test]
fn a_killed_replay_of_rejects_loses_nothing() {
    let shell = shell_with_months();
    shell.write("bad.csv", "id,name,_event_time\nx1,new,2025-04-01\n1,new,2025-04-01\n");
    shell.ok("ziplake ingest t bad.csv --on-error quarantine && ziplake alter t --retype id=string");
    survives_kills(&shell, "ziplake rejects t --replay");
}
