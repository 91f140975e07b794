//! Mends the mistakes that known writers make in a footer. Other engines overlook them, so such files are in use.

use parquet::errors::ParquetError;
use parquet::file::metadata::{ColumnChunkMetaData, FileMetaData, ParquetMetaData, RowGroupMetaData};

pub(super) fn footer(footer: ParquetMetaData) -> Result<ParquetMetaData, ParquetError> {
    let file = footer.file_metadata().clone();
    let groups = footer.into_builder().take_row_groups().into_iter().map(row_group).collect::<Result<Vec<_>, _>>()?;
    // Early releases of the Rust library leave the file's count at 0. The reader would then give no row.
    let rows = groups.iter().map(RowGroupMetaData::num_rows).fold(0, i64::saturating_add);
    let file = FileMetaData::new(
        file.version(),
        rows,
        file.created_by().map(str::to_owned),
        file.key_value_metadata().cloned(),
        file.schema_descr_ptr(),
        file.column_orders().cloned(),
    );
    Ok(ParquetMetaData::new(file, groups))
}

fn row_group(group: RowGroupMetaData) -> Result<RowGroupMetaData, ParquetError> {
    // A column outside any list has a value or a null for each row.
    let flat = group.columns().iter().find(|column| column.column_descr().max_rep_level() == 0);
    let rows = flat.filter(|_| group.num_rows() <= 0).map_or(group.num_rows(), ColumnChunkMetaData::num_values);
    // No call takes so many, and even passing over them unread could take for ever.
    if rows > u32::MAX.into() {
        return Err(ParquetError::General(format!("a row group counts {rows} rows")));
    }
    let mut builder = group.into_builder();
    let columns = builder.take_columns().into_iter().map(column_chunk).collect::<Result<_, _>>()?;
    builder.set_column_metadata(columns).set_num_rows(rows.max(0)).build()
}

/// A chunk starts at its dictionary page, if that lies before its data. Some writers give the offset 0 for none.
fn column_chunk(chunk: ColumnChunkMetaData) -> Result<ColumnChunkMetaData, ParquetError> {
    let is_possible = |offset: &i64| (1..chunk.data_page_offset()).contains(offset);
    let dictionary = chunk.dictionary_page_offset().filter(is_possible);
    chunk.into_builder().set_dictionary_page_offset(dictionary).build()
}
