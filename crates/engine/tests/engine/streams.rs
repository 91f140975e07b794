//! What a steady stream of small commits costs, by a clock that the test moves.

use std::sync::Arc;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use ziplake_engine::{Config, Engine, Events, Ingest, Input, Job, LogStore, Maintain, Stored, Table};
use ziplake_lake::{Clock, SystemClock};

use crate::shop::{Shop, TABLE};

/// Each look at it takes `step` microseconds, so that work takes time.
struct SteppingClock {
    now: AtomicI64,
    step: i64,
}

impl Clock for SteppingClock {
    fn now(&self) -> i64 {
        self.now.fetch_add(self.step, Relaxed)
    }

    fn sleep(&self, pause: Duration) {
        self.now.fetch_add(pause.as_micros() as i64, Relaxed);
    }
}

/// A server and its worker. The `iceberg` crate goes by the real time, and refuses some commits to a table whose
/// snapshots are over a minute ahead of that.
struct Stream {
    shop: Shop,
    clock: Arc<SteppingClock>,
    engine: Engine,
    table: Table,
    pushes: u32,
    jobs: Vec<Job>,
}

impl Stream {
    fn new(step: Duration) -> Stream {
        let shop = Shop::of_names();
        let clock = Arc::new(SteppingClock { now: SystemClock.now().into(), step: step.as_micros() as i64 });
        let mut lake = shop.warehouse.lake().uncached();
        lake.clock = clock.clone();
        let engine = Engine::over(lake, &Config::default());
        Stream { table: engine.table(TABLE).unwrap(), shop, clock, engine, pushes: 0, jobs: Vec::new() }
    }

    fn next_event(&mut self) -> Events {
        self.pushes += 1;
        let line = format!("id,name,_event_time\n{},{},2025-01-01\n", self.pushes % 7, self.pushes);
        self.table.decode(&Input::bytes("input", line), &Ingest::default()).unwrap().unwrap()
    }

    /// Commits one event, and lets a second pass.
    fn push(&mut self) {
        let events = self.next_event();
        self.table.append(&[events]).unwrap();
        self.wait(SECOND);
    }

    /// Then the worker makes a pass.
    fn wait(&mut self, time: Duration) {
        self.clock.sleep(time);
        let mut patient = Maintain::default();
        patient.patient = true;
        self.jobs.extend(self.table.maintain(&patient).unwrap().jobs);
    }

    fn count(&self, job: &str) -> usize {
        self.jobs.iter().filter(|done| done.job == job).count()
    }

    fn pending(&self) -> u64 {
        self.table.view().unwrap().pending_events()
    }
}

const SECOND: Duration = Duration::from_secs(1);
/// With such steps, a zip calls for a rest of several seconds.
const SLOW: Duration = Duration::from_millis(25);

#[test]
fn costly_zips_are_few_under_a_stream_and_come_at_once_when_it_pauses() {
    let [cheap, mut costly] = [Duration::ZERO, SLOW].map(|step| {
        let mut stream = Stream::new(step);
        (0..16).for_each(|_| stream.push());
        stream
    });
    assert_eq!(cheap.count("zip"), 16);
    assert!((2..=8).contains(&costly.count("zip")), "{}", costly.count("zip"));
    // Nor does each push get a sidecar or statistics.
    assert!(costly.count("index") <= 2 * costly.count("zip") && costly.count("statistics") <= costly.count("zip"));

    while costly.pending() != 1 {
        assert!(costly.pushes < 1000, "no zip came");
        costly.push();
    }
    costly.wait(3 * SECOND);
    assert_eq!(costly.pending(), 0);
    costly.shop.assert_sound();
}

#[test]
fn a_set_delay_is_kept_whatever_a_zip_costs() {
    let mut stream = Stream::new(SLOW);
    stream.shop.set("ziplake.zip.delay", "500ms");
    (0..6).for_each(|_| stream.push());
    assert_eq!(stream.count("zip"), 6);
}

#[test]
fn with_a_commit_interval_the_log_keeps_a_quarter_of_an_hour_of_snapshots() {
    let mut stream = Stream::new(Duration::ZERO);
    let log_store = LogStore::new(&stream.engine, 6 * SECOND).unwrap();
    let mut look = Maintain::default();
    look.dry_run = true;
    let mut flushes = 0;
    while stream.pushes < 2 * 200 {
        let push = vec![(stream.table.clone(), stream.next_event())];
        assert!(matches!(log_store.store(vec![push])[..], [Ok(Stored::Yes)]));
        stream.clock.sleep(3 * SECOND);
        flushes += log_store.due(false).iter().filter_map(|table| log_store.flush(table).unwrap()).count();
    }
    assert!((199..=201).contains(&flushes), "{flushes}");
    let expiry = stream.table.maintain(&look).unwrap().jobs.into_iter().find(|job| job.job == "expire").unwrap();
    // One for every 6 of 900 seconds, and the one before them.
    assert!(expiry.reason.ends_with("beyond the latest 151"), "{}", expiry.reason);
}
