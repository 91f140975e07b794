//! Deletion vectors, which take the place of position-delete files in Iceberg's format version 3. A vector is a bitmap
//! in a Puffin file, and holds all the deleted rows of one data file.

use bytes::Bytes;
use iceberg::metadata_columns::RESERVED_FIELD_ID_POS;
use iceberg::spec::{DataContentType, DataFileBuilder, DataFileFormat};
use roaring::{RoaringBitmap, RoaringTreemap};
use ziplake_index::puffin::{BlobMetadata, Writer};

use super::metrics;
use crate::store::Store;
use crate::{Entry, Error, Result, checksummed};

const MAGIC: [u8; 4] = [0xD1, 0xD3, 0x39, 0x64];
/// The blob follows the four bytes that start a Puffin file.
const OFFSET: i64 = 4;

/// The entry and the content of a file that deletes `rows` of `target`. `name` gives the content its path.
pub(crate) fn encode(
    target: &Entry,
    rows: &RoaringBitmap,
    name: impl FnOnce(&[u8]) -> String,
) -> Result<(Entry, Bytes)> {
    let unwritable = |cause: String| Error::failed(format!("cannot encode the deletes of {}", target.path()), cause);
    let blob = blob(rows).map_err(|error| unwritable(error.to_string()))?;
    let properties = [("referenced-data-file", target.path().to_owned()), ("cardinality", rows.len().to_string())];
    let metadata = BlobMetadata {
        blob_type: "deletion-vector-v1".to_owned(),
        fields: vec![RESERVED_FIELD_ID_POS],
        snapshot_id: -1,
        sequence_number: -1,
        properties: properties.map(|(name, value)| (name.to_owned(), value)).into(),
        ..BlobMetadata::default()
    };
    let mut puffin = Writer::default();
    puffin.add(metadata, &blob);
    let content = puffin.finish().map_err(|error| unwritable(error.to_string()))?;

    let mut file = describe(name(&content), target, rows.len(), content.len() as u64);
    file.content_offset(Some(OFFSET)).content_size_in_bytes(Some(blob.len() as i64));
    Ok((metrics::entry(&file, target.spec_id)?, content.into()))
}

pub(super) fn describe(path: String, target: &Entry, rows: u64, bytes: u64) -> DataFileBuilder {
    let mut file = DataFileBuilder::default();
    file.content(DataContentType::PositionDeletes)
        .file_path(path)
        .file_format(DataFileFormat::Puffin)
        .partition_spec_id(target.spec_id)
        .partition(target.file.partition().clone())
        .record_count(rows)
        .file_size_in_bytes(bytes)
        .referenced_data_file(Some(target.path().to_owned()));
    file
}

fn blob(rows: &RoaringBitmap) -> std::io::Result<Vec<u8>> {
    let mut rows = rows.clone();
    rows.optimize();
    let mut bitmap = Vec::new();
    RoaringTreemap::from_bitmaps([(0, rows)]).serialize_into(&mut bitmap)?;
    Ok(frame(&bitmap))
}

/// A length, the magic bytes with the bitmap, and a CRC-32 of those two. The numbers are big-endian.
pub fn frame(bitmap: &[u8]) -> Vec<u8> {
    let body = [&MAGIC, bitmap].concat();
    [&(body.len() as u32).to_be_bytes()[..], &body, &crc(&body)].concat()
}

fn crc(bytes: &[u8]) -> [u8; 4] {
    let mut crc = flate2::Crc::new();
    crc.update(bytes);
    crc.sum().to_be_bytes()
}

pub(super) fn read(store: &dyn Store, vector: &Entry) -> Result<RoaringBitmap> {
    let (path, file) = (vector.path(), &vector.file);
    let place = || {
        let (start, length) = (file.content_offset()?, file.content_size_in_bytes()?);
        Some(u64::try_from(start).ok()?..u64::try_from(start.checked_add(length)?).ok()?)
    };
    let place = place().filter(|place| place.start <= place.end && place.end <= vector.bytes());
    let place = place.ok_or_else(|| Error::damaged(path, "its manifest does not say where its deletion vector is"))?;
    // Our own files have a checksum in their names. Another engine's may hold the vectors of many data files.
    let blob = if vector.name().starts_with("deletes-") {
        let whole = checksummed::read(store, path)?;
        whole.get(place.start as usize..place.end as usize).map(|blob| whole.slice_ref(blob))
    } else {
        store.read_ranges(path, &[place])?.pop()
    };
    let rows = blob.and_then(|blob| parse(&blob)).filter(|rows| rows.len() == vector.rows());
    rows.ok_or_else(|| Error::damaged(path, "its deletion vector is not what its manifest says"))
}

/// None also for a position from 2³² on, which no file that ziplake can read has.
pub fn parse(blob: &[u8]) -> Option<RoaringBitmap> {
    let (length, rest) = blob.split_first_chunk()?;
    let (body, sum) = rest.split_last_chunk()?;
    if u32::from_be_bytes(*length) as usize != body.len() || *sum != crc(body) {
        return None;
    }
    let rows = RoaringTreemap::deserialize_from(body.strip_prefix(&MAGIC)?).ok()?;
    let mut low = RoaringBitmap::new();
    for (high, bitmap) in rows.bitmaps().filter(|(_, bitmap)| !bitmap.is_empty()) {
        low = (high == 0).then(|| bitmap.clone())?;
    }
    Some(low)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_vector_reads_back_and_any_changed_byte_is_noticed() {
        let rows: RoaringBitmap = [1, 3].into_iter().chain(70_000..80_000).chain([u32::MAX]).collect();
        let written = blob(&rows).unwrap();
        assert_eq!(parse(&written), Some(rows));
        for place in 0..written.len() {
            let mut changed = written.clone();
            changed[place] ^= 1;
            assert_eq!(parse(&changed), None, "byte {place}");
            assert_eq!(parse(&written[..place]), None);
        }
    }
}
