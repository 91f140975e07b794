//! Records are written by the `apache-avro` crate, which shares no code with the reader.

use std::sync::Arc;

use apache_avro::types::Value as Avro;
use apache_avro::{Codec, DeflateSettings, Schema, Writer};
use serde_json::{Value as Json, json};
use ziplake_formats::*;

use crate::harness::*;

/// Bytes are given as arrays of numbers. Logical types are hidden from the writer, so values are given as they are stored.
fn encode(schema: &Json, value: &Json) -> Vec<u8> {
    let plain = Schema::parse_str(&schema.to_string().replace("logicalType", "unknown")).unwrap();
    apache_avro::to_avro_datum(&plain, Avro::from(value.clone()).resolve(&plain).unwrap()).unwrap()
}

fn record(name: &str, fields: &[(&str, Json)]) -> Json {
    let fields: Vec<Json> = fields.iter().map(|(name, kind)| json!({"name": name, "type": kind})).collect();
    json!({"type": "record", "name": name, "fields": fields})
}

fn message(schema: &Json, value: &Json) -> Message {
    with_schema(WriterSchema::avro(&schema.to_string(), &[]), encode(schema, value))
}

pub fn with_schema(schema: WriterSchema, record: Vec<u8>) -> Message {
    Message { value: Some(record.into()), value_schema: Some(Arc::new(schema)), ..Message::default() }
}

pub fn topic(messages: impl IntoIterator<Item = Message>) -> [Input; 1] {
    let place = |(message, offset)| Message { offset, time: Some(AT), ..message };
    let all: Vec<Message> = messages.into_iter().zip(0..).map(place).collect();
    let chosen = (0..all.len()).collect();
    [Input::messages(Messages { topic: "users".to_owned(), all: all.into(), chosen, ..Messages::default() })]
}

pub fn read(messages: impl IntoIterator<Item = Message>) -> Loaded {
    load_all(&topic(messages), &Options::default()).unwrap()
}

fn container(schema: &Json, codec: Codec, values: impl IntoIterator<Item = Json>) -> Vec<u8> {
    let schema = Schema::parse(schema).unwrap();
    let mut writer = Writer::with_codec(&schema, Vec::new(), codec);
    for value in values {
        writer.append(Avro::from(value).resolve(&schema).unwrap()).unwrap();
    }
    writer.into_inner().unwrap()
}

fn users() -> Json {
    record("User", &[("id", json!("long")), ("name", json!(["null", "string"]))])
}

fn envelope(row: &Json) -> Json {
    let source = [("db", "string"), ("table", "string"), ("ts_ms", "long"), ("lsn", "long")];
    let source = record("Source", &source.map(|(name, kind)| (name, json!(kind))));
    let images = [("before", json!(["null", row])), ("after", json!(["null", row["name"]]))];
    record("Envelope", &[&images[..], &[("source", source), ("op", json!("string"))]].concat())
}

fn change(op: &str, before: Json, after: Json) -> Json {
    let source = json!({"db": "shop", "table": "users", "ts_ms": AT / 1000, "lsn": 7});
    json!({"before": before, "after": after, "source": source, "op": op})
}

