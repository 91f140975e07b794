//! The examples of `--help`, run on files of the names that they use.

use clap::Command;
use rayon::prelude::*;

use crate::shell::Shell;

const FILES: &str = r"
mkdir -p fixed hive .local/share/bash-completion/completions .config/fish/completions
cp examples/users.jsonl changes.jsonl
cp examples/orders.csv .
gzip < changes.jsonl > binlog.jsonl.gz
printf 'id,tier,updated_at\n1,free,2025-03-01 08:00:00\n' | tee rows.csv > export.csv
printf 'id,tier,_event_time\n1,free,2025-03-04\n' > fixed/day.csv
printf 'id,tier,start_date,end_date\n1,free,2025-03-01,9999-12-31\n' > hive/part-0.csv
printf 'id\n2\n3\n' > leavers.csv
printf '#!/bin/sh\n' > daily-report && chmod +x daily-report";

fn all_examples(command: &Command) -> Vec<String> {
    let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
    help.lines().filter_map(|line| line.strip_prefix("  ")).map(str::to_owned).collect()
}

/// Those that name a database or a bucket that is not ours must not be run. `tests/interop` runs their like.
fn needs_server(line: &str) -> bool {
    line.starts_with("ziplake sync ") || line.contains("s3://")
}

fn examples(command: &Command) -> Vec<String> {
    all_examples(command).into_iter().filter(|line| !needs_server(line)).collect()
}

#[test]
fn the_examples_that_need_a_server_are_well_formed() {
    let root = ziplake_cli::definition();
    let all = root.get_subcommands().chain([&root]).flat_map(all_examples);
    let lines: Vec<_> = all.filter(|line| needs_server(line)).collect();
    assert!(!lines.is_empty());
    for line in lines {
        root.clone().try_get_matches_from(shlex::split(&line).unwrap()).unwrap();
    }
}

#[test]
fn getting_started_needs_only_the_binary() {
    let printed = Shell::new().ok(&format!("rm examples && {}", examples(&ziplake_cli::definition()).join(" && ")));
    assert_eq!((printed.matches("│ free").count(), printed.matches("│ gold").count()), (2, 1), "{printed}");
}

#[test]
fn every_example_runs() {
    let root = ziplake_cli::definition();
    // That of `serve` takes a fixed port; `operate` runs its like on a free one.
    let lines: Vec<_> =
        root.get_subcommands().filter(|command| command.get_name() != "serve").flat_map(examples).collect();
    assert!(!lines.is_empty());
    lines.par_iter().for_each(|line| {
        let shell = if line.contains("--key ") { Shell::new() } else { Shell::with_users() };
        shell.ok(&format!("set -e; {FILES}"));
        if line.contains("snapshot.parquet") {
            shell.ok("ziplake ingest dbt changes.jsonl --key id --valid-columns dbt_valid_from,dbt_valid_to");
            shell.ok("ziplake scan dbt --all --out snapshot.parquet");
        }
        shell.ok(&format!("HOME=$PWD; {line}"));
    });
}
