//! What a sidecar holds, and the checks that keep a wrong one from being believed.

use std::ops::Range;

use twox_hash::XxHash3_64;

use crate::puffin::{self, BlobMetadata, Footer};
use crate::{Damaged, Result};

const CHECKSUM: &str = "xxh3";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Kind {
    Bloom,
    Bitmap,
    Theta,
}

impl Kind {
    /// The Puffin blob type. It carries the layout's version: a reader passes over the types that it does not know.
    pub fn blob_type(self) -> &'static str {
        match self {
            Kind::Bloom => "ziplake-bloom-v1",
            Kind::Bitmap => "ziplake-bitmap-v1",
            Kind::Theta => "apache-datasketches-theta-v1",
        }
    }

    /// Whether `blob_type` is of this kind, in another layout.
    fn has_variant(self, blob_type: &str) -> bool {
        blob_type != self.blob_type() && blob_type.starts_with(self.blob_type().trim_end_matches(char::is_numeric))
    }
}

pub trait Blob: Sized {
    const KIND: Kind;
    fn to_bytes(&self) -> Vec<u8>;
    fn from_bytes(bytes: &[u8]) -> Result<Self>;
}

/// Covers what the blob claims to be as well as its bytes, so that one of another file or column fails too.
fn checksum(data_file: &str, blob_type: &str, fields: &[i32], bytes: &[u8]) -> String {
    let fields: Vec<String> = fields.iter().map(i32::to_string).collect();
    let seed = XxHash3_64::oneshot(format!("{data_file}/{blob_type}/{}", fields.join(",")).as_bytes());
    format!("{:016x}", XxHash3_64::oneshot_with_seed(seed, bytes))
}

pub struct SidecarWriter {
    data_file: String,
    puffin: puffin::Writer,
}

impl SidecarWriter {
    /// `data_file` is the name of the file that is indexed, without its folder.
    pub fn new(data_file: &str) -> SidecarWriter {
        SidecarWriter { data_file: data_file.to_owned(), puffin: puffin::Writer::default() }
    }

    pub fn add<B: Blob>(&mut self, fields: &[i32], blob: &B) {
        let (blob_type, bytes) = (B::KIND.blob_type(), blob.to_bytes());
        let metadata = BlobMetadata {
            blob_type: blob_type.to_owned(),
            fields: fields.to_vec(),
            snapshot_id: -1,
            sequence_number: -1,
            properties: [(CHECKSUM.to_owned(), checksum(&self.data_file, blob_type, fields, &bytes))].into(),
            ..BlobMetadata::default()
        };
        self.puffin.add(metadata, &bytes);
    }

    pub fn finish(self) -> Result<Vec<u8>> {
        self.puffin.finish()
    }
}

/// A sidecar's table of contents.
#[derive(Debug, Default)]
pub struct Contents {
    data_file: String,
    blobs: Vec<BlobMetadata>,
}

impl Contents {
    /// `tail` is the end of the sidecar, at least [`Footer::size`] long.
    pub fn parse(data_file: &str, tail: &[u8]) -> Result<Contents> {
        Ok(Contents { data_file: data_file.to_owned(), blobs: Footer::parse(tail)?.blobs })
    }

    fn find(&self, kind: Kind, fields: &[i32]) -> Option<&BlobMetadata> {
        self.blobs.iter().find(|blob| blob.fields == fields && blob.blob_type == kind.blob_type())
    }

    /// Where a blob lies in the sidecar, if it has one.
    pub fn range(&self, kind: Kind, fields: &[i32]) -> Option<Range<u64>> {
        self.find(kind, fields).map(BlobMetadata::range)
    }

    /// Reads the bytes of [`Contents::range`].
    pub fn decode<B: Blob>(&self, fields: &[i32], bytes: &[u8]) -> Result<B> {
        self.check(self.find(B::KIND, fields).ok_or(Damaged("no such blob"))?, bytes)?;
        B::from_bytes(bytes)
    }

    /// Checks every blob of the whole sidecar.
    pub fn verify(&self, sidecar: &[u8]) -> Result<()> {
        self.blobs.iter().try_for_each(|blob| {
            let range = blob.range();
            self.check(blob, sidecar.get(range.start as usize..range.end as usize).unwrap_or_default())?;
            let newer = [Kind::Bloom, Kind::Bitmap, Kind::Theta].iter().any(|kind| kind.has_variant(&blob.blob_type));
            if newer { Err(Damaged("it is in a newer format, which this ziplake does not use")) } else { Ok(()) }
        })
    }

    fn check(&self, blob: &BlobMetadata, bytes: &[u8]) -> Result<()> {
        let actual = checksum(&self.data_file, &blob.blob_type, &blob.fields, bytes);
        (blob.properties.get(CHECKSUM) == Some(&actual)).then_some(()).ok_or(Damaged("a checksum does not match"))
    }

    pub fn memory(&self) -> usize {
        self.blobs.len() * 256
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Bitmaps;

    fn read(name: &str, sidecar: &[u8]) -> Option<Bitmaps> {
        let contents = Contents::parse(name, sidecar).ok()?;
        let range = contents.range(Kind::Bitmap, &[7])?;
        contents.decode(&[7], sidecar.get(range.start as usize..range.end as usize)?).ok()
    }

    #[test]
    fn no_damage_gives_a_wrong_index() {
        let mut bitmaps = Bitmaps::default();
        (0..100).for_each(|row| bitmaps.insert(if row % 3 == 0 { b"gold" } else { b"free" }, row));
        let mut writer = SidecarWriter::new("a.parquet");
        writer.add(&[7], &bitmaps);
        let sidecar = writer.finish().unwrap();

        assert_eq!(read("a.parquet", &sidecar).unwrap().rows(b"gold").unwrap().len(), 34);
        assert_eq!(read("b.parquet", &sidecar), None);
        for at in 0..sidecar.len() {
            let mut damaged = sidecar.clone();
            damaged[at] ^= 1;
            assert!(read("a.parquet", &damaged).is_none_or(|read| read == bitmaps), "byte {at}");
            assert_eq!(read("a.parquet", &sidecar[..at]), None);
        }
    }
}
