//! The seeds of the fuzz targets, and random damage to them, for the tests of the crates that have the decoders.

use std::path::Path;

/// Each with its file's name.
pub(crate) fn seeds(target: &str) -> Vec<(String, Vec<u8>)> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fuzz/seeds").join(target);
    let files = std::fs::read_dir(folder).unwrap().map(Result::unwrap);
    files.map(|file| (file.file_name().into_string().unwrap(), std::fs::read(file.path()).unwrap())).collect()
}

/// Fails if `decode` panics on a seed that is damaged at random.
pub(crate) fn check_damaged<T>(target: &str, decode: fn(&[u8]) -> T) {
    let rounds = std::env::var("ZIPLAKE_MUTATIONS").map_or(300, |rounds| rounds.parse().unwrap());
    for (name, seed) in seeds(target) {
        for round in 0..rounds {
            let (mut dice, mut damaged) = (fastrand::Rng::with_seed(round), seed.clone());
            for _ in 0..dice.usize(1..6) {
                let (at, other) = (dice.usize(..seed.len()), seed[dice.usize(..seed.len())]);
                damaged[at] = [0, 0xff, 0xfe, seed[at] ^ (1 << dice.u8(..8)), dice.u8(..), other][dice.usize(..6)];
            }
            damaged.truncate(dice.usize(1..4 * seed.len()));
            assert!(std::panic::catch_unwind(|| decode(&damaged)).is_ok(), "{name}, round {round}");
        }
    }
}
