//! The manual against the program. `UPDATE_DOCS=1` rewrites the pages instead of comparing them.

mod help;
mod reference;

use std::fs;

use itertools::Itertools;
use rayon::prelude::*;

use crate::shell::{Shell, repository};

/// Each with its path in the repository.
fn pages() -> Vec<(String, String)> {
    let manual = ["docs", "docs/guides", "docs/reference", "docs/internals"].into_iter().flat_map(|folder| {
        let entries = fs::read_dir(repository().join(folder)).unwrap();
        entries.map(move |entry| format!("{folder}/{}", entry.unwrap().file_name().display()))
    });
    let others = ["README.md", "CONTRIBUTING.md", "examples/README.md", "fuzz/README.md"].map(String::from);
    manual
        .filter(|page| page.ends_with(".md"))
        .chain(others)
        .map(|page| (read(&page), page))
        .map(|(text, page)| (page, text))
        .collect()
}

fn read(path: &str) -> String {
    fs::read_to_string(repository().join(path)).unwrap()
}

/// The fenced blocks of one language.
fn blocks<'a>(text: &'a str, language: &'a str) -> impl Iterator<Item = &'a str> {
    text.split("```").skip(1).step_by(2).filter_map(move |block| block.strip_prefix(language)?.strip_prefix('\n'))
}

fn prose(text: &str) -> String {
    text.split("```").step_by(2).collect()
}

fn check(page: &str, regenerate: impl FnOnce(&str) -> String) {
    let written = read(page);
    let actual = regenerate(&written);
    if std::env::var_os("UPDATE_DOCS").is_some() {
        return fs::write(repository().join(page), actual).unwrap();
    }
    for (index, lines) in written.lines().zip_longest(actual.lines()).enumerate() {
        let (written, actual) = lines.left_and_right();
        assert_eq!(written, actual, "{page}:{} is out of date; run this test with UPDATE_DOCS=1", index + 1);
    }
}

#[test]
fn the_reference_is_that_of_the_code() {
    check("docs/reference/cli.md", |page| {
        let (introduction, _) = page.split_once("-->\n").unwrap();
        format!("{introduction}-->\n{}", reference::reference())
    });
}

#[test]
fn every_transcript_is_what_its_commands_print() {
    // The tutorial needs a database, which `tests/interop` has.
    let pages = pages().into_iter().filter(|(page, _)| page != "docs/tutorial.md");
    let pages = pages.filter(|(_, text)| blocks(text, "console").next().is_some()).collect_vec();
    assert!(pages.iter().any(|(page, _)| page == "README.md"));
    pages.par_iter().for_each(|(page, _)| check(page, replay));
}

/// These need a server, a bucket or an engine to run, which `tests/interop` has.
#[test]
fn every_other_command_is_well_formed() {
    let mut commands = 0;
    for (page, text) in pages() {
        let scripts = blocks(&text, "sh").join("").replace("\\\n", " ");
        for line in scripts.lines().filter(|line| line.starts_with("ziplake ")) {
            let words = shlex::split(line).unwrap().into_iter();
            let words = words.take_while(|word| !word.starts_with(['&', '|', '<', '>']));
            ziplake_cli::definition()
                .try_get_matches_from(words)
                .unwrap_or_else(|error| panic!("{page}: {line}\n{error}"));
            commands += 1;
        }
    }
    assert!(commands > 0);
}

#[test]
fn the_engines_snippets_are_the_recipes_that_real_engines_run() {
    let files = ["spark", "flink", "pyiceberg", "polars", "trino", "clickhouse", "duckdb"]
        .map(|engine| fs::read_dir(repository().join("deploy").join(engine)));
    let files = files.into_iter().flat_map(Result::unwrap).map(|entry| entry.unwrap().path());
    let recipes = files.filter(|path| path.is_file()).map(|path| fs::read_to_string(path).unwrap()).collect_vec();
    let page = read("docs/guides/engines.md");
    let snippets =
        ["sql", "properties", "python"].into_iter().flat_map(|language| blocks(&page, language)).collect_vec();
    assert!(!snippets.is_empty());
    for snippet in snippets {
        assert!(recipes.iter().any(|recipe| recipe == snippet), "no file in deploy/ has\n{snippet}");
    }
}

#[test]
fn every_link_leads_somewhere() {
    let anchor = |line: &str| {
        let title = line.strip_prefix('#')?.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        Some(title.replace(|mark: char| !mark.is_alphanumeric() && !"-_".contains(mark), ""))
    };
    let mut broken = Vec::new();
    for (page, text) in pages() {
        let (path, text) = (repository().join(&page), prose(&text));
        for link in
            text.split("](").skip(1).filter_map(|rest| rest.split(')').next()).filter(|link| !link.contains("://"))
        {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { path.clone() } else { path.parent().unwrap().join(file) };
            let has_heading =
                || prose(&fs::read_to_string(&target).unwrap()).lines().filter_map(anchor).any(|own| own == heading);
            if !target.exists() || !(heading.is_empty() || has_heading()) {
                broken.push(format!("{page}: {link}"));
            }
        }
    }
    assert_eq!(broken, [""; 0]);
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
    replayed
}
