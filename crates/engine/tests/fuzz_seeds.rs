//! Runs the checks of `fuzz/` on their seeds, whole and cut short, so that they keep up with the code.
#![allow(clippy::unwrap_used)]

#[path = "../../../fuzz/checks/mod.rs"]
mod checks;

use std::fs;
use std::path::Path;

fn run(target: &str, check: fn(&[u8])) {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fuzz/seeds").join(target);
    for file in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        println!("{}", file.display());
        let seed = fs::read(file).unwrap();
        (1..=seed.len()).rev().step_by(1 + seed.len() / 50).for_each(|length| check(&seed[..length]));
    }
}

#[test]
fn the_fuzz_checks_hold_for_their_seeds() {
    run("changes", checks::changes::check);
    run("manifests", checks::manifests::check);
    run("pages", checks::pages::check);
    run("records", checks::records::check);
    run("sidecars", checks::sidecars::check);
    run("values", checks::values::check);
    run("vectors", checks::vectors::check);
}
