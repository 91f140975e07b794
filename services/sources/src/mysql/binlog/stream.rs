//! The events that the server sends from a file and offset on, through a decoder.

use futures_util::StreamExt;
use mysql_async::binlog::events::Event;
use mysql_async::{BinlogStream, BinlogStreamRequest};

use super::boundary::Boundary;
use super::decoder::{Decoder, FORMAT_DESCRIPTION};
use super::item::Item;
use crate::Result;
use crate::mysql::lost::Lost;
use crate::mysql::position::Position;
use crate::mysql::schema::Schema;
use crate::mysql::server::{Server, replica_id};

/// Asks for a heartbeat after half a second of silence, and for MariaDB's own events.
const SESSION: &str = "SET @master_heartbeat_period = 500000000, @source_heartbeat_period = 500000000, \
    @mariadb_slave_capability = 4";

pub(super) struct Stream<'a> {
    server: &'a Server<'a>,
    events: BinlogStream,
    pub decoder: Decoder<'a>,
}

impl<'a> Stream<'a> {
    /// `from` is in this server's binlog. Without a `schema`, only positions and transactions are followed.
    pub fn open(
        server: &'a Server<'a>,
        mut from: Position,
        schema: Option<&'a Schema>,
    ) -> Result<std::result::Result<Stream<'a>, Lost>> {
        let mut connection = server.connect()?;
        server.run(&mut connection, SESSION)?;
        let purged = server.purged_gtids(&mut connection)?;
        let request = BinlogStreamRequest::new(replica_id());
        let request = request.with_filename(from.mark.file.as_bytes()).with_pos(from.place().1);
        let mut events = server.wait(connection.get_binlog_stream(request))?;
        let begun = loop {
            let header = receive(server, &mut events)?.header();
            if header.event_type_raw() == FORMAT_DESCRIPTION {
                break header.timestamp();
            }
        };
        if from.mark.begun.replace(begun).is_some_and(|known| known != begun) {
            return Ok(Err(Lost::Reset(from.mark.file)));
        }
        Ok(Ok(Stream { server, events, decoder: Decoder::new(&server.flavor, schema, Boundary::new(from, purged)) }))
    }

    /// Waits no longer than the server's next heartbeat.
    pub fn next(&mut self) -> Result<Item> {
        loop {
            if let Some(item) = self.decoder.transactions.ready.pop_front() {
                return Ok(item);
            }
            let event = receive(self.server, &mut self.events)?;
            let taken = self.decoder.take(&event);
            taken.map_err(|cause| self.server.lost(format_args!("cannot read {}: {cause}", self.decoder.at)))?;
        }
    }

    /// At a boundary, the position that it is.
    pub fn position(&self) -> &Position {
        self.decoder.transactions.boundary.position()
    }
}

fn receive(server: &Server, events: &mut BinlogStream) -> Result<Event> {
    match server.ask(events.next())? {
        Some(event) => event.map_err(|error| server.refusal(&error)),
        None => Err(server.failure("it ended the binlog stream")),
    }
}
