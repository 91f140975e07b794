use itertools::Itertools;

use crate::harness::*;

#[test]
fn what_outgrows_a_table_decodes_after_a_survey() {
    let cases = [
        ("int", "3000000000", "bigint"),
        ("float", "0.123456789012", "double"),
        ("decimal(4,2)", "123.45", "decimal(5,2)"),
        ("decimal(4,2)", "123.4500", "decimal(5,2)"),
        ("decimal(4,2)", "\"123.45\"", "decimal(5,2)"),
        ("decimal(4,2)", "1.234", "decimal(5,3)"),
        ("list<int>", "[1,3000000000]", "list<bigint>"),
        ("map<string, int>", r#"{"a":3000000000}"#, "map<string, bigint>"),
        ("struct<d: date>", r#"{"n":1,"d":"2025-01-01"}"#, "struct<d: date, n: bigint>"),
        ("bigint", "1.5", "double"),
        ("bigint", "\"007\"", "string"),
        ("double", "9007199254740993", "string"),
        ("date", "\"soon\"", "string"),
    ];
    for (held, json, needed) in cases {
        let (columns, text) = (format!("id int, v {held}"), format!("{{\"id\":1}}\n{{\"id\":2,\"v\":{json}}}"));
        let error = load_into(&columns, &text, &at()).unwrap_err();
        assert!(error.is_outgrown(), "{error}");
        assert_mentions(error, &["in:2", "column v", held]);
        let source = survey_for(&columns, &text, &at());
        assert_eq!(describe(&source.fields), format!("id int, v {needed}"));
        assert_mentions(&source.misfits["v"], &["in:2", json]);
        assert_eq!(decode_all(&input(text), &at(), &table_of(source.fields)).unwrap().rows.len(), 2);
    }
}

#[test]
fn new_columns_follow_the_tables_own() {
    let text = r#"{"b":true,"ID":1,"a":1}"#;
    assert!(load_into("id int, kept date", text, &at()).unwrap_err().is_outgrown());
    let source = survey_for("id int, kept date", text, &at());
    assert_eq!(describe(&source.fields), "id int, kept date, b boolean, a bigint");
    assert!(source.misfits.is_empty());
}

#[test]
fn quarantine_widens_what_it_can_and_rejects_the_rest() {
    let text = "id,n,l\n1,many,[1]\n2,3000000000,[2]\n3,4,\"[3,\"\"x\"\"]\"\n4,5,[4]\n";
    let columns = "id int, n int, l list<int>";
    assert!(load_into(columns, text, &quarantine()).unwrap_err().is_outgrown());
    let source = survey_for(columns, text, &quarantine());
    assert_eq!(describe(&source.fields), "id int, n bigint, l list<int>");
    let loaded = decode_all(&input(text), &quarantine(), &table_of(source.fields)).unwrap();
    assert_eq!(loaded.rows, ["upsert 2|3000000000|[2]", "upsert 4|5|[4]"]);
    assert_eq!(loaded.rejected_lines(), [2, 4]);
    assert_mentions(&loaded.rejects[0].reason, &["column n", "many"]);
}

#[test]
fn any_two_values_in_a_new_column_decode() {
    let json = [
        "null",
        "true",
        "0",
        "-0.0",
        "1.50",
        "1e-7",
        "1E+40",
        "9007199254740993",
        "99999999999999999999",
        "NaN",
        "0.10000000000000001",
        "\"\"",
        "\"x\"",
        "[]",
        "[1]",
        "[[0.5]]",
        "{}",
        r#"{"a":1}"#,
        r#"{"a":{"b":null}}"#,
        r#"{"a":1,"a":2}"#,
    ];
    for (a, b) in json.iter().cartesian_product(json) {
        assert_eq!(load(format!("{{\"id\":1,\"v\":{a}}}\n{{\"id\":2,\"v\":{b}}}"), &at()).rows.len(), 2);
    }
    let csv = [
        "",
        " ",
        "NULL",
        "TRUE",
        "007",
        "-5",
        ".5",
        "5.",
        "1e-3",
        "(2.5)",
        "\u{2212}3",
        "1,234.5",
        "inf",
        "20250101",
        "2025-01-01",
        "31/12/2025",
        "2025-01-01 9:30 pm",
        "2025-01-01T00:00:00+0530",
        "0000-01-01",
        "4-Jun-14",
        "123456789012345678901234567890.5",
    ];
    for (a, b) in csv.iter().cartesian_product(csv) {
        assert_eq!(load(format!("id\tv\n1\t{a}\n2\t{b}\n"), &at()).rows.len(), 2);
    }
}
