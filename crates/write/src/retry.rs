//! Starts work again from a table's new state when another writer has overtaken it.

use std::time::Duration;

use ziplake_lake::Result;
use ziplake_table::View;

const PATIENCE: Duration = Duration::from_secs(300);
const ATTEMPTS: usize = 10;

/// Runs `work` on the table as it is now, and again whenever it fails because the table has moved on.
pub fn with_fresh_view<T>(view: &View, mut work: impl FnMut(&View) -> Result<T>) -> Result<T> {
    let clock = &view.reader.lake.clock;
    let began = clock.now();
    let mut view = view.refresh()?;
    loop {
        let error = match work(&view) {
            Err(error) if error.is_stale() && clock.since(began) < PATIENCE => error,
            result => return result,
        };
        match view.zipper().newer(&view.reader.lake)? {
            Some(zipper) => view = view.advance(zipper)?,
            None => return Err(error),
        }
    }
}

/// Runs `work`, which loads its tables itself, and again a few times if one of them has moved on.
pub(crate) fn again_if_overtaken<T>(mut work: impl FnMut() -> Result<T>) -> Result<T> {
    for _ in 1..ATTEMPTS {
        match work() {
            Err(error) if error.is_stale() => {}
            result => return result,
        }
    }
    work()
}
