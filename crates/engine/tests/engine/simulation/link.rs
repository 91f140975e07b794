//! The actors' way to the world: every call takes time, and may stall, fail, lose its reply or be the last.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use fastrand::Rng;
use ziplake_lake::{Clock, Error, Lake, Result};

use super::ledger::Intent;
use super::schedule::MILLI;
use super::world::{GRACE, Request, World};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Mishap {
    Refusal,
    /// The call takes effect, and seems to have failed.
    LostReply,
    /// The call seems to have failed, and may take effect later.
    Timeout,
    CrashBefore,
    CrashAfter,
}

/// The odds of each call, in ten thousand.
#[derive(Debug, Clone, Copy, Default)]
pub struct Odds {
    pub mishap: u32,
    pub stall: u32,
}

pub struct Process {
    pub rng: Rng,
    pub odds: Odds,
    /// Once it is set, no call has any effect, so the process cannot clean up.
    pub crashed: bool,
    /// Whether a call has failed since this was last cleared.
    pub troubled: bool,
    pub intent: Option<Arc<Intent>>,
    /// How many operations it has begun.
    pub operations: usize,
}

/// The store, the catalog and the clock of a [`Lake`].
#[derive(Clone)]
pub struct Link {
    pub world: Arc<World>,

    /// None for the auditor's own link, whose calls take no time and never fail.
    pub auditor: Option<Arc<Lake>>,
    /// One for each actor, and last the auditor's. A call counts as made by the actor that is running.
    actors: Arc<Vec<Mutex<Process>>>,
}

impl Link {
    /// The auditor's link.
    pub fn new(world: &Arc<World>, actors: usize, rng: &mut Rng) -> Link {
        let process = |_| {
            Mutex::new(Process {
                rng: rng.fork(),
                odds: Odds::default(),
                crashed: false,
                troubled: false,
                intent: None,
                operations: 0,
            })
        };
        Link { world: world.clone(), auditor: None, actors: Arc::new((0..=actors).map(process).collect()) }
    }

    pub fn actor(&self) -> usize {
        if self.auditor.is_some() { self.world.schedule.running() } else { self.actors.len() - 1 }
    }

    pub fn lake(&self, cache_bytes: u64) -> Lake {
        let link = Arc::new(self.clone());
        let mut lake = Lake::new(link.clone(), link.clone(), cache_bytes);
        lake.clock = link;
        lake
    }

    pub fn process(&self) -> MutexGuard<'_, Process> {
        self.actors[self.actor()].lock().unwrap()
    }

    pub fn wait(&self, micros: i64) {
        if let Some(auditor) = &self.auditor {
            self.world.schedule.wait(self.actor(), micros);
            self.world.deliver(auditor);
        }
    }

    /// Lets the others run while a call travels, and decides its fate. `risk` multiplies the odds.
    pub fn travel(&self, call: &str, risk: u32) -> Option<Mishap> {
        use Mishap::*;
        let mut process = self.process();
        let Process { rng, odds, crashed: false, .. } = &mut *process else { return Some(CrashBefore) };
        let stalls = rng.u32(..10_000) < odds.stall * risk;
        let longest = if stalls { [GRACE / 16, GRACE / 4, 2 * GRACE][rng.usize(..3)] } else { 4 * MILLI };
        let delay = rng.i64(1..longest);
        let mishap = (rng.u32(..10_000) < odds.mishap * risk)
            .then(|| [Refusal, LostReply, Timeout, CrashBefore, CrashAfter][rng.usize(..5)]);
        process.troubled |= mishap.is_some();
        process.crashed = matches!(mishap, Some(CrashBefore | CrashAfter));
        drop(process);

        if stalls {
            self.world.note(self.actor(), &format!("stalls for {delay} µs before {call}"));
            self.world.journal().count("stall");
        }
        self.wait(delay);
        if let Some(mishap) = mishap {
            self.world.note(self.actor(), &format!("{mishap:?} at {call}"));
            self.world.journal().count(&format!("{mishap:?}"));
        }
        mishap
    }

    /// Lets a request arrive after its sender has given up on it.
    pub fn send_late(&self, request: Request) {
        let delay = self.process().rng.i64(1..2 * GRACE);
        let delay = delay >> self.process().rng.u8(..10);
        self.world.under_way.lock().unwrap().push((self.world.schedule.now() + delay, request));
    }

    pub fn call<T>(&self, call: &str, effect: impl FnOnce() -> Result<T>) -> Result<T> {
        match self.travel(call, 1) {
            None => effect(),
            Some(Mishap::LostReply | Mishap::CrashAfter) => effect().and(Err(outage())),
            Some(_) => Err(outage()),
        }
    }
}

pub const AUDITOR_CACHE: u64 = 16 << 20;

pub fn outage() -> Error {
    Error::unavailable("a simulated outage".to_owned())
}

impl Clock for Link {
    fn now(&self) -> i64 {
        self.world.schedule.now()
    }

    /// Nothing wakes an actor early, so it looks again soon.
    fn park(&self, patience: Duration) {
        self.sleep(patience.min(Duration::from_millis(10)));
    }

    fn sleep(&self, pause: Duration) {
        self.wait(pause.as_micros() as i64);
    }
}
