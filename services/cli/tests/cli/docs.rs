//! The manual against the program. `UPDATE_DOCS=1` rewrites the pages instead of comparing them.

use std::fs;

use clap::{Arg, Command};
use itertools::Itertools;

use crate::shell::{Shell, repository};

fn check(page: &str, regenerate: impl FnOnce(&str) -> String) {
    let path = repository().join(page);
    let written = fs::read_to_string(&path).unwrap();
    let actual = regenerate(&written);
    if std::env::var_os("UPDATE_DOCS").is_some() {
        return fs::write(path, actual).unwrap();
    }
    for (index, lines) in written.lines().zip_longest(actual.lines()).enumerate() {
        let (written, actual) = lines.left_and_right();
        assert_eq!(written, actual, "{page}:{} is out of date; run this test with UPDATE_DOCS=1", index + 1);
    }
}

#[test]
fn the_reference_is_that_of_the_code() {
    check("docs/cli.md", |page| {
        let (introduction, _) = page.split_once("-->\n").unwrap();
        format!("{introduction}-->\n{}", reference())
    });
}

#[test]
fn the_rules_work_as_shown() {
    check("docs/rules.md", replay);
}

#[test]
fn migrating_works_as_shown() {
    check("docs/migrating.md", replay);
}

#[test]
fn the_examples_work_as_shown() {
    check("examples/README.md", replay);
}

#[test]
fn the_readme_works_as_shown() {
    check("README.md", replay);
}

/// The page with the real output under each command of its `console` blocks. `$ cat FILE` creates the file.
fn replay(page: &str) -> String {
    let shell = Shell::new();
    let mut parts = page.split("```console");
    let mut replayed = parts.next().unwrap().to_owned();
    for part in parts {
        let (block, prose) = part.split_once("\n```").unwrap();
        replayed += "```console\n";
        for step in block.split("\n$ ").skip(1) {
            let lines = step.lines().collect_vec();
            let (command, shown) = lines.split_at(1 + lines.iter().take_while(|line| line.ends_with('\\')).count());
            let (command, shown) = (command.join("\n"), shown.iter().map(|line| format!("{line}\n")).join(""));
            if let Some(file) = command.strip_prefix("cat ") {
                shell.write(file, &shown);
            }
            let ran = shell.run(&format!("exec 2>&1; {command}"));
            assert!(matches!(ran.status, Some(0 | 3)), "{command}\n{}", ran.stdout);
            replayed += &format!("$ {command}\n{}", ran.stdout);
        }
        replayed += &format!("```{prose}");
    }
    assert!(replayed.contains("\n$ ziplake "), "the page has no examples");
    replayed
}

fn reference() -> String {
    let mut root = ziplake_cli::definition();
    root.build();
    let own = |command: &Command| {
        let listed = |arg: &&Arg| !arg.is_global_set() && arg.get_id() != "help" && !arg.is_hide_set();
        command.get_arguments().filter(listed).cloned().collect_vec()
    };
    let commands = root.get_subcommands().filter(|command| command.get_name() != "help").collect_vec();
    let shared = ["Rules", "Reading files"];
    let under = |heading, arg: &Arg| arg.get_help_heading() == Some(heading);

    let mut text = format!("\n### Global options\n{}", options(root.get_arguments().filter(|arg| arg.is_global_set())));
    for heading in shared {
        let all = commands.iter().flat_map(|command| own(command)).filter(|arg| under(heading, arg)).collect_vec();
        text += &format!("\n### {heading}\n{}", options(all.iter().unique_by(|arg| arg.get_id())));
    }
    for &command in &commands {
        let usage = command.clone().render_usage().to_string().replace("Usage: ", "");
        let about = command.get_long_about().or(command.get_about()).unwrap().to_string();
        let about = about.split("\n\n").map(|paragraph| format!("{}.", paragraph.trim_end_matches('.'))).join(" ");
        text += &format!("\n### {}\n\n```text\n{usage}\n```\n\n{}\n", command.get_name(), escape(&about));

        let args = own(command);
        text += &options(args.iter().filter(|arg| !shared.iter().any(|heading| under(heading, arg))));
        let links = shared.iter().filter(|heading| args.iter().any(|arg| under(heading, arg)));
        let links =
            links.map(|heading| format!("[{heading}](#{})", heading.to_lowercase().replace(' ', "-"))).join(" and ");
        if !links.is_empty() {
            text += &format!("\nIt also takes the options under {links}.\n");
        }
        if let Some(examples) = command.get_after_help().map(ToString::to_string) {
            text += &format!("\n```sh\n{}\n```\n", examples.lines().skip(1).map(str::trim).join("\n"));
        }
    }
    text
}

fn options<'a>(args: impl Iterator<Item = &'a Arg>) -> String {
    let rows = args.map(option).join("");
    if rows.is_empty() { rows } else { format!("\n| Option | Meaning |\n| --- | --- |\n{rows}") }
}

fn option(arg: &Arg) -> String {
    let takes_value = arg.get_action().takes_values();
    let choices = arg.get_possible_values().iter().map(|value| value.get_name().to_owned()).join(r"\|");
    let names = arg.get_value_names().unwrap_or_default().iter().join(" ").replace('|', r"\|");
    let value = if choices.is_empty() { names } else { choices };
    let short = arg.get_short().map(|short| format!("-{short},"));
    let long = arg.get_long().map(|long| format!("--{long}"));
    let spelling = short.into_iter().chain(long).chain(takes_value.then_some(value)).join(" ");

    let mut meaning = escape(&arg.get_help().unwrap().to_string());
    if let ([default], true) = (arg.get_default_values(), takes_value) {
        meaning += &format!(". Default: `{}`", default.display());
    }
    if let Some(variable) = arg.get_env() {
        meaning += &format!(". Also `{}`", variable.display());
    }
    format!("| `{spelling}` | {meaning} |\n")
}

fn escape(text: &str) -> String {
    text.replace('<', "&lt;").replace('|', r"\|").replace('*', r"\*")
}
