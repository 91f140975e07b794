//! The page codec. The first byte chooses how a file is written, and the others are both its values and the damage
//! that is then done to its pages.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use arrow::compute::{cast, concat, concat_batches};
use arrow::datatypes::DataType;
use bytes::Bytes;
use parquet::arrow::arrow_reader::{ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::basic::Compression;
use parquet::file::metadata::PageIndexPolicy;
use parquet::file::properties::WriterProperties;
use ziplake_columns::{Flat, Writer};

/// A row for each byte, in a column of each way of storing a value. One byte in eight is a null.
fn rows(data: &[u8]) -> RecordBatch {
    let values = || data.iter().map(|&byte| (byte % 8 != 7).then_some(byte));
    let numbers: ArrayRef = Arc::new(values().map(|byte| Some(i64::from(byte?) - 100)).collect::<Int64Array>());
    let texts: StringArray =
        values().map(|byte| Some(char::from(byte?).to_string().repeat(usize::from(byte? % 40)))).collect();
    let types = [DataType::Int64, DataType::Int32, DataType::Boolean, DataType::Float64, DataType::Decimal128(9, 2)];
    let columns = types.iter().map(|to| cast(&numbers, to).unwrap()).chain([Arc::new(texts) as ArrayRef]);
    RecordBatch::try_from_iter(columns.enumerate().map(|(at, column)| (format!("c{at}"), column))).unwrap()
}

fn write(rows: &RecordBatch, choice: u8) -> Bytes {
    let codecs = [Compression::UNCOMPRESSED, Compression::SNAPPY, Compression::ZSTD(Default::default())];
    let properties = WriterProperties::builder()
        .set_compression(codecs[usize::from(choice % 4 % 3)])
        .set_dictionary_enabled(choice & 4 != 0)
        .set_dictionary_page_size_limit(if choice & 8 != 0 { 40 } else { 1 << 20 })
        .set_data_page_row_count_limit([3, 20, 300, 5000][usize::from(choice >> 4 & 3)]);
    let mut writer = Writer::new(rows.schema_ref(), properties.build(), false).unwrap();
    let group = writer.write_group(std::slice::from_ref(rows)).unwrap().concat();
    [group, writer.finish().unwrap().0].concat().into()
}

pub fn check(data: &[u8]) {
    let Some((&choice, data)) = data.split_first().filter(|(_, data)| !data.is_empty()) else { return };
    let rows = rows(data);
    let file = write(&rows, choice);
    let options = ArrowReaderOptions::new().with_page_index_policy(PageIndexPolicy::Required);
    let library = ParquetRecordBatchReaderBuilder::try_new_with_options(file.clone(), options).unwrap();
    let footer = library.metadata().clone();
    let read = library.build().unwrap().collect::<Result<Vec<_>, _>>().unwrap();
    assert_eq!(concat_batches(rows.schema_ref(), &read).unwrap(), rows);

    let step = 1 + usize::from(choice >> 6) * 3;
    let chosen: Vec<Range<usize>> =
        (0..data.len()).step_by(2 * step).map(|row| row..data.len().min(row + step)).collect();
    for (at, column) in rows.columns().iter().enumerate() {
        let (chunk, pages) = (footer.row_group(0).column(at), footer.offset_index().unwrap()[0][at].page_locations());
        let flat = Flat::new(chunk, pages, column.data_type()).unwrap();
        let decode = |file: &[u8]| flat.decode(&chosen, &|range| file.get(range.start as usize..range.end as usize));
        let slices: Vec<ArrayRef> = chosen.iter().map(|rows| column.slice(rows.start, rows.len())).collect();
        let expected = concat(&slices.iter().map(|slice| &**slice).collect::<Vec<_>>()).unwrap();
        assert_eq!(&decode(&file).unwrap(), &expected);

        // Checksums keep damage away from the codec. If some gets there, it may give other values, but only valid ones.
        let ((start, length), mut damaged) = (chunk.byte_range(), file.to_vec());
        for &[high, low, byte] in data.as_chunks().0.iter().rev().take(8) {
            damaged[(start + u64::from(u16::from_be_bytes([high, low])) % length) as usize] = byte;
            if let Some(values) = decode(&damaged) {
                values.to_data().validate_full().unwrap();
                assert_eq!(values.len(), expected.len());
            }
        }
    }
}
