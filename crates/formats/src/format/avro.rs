//! Debezium's changes and plain rows, straight from Avro. What is rare is left to the readers of JSON.

use std::ops::Range;

use ziplake_history::event::Op;

use super::debezium::{self, NO_BEFORE, Parsed, SOURCE, Source};
use super::json_stream::JsonStream;
use super::jsonl;
use super::member::Scalar;
use crate::binary::avro::row::{Decoder, Encoding, Field, Nested, Type};
use crate::binary::avro::{Schema, misfit};
use crate::change::Changes;
use crate::error::Fault;
use crate::options::Format;
use crate::value::declared::{Cell, Declared};

/// The numbers of a change's two rows.
const ROW: usize = 0;
const OLD: usize = 1;

/// What is kept from one record to the next.
#[derive(Default)]
pub(super) struct Parser {
    /// By the address of their schemas, which outlive the parser.
    layouts: Vec<(usize, Layout)>,
    nested: Nested,
    /// Where each value of `before` and of `after` lies in the record.
    spans: [Vec<Range<usize>>; 2],
}

enum Layout {
    /// With what each of its fields is.
    Change(Vec<Member>),
    Row,
    Other,
}

enum Member {
    Before,
    After,
    /// With the place of each of its fields in [`SOURCE`].
    Source(Vec<Option<usize>>),
    Op,
    Clock,
    Other,
}

impl Layout {
    fn of(schema: &Schema, stream: &JsonStream) -> Layout {
        let Some(fields) = schema.fields(&schema.root) else { return Layout::Other };
        let has = |name: &str| fields.iter().any(|field| field.name == name);
        let may_be_notice = ["event_count", "ddl", "tableChanges", "ts_ms"].into_iter().any(has);
        match stream.format {
            Format::Jsonl => Layout::Row,
            Format::Debezium if stream.flattened && !may_be_notice => Layout::Row,
            Format::Debezium if !stream.flattened => Layout::of_change(schema, fields),
            _ => Layout::Other,
        }
    }

    fn of_change(schema: &Schema, fields: &[Field]) -> Layout {
        let member = |field: &Field| match (&field.name[..], schema.fields(&field.kind)) {
            ("before", Some(_)) => Member::Before,
            ("after", Some(_)) => Member::After,
            ("source", Some(fields)) => {
                Member::Source(fields.iter().map(|field| SOURCE.iter().position(|&name| name == field.name)).collect())
            }
            ("op", _) => Member::Op,
            ("ts_ms", _) => Member::Clock,
            _ => Member::Other,
        };
        let members: Vec<Member> = fields.iter().map(member).collect();
        match members[..] {
            [Member::Before, Member::After, ..] if members.iter().any(|member| matches!(member, Member::Op)) => {
                Layout::Change(members)
            }
            _ => Layout::Other,
        }
    }
}

impl Parser {
    /// False, with nothing read, if the record has to go by way of JSON.
    pub fn read(
        &mut self,
        schema: &Schema,
        record: &[u8],
        stream: &JsonStream,
        changes: &mut Changes,
    ) -> Result<bool, Fault> {
        let address = std::ptr::from_ref(schema).addr();
        let place = self.layouts.iter().position(|(known, _)| *known == address).unwrap_or_else(|| {
            self.layouts.push((address, Layout::of(schema, stream)));
            self.layouts.len() - 1
        });
        let Parser { layouts, nested, spans } = self;
        let mut decoder = schema.decoder(record);
        let fields = schema.fields(&schema.root).unwrap_or_default();
        nested.clear();
        match &layouts[place].1 {
            _ if !decoder.is_present(&schema.root).map_err(misfit)? => Ok(false),
            Layout::Other => Ok(false),
            Layout::Row => read_row(schema, fields, decoder, nested, stream, changes).map(|()| true),
            Layout::Change(members) => {
                let mut change = ChangeReader { schema, record, decoder, nested, spans, rows: Default::default() };
                let mut source = Source::default();
                let Some((op, clock)) = change.read_members(fields, members, &mut source).map_err(misfit)? else {
                    return Ok(false);
                };
                if source.select(changes) {
                    change.emit(fields, source, op, clock, changes)?;
                }
                Ok(true)
            }
        }
    }
}

fn read_row<'a>(
    schema: &'a Schema,
    fields: &'a [Field],
    mut decoder: Decoder<'a>,
    nested: &'a mut Nested,
    stream: &JsonStream,
    changes: &mut Changes,
) -> Result<(), Fault> {
    let mut rows = [Vec::with_capacity(fields.len())];
    for field in fields.iter().zip(0..) {
        nested.read_cell(&mut decoder, field, &schema.declared, (ROW, &mut rows[ROW])).map_err(misfit)?;
    }
    decoder.finish().and_then(|()| nested.fill(&mut rows)).map_err(misfit)?;
    let [row] = rows;
    if stream.format == Format::Jsonl {
        return jsonl::read_cells(row, &stream.roles, changes);
    }
    debezium::parse_flattened(row, stream, changes)?.map_or(Ok(()), |parsed| parsed.emit(|| &schema.defaults, changes))
}

