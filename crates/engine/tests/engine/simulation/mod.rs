//! Writers, workers, operators and readers on a store and a catalog that fail, stall, lose replies and crash.
//!
//! Every acknowledged event must be there, every read must equal the model at some commit within the read's span, and
//! no file in use may be removed. `ZIPLAKE_SEEDS=100..2000` runs other seeds; a single seed prints its journal.
//!
//! A seed fixes the operations, the mishaps, the time and whose turn it is. UUIDs and the order of hash maps stay
//! random; where they change the order or the sizes of files, a replay can take another course.

mod actor;
mod catalog;
mod journal;
mod ledger;
mod link;
mod log_store;
mod operations;
mod reads;
mod rest;
mod schedule;
mod store;
mod world;
mod writes;

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex};

use fastrand::Rng;
use ziplake_engine::{Config, Maintain, Rules};

use self::actor::{Actor, Setting};
use self::journal::Journal;
use self::link::{AUDITOR_CACHE, Link, Odds};
use self::schedule::{MILLI, SECOND};
use self::world::{GRACE, SNAPSHOT_AGE, World};
use crate::model::Model;
use crate::shop::{TABLE, seeds};

/// What an actor does, and how often.
type Role = (fn(&mut Actor), i64);

const CAST: [Role; 9] = [
    (Actor::write, 4),
    (Actor::write, 4),
    (Actor::work, 3),
    (Actor::work, 3),
    (Actor::repair, 1),
    (Actor::repair, 1),
    (Actor::read, 6),
    (Actor::read, 6),
    (Actor::look_after, 2),
];

/// About how long each actor rests in all.
const REST: i64 = 8 * SECOND;

fn choose_setting(rng: &mut Rng) -> Setting {
    let mut config = Config::default();
    config.cache_bytes = [20_000, 1 << 20][rng.usize(..2)];
    if rng.u8(..3) == 0 {
        // Sorts spill, and folds go chunk by chunk.
        config.memory_bytes = rng.u64(4_000..40_000);
    }
    let odds = Odds { mishap: [0, 30, 100, 200][rng.usize(..4)], stall: [5, 30, 150][rng.usize(..3)] };
    config.disk_cache = Some(std::env::temp_dir());
    let (keys, has_log_store) = ([2, 6, 24, 96][rng.usize(..4)], rng.u8(..3) > 0);
    let is_rest = !has_log_store && rng.u8(..3) > 0;
    Setting { odds, keys, erases: rng.bool(), in_server: rng.u8(..3), has_log_store, is_rest, config }
}

fn choose_properties(rng: &mut Rng, rules: &mut Rules) {
    let sometimes = [
        ("ziplake.compaction.min-files", "2"),
        ("ziplake.compaction.delete-files", "1"),
        ("ziplake.compaction.inline", "true"),
        ("ziplake.expire.max-snapshots", "2"),
        ("write.metadata.previous-versions-max", "1"),
        ("format-version", "3"),
        // So that small data takes the paths of large.
        ("write.parquet.page-row-limit", "2"),
        ("write.parquet.row-group-limit", "5"),
        ("write.target-file-size-bytes", "6000"),
    ];
    let chosen = sometimes.into_iter().filter(|_| rng.u8(..3) == 0);
    rules.properties = chosen.map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
    rules.properties.extend([
        (ziplake_lake::GRACE.to_owned(), format!("{GRACE}us")),
        ("history.expire.max-snapshot-age-ms".to_owned(), (SNAPSHOT_AGE / MILLI).to_string()),
    ]);
    rules.write_mode = Some(if rng.u8(..4) == 0 { "cow" } else { "mor" }.to_owned());
}

/// Runs `work` with a single thread for all its parallel parts, so that its calls come in one order.
fn alone(world: &World, seed: u64, work: impl FnOnce() + Send) {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap();
    let seeded = || {
        // For the pauses between a commit's attempts.
        fastrand::seed(seed);
        work();
    };
    if let Err(panic) = catch_unwind(AssertUnwindSafe(|| pool.install(seeded))) {
        world.fail(&format!("a panic: {:?}", panic.downcast_ref::<String>()));
    }
}

