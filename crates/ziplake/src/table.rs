//! A handle on one zipper table: its current view, and all that changes it but ingest.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, PoisonError, RwLock};
use std::time::Duration;

use ziplake_formats::Decoded;
use ziplake_ingest::{Alteration, with_fresh_view};
use ziplake_lake::{Clock, Error as Cause, TableName};
use ziplake_maintain::sort::SORT;
use ziplake_query::{Extent, Reader, Side, Zipper, property};

use crate::{
    Advice, Alter, Erased, Fault, Ingest, Input, Maintain, Maintained, Progress, Result, Rules, Status, View, Zipped,
};

const ORPHANS_EVERY: Duration = Duration::from_secs(3600);

/// Clones share one cached [`View`].
#[derive(Clone)]
pub struct Table(Arc<Shared>);

struct Shared {
    view: RwLock<ziplake_query::View>,
    /// Held while the view is refreshed, so that an older one never replaces a newer.
    refreshing: Mutex<()>,
    looked_for_orphans: Mutex<Option<i64>>,
}

/// Events that [`Table::decode`] has read, and that are not appended yet.
pub struct Events {
    decoded: Vec<Decoded>,
    /// Of the log that they were read for.
    identity: (uuid::Uuid, Option<String>),
}

impl Events {
    pub fn len(&self) -> usize {
        self.decoded.iter().map(|decoded| decoded.events.num_rows()).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

fn identity(zipper: &Zipper) -> (uuid::Uuid, Option<String>) {
    (zipper.log.metadata.uuid(), zipper.log.text(property::GENERATION).map(str::to_owned))
}

impl Table {
    pub(crate) fn open(reader: &Reader, name: &TableName) -> Result<Table> {
        let zipper = Zipper::load(&reader.lake, name)?;
        let view = match ziplake_query::View::of(reader, zipper.clone()) {
            // `verify` and `rebuild` must work on such a table. Its next `view()` fails; until then it is read from its log.
            Err(Cause::Missing(_) | Cause::Corrupt(_)) if zipper.frozen.is_none() => {
                let history = ziplake_lake::Table { pointer: String::new(), ..zipper.history };
                ziplake_query::View::of(
                    reader,
                    Zipper { stale: true, progress: Default::default(), history, ..zipper },
                )?
            }
            view => view?,
        };
        Ok(Table(Arc::new(Shared {
            view: RwLock::new(view),
            refreshing: Mutex::default(),
            looked_for_orphans: Mutex::default(),
        })))
    }

    fn inner(&self) -> ziplake_query::View {
        self.0.view.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    fn clock(&self) -> Arc<dyn Clock> {
        self.inner().reader.lake.clock.clone()
    }

    pub fn name(&self) -> String {
        self.inner().zipper().name().to_string()
    }

    /// The table as it is now. This asks the catalog, and reads only what has changed.
    pub fn view(&self) -> Result<View> {
        let _one_at_a_time = self.0.refreshing.lock().unwrap_or_else(PoisonError::into_inner);
        let inner = self.inner().refresh()?;
        *self.0.view.write().unwrap_or_else(PoisonError::into_inner) = inner.clone();
        Ok(View { inner })
    }

    /// The table as [`Table::view`] last saw it, without any I/O.
    pub fn last_view(&self) -> View {
        View { inner: self.inner() }
    }

    pub fn alter(&self, change: &Alter) -> Result<()> {
        let Alter { set, unset, rename, retype, partition } = change.clone();
        Ok(ziplake_ingest::alter(
            &self.inner(),
            &Alteration { set, unset, rename, retype, partition },
            ziplake_maintain::check,
        )?)
    }

    /// Folds the pending events into the history, where other engines see them.
    pub fn zip(&self) -> Result<Zipped> {
        self.view()?;
        self.zip_with(None)
    }

    pub(crate) fn zip_with(&self, progress: Option<&Progress>) -> Result<Zipped> {
        let tell = |done, total| {
            progress.inspect(|progress| progress("zipping", done, total));
            Ok(())
        };
        Ok(Zipped::of(ziplake_ingest::zip(&self.inner(), Extent::Pending, &tell)?))
    }

    /// Makes the history again from the log, under the rules that are given and otherwise the table's own.
    pub fn rebuild(&self, rules: &Rules) -> Result<Zipped> {
        let view = self.inner();
        Ok(Zipped::of(ziplake_ingest::rebuild(
            &view.reader,
            view.zipper().name(),
            &rules.choices(),
            ziplake_maintain::check,
        )?))
    }

    /// Removes a key for good, from the history, the log and the sidecars. All older snapshots go with it.
    pub fn erase(&self, key: &[&str]) -> Result<Erased> {
        let view = self.view()?;
        Ok(ziplake_maintain::erase(&view.inner, &ziplake_history::Keys::from_iter([view.key(key)?.0]))?)
    }

    /// Runs the jobs that are due, once.
    pub fn maintain(&self, options: &Maintain) -> Result<Maintained> {
        let clock = self.clock();
        let mut looked = self.0.looked_for_orphans.lock().unwrap_or_else(PoisonError::into_inner);
        let orphans = !options.patient || looked.is_none_or(|looked| clock.since(looked) >= ORPHANS_EVERY);
        if orphans && !options.dry_run {
            *looked = Some(clock.now());
        }
        drop(looked);
        self.run_maintenance(options, orphans)
    }

    pub(crate) fn run_maintenance(&self, options: &Maintain, orphans: bool) -> Result<Maintained> {
        let Maintain { dry_run, force, patient, now, .. } = *options;
        let (never, clock) =
            (AtomicBool::new(false), || now.map_or_else(|| self.clock().now(), |now| now.timestamp_micros()));
        let options = ziplake_maintain::Options {
            dry_run,
            force,
            patient,
            orphans,
            stop: options.stop.as_deref().unwrap_or(&never),
            clock: &clock,
        };
        Ok(ziplake_maintain::maintain(&self.view()?.inner, &options)?)
    }

    pub fn status(&self) -> Result<Status> {
        Ok(with_fresh_view(&self.inner(), |view| ziplake_maintain::status(view, self.clock().now()))?)
    }

    /// The indexes and the sort order that the table's queries call for. With `apply` it gets that order, and
    /// maintenance then clusters its files.
    pub fn advise(&self, apply: bool) -> Result<Advice> {
        let mut advice = with_fresh_view(&self.inner(), ziplake_maintain::advice::advise)?;
        if let Some(sort) = advice.sort.clone().filter(|_| apply) {
            self.alter(&Alter { set: [(SORT.to_owned(), sort)].into(), ..Alter::default() })?;
            advice.applied = true;
        }
        Ok(advice)
    }

    /// Reads all of the table, and returns what is wrong with it.
    pub fn verify(&self) -> Result<Vec<Fault>> {
        match with_fresh_view(&self.inner(), ziplake_maintain::verify) {
            Err(error @ (Cause::Missing(_) | Cause::Corrupt(_))) => {
                let side =
                    if error.to_string().contains(ziplake_query::LOG_SUFFIX) { Side::Log } else { Side::History };
                Ok(vec![Fault::of(&self.name(), side, error.to_string())])
            }
            faults => Ok(faults?),
        }
    }

    /// Reads a small input into memory, so that [`Table::append`] can commit many at once.
    ///
    /// None if it needs [`Warehouse::ingest`](crate::Warehouse::ingest): it brings new columns, or the options ask for
    /// more than an append. No record of the input is kept, as with [`Ingest::retake`].
    pub fn decode(&self, input: &Input, options: &Ingest) -> Result<Option<Events>> {
        let view = self.inner();
        let decoded = ziplake_ingest::decode(view.zipper(), &input.0, &options.request(&*self.clock())?)?;
        Ok(decoded.map(|decoded| Events { decoded, identity: identity(view.zipper()) }))
    }

    /// Appends events to the log, in order, in one durable commit. Reads see them at once; they are zipped later.
    pub fn append(&self, events: &[Events]) -> Result<()> {
        Ok(with_fresh_view(&self.inner(), |view| {
            let zipper = view.zipper();
            if events.iter().any(|events| events.identity != identity(zipper)) {
                return Err(Cause::Conflict(format!(
                    "{} was rebuilt or retyped after these events were read",
                    zipper.name()
                )));
            }
            ziplake_ingest::append(&view.reader, zipper, events.iter().flat_map(|events| &events.decoded))
        })?)
    }
}
