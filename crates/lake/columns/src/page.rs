//! One page as it is stored: a Thrift header, and the packed body.

use std::cell::RefCell;
use std::io;

use parquet::basic::Compression;
use zstd::bulk::{Compressor, Decompressor};

use crate::runs::{put_varint, take_varint};

/// In Thrift's compact protocol: the next field, an `i32`.
const NEXT_INTEGER: u8 = 0x15;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Plain,
    /// Holds indices into the dictionary.
    Indexed,
    Dictionary,
}

impl Kind {
    /// Parquet's page type, the byte that opens that type's own header, and the encoding.
    fn codes(self) -> (usize, u8, usize) {
        match self {
            Kind::Plain => (0, 0x2C, 0),
            Kind::Indexed => (0, 0x2C, 8),
            Kind::Dictionary => (2, 0x4C, 0),
        }
    }
}

/// Making one of these takes longer than a small page does.
#[derive(Default)]
struct Codecs {
    packer: Option<Compressor<'static>>,
    unpacker: Option<Decompressor<'static>>,
    snappy: Option<snap::raw::Encoder>,
    /// Kept at its length, so that it is zeroed only once.
    scratch: Vec<u8>,
}

thread_local! {
    static CODECS: RefCell<Codecs> = RefCell::default();
}

/// Lends this thread's codecs. A thread does not keep the room that one huge page took.
fn with_codecs<T>(work: impl FnOnce(&mut Codecs) -> T) -> T {
    CODECS.with_borrow_mut(|codecs| {
        let result = work(codecs);
        if codecs.scratch.len() > 8 << 20 {
            *codecs = Codecs::default();
        }
        result
    })
}

fn room(scratch: &mut Vec<u8>, bytes: usize) -> &mut [u8] {
    scratch.resize(bytes.max(scratch.len()), 0);
    &mut scratch[..bytes]
}

/// Appends a page of `count` rows or dictionary entries, and returns the size that it would have unpacked.
pub(crate) fn write(kind: Kind, count: usize, body: &[u8], codec: Compression, out: &mut Vec<u8>) -> io::Result<usize> {
    with_codecs(|Codecs { packer, snappy, scratch, .. }| {
        let packed = match codec {
            Compression::SNAPPY => {
                let room = room(scratch, snap::raw::max_compress_len(body.len()));
                let length = snappy.get_or_insert_with(snap::raw::Encoder::new).compress(body, room)?;
                &room[..length]
            }
            Compression::ZSTD(level) => {
                let (packer, room) =
                    (packer.get_or_insert_default(), room(scratch, zstd::zstd_safe::compress_bound(body.len())));
                packer.set_compression_level(level.compression_level())?;
                let length = packer.compress_to_buffer(body, room)?;
                &room[..length]
            }
            _ => body,
        };
        if i32::try_from(body.len().max(packed.len())).is_err() {
            return Err(io::Error::other("a Parquet page cannot hold 2 GiB"));
        }
        let (start, (page_type, opening, encoding)) = (out.len(), kind.codes());
        let integers = |out: &mut Vec<u8>, values: &[usize]| {
            for value in values {
                out.push(NEXT_INTEGER);
                put_varint(out, value << 1);
            }
        };
        integers(out, &[page_type, body.len(), packed.len()]);
        out.push(opening);
        integers(out, &[count, encoding]);
        if kind != Kind::Dictionary {
            // Both kinds of level are in runs.
            integers(out, &[3, 3]);
        }
        out.extend([0, 0]);
        let header = out.len() - start;
        out.extend_from_slice(packed);
        Ok(header + body.len())
    })
}

/// Gives `take` the page's kind, its count and its unpacked body. `page` must end where the page does, and its body
/// have at most `most_bytes`.
pub(crate) fn read(
    page: &[u8],
    codec: Compression,
    most_bytes: usize,
    take: impl FnOnce(Kind, usize, &[u8]) -> Option<()>,
) -> Option<()> {
    let integer = |header: &mut &[u8]| {
        header.split_off_first().filter(|&&field| field == NEXT_INTEGER)?;
        Some(take_varint(header)? >> 1)
    };
    let header = &mut &page[..];
    let (page_type, size, packed_size) = (integer(header)?, integer(header)?, integer(header)?);
    let (&opening, count, encoding) = (header.split_off_first()?, integer(header)?, integer(header)?);
    let kinds = [Kind::Plain, Kind::Indexed, Kind::Dictionary];
    let kind = kinds.into_iter().find(|kind| kind.codes() == (page_type, opening, encoding))?;
    let packed = &header[header.len().checked_sub(packed_size)?..];
    if codec == Compression::UNCOMPRESSED {
        return take(kind, count, packed);
    }
    with_codecs(|Codecs { unpacker, scratch, .. }| {
        let body = room(scratch, Some(size).filter(|&size| size <= most_bytes)?);
        let length = match codec {
            Compression::SNAPPY => snap::raw::Decoder::new().decompress(packed, body).ok()?,
            _ => unpacker.get_or_insert_default().decompress_to_buffer(packed, body).ok()?,
        };
        take(kind, count, &body[..length])
    })
}
