//! The binlog's events as items. It does no I/O of its own.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use mysql_async::binlog::events::{Event, QueryEvent, StatusVarVal, TransactionPayloadEvent};

use super::boundary::Boundary;
use super::cursor::{Cursor, Parsed};
use super::gtid_events;
use super::item::Item;
use super::rows::{Form, Rows};
use super::table_map::{Description, Layout, TableMap};
use super::transactions::Transactions;
use crate::mysql::charset::Charset;
use crate::mysql::column::Shape;
use crate::mysql::flavor::Flavor;
use crate::mysql::position::{Mark, Transaction};
use crate::mysql::schema::Schema;
use crate::mysql::statement::{Effect, Statement};

// The types of event. Those from 160 on are MariaDB's.
const QUERY: u8 = 2;
const ROTATE: u8 = 4;
pub(super) const FORMAT_DESCRIPTION: u8 = 15;
const XID: u8 = 16;
const EXECUTE_LOAD: u8 = 18;
const TABLE_MAP: u8 = 19;
const INCIDENT: u8 = 26;
const HEARTBEAT: u8 = 27;
const GTIDS: [u8; 3] = [33, 34, 42];
const PREVIOUS_GTIDS: u8 = 35;
const XA_PREPARE: u8 = 38;
const COMPRESSED_TRANSACTION: u8 = 40;
const MARIADB_GTID: u8 = 162;
const MARIADB_GTID_LIST: u8 = 163;
const COMPRESSED_QUERY: u8 = 165;
/// Those that change nothing by themselves: a statement's context, annotations and the like.
const WITHOUT_EFFECT: [u8; 14] = [3, 5, 9, 11, 13, 14, 17, 28, 29, 36, 37, 160, 161, 164];

const IGNORABLE_FLAG: u16 = 0x80;
const STANDALONE_FLAG: u8 = 1;
const PREPARED_XA_FLAG: u8 = 64;
const NO_BACKSLASH_ESCAPES: u64 = 1 << 20;
/// In microseconds.
const SECOND: i64 = 1_000_000;

/// What a table map says of one of our tables. Its rows cannot be read without a layout.
#[derive(Clone)]
struct Mapped {
    table: String,
    layout: Option<Arc<Layout>>,
}

pub(super) struct Decoder<'a> {
    flavor: &'a Flavor,
    schema: Option<&'a Schema>,
    /// The end of the latest event.
    pub at: Mark,
    next_file: Option<Mark>,
    /// Whether events come out of a compressed transaction, where they have no places of their own.
    is_unpacking: bool,
    pub transactions: Transactions,
    /// The current transaction's tables, by their numbers; None for those of other databases.
    mapped: HashMap<u64, Option<Mapped>>,
    /// Each table's latest description, which every transaction repeats.
    described: HashMap<String, (Vec<u8>, Mapped)>,
}

