use prost::encoding::{bytes, int64, string, uint64};
use ziplake_formats::*;

use crate::avro::{read, topic, with_schema};
use crate::harness::*;

/// The way to the first message type of a file.
const FIRST: [u8; 1] = [0];

fn number(tag: u32, value: i64) -> Vec<u8> {
    let mut out = Vec::new();
    int64::encode(tag, &value, &mut out);
    out
}

fn text(tag: u32, value: &str) -> Vec<u8> {
    let mut out = Vec::new();
    string::encode(tag, &value.to_owned(), &mut out);
    out
}

fn nested(tag: u32, fields: &[Vec<u8>]) -> Vec<u8> {
    let mut out = Vec::new();
    bytes::encode(tag, &fields.concat(), &mut out);
    out
}

fn message(proto: &str, references: &[Reference], way: &[u8], fields: &[Vec<u8>]) -> Message {
    let schema = WriterSchema::protobuf(&format!("syntax = \"proto3\"; {proto}"), references);
    with_schema(schema, [way, &fields.concat()].concat())
}

#[test]
fn each_of_protobufs_types_becomes_a_column() {
    let imports = r#"import "google/protobuf/timestamp.proto"; import "google/protobuf/wrappers.proto";
        import "google/type/date.proto"; import "confluent/meta.proto"; import "confluent/type/decimal.proto";"#;
    let money = r#"confluent.type.Decimal value = 2 [(confluent.field_meta) = {
        params: [{key: "precision", value: "9"}, {key: "scale", value: "2"}]}]"#;
    let mut largest = Vec::new();
    uint64::encode(2, &u64::MAX, &mut largest);
    let entry = |key, value| nested(2, &[text(1, key), number(2, value)]);
    for (field, value, column, shown) in [
        ("int32 value = 2", number(2, -5), "int", "-5"),
        ("int32 value = 2", vec![], "int", "0"),
        ("optional int32 value = 2", vec![], "int", "~"),
        ("uint64 value = 2", largest, "decimal(20,0)", "18446744073709551615"),
        ("string value = 2", text(2, "007"), "string", "007"),
        ("bytes value = 2", nested(2, &[vec![0, 255]]), "binary", "00ff"),
        ("enum Tier { FREE = 0; GOLD = 1; } Tier value = 2", number(2, 1), "string", "GOLD"),
        ("repeated string value = 2", [text(2, "a"), text(2, "b")].concat(), "list<string>", "[a, b]"),
        (
            "map<string, int64> value = 2",
            [entry("b", 2), entry("a", 1)].concat(),
            "map<string, bigint>",
            "{a: 1, b: 2}",
        ),
        ("google.protobuf.StringValue value = 2", nested(2, &[]), "string", ""),
        (
            "google.protobuf.Timestamp value = 2",
            nested(2, &[number(1, 1), number(2, 1000)]),
            "timestamptz",
            "1970-01-01T00:00:01.000001Z",
        ),
        ("google.type.Date value = 2", nested(2, &[number(1, 2025), number(2, 3), number(3, 4)]), "date", "2025-03-04"),
        (money, nested(2, &[nested(1, &[vec![0xcf, 0xc7]]), number(3, 2)]), "decimal(9,2)", "-123.45"),
    ] {
        let proto = format!("{imports} message Row {{ int64 id = 1; {field}; }}");
        let loaded = read([message(&proto, &[], &FIRST, &[number(1, 1), value])]);
        let expected = (format!("id bigint, value {column}"), vec![format!("upsert 1|{shown}")]);
        assert_eq!((loaded.columns, loaded.rows), expected);
    }
}

#[test]
fn a_record_names_its_type_among_those_of_the_file_and_its_imports() {
    let place = r#"syntax = "proto3"; package geo; message Place { string city = 1; }"#;
    let references = [Reference { name: "geo/place.proto".to_owned(), text: place.to_owned() }];
    let proto = r#"import "geo/place.proto"; message Other {}
        message Outer { message User { int64 id = 1; geo.Place home = 2; } }"#;
    let (fields, second_then_first) = ([number(1, 1), nested(2, &[text(1, "Oslo")])], [4, 2, 0]);
    assert_eq!(read([message(proto, &references, &second_then_first, &fields)]).rows, ["upsert 1|{city: Oslo}"]);

    for (references, way, cause) in
        [(&references[..], &[2, 8][..], "no message type"), (&[], &FIRST, "geo/place.proto")]
    {
        let refusal = load_all(&topic([message(proto, references, way, &fields)]), &Options::default());
        assert_mentions(refusal.unwrap_err(), &[cause]);
    }
}

#[test]
fn a_bad_record_spoils_no_other() {
    let user = |fields: &[Vec<u8>]| message("message User { int64 id = 1; string name = 2; }", &[], &FIRST, fields);
    let cut = text(2, "Ada")[..3].to_vec();
    let messages = topic([user(&[number(1, 1)]), user(&[number(1, 2), cut]), user(&[number(1, 3), number(9, 0)])]);
    let loaded = load_all(&messages, &quarantine()).unwrap();
    assert_eq!(loaded.rows, ["upsert 1|", "upsert 3|"]);
    assert_mentions(&loaded.rejects[0].reason, &["does not fit its Protobuf schema"]);
}

#[test]
fn a_schema_that_is_nested_without_end_is_refused() {
    let proto = "message A { ".repeat(100_000) + &"}".repeat(100_000);
    let refusal = load_all(&topic([message(&proto, &[], &FIRST, &[])]), &Options::default());
    assert_mentions(refusal.unwrap_err(), &["nested"]);
}
