//! A reading of the catalog and the store that many requests share. None of them waits long for it, so monitoring gets
//! an answer even while those hang.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use ziplake_engine::Result;

/// After a reading that took longer than this, the next waits for some times as long.
const QUICK: Duration = Duration::from_millis(250);
const REST_FACTOR: u32 = 4;
const LONGEST_REST: Duration = Duration::from_secs(10);

type Read<T> = Box<dyn FnMut() -> Result<T> + Send>;

pub(crate) struct Readings<T> {
    /// Locked while a reading is under way.
    read: Arc<tokio::sync::Mutex<Read<T>>>,
    last: Arc<Mutex<Last<T>>>,
}

struct Last<T> {
    value: Option<Arc<T>>,
    error: Option<String>,
    /// It serves those who asked before this.
    fresh_until: Option<Instant>,
}

pub(crate) struct Reading<T> {
    /// Of the last reading that succeeded.
    pub value: Option<Arc<T>>,
    /// Why there is no newer one.
    pub error: Option<String>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl<T: Send + Sync + 'static> Readings<T> {
    pub fn new(read: impl FnMut() -> Result<T> + Send + 'static) -> Readings<T> {
        let last = Last { value: None, error: None, fresh_until: None };
        Readings { read: Arc::new(tokio::sync::Mutex::new(Box::new(read))), last: Arc::new(Mutex::new(last)) }
    }

    /// A reading that outlasts `patience` goes on, for the next caller.
    pub async fn get(&self, patience: Duration) -> Reading<T> {
        let is_late = tokio::time::timeout(patience, self.refresh()).await.is_err();
        let last = lock(&self.last);
        let slow = is_late.then(|| "the catalog or the store is slow to answer".to_owned());
        Reading { value: last.value.clone(), error: last.error.clone().or(slow) }
    }

    async fn refresh(&self) {
        let asked = Instant::now();
        let (mut read, last) = (self.read.clone().lock_owned().await, self.last.clone());
        if lock(&last).fresh_until.is_some_and(|until| asked <= until) {
            return;
        }
        let reading = tokio::task::spawn_blocking(move || {
            let began = Instant::now();
            let (outcome, took) = (read(), began.elapsed());
            let mut last = lock(&last);
            last.error = outcome.as_ref().err().map(ToString::to_string);
            let rests = outcome.is_ok() && took > QUICK;
            last.fresh_until = Some(if rests { Instant::now() + LONGEST_REST.min(took * REST_FACTOR) } else { began });
            last.value = outcome.ok().map(Arc::new).or(last.value.take());
        });
        if reading.await.is_err() {
            lock(&self.last).error = Some("reading the tables' status crashed; this is a bug in ziplake".to_owned());
        }
    }
}
