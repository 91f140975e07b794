//! A shell in a scratch folder, with `ziplake` on its path and the repository's examples at hand.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

pub fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

pub struct Shell(TempDir);

#[derive(Debug)]
pub struct Ran {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Shell {
    pub fn new() -> Shell {
        let shell = Shell(TempDir::new().unwrap());
        std::os::unix::fs::symlink(repository().join("examples"), shell.path("examples")).unwrap();
        shell
    }

    /// With the example stream in `shop.users`.
    pub fn with_users() -> Shell {
        let shell = Shell::new();
        shell.ok("ziplake ingest shop.users examples/users.jsonl --key id");
        shell
    }

    /// With `rows` keys in the table `many`.
    pub fn with_many(rows: u32) -> Shell {
        let shell = Shell::new();
        let lines: String = (0..rows).map(|id| format!("{id},name {id}\n")).collect();
        shell.write("many.csv", &format!("id,name\n{lines}"));
        shell.ok("ziplake ingest many many.csv --key id --at 2025-01-01");
        shell
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: &str) {
        fs::write(self.path(name), content).unwrap();
    }

    pub fn command(&self, line: &str) -> Command {
        let binaries = Path::new(env!("CARGO_BIN_EXE_ziplake")).parent().unwrap();
        let path = format!("{}:{}", binaries.display(), std::env::var("PATH").unwrap());
        let mut command = Command::new("sh");
        command.args(["-c", line]).current_dir(&self.0).env_clear().env("PATH", path);
        command.env("AWS_EC2_METADATA_DISABLED", "true");
        command
    }

    pub fn run(&self, line: &str) -> Ran {
        let output = self.command(line).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Ran { status: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }

    #[track_caller]
    pub fn exits(&self, status: i32, line: &str) -> Ran {
        let ran = self.run(line);
        assert_eq!(ran.status, Some(status), "{line}\n{ran:#?}");
        ran
    }

    #[track_caller]
    pub fn ok(&self, line: &str) -> String {
        self.exits(0, line).stdout
    }

    #[track_caller]
    pub fn json(&self, line: &str) -> Vec<Value> {
        self.ok(&format!("{line} -o json")).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// Deletes one data file of `shop.users`' history, and gives its name.
    pub fn lose_a_file(&self) -> String {
        let found = self.ok("find warehouse -name '*.parquet' ! -path '*__changes*' -path '*users*' | sort");
        let path = self.path(found.lines().last().unwrap());
        fs::remove_file(&path).unwrap();
        path.file_name().unwrap().to_str().unwrap().to_owned()
    }
}

/// One field of each row, as text.
pub fn column(rows: &[Value], name: &str) -> Vec<String> {
    rows.iter().map(|row| row[name].as_str().map_or_else(|| row[name].to_string(), str::to_owned)).collect()
}
