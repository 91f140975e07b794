//! A stored bad record: its context, a line break, and its text. Its column `secret` is masked.

use arrow::array::AsArray;
use arrow::datatypes::{DataType, Field};
use chrono_tz::Tz;
use ziplake_formats::{KeyColumn, Masks, Options, StoredReject, replays};

use super::changes::load;

pub fn check(data: &[u8]) {
    let text = String::from_utf8_lossy(data);
    let Some((context, record)) = text.split_once('\n') else { return };
    let reject = StoredReject { record: Some(record), reason: "column id: it is bad", context: Some(context) };
    let masks = Masks { hashed: vec!["secret".into()], ..Masks::default() };

    let (readable, obstacles) = replays("rejects", &[reject], &Options::default(), &masks);
    assert_eq!(readable.len() + obstacles.len(), 1);
    for replay in readable {
        load(&replay.input, &replay.options, None);
    }
    if let Some(key) = reject.keys(&[column("id", DataType::Int64), column("secret", DataType::Utf8)], Tz::UTC) {
        assert_eq!(key[0].len(), key[1].len());
    }

    let (record, reason, context) = reject.redacted(&masks);
    let record = record.filter(|record| !record.starts_with("<withheld"));
    let redacted = StoredReject { record: record.as_deref(), reason: &reason, context: context.as_deref() };
    assert_eq!(redacted.message_key(), None);
    for values in redacted.keys(&[column("secret", DataType::Utf8)], Tz::UTC).unwrap_or_default() {
        assert!(values.as_string::<i32>().iter().all(|value| value == Some("<redacted>")), "{record:?}");
    }
}

fn column(name: &str, data_type: DataType) -> KeyColumn {
    KeyColumn { field: Field::new(name, data_type, true).into(), names: vec![name.into()] }
}