struct ChangeReader<'a> {
    schema: &'a Schema,
    record: &'a [u8],
    decoder: Decoder<'a>,
    nested: &'a mut Nested,
    spans: &'a mut [Vec<Range<usize>>; 2],
    rows: [Vec<Cell<'a>>; 2],
}

impl<'a> ChangeReader<'a> {
    fn offset(&self) -> usize {
        self.record.len() - self.decoder.cursor.0.len()
    }

    /// Reads all but `before`, of which it notes where the values lie. Gives the op and the connector's
    /// clock; None if the record is no change to a row.
    fn read_members(
        &mut self,
        fields: &'a [Field],
        members: &[Member],
        source: &mut Source<'a>,
    ) -> ziplake_avro::Result<Option<(&'a str, Option<Scalar<'a>>)>> {
        let (mut op, mut clock) = (None, None);
        self.spans.iter_mut().for_each(Vec::clear);
        for (field, member) in fields.iter().zip(members) {
            let inner = self.schema.fields(&field.kind).unwrap_or_default();
            match member {
                Member::Other => self.decoder.skip(&field.kind, 1)?,
                Member::Op => op = self.scalar(&field.kind)?,
                Member::Clock => clock = self.scalar(&field.kind)?,
                _ if !self.decoder.is_present(&field.kind)? => {}
                Member::Before => self.pass_before(inner)?,
                Member::After => self.read_after(inner)?,
                Member::Source(places) => {
                    for (field, place) in inner.iter().zip(places) {
                        match *place {
                            Some(place) => source.0[place] = self.scalar(&field.kind)?,
                            None => self.decoder.skip(&field.kind, 2)?,
                        }
                    }
                }
            }
        }
        self.decoder.finish()?;
        Ok(op.map(Scalar::text).filter(|&op| op != "m").map(|op| (op, clock)))
    }

    #[inline(always)]
    fn scalar(&mut self, kind: &'a Type) -> ziplake_avro::Result<Option<Scalar<'a>>> {
        match kind.encoding {
            _ if !self.decoder.is_present(kind)? => Ok(None),
            Encoding::Text => Ok(Some(Scalar::Text(self.decoder.text()?))),
            Encoding::Integer => Ok(Some(Scalar::Integer(self.decoder.cursor.number()?))),
            _ => match self.decoder.scalar(kind)? {
                Some(value) => Ok(Scalar::of(&value)),
                None => self.decoder.write_present(kind, 2, &mut String::new()).map(|()| None),
            },
        }
    }

    fn pass_before(&mut self, fields: &'a [Field]) -> ziplake_avro::Result<()> {
        let mut start = self.offset();
        self.decoder.skip_each(fields.iter().map(|field| &field.kind), 2, |left| {
            let end = self.record.len() - left;
            self.spans[OLD].push(start..end);
            start = end;
        })
    }

    fn read_after(&mut self, fields: &'a [Field]) -> ziplake_avro::Result<()> {
        let declared = self.schema.declared.member("after", 1);
        self.rows[ROW].reserve(fields.len());
        for field in fields.iter().zip(0..) {
            let start = self.offset();
            self.nested.read_cell(&mut self.decoder, field, declared, (ROW, &mut self.rows[ROW]))?;
            self.spans[ROW].push(start..self.offset());
        }
        Ok(())
    }

    /// Reads the values of `before` that `after` does not repeat. The others would tell nothing.
    fn read_before(&mut self, [before, after]: [&'a [Field]; 2], is_upsert: bool) -> ziplake_avro::Result<()> {
        let declared: &Declared = self.schema.declared.member("before", 0);
        let repeats = if is_upsert && std::ptr::eq(before, after) { &self.spans[ROW][..] } else { &[] };
        for (place, (field, span)) in before.iter().zip(&self.spans[OLD]).enumerate() {
            let bytes = &self.record[span.clone()];
            if repeats.get(place).is_none_or(|new| self.record[new.clone()] != *bytes) {
                let row = (OLD, &mut self.rows[OLD]);
                self.nested.read_cell(&mut self.schema.decoder(bytes), (field, place), declared, row)?;
            }
        }
        Ok(())
    }

    fn emit(
        mut self,
        fields: &'a [Field],
        source: Source<'a>,
        op: &str,
        clock: Option<Scalar>,
        changes: &mut Changes,
    ) -> Result<(), Fault> {
        let change = source.change(op, clock)?;
        let of_rows = [0, 1].map(|place| self.schema.fields(&fields[place].kind).unwrap_or_default());
        self.read_before(of_rows, change.op == Op::Upsert).map_err(misfit)?;
        let ChangeReader { schema, nested, mut rows, .. } = self;
        nested.fill(&mut rows).map_err(misfit)?;
        let [after, before] = rows;
        let (row, old) = if change.op == Op::Upsert { (after, before) } else { (before, Vec::new()) };
        if change.op == Op::Delete && row.is_empty() {
            return Err(NO_BEFORE.into());
        }
        Parsed { change, source, row, old }.emit(|| &schema.defaults, changes)
    }
}
