//! Point lookups in process, by random key and time: `cargo bench -p ziplake`.
//!
//! The table has 2,000,000 keys and 950,000 later versions, from 20 batches over 80 days, and has been maintained.

use std::error::Error;
use std::fmt::Write;
use std::time::Instant;

use chrono::TimeDelta;
use ziplake::{Config, Ingest, Input, Maintain, Time, View, Warehouse};

const KEYS: u64 = 2_000_000;
const TABLE: &str = "bench.users";

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn fill(warehouse: &Warehouse, start: Time, rng: &mut fastrand::Rng) -> Result<()> {
    let mut options = Ingest::default();
    options.rules.key = vec!["id".to_owned()];
    for batch in 0..=20 {
        let mut csv = "id,name,email,city,cents,_event_time\n".to_owned();
        for row in 0..if batch == 0 { KEYS } else { 47_500 } {
            let (id, seconds) =
                if batch == 0 { (row, 0) } else { (rng.u64(..KEYS), (batch - 1) * 345_600 + 1 + row as i64 * 7) };
            let (name, city, cents) = (rng.u32(..5_000_000), rng.u8(..200), rng.u32(..10_000_000));
            let time = (start + TimeDelta::seconds(seconds)).to_rfc3339();
            writeln!(csv, "{id},Name {name},u{:x}@mail.example,City {city},{cents},{time}", rng.u64(..1 << 40))?;
        }
        warehouse.ingest(TABLE, &[Input::bytes("batch.csv", csv)], &options)?;
    }
    warehouse.table(TABLE)?.maintain(&Maintain::default())?;
    Ok(())
}

/// The median and the 99th percentile in microseconds, from the key as text to the row as a batch.
fn measure(view: &View, start: Time, rng: &mut fastrand::Rng, count: usize) -> Result<[f64; 2]> {
    let mut times = Vec::new();
    for _ in 0..count {
        let (id, at) = (rng.u64(..KEYS).to_string(), start + TimeDelta::seconds(rng.i64(0..80 * 86_400)));
        let began = Instant::now();
        let row = view.get(&view.key(&[&id])?, Some(at))?.ok_or("every key has a version at every time")?;
        std::hint::black_box(row.to_batch());
        times.push(began.elapsed().as_secs_f64() * 1e6);
    }
    times.sort_by(f64::total_cmp);
    Ok([times[count / 2], times[count * 99 / 100]])
}

fn main() -> Result<()> {
    let (folder, start, mut rng) = (tempfile::tempdir()?, "2025-01-01T00:00:00Z".parse()?, fastrand::Rng::with_seed(1));
    fill(&Warehouse::open(folder.path())?, start, &mut rng)?;
    // The smaller cache holds the footers and bloom filters, and a tenth of the pages at most.
    for (title, cache_bytes, count) in
        [("warm", Config::default().cache_bytes, 200_000), ("missing the cache", 32 << 20, 5_000)]
    {
        let mut config = Config::default();
        config.cache_bytes = cache_bytes;
        let view = Warehouse::open_with(folder.path(), &config)?.table(TABLE)?.view()?;
        measure(&view, start, &mut rng, count)?;
        let [median, slow] = measure(&view, start, &mut rng, count)?;
        println!("{title}: p50 {median:.1} µs, p99 {slow:.1} µs");
    }
    Ok(())
}
