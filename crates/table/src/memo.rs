//! What a table's owner remembers for a while, so as not to ask or say it again with every commit.

use std::any::Any;
use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use ziplake_lake::{Clock, Result};

/// A value, and the time at which it is forgotten.
type Remembered = (Arc<dyn Any + Send + Sync>, i64);

#[derive(Default)]
pub struct Memo(Mutex<HashMap<String, Remembered>>);

impl Memo {
    /// What `load` gave for `key`, if that was less than `keep` ago; or else what it gives now.
    pub fn get<T: Any + Send + Sync>(
        &self,
        key: &str,
        keep: Duration,
        clock: &dyn Clock,
        load: impl FnOnce() -> Result<T>,
    ) -> Result<Arc<T>> {
        let now = clock.now();
        self.values().retain(|_, (_, until)| now < *until);
        if let Some(known) = self.values().get(key).and_then(|(value, _)| value.clone().downcast().ok()) {
            return Ok(known);
        }
        let value = Arc::new(load()?);
        self.values().insert(key.to_owned(), (value.clone(), now + keep.as_micros() as i64));
        Ok(value)
    }

    pub fn forget(&self, key: &str) {
        self.values().remove(key);
    }

    fn values(&self) -> MutexGuard<'_, HashMap<String, Remembered>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