impl<'a> Decoder<'a> {
    pub fn new(flavor: &'a Flavor, schema: Option<&'a Schema>, start: Boundary) -> Decoder<'a> {
        Decoder {
            flavor,
            schema,
            at: start.position().mark.clone(),
            next_file: None,
            is_unpacking: false,
            transactions: Transactions::new(start),
            mapped: HashMap::new(),
            described: HashMap::new(),
        }
    }

    pub fn take(&mut self, event: &Event) -> Parsed<()> {
        self.decode(event)?;
        self.transactions.settle(&self.at);
        if self.transactions.is_between() {
            self.is_unpacking = false;
            self.mapped.clear();
        }
        Ok(())
    }

    fn decode(&mut self, event: &Event) -> Parsed<()> {
        let (header, mut body) = (event.header(), Cursor(event.data()));
        let (code, start, time) = (header.event_type_raw(), self.at.place, i64::from(header.timestamp()) * SECOND);
        let starting = Transaction { epoch: self.transactions.boundary.position().epoch, start, time, gtid: None };
        match code {
            ROTATE => {
                let next = Mark::new(&String::from_utf8_lossy(body.0.get(8..).unwrap_or_default()), 0);
                self.next_file = next.ok().or(self.next_file.take());
                return Ok(());
            }
            FORMAT_DESCRIPTION => {
                let next = self.next_file.take().filter(|next| next.place > start);
                let next = next.ok_or_else(|| "no later file follows".to_owned())?;
                self.at = Mark { begun: Some(header.timestamp()), ..next };
                self.transactions.end_file();
            }
            HEARTBEAT if body.0 != self.at.file.as_bytes() || !self.transactions.is_between() => return Ok(()),
            _ => {}
        }
        self.advance(header.log_pos());
        match code {
            _ if GTIDS.contains(&code) => {
                let (gtid, committed) = gtid_events::mysql(event)?;
                self.transactions.announce(Transaction { gtid, time: committed.unwrap_or(time), ..starting })?;
            }
            MARIADB_GTID => {
                let (gtid, flags) = gtid_events::mariadb(event)?;
                self.transactions.announce(Transaction { gtid: Some(gtid), ..starting })?;
                if flags & PREPARED_XA_FLAG != 0 {
                    self.transactions.open_xa();
                } else if flags & STANDALONE_FLAG == 0 {
                    self.transactions.open();
                }
            }
            PREVIOUS_GTIDS => self.transactions.boundary.pass_mysql_list(&gtid_events::mysql_list(body)?),
            MARIADB_GTID_LIST => self.transactions.boundary.pass_mariadb_list(gtid_events::mariadb_list(body)?),
            QUERY | COMPRESSED_QUERY => self.take_query(event)?,
            TABLE_MAP => self.take_table_map(&TableMap::read(body.0)?),
            XID => self.transactions.commit(),
            XA_PREPARE if body.byte()? == 0 => self.transactions.prepare(),
            XA_PREPARE => self.transactions.commit(),
            COMPRESSED_TRANSACTION => {
                // The client unpacks it, but would pass over one that it cannot parse.
                event.read_event::<TransactionPayloadEvent>().map_err(|error| error.to_string())?;
                self.is_unpacking = true;
            }
            // The server admits that its binlog lacks changes, or a session logged a LOAD DATA as a statement.
            INCIDENT | EXECUTE_LOAD => {
                if self.transactions.is_between() {
                    self.transactions.current = starting;
                }
                self.transactions.push(Item::Effect(None, Effect::Changed));
                self.transactions.end_statement();
            }
            _ if let Some(form) = Form::of(code) => self.take_rows(form, body)?,
            FORMAT_DESCRIPTION | HEARTBEAT => {}
            _ if WITHOUT_EFFECT.contains(&code) || header.flags_raw() & IGNORABLE_FLAG != 0 => {}
            _ => return Err(format!("events of type {code} are not supported")),
        }
        Ok(())
    }

    /// An event gives its end in 32 bits, which a large transaction overruns; or 0, if it has no place.
    fn advance(&mut self, end: u32) {
        let distance = end.wrapping_sub(self.at.place.1 as u32);
        let is_ahead = u64::from(end) > self.at.place.1 || distance < 1 << 31;
        if end != 0 && is_ahead && !self.is_unpacking {
            self.at.place.1 += u64::from(distance);
        }
    }

    fn take_query(&mut self, event: &Event) -> Parsed<()> {
        let query: QueryEvent = event.read_event().map_err(|error| error.to_string())?;
        let text = match event.header().event_type_raw() {
            COMPRESSED_QUERY => Cow::Owned(Cursor(query.query_raw()).inflated()?),
            _ => Cow::Borrowed(query.query_raw()),
        };
        let (mut charset, mut escapes) = (Charset::UTF8, true);
        for variable in query.status_vars().iter() {
            match variable.get_value() {
                Ok(StatusVarVal::SqlMode(mode)) => escapes = mode.0 & NO_BACKSLASH_ESCAPES == 0,
                Ok(StatusVarVal::Charset { charset_client, .. }) => {
                    charset =
                        self.flavor.charset(charset_client.into()).ok().and_then(Charset::named).unwrap_or(charset);
                }
                _ => {}
            }
        }
        let text = charset.decode(&text).unwrap_or_else(|_| String::from_utf8_lossy(&text));
        if self.transactions.control(&text) {
            return Ok(());
        }
        if let Some(schema) = self.schema {
            let items = Item::of(Statement::read(&text, &query.schema(), escapes), schema);
            items.into_iter().for_each(|item| self.transactions.push(item));
        }
        self.transactions.end_statement();
        if self.flavor.is_mariadb && self.transactions.is_between() {
            // It is timed at its start, but a long ALTER TABLE takes effect at its end.
            let time = &mut self.transactions.current.time;
            *time = time.saturating_add(i64::from(query.execution_time()) * SECOND);
        }
        Ok(())
    }

    fn take_table_map(&mut self, map: &TableMap) {
        let Some(table) = self.schema.and_then(|schema| schema.own(map.database, map.table)) else {
            self.mapped.insert(map.id, None);
            return;
        };
        let mapped = match self.described.get(&table) {
            Some((description, mapped)) if description == map.description => mapped.clone(),
            _ => {
                let layout =
                    Description::read(map.description, self.flavor).map(|Description { columns, storages }| {
                        Arc::new(Layout { shape: Arc::new(Shape { table: table.clone(), columns }), storages })
                    });
                let layout = layout.inspect_err(|cause| tracing::debug!(table, "cannot use its row events: {cause}"));
                let mapped = Mapped { table: table.clone(), layout: layout.ok() };
                self.described.insert(table, (map.description.to_vec(), mapped.clone()));
                mapped
            }
        };
        self.mapped.insert(map.id, Some(mapped));
    }

    fn take_rows(&mut self, form: Form, mut body: Cursor) -> Parsed<()> {
        if self.transactions.is_between() {
            return Err("there are rows outside a transaction".to_owned());
        }
        let mapped = self.mapped.get(&body.little(6)?).ok_or("there are rows of a table that was not described")?;
        if let Some(Mapped { table, layout }) = mapped {
            let rows = layout.as_ref().map(|layout| Rows::read(form, body, layout)).transpose()?.flatten();
            self.transactions.push(rows.map_or_else(|| Item::Effect(Some(table.clone()), Effect::Changed), Item::Rows));
        }
        Ok(())
    }
}
