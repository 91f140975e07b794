//! The change formats. The first three bytes choose the format, the existing table, and the way of reading.

use std::ops::ControlFlow;

use arrow::array::{Array, RecordBatch};
use arrow::datatypes::Field;
use ziplake_formats::{
    Error, Format, Input, Message, Messages, Options, Target, decode, first_line, parse_columns, survey,
};
use ziplake_history::event::{Events, LAST_RESERVED_ID, Op, with_id};

pub(super) const TABLES: [&str; 3] = [
    "id bigint, name string, n int, price decimal(9,2), day date, at timestamptz",
    "id string, name binary, n float, price double, day timestamp, at time, ok boolean, u uuid",
    "id int, name struct<a: int, b: list<string>>, n list<decimal(5,1)>, price map<string, int>, day map<int, date>",
];

pub fn check(data: &[u8]) {
    let Some((&choices, content)) = data.split_first_chunk::<3>() else { return };
    let [format, table, way] = choices.map(|choice| usize::from(choice % 16));
    let mut options = Options { format: Format::ALL[..8].get(format).copied(), at: Some(0), ..Options::default() };
    let mut input = Input::shared("in", content.to_vec().into());
    match way {
        1 => options.dump = true,
        2 => options.rows_only = true,
        3 => options.source_table = Some("shop.users".into()),
        4 => (options.time_column, options.timezone) = (Some("at".into()), chrono_tz::America::Sao_Paulo),
        5 => options.columns = Some(vec!["id".into(), "name".into(), "n".into()]),
        6 => (options.decimal_comma, options.encoding) = (true, Some("gbk".into())),
        7 => input = Input::messages(topic(content)),
        8 => return super::exact::json(content),
        9 => return super::exact::csv(content),
        10 => options.deleted_column = Some("gone".into()),
        _ => {}
    }
    if let Some(line) = first_line(&input, &options) {
        assert!(!line.trim_ascii().is_empty() && !line.contains(['\n', '\r']));
    }
    let Some(columns) = TABLES.get(table) else { return check_quarantine(&input, &options) };
    let existing = target(parse_columns(columns).unwrap());
    _ = events(&input, &options, &existing);
    load(&input, &options, Some(&existing));
    load(&input, &Options { quarantine: true, ..options }, Some(&existing));
}

/// Loads an input into a new table, without quarantine and with it.
pub(super) fn check_quarantine(input: &Input, options: &Options) {
    let strict = load(input, options, None);
    let lenient = load(input, &Options { quarantine: true, ..options.clone() }, None);
    if strict.is_some() {
        assert_eq!(strict, lenient, "quarantine changes an input without bad records");
    }
}

/// A message a line, with its key before a tab.
pub(super) fn topic(content: &[u8]) -> Messages {
    let messages = content.split(|&byte| byte == b'\n').zip(0..).map(|(line, offset)| {
        let mut parts = line.splitn(2, |&byte| byte == b'\t').map(|part| part.to_vec().into());
        Message { offset, time: Some(offset), key: parts.next(), value: parts.next(), ..Message::default() }
    });
    let all = Vec::from_iter(messages);
    let chosen = (0..all.len()).collect();
    Messages { topic: "shop.users".into(), all: all.into(), chosen, ..Messages::default() }
}

/// The first column is the key.
pub(super) fn target(fields: Vec<Field>) -> Target {
    let fields = fields.into_iter().zip(LAST_RESERVED_ID + 1..).map(|(field, id)| with_id(field, id)).collect();
    Target { fields, key: vec![0], ..Target::default() }
}

/// As ingest does it. The columns that a survey proposes must hold every value.
pub(super) fn load(input: &Input, options: &Options, existing: Option<&Target>) -> Option<Vec<RecordBatch>> {
    let tables = survey(std::slice::from_ref(input), options, &|_| existing.cloned()).ok()?;
    let [table] = <[_; 1]>::try_from(tables).ok().filter(|[table]| !table.fields.is_empty())?;
    // Tombstones do not shape a new table, so their keys may not fit it.
    let is_surveyed = existing.is_some() || !input.name().starts_with("topic");
    match events(input, options, &target(table.fields.clone())) {
        Err(Error::Outgrown(cause)) if is_surveyed => panic!("{cause}, though the survey gave {:?}", table.fields),
        loaded => loaded.ok(),
    }
}

pub(super) fn events(input: &Input, options: &Options, target: &Target) -> Result<Vec<RecordBatch>, Error> {
    let mut batches = Vec::new();
    decode(std::slice::from_ref(input), options, target, &mut |decoded| {
        let events = Events::of(&decoded.events).unwrap();
        assert_eq!(events.times.null_count(), 0);
        events.positions.validate_decimal_precision(38).unwrap();
        for row in 0..decoded.events.num_rows() {
            let needs_key = events.op(row).unwrap() != Op::Truncate && !options.rows_only;
            assert!(!needs_key || decoded.events.column(0).is_valid(row), "an event has no key");
        }
        assert!(options.quarantine || decoded.rejects.is_empty());
        batches.push(decoded.events);
        ControlFlow::Continue(())
    })?;
    Ok(batches)
}
