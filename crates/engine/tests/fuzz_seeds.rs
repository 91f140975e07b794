//! Runs the checks of `fuzz/` on their seeds, whole, cut short and damaged, so that they keep up with the code.
#![allow(clippy::unwrap_used)]

#[path = "../../../fuzz/checks/mod.rs"]
mod checks;
#[path = "../../../fuzz/damage.rs"]
mod damage;

type Check = fn(&[u8]);

const TARGETS: [(&str, Check); 10] = [
    ("changes", checks::changes::check),
    ("manifests", checks::manifests::check),
    ("pages", checks::pages::check),
    ("parquet", checks::parquet::check),
    ("records", checks::records::check),
    ("rejects", checks::rejects::check),
    ("sidecars", checks::sidecars::check),
    ("tables", checks::tables::check),
    ("values", checks::values::check),
    ("vectors", checks::vectors::check),
];

#[test]
fn the_fuzz_checks_hold_for_their_seeds() {
    for (target, check) in TARGETS {
        for (name, seed) in damage::seeds(target) {
            println!("{target}/{name}");
            (1..=seed.len()).rev().step_by(1 + seed.len() / 50).for_each(|length| check(&seed[..length]));
        }
    }
}

#[test]
fn the_fuzz_checks_hold_for_damaged_seeds() {
    TARGETS.into_iter().for_each(|(target, check)| damage::check_damaged(target, check));
}
