use std::fs;
use std::io::Write;
use std::ops::ControlFlow;

use flate2::write::GzEncoder;
use itertools::Itertools;
use ziplake_formats::*;

use crate::harness::*;

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn packed_files_are_unpacked_to_their_end() {
    let zstd = |text: &str| zstd::encode_all(text.as_bytes(), 1).unwrap();
    for packed in [[gzip("id\n1\n"), gzip("2\n")].concat(), [zstd("id\n1\n"), zstd("2\n")].concat()] {
        assert_eq!(load(&packed, &at()).rows, ["upsert 1", "upsert 2"]);
        assert_refused(&packed[..packed.len() - 3], &quarantine(), &["cut short"]);
    }
    assert_refused(b"PK\x03\x04rest", &at(), &["spreadsheet"]);
}

#[test]
fn a_folder_gives_its_data_files_with_the_full_load_first() {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("2025")).unwrap();
    let files = [("2025/0102.csv", "D,1,\n"), ("2025/0101.csv", "U,1,b\n"), ("LOAD0000000A.csv", "1,a\n")];
    for (name, content) in files.into_iter().chain([("_SUCCESS", "?"), (".0101.crc", "?")]) {
        fs::write(folder.path().join(name), content).unwrap();
    }
    let inputs = Input::open(folder.path()).unwrap();
    let loaded = decode_all(&inputs, &at(), &table("id int, v string")).unwrap();
    assert_eq!(loaded.rows, ["upsert 1|a", "upsert 1|b", "delete 1|~"]);
    assert_eq!(loaded.bytes_read, [4, 10, 15]);
    assert_eq!(inputs[0].digest().unwrap(), input("1,a\n")[0].digest().unwrap());
    assert_ne!(inputs[0].digest().unwrap(), inputs[1].digest().unwrap());

    let missing = Input::open(&folder.path().join("nope")).unwrap_err();
    assert!(matches!(missing, Error::Io(_)));
    assert_mentions(missing, &["nope"]);
}

#[test]
fn many_blocks_keep_their_order_and_line_numbers() {
    const ROWS: u64 = 30_000;
    let note = "n".repeat(300);
    let csv = format!("id,note\n{}x,\n", (0..ROWS).map(|id| format!("{id},\"{note}\n\"\n")).join(""));
    let rows = (0..ROWS).map(|id| format!("{{\"id\":{id},\n\"note\":\"{note}\"}},\n")).join("");
    for text in [csv, format!("[\n{rows}{{\"id\":\"x\"}}]")] {
        let loaded = load_into("id int, note string", &text, &quarantine()).unwrap();
        let ids = loaded.rows.iter().map(|row| row.split([' ', '|']).nth(1).unwrap().parse::<u64>().unwrap());
        assert!(ids.eq(0..ROWS));
        assert_eq!(loaded.rejected_lines(), [2 * ROWS + 2]);
        assert!(loaded.bytes_read.len() > 4 && loaded.bytes_read.is_sorted());
        assert_eq!(loaded.bytes_read.last(), Some(&(text.len() as u64)));
        assert_mentions(&survey_for("id int", &text, &at()).misfits["id"], &[&format!("in:{}", 2 * ROWS + 2)]);
    }
}

#[test]
fn the_sink_can_stop_the_decoding() {
    let (inputs, mut calls) = ([input("id\n1\n"), input("id\n2\n")].concat(), 0);
    let mut sink = |_| {
        calls += 1;
        ControlFlow::Break(())
    };
    decode(&inputs, &at(), &table("id int"), &mut sink).unwrap();
    assert_eq!(calls, 1);
}
