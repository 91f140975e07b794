//! Splits a stream by its source tables in one pass, for a caller that gives each a table of its own.

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::sync::Arc;

use itertools::Itertools;

use crate::error::Error;
use crate::format::Reader;
use crate::input::Input;
use crate::limits::MAX_TABLES;
use crate::options::Options;
use crate::parts::{Part, Parts};
use crate::share::{RecordGroup, Share, SplitStream, push_record};
use crate::spill::Spill;
use crate::text::Block;

pub struct TableShare {
    /// As `Options::listed_table` takes it.
    pub name: String,
    /// Whether its messages name their key's columns.
    pub names_key: bool,
    /// Whether it has bad records that may be any table's.
    pub has_strays: bool,
    /// Whether any of its records also has another table's changes.
    pub has_shared_records: bool,
    /// One for each input, under its name and with its line numbers.
    pub inputs: Vec<Input>,
}

/// What one block holds of each table.
#[derive(Default)]
struct Sorted {
    /// In order of first appearance.
    tables: Vec<(String, Records)>,
    places: HashMap<String, usize>,
    strays: Records,
    heartbeat: Option<i64>,
    has_plain_rows: bool,
}

#[derive(Default)]
struct Records {
    bytes: Vec<u8>,
    first_line: Option<u64>,
    count: usize,
    names_key: bool,
    are_shared: bool,
}

/// The tables that the options take, in order of first appearance. None if a row names no table.
///
/// Bad records are not refused, since one table's must not hide the others: decoding that table finds them. Shares
/// beyond `memory` bytes go to a temporary file. Only `with_digests` can they tell their [`Input::digest`].
pub fn split_by_table(
    inputs: &[Input],
    options: &Options,
    memory: usize,
    with_digests: bool,
) -> Result<Option<Vec<TableShare>>, Error> {
    let options = &Options { quarantine: true, ..options.clone() };
    let mut splitter = Splitter { spill: Spill::new(memory), tables: Vec::new(), places: HashMap::new() };
    let mut split = Vec::new();
    for input in inputs {
        let Some((mut stream, groups)) = splitter.split(input, options)? else { return Ok(None) };
        stream.digest = with_digests.then(|| input.digest()).transpose()?;
        split.push((input.name(), Arc::new(stream), groups));
    }
    for (place, table) in splitter.tables.iter_mut().enumerate() {
        for (name, stream, groups) in &mut split {
            let groups = groups.remove(&place).unwrap_or_default();
            table.has_strays |= !stream.strays.is_empty();
            table.inputs.push(Input::share(name, Share { stream: stream.clone(), groups }));
        }
    }
    Ok(Some(splitter.tables))
}

struct Splitter {
    spill: Spill,
    tables: Vec<TableShare>,
    places: HashMap<String, usize>,
}

/// By the place of their table.
type Groups = HashMap<usize, Vec<RecordGroup>>;

impl Splitter {
    fn split(&mut self, input: &Input, options: &Options) -> Result<Option<(SplitStream, Groups)>, Error> {
        let (mut stream, mut groups, mut has_plain_rows) = (SplitStream::default(), Groups::new(), false);
        let work = |part: &Part| match part {
            Part::Text(reader, block) => sort(reader, block, options),
            Part::Columns(..) | Part::Messages(..) => Sorted { has_plain_rows: true, ..Sorted::default() },
        };
        Parts::new(std::slice::from_ref(input), options, &|| None).process(work, |part, sorted: Sorted, _| {
            if let Part::Text(reader, block) = part {
                (stream.sample, stream.transcoded) = (reader.sample().cloned(), block.transcoded);
                stream.writer_schema = reader.writer_schema.clone();
            }
            stream.heartbeat = stream.heartbeat.max(sorted.heartbeat);
            stream.strays.extend(self.keep(sorted.strays)?);
            for (name, records) in sorted.tables {
                let place = self.place_of(name, input)?;
                self.tables[place].names_key |= records.names_key;
                self.tables[place].has_shared_records |= records.are_shared;
                groups.entry(place).or_default().extend(self.keep(records)?);
            }
            has_plain_rows = sorted.has_plain_rows;
            Ok(if has_plain_rows { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        })?;
        Ok((!has_plain_rows).then_some((stream, groups)))
    }

    fn place_of(&mut self, name: String, input: &Input) -> Result<usize, Error> {
        let place = *self.places.entry(name).or_insert_with_key(|name| {
            self.tables.push(TableShare {
                name: name.clone(),
                names_key: false,
                has_strays: false,
                has_shared_records: false,
                inputs: Vec::new(),
            });
            self.tables.len() - 1
        });
        if self.tables.len() > MAX_TABLES {
            return Err(Error::too_many_tables(input.name()));
        }
        Ok(place)
    }

    fn keep(&mut self, Records { bytes, first_line, count, .. }: Records) -> Result<Option<RecordGroup>, Error> {
        let Some(line) = first_line else { return Ok(None) };
        Ok(Some(RecordGroup { line, count, bytes: bytes.len(), piece: self.spill.keep(bytes)? }))
    }
}

fn sort(reader: &Reader, block: &Block, options: &Options) -> Sorted {
    if reader.sample().is_none() {
        return Sorted { has_plain_rows: !block.records.is_empty(), ..Sorted::default() };
    }
    let mut sorted = Sorted::default();
    for (record, preview) in reader.previews(block, options) {
        let add_to = |records: &mut Records| {
            push_record(&mut records.bytes, record.line, block.bytes(record));
            records.first_line.get_or_insert(record.line);
            records.count += 1;
        };
        sorted.heartbeat = sorted.heartbeat.max(preview.heartbeat);
        sorted.has_plain_rows |= preview.tables.is_empty() && preview.last.is_some();
        if preview.is_bad {
            add_to(&mut sorted.strays);
        }
        let is_shared = preview.tables.len() > 1;
        for name in preview.tables {
            let names_key = preview.naming_key.iter().flatten().contains(&name);
            let place = *sorted.places.entry(name).or_insert_with_key(|name| {
                sorted.tables.push((name.clone(), Records::default()));
                sorted.tables.len() - 1
            });
            let records = &mut sorted.tables[place].1;
            records.names_key |= names_key;
            records.are_shared |= is_shared;
            if !preview.is_bad {
                add_to(records);
            }
        }
    }
    sorted
}
