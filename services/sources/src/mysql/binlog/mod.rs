//! The binlog from a given position on, as the committed changes of the database's tables.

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

pub(super) use item::Item;
use locate::Found;
pub(super) use rows::{Change, Rows};
use stream::Stream;

use super::position::{Place, Position, Transaction};
use super::schema::Schema;
use super::server::Server;
use crate::Result;

pub(super) struct Binlog<'a>(Stream<'a>);

impl<'a> Binlog<'a> {
    /// Goes on by file and offset on the server that `from` is of, and by GTIDs, in a new epoch, on any other.
    ///
    /// Another server may have logged transactions in another order, and then some that `from` includes come again.
    pub fn open(server: &'a Server, schema: &'a Schema, from: &Position) -> Found<Binlog<'a>> {
        server.continue_after(from)?;
        let from = match locate::locate(server, from)? {
            Ok(from) => from,
            Err(lost) => return Ok(Err(lost)),
        };
        Ok(Stream::open(server, from, Some(schema))?.map(Binlog))
    }

    /// Starts at the end of the binlog.
    pub fn open_at_end(server: &'a Server, schema: &'a Schema) -> Found<Binlog<'a>> {
        locate::end(server)?.map_or_else(|lost| Ok(Err(lost)), |end| Binlog::open(server, schema, &end))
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
}
