use std::sync::Arc;

use ::parquet::arrow::ArrowWriter;
use ::parquet::data_type::{Int96, Int96Type};
use ::parquet::file::metadata::{FileMetaData, ParquetMetaData, ParquetMetaDataReader, ParquetMetaDataWriter};
use ::parquet::file::properties::WriterProperties;
use ::parquet::file::writer::SerializedFileWriter;
use ::parquet::schema::parser::parse_message_type;
use arrow::array::*;
use arrow::datatypes::{Int16Type, Int32Type};
use ziplake_formats::*;

use crate::harness::*;

pub fn file(columns: Vec<(&str, ArrayRef)>) -> Vec<u8> {
    let batch = RecordBatch::try_from_iter(columns).unwrap();
    let properties = WriterProperties::builder().set_max_row_group_row_count(Some(300_000)).build();
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties)).unwrap();
    writer.write(&batch).unwrap();
    writer.into_inner().unwrap()
}

pub fn longs(values: impl IntoIterator<Item = i64>) -> ArrayRef {
    Arc::new(Int64Array::from_iter_values(values))
}

#[test]
fn arrow_types_become_icebergs() {
    let mut map = MapBuilder::new(None, StringBuilder::new(), UInt8Builder::new());
    map.keys().append_value("k");
    map.values().append_value(1);
    map.append(true).unwrap();
    let cases: [(ArrayRef, _, _); 8] = [
        (Arc::new(UInt64Array::from(vec![u64::MAX])), "decimal(20,0)", "18446744073709551615"),
        (Arc::new(TimestampNanosecondArray::from(vec![1000])), "timestamp", "1970-01-01T00:00:00.000001"),
        (Arc::new(TimestampNanosecondArray::from(vec![1])), "string", "1970-01-01T00:00:00.000000001"),
        (
            Arc::new(TimestampMillisecondArray::from(vec![0]).with_timezone("Asia/Tokyo")),
            "timestamptz",
            "1970-01-01T00:00:00Z",
        ),
        (Arc::new(Time32MillisecondArray::from(vec![1000])), "time", "00:00:01"),
        (Arc::new(DictionaryArray::<Int32Type>::from_iter(["a"])), "string", "a"),
        (
            Arc::new(LargeListArray::from_iter_primitive::<Int16Type, _, _>([Some([Some(1), None])])),
            "list<int>",
            "[1, ~]",
        ),
        (Arc::new(map.finish()), "map<string, int>", "{k: 1}"),
    ];
    for (values, kind, shown) in cases {
        let loaded = load(file(vec![("id", longs([1])), ("v", values)]), &at());
        assert_eq!(loaded.columns, format!("id bigint, v {kind}"));
        assert_eq!(loaded.rows, [format!("upsert 1|{shown}")]);
    }
}

