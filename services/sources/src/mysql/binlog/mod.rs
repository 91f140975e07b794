//! The binlog from a given position on, as the committed changes of the selected tables.

mod boundary;
mod cursor;
mod decoder;
pub(crate) mod fuzz;
mod gtid_events;
mod item;
mod json;
mod locate;
mod packed;
mod rows;
mod storage;
mod stream;
mod table_map;
mod transactions;

use decoder::Tables;
pub(super) use item::Item;
use itertools::Itertools;
use locate::Found;
pub(super) use rows::Rows;
use stream::Stream;

use super::catalog;
use super::lost::Lost;
use super::position::{Place, Position, Transaction};
use super::selection::Selection;
use super::server::Server;
use crate::Result;

pub(super) struct Binlog<'a>(Stream<'a>);

impl<'a> Binlog<'a> {
    /// Goes on by file and offset on the server that `from` is of, and by GTIDs, in a new epoch, on any other.
    ///
    /// Another server may have logged transactions in another order, and then some that `from` includes come again.
    pub fn open(server: &'a Server<'a>, selection: &'a Selection<'a>, from: &Position) -> Found<Binlog<'a>> {
        server.continue_after(from)?;
        let from = match locate::locate(server, from)? {
            Ok(from) => from,
            Err(lost) => return Ok(Err(lost)),
        };
        let shape = move |table: &str, columns, key| catalog::logged_shape(server, selection, table, columns, key);
        Ok(Stream::open(server, from, Some(Tables { selection, shape: Box::new(shape) }))?.map(Binlog))
    }

    /// Starts a run: at the earliest of `resumes`, or at the end if there is none. The server must have all that the
    /// tables have `taken`. This settles the epoch, so it comes before any snapshot.
    pub fn start(
        server: &'a Server<'a>,
        selection: &'a Selection<'a>,
        resumes: &[&Position],
        taken: &[&Position],
    ) -> Found<Binlog<'a>> {
        resumes.iter().try_for_each(|resume| server.continue_after(resume))?;
        // Positions compare only within an epoch, and tables may stand in several.
        let by_epoch = resumes.iter().into_grouping_map_by(|resume| resume.epoch);
        let mut opened = Vec::new();
        for resume in by_epoch.min_by_key(|_, resume| resume.place()).into_values() {
            match Binlog::open(server, selection, resume)? {
                Ok(binlog) => opened.push(binlog),
                lost => return Ok(lost),
            }
        }
        let mut connection = server.connect()?;
        let end = server.end_mark(&mut connection)?;
        server.close(connection)?;
        let (ours, others): (Vec<&Position>, _) = taken.iter().partition(|it| it.server == server.settings.identity);
        if let Some(ahead) = ours.iter().find(|taken| taken.place() > end.place) {
            return Ok(Err(Lost::Reset(ahead.mark.file.clone())));
        }
        for taken in others.iter().unique_by(|taken| taken.gtids.as_ref().map(ToString::to_string)) {
            if let Err(lost) = locate::check_logged(server, taken)? {
                return Ok(Err(lost));
            }
        }
        match opened.into_iter().min_by_key(Binlog::place) {
            Some(earliest) => Ok(Ok(earliest)),
            None => locate::end(server)?.map_or_else(|lost| Ok(Err(lost)), |end| Binlog::open(server, selection, &end)),
        }
    }

    /// Waits no longer than the server's next heartbeat.
    pub fn next(&mut self) -> Result<Item> {
        self.0.next()
    }

    /// At a boundary, the position that it is.
    pub fn position(&self) -> &Position {
        self.0.position()
    }

    pub fn place(&self) -> Place {
        self.position().place()
    }

    /// From where a new reader would see all that is yet to commit. It lies before any prepared XA transaction.
    pub fn resume(&self) -> &Position {
        self.0.decoder.transactions.resume()
    }

    /// The one that the latest item belongs to, or follows.
    pub fn transaction(&self) -> &Transaction {
        &self.0.decoder.transactions.current
    }

    /// Whether that transaction is before `position`.
    pub fn is_transaction_in(&self, position: &Position) -> bool {
        position.includes_transaction(&self.position().server, self.transaction())
    }

    /// Whether the server had nothing more to send.
    pub fn is_idle(&self) -> bool {
        self.0.decoder.is_idle
    }
}