#[test]
fn each_of_avros_types_becomes_a_column() {
    let logical = |kind: &str, name: &str| json!({"type": kind, "logicalType": name});
    let money = json!({"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2});
    for (kind, value, column, shown) in [
        (json!("boolean"), json!(true), "boolean", "true"),
        (json!("int"), json!(i32::MIN), "int", "-2147483648"),
        (json!("long"), json!(i64::MAX), "bigint", "9223372036854775807"),
        (json!("float"), json!(0.1), "float", "0.1"),
        (json!("double"), json!(0.1), "double", "0.1"),
        (json!("string"), json!("2025-01-01"), "string", "2025-01-01"),
        (json!("bytes"), json!([0, 255]), "binary", "00ff"),
        (json!(["string", "null"]), Json::Null, "string", "~"),
        (json!({"type": "enum", "name": "Tier", "symbols": ["free", "gold"]}), json!("gold"), "string", "gold"),
        (money, json!([0xcf, 0xc7]), "decimal(9,2)", "-123.45"),
        (logical("int", "date"), json!(20089), "date", "2025-01-01"),
        (logical("int", "time-millis"), json!(3_600_001), "time", "01:00:00.001"),
        (logical("long", "timestamp-millis"), json!(-1), "timestamptz", "1969-12-31T23:59:59.999Z"),
        (logical("long", "local-timestamp-micros"), json!(AT), "timestamp", "2025-01-01T00:00:00"),
        (json!({"type": "array", "items": "int"}), json!([1, 2]), "list<int>", "[1, 2]"),
        (json!({"type": "map", "values": "long"}), json!({"a": 1}), "map<string, bigint>", "{a: 1}"),
        (
            record("Place", &[("city", json!("string"))]),
            json!({"city": "Oslo"}),
            "struct<city: string>",
            "{city: Oslo}",
        ),
        (json!(["null", "long", "string"]), json!("x"), "struct<long: bigint, string: string>", "{long: ~, string: x}"),
    ] {
        let schema = record("Row", &[("id", json!("int")), ("value", kind)]);
        let loaded = read([message(&schema, &json!({"id": 1, "value": value}))]);
        assert_eq!(
            (loaded.columns, loaded.rows),
            (format!("id int, value {column}"), vec![format!("upsert 1|{shown}")])
        );
    }
}

#[test]
fn debeziums_logical_types_are_what_they_are_in_json() {
    let scale = json!({"scale": "2", "connect.decimal.precision": "9"});
    // The logical name, the types in Avro and in Kafka Connect, and the values in Avro and in JSON.
    let columns = [
        ("org.apache.kafka.connect.data.Decimal", "bytes", "bytes", json!([0xcf, 0xc7]), json!("z8c=")),
        ("io.debezium.time.Date", "int", "int32", json!(20089), json!(20089)),
        ("io.debezium.time.MicroTime", "long", "int64", json!(3_600_000_001i64), json!(3_600_000_001i64)),
        ("io.debezium.time.Timestamp", "long", "int64", json!(AT / 1000), json!(AT / 1000)),
        ("io.debezium.time.NanoTimestamp", "long", "int64", json!(AT * 1000), json!(AT * 1000)),
        (
            "io.debezium.time.ZonedTimestamp",
            "string",
            "string",
            json!("2025-01-01T01:00:00+01:00"),
            json!("2025-01-01T01:00:00+01:00"),
        ),
        ("io.debezium.data.Json", "string", "string", json!("{}"), json!("{}")),
    ];
    for (name, avro_type, connect_type, avro_value, json_value) in columns {
        let kind = json!({"type": avro_type, "connect.name": name, "connect.parameters": scale});
        let schema = envelope(&record("Value", &[("id", json!("int")), ("value", json!(["null", kind]))]));
        let avro = read([message(&schema, &change("c", Json::Null, json!({"id": 1, "value": avro_value})))]);

        let value = json!({"field": "value", "type": connect_type, "name": name, "parameters": scale});
        let after = json!({"field": "after", "type": "struct", "fields": [{"field": "id", "type": "int32"}, value]});
        let payload = change("c", Json::Null, json!({"id": 1, "value": json_value}));
        let text = json!({"schema": {"type": "struct", "fields": [after]}, "payload": payload}).to_string();
        let json = load(text, &Options::default());
        assert_eq!((avro.columns, avro.rows, avro.times), (json.columns, json.rows, json.times), "{name}");
    }
}

#[test]
fn changes_give_the_events_that_they_give_in_json() {
    let user = |id: i64, name: &str| json!({"id": id, "name": name});
    let changes = [
        change("r", Json::Null, user(1, "Ada")),
        change("u", user(1, "Ada"), user(1, "Eve")),
        change("u", user(1, "Eve"), user(2, "Eve")),
        change("u", user(2, "Eve"), user(2, "__debezium_unavailable_value")),
        change("d", user(2, "Eve"), Json::Null),
        change("t", Json::Null, Json::Null),
    ];
    let schema = envelope(&users());
    let json = load(changes.iter().map(|change| format!("{change}\n")).collect::<String>(), &Options::default());
    assert_eq!(json.rows.len(), 7, "{json:?}");
    let from_file = load(container(&schema, Codec::Null, changes.clone()), &Options::default());
    for avro in [read(changes.iter().map(|change| message(&schema, change))), from_file] {
        assert_eq!((&avro.rows, &avro.unchanged), (&json.rows, &json.unchanged));
        assert_eq!((&avro.times, &avro.positions, &avro.kinds), (&json.times, &json.positions, &json.kinds));
    }
}

#[test]
fn odd_changes_are_stored_or_rejected_as_they_are_in_json() {
    let user = |id: Option<i64>, name: &str| json!({"id": id, "name": name, "visits": name.len()});
    let in_table = |table: &str, mut change: Json| {
        change["source"]["table"] = table.into();
        change
    };
    let changes = [
        change("c", Json::Null, user(Some(1), "Ada")),
        change("u", user(Some(1), "Ada"), user(Some(2), "moved")),
        in_table("orders", change("c", Json::Null, user(Some(7), "unwanted"))),
        in_table("heartbeat", change("c", Json::Null, user(Some(8), "beat"))),
        change("c", Json::Null, user(None, "keyless")),
        change("u", user(Some(2), "moved"), user(Some(2), "__debezium_unavailable_value")),
        change("d", user(Some(2), "old"), user(Some(2), "stray")),
        change("x", Json::Null, user(Some(3), "odd")),
        change("c", Json::Null, json!({"id": 4, "name": "large", "visits": 1i64 << 40})),
        change("u", user(Some(5), "Bo"), user(Some(5), "Eve")),
    ];
    let fields = [("id", json!(["null", "long"])), ("name", json!("string")), ("visits", json!("long"))];
    let schema = envelope(&record("User", &fields));
    let options = Options { source_table: Some("users".to_owned()), ..quarantine() };
    for (columns, events) in [("id bigint, name string, visits bigint", 7), ("id bigint, name string, visits uuid", 1)]
    {
        let avro = topic(changes.iter().map(|change| message(&schema, change)));
        let json = topic(
            changes.iter().map(|change| Message { value: Some(change.to_string().into()), ..Message::default() }),
        );
        let [avro, json] = [avro, json].map(|input| decode_all(&input, &options, &table(columns)).unwrap());
        assert_eq!(
            (&avro.rows, &avro.unchanged, avro.rejected_lines()),
            (&json.rows, &json.unchanged, json.rejected_lines())
        );
        assert_eq!(avro.rows.len(), events, "{avro:?}");
    }
}

#[test]
fn each_record_is_read_by_its_own_schema() {
    let narrow = record("User", &[("id", json!("int")), ("name", json!("string"))]);
    let wider = record("User", &[("tier", json!("string")), ("name", json!("string")), ("id", json!("long"))]);
    let loaded = read([
        message(&narrow, &json!({"id": 1, "name": "Ada"})),
        message(&wider, &json!({"tier": "gold", "name": "Eve", "id": 1i64 << 40})),
        message(&narrow, &json!({"id": 3, "name": "Bo"})),
    ]);
    assert_eq!(loaded.columns, "id bigint, name string, tier string");
    assert_eq!(loaded.rows, ["upsert 1|Ada|~", "upsert 1099511627776|Eve|gold", "upsert 3|Bo|~"]);
}

#[test]
fn a_schema_uses_the_types_of_its_references() {
    let place = record("geo.Place", &[("city", json!("string"))]);
    let user = |place| record("User", &[("id", json!("int")), ("home", place)]);
    let bytes = encode(&user(place.clone()), &json!({"id": 1, "home": {"city": "Oslo"}}));
    let (text, reference) =
        (user(json!("geo.Place")).to_string(), Reference { name: "p".into(), text: place.to_string() });
    assert_eq!(
        read([with_schema(WriterSchema::avro(&text, &[reference]), bytes.clone())]).rows,
        ["upsert 1|{city: Oslo}"]
    );

    let refusal = load_all(&topic([with_schema(WriterSchema::avro(&text, &[]), bytes)]), &Options::default());
    assert_mentions(refusal.unwrap_err(), &["geo.Place", "does not define"]);
}

#[test]
fn a_tombstone_deletes_the_key_that_it_has_in_avro() {
    for (schema, key) in [(record("Key", &[("id", json!("long"))]), json!({"id": 4})), (json!("long"), json!(4))] {
        let Message { value: key, value_schema: key_schema, .. } = message(&schema, &key);
        let tombstone = topic([Message { key, key_schema, ..Message::default() }]);
        assert_eq!(decode_all(&tombstone, &Options::default(), &table("id bigint")).unwrap().rows, ["delete 4"]);
    }
}

#[test]
fn a_bad_record_spoils_no_other() {
    let good = |id: i64| message(&users(), &json!({"id": id, "name": "Ada"}));
    let whole = good(2).value.unwrap();
    for (bytes, cause) in [
        (whole[..whole.len() - 1].to_vec(), "does not fit its Avro schema"),
        ([&whole[..], &[0]].concat(), "bytes are left"),
        (vec![4, 6], "no such branch"),
        (vec![4, 2, 2, 0xff], "not UTF-8"),
    ] {
        let bad = Message { value: Some(bytes.into()), ..good(2) };
        let loaded = load_all(&topic([good(1), bad, good(3)]), &quarantine()).unwrap();
        assert_eq!(loaded.rows, ["upsert 1|Ada", "upsert 3|Ada"]);
        assert_mentions(&loaded.rejects[0].reason, &[cause]);
    }
}

#[test]
fn a_record_that_does_not_fit_the_table_is_kept_in_a_form_that_needs_no_registry() {
    let bad = topic([message(&users(), &json!({"id": 1, "name": "Ada"}))]);
    let loaded = decode_all(&bad, &quarantine(), &table("id bigint, name date")).unwrap();
    assert_mentions(&loaded.rejects[0].record, &[r#"{"payload":{"id":1,"name":"Ada"},"_ziplake_schema":{"#]);
}

#[test]
fn few_bytes_cannot_ask_for_endless_work() {
    let nulls = record("Row", &[("id", json!("int")), ("all", json!({"type": "array", "items": "null"}))]);
    let endless = [encode(&json!("int"), &json!(1)), encode(&json!("long"), &json!(2_000_000_000)), vec![0]].concat();
    let linked = record("Node", &[("id", json!("int")), ("next", json!(["null", "Node"]))]);
    for (schema, bytes, cause) in
        [(nulls, endless, "16 values a byte"), (linked, [2, 2].repeat(100_000), "nested too deeply")]
    {
        let message = with_schema(WriterSchema::avro(&schema.to_string(), &[]), bytes);
        assert_mentions(load_all(&topic([message]), &Options::default()).unwrap_err(), &[cause]);
    }
}

#[test]
fn a_short_schema_cannot_spell_out_an_endless_one() {
    let entries = |entry: Json| json!({"type": "array", "items": entry});
    let (mut pairs, mut defaults) = (json!("int"), record("R0", &[("text", json!("string"))]));
    defaults["fields"][0]["default"] = "x".repeat(100_000).into();
    // Each level uses the one below it twice.
    for level in 1..=28 {
        let again = if level == 1 { json!("int") } else { entries(json!(format!("E{}", level - 1))) };
        let mut entry = record(&format!("E{level}"), &[("key", pairs), ("value", again)]);
        entry["connect.internal.type"] = "MapEntry".into();
        pairs = entries(entry);
    }
    for level in 1..=11 {
        defaults = record(&format!("R{level}"), &[("a", defaults), ("b", json!(format!("R{}", level - 1)))]);
    }
    for schema in [pairs, defaults] {
        assert_mentions(WriterSchema::avro(&schema.to_string(), &[]).failure().unwrap(), &["limit of 8 MiB"]);
    }
}

#[test]
fn branches_of_one_name_and_items_without_bytes_are_read() {
    let created = |name, kind| record(name, &[("by", json!(kind))]);
    let events = json!([created("v1.Created", "int"), created("v2.Created", "string")]);
    let schema =
        record("Row", &[("id", json!("int")), ("event", events), ("all", json!({"type": "array", "items": "null"}))]);
    // The id 1, the second branch with "x", and three nulls.
    let loaded = read([with_schema(WriterSchema::avro(&schema.to_string(), &[]), vec![2, 2, 2, b'x', 6, 0])]);
    assert_eq!(loaded.rows, ["upsert 1|{v1_Created: ~, v2_Created: {by: x}}|[~, ~, ~]"]);
}

#[test]
fn a_file_must_be_in_the_binary_format_that_is_named() {
    let named = |format| Options { binary_format: Some(format), ..at() };
    let file = container(&users(), Codec::Null, [json!({"id": 1, "name": "Ada"})]);
    assert_eq!(load(&file, &named(BinaryFormat::Avro)).rows, ["upsert 1|Ada"]);
    assert_refused(&file, &named(BinaryFormat::Protobuf), &["only from Kafka", "`format`"]);
    let parquet = crate::parquet::file(vec![("id", crate::parquet::longs([1]))]);
    for other in [&br#"{"id":1}"#[..], &b"id\n1\n"[..], &parquet[..]] {
        assert_refused(other, &named(BinaryFormat::Avro), &["not an Avro file", "`format`"]);
    }
}

#[test]
fn a_file_is_read_whole_or_refused() {
    let rows = || (0..20_000).map(|id| json!({"id": id, "name": format!("user {id}")}));
    for codec in [Codec::Null, Codec::Deflate(DeflateSettings::default())] {
        let file = container(&users(), codec, rows());
        let loaded = load(&file, &at());
        assert_eq!((loaded.rows.len(), &loaded.rows[19_999][..]), (20_000, "upsert 19999|user 19999"));
        for length in [10, file.len() / 2, file.len() - 1] {
            assert_refused(&file[..length], &quarantine(), &["Avro file"]);
        }
    }
}