fn play(mut actor: Actor, number: usize, (operation, times): Role) {
    let world = actor.link.world.clone();
    world.schedule.await_turn(number);
    alone(&world, actor.rng.u64(..), || {
        for _ in (0..times).take_while(|_| world.journal().failure.is_none()) {
            // Actors set out together on a whole second, more or less, so that they race.
            let rest = actor.rng.i64(0..2 * REST / (times + 1)) + world.schedule.elapsed();
            actor.link.wait((rest / SECOND * SECOND - world.schedule.elapsed()).max(0) + actor.rng.i64(0..150 * MILLI));
            operation(&mut actor);
        }
    });
    world.schedule.leave(number);
}

/// When all is calm again, the table must be sound as it is, and after maintenance has swept up.
fn conclude(actor: &mut Actor) {
    let world = actor.link.world.clone();
    world.schedule.skip(2 * GRACE);
    world.deliver(actor.warehouse.lake());
    for swept in [false, true] {
        let table = actor.table().unwrap();
        if swept {
            table.maintain(&Maintain::default()).unwrap();
        }
        actor.check_read(true);
        if world.ledger().last().is_purging {
            match swept {
                true => world.fail("maintenance has left an erasure unfinished"),
                false => continue,
            }
        }
        if let Some(fault) = table.verify().unwrap().first() {
            world.fail(&format!("verify says: {}", fault.fault));
        }
    }
}

fn simulate(seed: u64) -> Journal {
    let mut rng = Rng::with_seed(seed);
    let (setting, mut model) =
        (choose_setting(&mut rng), Model { columns: vec!["name", "visits"], ..Model::default() });
    let mut rules = model.choose_rules(&mut rng, !setting.erases);
    choose_properties(&mut rng, &mut rules);
    let world = Arc::new(World::new(CAST.len(), model, setting.is_rest));
    world.note(CAST.len(), &format!("{setting:?}\n{rules:?}"));

    let calm = Setting { odds: Odds::default(), ..setting.clone() };
    let mut auditor = Actor::new(Link::new(&world, CAST.len(), &mut rng), &calm, rng.fork(), None);
    auditor.warehouse.create(TABLE, "id bigint, name string, visits bigint", &rules).unwrap();
    let mut link = auditor.link.clone();
    link.auditor = Some(Arc::new(auditor.link.lake(AUDITOR_CACHE)));
    let server = setting.engine(&link);
    std::thread::scope(|scope| {
        for (number, role) in CAST.into_iter().enumerate() {
            let actor = Actor::new(
                link.clone(),
                &setting,
                rng.fork(),
                (number % 2 < setting.in_server.into()).then(|| server.clone()),
            );
            scope.spawn(move || play(actor, number, role));
        }
    });
    if world.journal().failure.is_none() {
        alone(&world, seed, || conclude(&mut auditor));
    }
    std::mem::take(&mut world.journal())
}

#[test]
fn nothing_is_lost_whatever_fails() {
    let seeds = seeds(0..32);
    let count = seeds.clone().count();
    let (seeds, totals) = (Mutex::new(seeds), Mutex::new((BTreeMap::<String, u64>::new(), BTreeMap::new())));
    let next = || seeds.lock().unwrap().next();
    let run = || {
        while let Some(seed) = next() {
            let Journal { lines, counts, failure } = simulate(seed);
            if count == 1 {
                println!("{}", lines.join("\n"));
            }
            let (total, failures) = &mut *totals.lock().unwrap();
            counts.into_iter().for_each(|(what, times)| *total.entry(what).or_default() += times);
            failures.extend(failure.map(|failure| (seed, failure.lines().next().unwrap().to_owned())));
        }
    };
    std::thread::scope(|scope| (0..rayon::current_num_threads()).for_each(|_| _ = scope.spawn(run)));

    let (total, failures) = totals.into_inner().unwrap();
    println!("{count} seeds: {total:?}");
    assert!(failures.is_empty(), "these seeds fail; run one alone for its journal: {failures:#?}");
    let expected = "ingest,push,store,flush job,lost race for the log store,replace,erase,rebuild,read,zip job,\
                    bar,erase job,drop,copy,salvage,replay,clear,rename,upgrade,known-at read,commit to a changed table,\
                    compact job,expire job,sweep job,orphan removal,lost race,late commit,stall,\
                    Refusal,LostReply,Timeout,CrashBefore,CrashAfter";
    let lacking: Vec<_> = expected.split(',').filter(|what| !total.contains_key(*what)).collect();
    assert!(count < 32 || lacking.is_empty(), "these never came up: {lacking:?}");
}
