//! Places that take no more bytes: a closed pipe, a full device, and a limit on the size of files.

use itertools::Itertools;

use crate::shell::Shell;

/// Every command that ends by itself, in an order in which each succeeds.
const COMMANDS: [&str; 25] = [
    "create other --key id --columns 'id int'",
    "ingest shop.users examples/users.jsonl --key id",
    "import old old.csv --key id --from-column since --to-column until",
    "alter shop.users --set ziplake.lateness=1m",
    "rebuild shop.users",
    "erase shop.users 4",
    "maintain shop.users",
    "rename other renamed",
    "drop renamed",
    "copy backup",
    "relocate",
    "salvage shop.users",
    "rejects shop.users --replay",
    "tables",
    "sql 'SELECT * FROM shop.users'",
    "get shop.users 1",
    "history shop.users 1",
    "scan shop.users",
    "diff shop.users --from 2025-01-01 --to 2025-07-01",
    "join shop.users old.csv --on id --time-column since",
    "wait shop.users --until 2025-01-01",
    "status shop.users",
    "advise shop.users",
    "verify shop.users",
    "completions bash",
];

fn shell() -> Shell {
    let shell = Shell::new();
    shell.write("old.csv", "id,since,until\n1,2025-03-01,9999-12-31\n");
    shell
}

fn closed_pipe() -> std::io::PipeWriter {
    std::io::pipe().unwrap().1
}

#[test]
fn every_command_is_tried() {
    // `sync` needs a database, and has its tests among those with real servers.
    let tried = COMMANDS.iter().map(|line| line.split(' ').next().unwrap()).chain(["serve", "sync", "worker"]);
    let definition = ziplake_cli::definition();
    itertools::assert_equal(tried.sorted(), definition.get_subcommands().map(clap::Command::get_name).sorted());
}

#[test]
fn a_closed_pipe_is_no_failure_and_hides_none() {
    let shell = shell();
    for line in COMMANDS.into_iter().chain(["--help", "scan shop.users -o parquet"]) {
        let ran = shell.command(&format!("ziplake {line}")).stdout(closed_pipe()).output().unwrap();
        assert_eq!((ran.status.code(), &*String::from_utf8_lossy(&ran.stderr)), (Some(0), ""), "{line}");
    }
    shell.lose_a_file();
    for (line, status) in [("verify shop.users", 1), ("scan nothing", 1), ("scan", 2), ("get old 9", 3)] {
        let ended = shell.command(&format!("ziplake {line}")).stdout(closed_pipe()).stderr(closed_pipe()).status();
        assert_eq!(ended.unwrap().code(), Some(status), "{line}");
    }
}

#[test]
fn daemons_work_on_when_nobody_reads_their_logs() {
    for daemon in ["worker", "serve --listen 127.0.0.1:0"] {
        let shell = Shell::new();
        shell.ok("ziplake ingest t examples/users.jsonl --key id --defer");
        let mut command = shell.command(&format!("exec ziplake {daemon}"));
        let mut child = command.stdout(closed_pipe()).stderr(closed_pipe()).spawn().unwrap();
        let waited = shell.run(&format!("ziplake wait t --until 2025-06-01 --timeout 2m; kill {}", child.id()));
        assert_eq!((child.wait().unwrap().code(), &waited.stderr[..]), (Some(0), ""), "{daemon}");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_device_fails_each_command_after_its_work() {
    let shell = shell();
    for line in COMMANDS.into_iter().chain(["scan shop.users -o parquet"]) {
        let said = shell.exits(1, &format!("ziplake {line} > /dev/full")).stderr;
        assert!(said.starts_with("error: cannot write to standard output: No space left"), "{line}: {said}");
    }
    assert_eq!(shell.ok("ziplake tables"), "default.old\nshop.users\n");
    shell.ok("ziplake verify shop.users");
}

#[test]
fn a_limit_on_file_size_is_an_error_that_leaves_nothing_behind() {
    let shell = Shell::with_many(20_000);
    let files = || shell.ok("find . -type f | sort");
    let before = files();
    for line in ["scan many --out rows.csv", "ingest many many.csv --at 2025-02-01"] {
        let said = shell.exits(1, &format!("ulimit -f 64; ziplake {line}")).stderr;
        assert!(said.starts_with("error: ") && said.contains("File too large"), "{line}: {said}");
        assert_eq!(files(), before);
    }
    shell.ok("ziplake verify many && ziplake ingest many many.csv --at 2025-02-01 && ziplake verify many");
}