#[test]
fn event_columns_are_read_and_bad_rows_stand_alone() {
    let content = file(vec![
        ("_event_op", Arc::new(StringArray::from(vec!["I", "?", "d", "u", "truncate"]))),
        ("_event_time", Arc::new(TimestampMicrosecondArray::from(vec![AT; 5]))),
        ("_event_position", longs(1..=5)),
        ("ID", Arc::new(Int32Array::from(vec![Some(1), Some(2), Some(3), None, Some(5)]))),
        ("n", longs(10..15)),
    ]);
    let columns = "id bigint, n int, other string";
    let loaded = load_into(columns, &content, &Options { quarantine: true, ..Options::default() }).unwrap();
    assert_eq!(loaded.rows, ["upsert 1|10|~", "delete 3|~|~", "truncate ~|~|~"]);
    assert_eq!(loaded.times, ["2025-01-01T00:00:00Z"; 3]);
    assert_eq!(loaded.positions, [Some(1), Some(3), Some(5)]);
    assert_eq!(loaded.unchanged, ["[9, -9]", "~", "~"]);
    assert_eq!(loaded.rejected_lines(), [2, 4]);
    assert_mentions(&loaded.rejects[1].record, &[r#""ID":null"#, r#""n":13"#]);
    assert_mentions(load_into(columns, &content, &at()).unwrap_err(), &["row 2", "unknown op"]);
}

#[test]
fn a_value_that_does_not_fit_is_named() {
    let content = file(vec![("id", longs([1, 1 << 40]))]);
    assert!(load_into("id int", &content, &at()).unwrap_err().is_outgrown());
    let source = survey_for("id int", &content, &at());
    assert_eq!(describe(&source.fields), "id bigint");
    assert_mentions(&source.misfits["id"], &["row 2", "1099511627776"]);
}

#[test]
fn row_groups_and_their_slices_keep_their_order() {
    let (inputs, mut next) = (input(file(vec![("id", longs(0..400_000))])), 0);
    decode(&inputs, &at(), &table("id bigint"), &mut |decoded| {
        let rows = decoded.events.num_rows() as i64;
        assert!(rows <= 1 << 16);
        assert_eq!(decoded.events.column(0), &longs(next..next + rows));
        next += rows;
        std::ops::ControlFlow::Continue(())
    })
    .unwrap();
    assert_eq!(next, 400_000);
}

#[test]
fn an_empty_file_has_columns_and_a_cut_one_is_refused() {
    let content = file(vec![("id", longs([]))]);
    assert_eq!(load(&content, &at()).columns, "id bigint");
    assert_refused(&content[..content.len() - 5], &at(), &["damaged"]);
}

#[test]
fn hives_last_day_does_not_wrap_around() {
    const JULIAN_9999_12_31: u32 = 5_373_484;
    let schema = Arc::new(parse_message_type("message hive { required int96 ends; }").unwrap());
    let mut writer = SerializedFileWriter::new(Vec::new(), schema, Arc::default()).unwrap();
    let mut group = writer.next_row_group().unwrap();
    let mut column = group.next_column().unwrap().unwrap();
    column.typed::<Int96Type>().write_batch(&[Int96::from(vec![0, 0, JULIAN_9999_12_31])], None, None).unwrap();
    column.close().unwrap();
    group.close().unwrap();
    assert_eq!(load(writer.into_inner().unwrap(), &at()).rows, ["upsert 9999-12-31T00:00:00Z"]);
}

#[test]
fn a_file_that_is_decoded_by_columns_keeps_its_rows_together() {
    let content = file(vec![("id", longs(0..70_000)), ("a", longs(1..70_001)), ("b", longs(2..70_002))]);
    let (inputs, mut next) = (input(content), 0);
    let decoded = decode(&inputs, &at(), &table("id bigint, b bigint, a bigint"), &mut |decoded| {
        let rows = next..next + decoded.events.num_rows() as i64;
        assert_eq!(decoded.events.columns()[..3], [0, 2, 1].map(|offset| longs(rows.clone().map(|row| row + offset))));
        next = rows.end;
        std::ops::ControlFlow::Continue(())
    });
    assert_eq!((decoded.is_ok(), next), (true, 70_000));
}

/// Three rows, under a footer that counts `rows` in their group and none in the file, and misplaces a dictionary.
fn with_faulty_footer(rows: i64) -> Vec<u8> {
    let batch = RecordBatch::try_from_iter([("id", longs([1, 2, 3]))]).unwrap();
    let properties = WriterProperties::builder().set_dictionary_enabled(false).build();
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties)).unwrap();
    writer.write(&batch).unwrap();
    let mut bytes = writer.into_inner().unwrap();

    let footer = ParquetMetaDataReader::new().parse_and_finish(&bytes::Bytes::from(bytes.clone())).unwrap();
    let chunk = footer.row_group(0).column(0).clone().into_builder().set_dictionary_page_offset(Some(0));
    let group = footer.row_group(0).clone().into_builder().set_column_metadata(vec![chunk.build().unwrap()]);
    let file = FileMetaData::new(1, 0, None, None, footer.file_metadata().schema_descr_ptr(), None);
    let faulty = ParquetMetaData::new(file, vec![group.set_num_rows(rows).build().unwrap()]);
    let mut second_footer = Vec::new();
    ParquetMetaDataWriter::new(&mut second_footer, &faulty).finish().unwrap();
    bytes.extend(second_footer);
    bytes
}

#[test]
fn a_footer_that_counts_no_rows_or_misplaces_a_dictionary_is_read() {
    assert_eq!(load(with_faulty_footer(0), &at()).rows, ["upsert 1", "upsert 2", "upsert 3"]);
}

#[test]
fn a_footer_that_claims_too_much_is_refused_at_once() {
    assert_refused(with_faulty_footer(1 << 60), &at(), &["damaged", "counts 1152921504606846976 rows"]);
    // A schema of one column, and then a list of 2^31 - 1 row groups.
    let footer = b"\x15\x02\x19\x2c\x48\x01g\x15\x02\0\x15\x02\x25\x02\x18\x01c\0\x16\0\x19\xfc\xff\xff\xff\xff\x07\0";
    let file = [b"PAR1", &footer[..], &(footer.len() as u32).to_le_bytes(), b"PAR1"].concat();
    assert_refused(file, &at(), &["damaged", "its footer cannot be read"]);
}
