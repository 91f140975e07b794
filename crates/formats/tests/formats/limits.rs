//! What is refused for its size, and what is still taken just below that.

use std::ops::ControlFlow;

use itertools::Itertools;
use ziplake_formats::*;

use crate::harness::*;

fn object(names: usize) -> String {
    format!("{{{}}}", (0..names).map(|name| format!("\"c{name}\":{name}")).join(","))
}

fn topic(values: impl IntoIterator<Item = String>) -> [Input; 1] {
    let messages = values.into_iter().map(|value| Message { value: Some(value.into()), ..Message::default() });
    let all = Vec::from_iter(messages);
    [Input::messages(Messages { chosen: (0..all.len()).collect(), all: all.into(), ..Messages::default() })]
}

/// A file without rows, of so many columns within so many structs.
fn parquet(structs: usize, columns: usize) -> Vec<u8> {
    let number = |n: usize| [n as u8 | 0x80, (n >> 7) as u8 | 0x80, (n >> 14) as u8];
    let group = |start: &[u8], children: usize| [start, b"\x01g\x15", &number(2 * children), b"\0"].concat();
    let mut footer = [&b"\x15\x02\x19\xfc"[..], &number(1 + structs + columns)].concat();
    for level in 0..=structs {
        footer.extend(group(
            if level == 0 { b"\x48" } else { b"\x35\x02\x18" },
            if level == structs { columns } else { 1 },
        ));
    }
    footer.extend((0..columns).flat_map(|name| format!("\x15\x02\x25\x02\x18\x06c{name:05}\0").into_bytes()));
    footer.extend(b"\x16\0\x19\x0c\0");
    [b"PAR1", &footer[..], &(footer.len() as u32).to_le_bytes(), b"PAR1"].concat()
}

#[test]
fn a_record_is_at_most_64_mib_however_it_comes() {
    let long = format!("{{\"id\":\"{}\"}}", "x".repeat(65 << 20));
    assert_refused(
        zstd::encode_all(format!("{{\"id\":1}}\n{long}").as_bytes(), 1).unwrap(),
        &at(),
        &["in:2", "64 MiB"],
    );
    assert_mentions(decode_all(&topic([long]), &at(), &table("id string")).unwrap_err(), &["offset 0", "64 MiB"]);
}

#[test]
fn columns_count_with_their_fields() {
    assert_eq!(load(object(2000).repeat(3), &at()).rows[2], format!("upsert {}", (0..2000).join("|")));
    assert_eq!(load(format!(r#"{{"id":1,"v":{}}}"#, object(1001)), &at()).columns, "id bigint, v string");
    let nested = format!(r#"{{"id":1,"v":{{{}}}}}"#, (0..11).map(|n| format!("\"{n}\":{}", object(1000))).join(","));
    assert_refused(nested, &at(), &["11001 columns", "widest, v,"]);
    assert_refused(object(10_001), &at(), &["10000 columns"]);
    assert_refused((0..10_001).map(|name| format!("c{name}")).join(",") + "\n", &at(), &["10000 columns"]);
    assert_refused(parquet(1, 10_001), &at(), &["10001 columns"]);
}

#[test]
fn what_nests_deeper_than_a_table_can_is_text_or_refused() {
    let deep = |levels| format!("{}1{}", r#"{"a":"#.repeat(levels), "}".repeat(levels));
    let row = |levels| format!(r#"{{"id":1,"v":{}}}"#, deep(levels));
    let deepest = load(row(32), &at()).columns;
    assert_eq!((deepest.matches("struct<").count(), parse_columns(&deepest).unwrap().len()), (32, 2));
    assert_mentions(parse_columns(&format!("{deepest}[]")).unwrap_err(), &["32 levels"]);
    assert_eq!(load(row(63), &at()).rows, [format!("upsert 1|{}", deep(63))]);
    assert_refused(row(64), &at(), &["64 levels"]);

    assert_eq!(load(parquet(64, 1), &at()).columns, "g string");
    assert_refused(parquet(100_000, 1), &at(), &["64 levels"]);
}

#[test]
fn short_rows_for_a_wide_table_come_in_small_batches() {
    let wide = table(&(0..1000).map(|name| format!("c{name} boolean")).join(", ").replacen("boolean", "int", 1));
    let records = (0..3).map(|record| (0..3000).map(|row| format!("{{\"c0\":{}}}", record * 3000 + row)).join(""));
    for inputs in [input(records.clone().join("\n")), topic(records)] {
        let mut batches = Vec::new();
        let mut sink = |decoded: Decoded| {
            batches.push(show(decoded.events.column(0)));
            ControlFlow::Continue(())
        };
        decode(&inputs, &Options { rows_only: true, ..at() }, &wide, &mut sink).unwrap();
        assert_eq!(batches.iter().map(Vec::len).collect_vec(), [6000, 3000]);
        assert_eq!(batches.concat(), (0..9000).map(|id| id.to_string()).collect_vec());
    }
}

#[test]
fn a_record_that_stands_for_too_many_values_spoils_no_other() {
    let columns = format!("id int, v list<struct<{}>>", (0..1000).map(|name| format!("c{name} int")).join(", "));
    let text = format!("{{\"id\":1}}\n{{\"id\":2,\"v\":[{}]}}\n{{\"id\":3}}", ["{}", "null"].repeat(50_001).join(","));
    let loaded = load_into(&columns, &text, &quarantine()).unwrap();
    assert_eq!((loaded.rejected_lines(), loaded.rows.len()), (vec![2], 2));
    assert_mentions(&loaded.rejects[0].reason, &["100000000 values"]);
    assert_mentions(survey(&input(text), &at(), &|_| Some(table(&columns))).unwrap_err(), &["in:2", "values"]);
}

#[test]
fn many_source_tables_and_schemas_are_told_apart() {
    let message = |n| {
        let after = format!(r#"{{"type":"struct","field":"after","fields":[{{"type":"int32","field":"c{n}"}}]}}"#);
        let payload = format!(r#"{{"op":"c","after":{{"c{n}":1}},"source":{{"table":"t{n}"}}}}"#);
        format!("{{\"schema\":{{\"type\":\"struct\",\"fields\":[{after}]}},\"payload\":{payload}}}\n")
    };
    let some = (0..300).map(message).join("");
    assert_eq!(describe(&survey(&input(&some), &at(), &|_| None).unwrap()[299].fields), "c299 int");
    assert_mentions(load_into("c0 int", some, &at()).unwrap_err(), &["t19 and 280 more"]);
    assert_refused((0..10_001).map(message).join(""), &at(), &["10000 source tables"]);
}
