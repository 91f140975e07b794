//! Point lookups in one process, by random key and time: `cargo bench -p ziplake`.

use std::error::Error;
use std::fmt::Write;
use std::path::Path;
use std::time::Instant;

use chrono::TimeDelta;
use fastrand::Rng;
use ziplake::{Config, Ingest, Input, Maintain, Time, View, Warehouse};

const KEYS: u64 = 2_000_000;
const FILES: u64 = 500;
const DAY: i64 = 86_400;
const TABLE: &str = "bench.users";

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn time(seconds: i64) -> Time {
    Time::UNIX_EPOCH + TimeDelta::seconds(20_089 * DAY + seconds)
}

/// One commit of upserts, each a key and a time in seconds.
fn ingest(warehouse: &Warehouse, events: impl Iterator<Item = (u64, i64)>, trigger: &str) -> Result<()> {
    let (mut csv, mut rng) = ("id,name,email,city,cents,_event_time\n".to_owned(), Rng::new());
    for (id, seconds) in events {
        let (name, email, city, cents) =
            (rng.u32(..5_000_000), rng.u64(..1 << 40), rng.u8(..200), rng.u32(..10_000_000));
        writeln!(csv, "{id},Name {name},u{email:x}@mail.example,City {city},{cents},{}", time(seconds).to_rfc3339())?;
    }
    let mut options = Ingest::default();
    options.rules.key = vec!["id".to_owned()];
    options.rules.properties.insert("ziplake.compaction.trigger".to_owned(), trigger.to_owned());
    warehouse.ingest(TABLE, &[Input::bytes("batch.csv", csv)], &options)?;
    Ok(())
}

/// Every key, then 950,000 later versions in 20 batches over 80 days.
fn versions(warehouse: &Warehouse) -> Result<()> {
    let mut rng = Rng::with_seed(1);
    ingest(warehouse, (0..KEYS).map(|id| (id, 0)), "variance")?;
    (0..20).try_for_each(|batch| {
        ingest(warehouse, (1..=47_500).map(|row| (rng.u64(..KEYS), batch * 4 * DAY + row * 7)), "variance")
    })
}

/// Every key once, in files that each span all of them.
fn overlapping(warehouse: &Warehouse) -> Result<()> {
    (0..FILES).try_for_each(|file| {
        ingest(warehouse, (file..KEYS).step_by(FILES as usize).map(|id| (id, file as i64 - DAY)), "off")
    })
}

fn open(folder: &Path, cache_mib: u64) -> Result<View> {
    let mut config = Config::default();
    config.cache_bytes = cache_mib << 20;
    Ok(Warehouse::open_with(folder, &config)?.table(TABLE)?.view()?)
}

/// From the key as text to the row as a batch. As many lookups go before, to fill the cache.
fn measure(title: &str, view: &View, count: usize) -> Result<()> {
    let (mut times, mut rng) = (Vec::new(), Rng::with_seed(2));
    for _ in 0..2 * count {
        let (id, at) = (rng.u64(..KEYS).to_string(), time(rng.i64(0..80 * DAY)));
        let began = Instant::now();
        let row = view.get(&view.key(&[&id])?, Some(at))?.ok_or("every key has a version at every time")?;
        std::hint::black_box(row.to_batch());
        times.push(began.elapsed().as_secs_f64() * 1e6);
    }
    let times = &mut times[count..];
    times.sort_by(f64::total_cmp);
    println!("{title}: p50 {:.1} µs, p99 {:.1} µs", times[count / 2], times[count * 99 / 100]);
    Ok(())
}

fn filled(fill: fn(&Warehouse) -> Result<()>) -> Result<tempfile::TempDir> {
    let folder = tempfile::tempdir()?;
    let warehouse = Warehouse::open(folder.path())?;
    fill(&warehouse)?;
    warehouse.table(TABLE)?.maintain(&Maintain::default())?;
    Ok(folder)
}

fn main() -> Result<()> {
    let folder = filled(versions)?;
    measure("2,950,000 versions, all pages cached", &open(folder.path(), 512)?, 200_000)?;
    measure("2,950,000 versions, a cache of 32 MiB", &open(folder.path(), 32)?, 3_000)?;

    let folder = filled(overlapping)?;
    for (cache_mib, count) in [(512, 10_000), (16, 300)] {
        let (view, title) =
            (open(folder.path(), cache_mib)?, format!("{FILES} overlapping files, a cache of {cache_mib} MiB"));
        measure(&format!("{title}, bloom sidecars"), &view, count)?;
        measure(&format!("{title}, no index"), &view.without_index(), count)?;
    }
    Ok(())
}
