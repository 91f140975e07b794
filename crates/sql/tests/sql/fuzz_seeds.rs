//! Runs the check of the fuzz target `filters` on its seeds, whole and cut short, so that it keeps up with the code.

#[path = "../../../../fuzz/checks/filters.rs"]
mod filters;

#[test]
fn the_fuzz_check_holds_for_its_seeds() {
    let seeds = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../../fuzz/seeds/filters")).unwrap();
    for seed in seeds.map(|entry| std::fs::read(entry.unwrap().path()).unwrap()) {
        (1..=seed.len()).rev().step_by(1 + seed.len() / 50).for_each(|length| filters::check(&seed[..length]));
    }
}
