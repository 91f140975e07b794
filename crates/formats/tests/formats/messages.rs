use ziplake_formats::*;

use crate::harness::*;

const SECOND: i64 = 1_000_000;

/// Each message is a key, a value and a second of the day; `-` stands for none. The first `context` are not chosen.
fn partition(topic: &str, context: usize, messages: &[(&str, &str, i64)]) -> Messages {
    let part = |text: &str| (text != "-").then(|| text.as_bytes().to_vec().into());
    let all = messages.iter().zip(100..).map(|(&(key, value, second), offset)| Message {
        offset,
        time: Some(AT + second * SECOND),
        key: part(key),
        value: part(value),
        ..Message::default()
    });
    let chosen = (context..messages.len()).collect();
    Messages { topic: topic.to_owned(), partition: 3, all: all.collect(), chosen, key: Vec::new() }
}

fn change(table: &str, op: &str, id: i64, second: i64) -> String {
    let (image, millis) = (if op == "d" { "before" } else { "after" }, (AT + second * SECOND) / 1000);
    let source = format!(r#"{{"db":"shop","table":"{table}","ts_ms":{millis},"lsn":{second}}}"#);
    format!(r#"{{"op":"{op}","{image}":{{"id":{id}}},"source":{source}}}"#)
}

/// The events in short: `delete 1@05`.
fn events(columns: &str, messages: Messages, options: &Options) -> Result<Vec<String>, Error> {
    let loaded = decode_all(&[Input::messages(messages)], options, &table(columns))?;
    Ok(loaded.rows.iter().zip(&loaded.times).map(|(row, time)| format!("{row}@{}", &time[17..19])).collect())
}

fn of_ids(context: usize, messages: &[(&str, &str, i64)]) -> Vec<String> {
    events("id bigint", partition("users", context, messages), &Options::default()).unwrap()
}

#[test]
fn a_tombstone_after_a_delete_adds_nothing_wherever_the_batch_starts() {
    let (delete, insert) = (change("users", "d", 1, 2), change("users", "c", 1, 3));
    let messages = [("1", &delete[..], 8), ("1", "-", 8), ("1", "null", 8), ("1", &insert, 9)];
    assert_eq!(of_ids(0, &messages), ["delete 1@02", "upsert 1@03"]);
    assert_eq!(of_ids(1, &messages), ["upsert 1@03"]);
    assert_eq!(of_ids(1, &messages[..2]), [""; 0]);
}

#[test]
fn a_tombstone_alone_deletes_and_keeps_its_place_among_its_keys_records() {
    let (key, insert) = (r#"{"id":1}"#, change("users", "c", 1, 5));
    assert_eq!(of_ids(0, &[(key, "-", 8)]), ["delete 1@08"]);
    assert_eq!(of_ids(0, &[(key, "-", 8), (key, &insert, 9)]), ["delete 1@05", "upsert 1@05"]);

    let early = Input::messages(partition("users", 1, &[(key, &insert, 1), (key, "-", 2)]));
    let loaded = decode_all(&[early], &Options::default(), &table("id bigint")).unwrap();
    assert_eq!((&loaded.times[0][..], loaded.positions[0]), ("2025-01-01T00:00:05Z", Some(5)));
}

#[test]
fn keys_come_bare_quoted_or_in_an_envelope() {
    let schema = r#"{"type":"struct","fields":[{"type":"int32","name":"io.debezium.time.Date","field":"id"}]}"#;
    let dated = format!(r#"{{"schema":{schema},"payload":{{"id":1}}}}"#);
    for (columns, key, row) in [
        ("id bigint", "42", "42"),
        ("id string", "007", "007"),
        ("id string", r#""a b""#, "a b"),
        ("id bigint", r#"{"shard":9,"ID":4}"#, "4"),
        ("id date", &dated, "1970-01-02"),
    ] {
        let deleted = events(columns, partition("t", 0, &[(key, "-", 1)]), &Options::default());
        assert_eq!(deleted.unwrap(), [format!("delete {row}@01")]);
    }
}

#[test]
fn a_new_table_gets_the_key_of_its_messages_and_no_shape_from_tombstones() {
    let messages = [(r#"{"other":1}"#, "-", 1), (r#"{"id":7}"#, "{\n  \"name\": \"ann\"\n}", 2)];
    let inputs = [Input::messages(partition("t", 0, &messages))];
    let [found] = &survey(&inputs, &Options::default(), &|_| None).unwrap()[..] else { panic!("not one table") };
    assert_eq!(
        (describe(&found.fields), found.key.clone()),
        ("id bigint, name string".into(), Some(vec!["id".into()]))
    );
    let loaded = events("id bigint, name string", partition("t", 1, &messages), &Options::default());
    assert_eq!(loaded.unwrap(), ["upsert 7|ann@02"]);
}

#[test]
fn a_bad_message_is_named_by_its_offset() {
    for (key, value, cause) in [
        ("1", "\0\0\0\0\x07rest", "schema id 7"),
        ("1", "", "empty"),
        ("1", "{", "JSON"),
        ("-", "-", "neither a key nor a value"),
        ("\0\0\0\x01", "-", "key is binary"),
        (r#"{"uid":1}"#, "-", "does not hold the table's"),
    ] {
        let messages = partition("t", 0, &[("5", r#"{"id":5}"#, 1), (key, value, 2)]);
        let error = events("id bigint", messages.clone(), &Options::default()).unwrap_err();
        assert_mentions(error, &["topic t, partition 3, offset 101: ", cause]);
        let loaded = decode_all(&[Input::messages(messages)], &quarantine(), &table("id bigint")).unwrap();
        assert_eq!((loaded.rows.len(), loaded.rejected_lines()), (1, vec![101]));
    }
}

#[test]
fn a_topic_of_many_tables_is_routed_or_refused_even_across_batches() {
    let (users, orders) = (change("users", "c", 1, 1), change("orders", "c", 2, 2));
    let routed = r#"{"id":3,"__dbz__physicalTableIdentifier":"server.shop.orders"}"#;
    let beat = r#"{"ts_ms":5}"#;
    let messages = [("1", &users[..], 1), ("2", &orders, 2), ("1", "-", 3), (routed, "-", 4), ("-", beat, 5)];
    let routes = route(&partition("mixed", 0, &messages), &Options::default()).unwrap();
    let tables: Vec<_> = routes.tables.iter().map(|(table, route)| format!("{table} {:?}", route.chosen)).collect();
    assert_eq!(tables, ["orders [3]", "shop.orders [1]", "shop.users [0]", "users [2]"]);
    assert_eq!(routes.heartbeat, None);

    let mixed = events("id bigint", partition("mixed", 1, &messages[..2]), &Options::default());
    assert_mentions(mixed.unwrap_err(), &["mixes", "shop.users", "shop.orders"]);
    let only = Options { source_table: Some("shop.orders".into()), ..Options::default() };
    assert_eq!(events("id bigint", partition("mixed", 0, &messages), &only).unwrap(), ["upsert 2@02", "delete 3@04"]);
    let unknown = events("id bigint", partition("mixed", 0, &[messages[1], ("9", "-", 3)]), &only);
    assert_mentions(unknown.unwrap_err(), &["offset 101", "which table"]);
}

#[test]
fn only_a_wanted_tombstone_that_follows_no_delete_is_deleting() {
    let delete = change("users", "d", 1, 2);
    let messages = [("1", &delete[..], 2), ("1", "-", 3), ("2", "-", 4)];
    let deletes = |count: usize, wanted: Option<&str>| {
        let options = Options { source_table: wanted.map(str::to_owned), ..Options::default() };
        has_deleting_tombstone(&partition("db.shop.users", 1, &messages[..count]), &options).unwrap()
    };
    assert_eq!([deletes(2, None), deletes(3, None), deletes(3, Some("orders"))], [false, true, false]);
}
