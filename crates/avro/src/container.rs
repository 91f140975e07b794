//! An Avro container file: a header with the schema, and then blocks of records, each packed by itself.

use std::borrow::Cow;
use std::io::{self, BufRead, Read};

use crate::Result;
use crate::cursor::{CUT_SHORT, Cursor};

pub const MAGIC: &[u8; 4] = b"Obj\x01";
/// Of a block, packed or unpacked, and of the header. Writers end a block at about 64 KB.
const MAX_BLOCK_BYTES: usize = 256 << 20;
const TOO_LARGE: &str = "a block is larger than the limit of 256 MiB";

pub struct Container<R> {
    stream: R,
    /// As JSON.
    pub schema: Vec<u8>,
    codec: Codec,
    /// Ends the header and each block.
    sync: [u8; 16],
}

pub struct Block {
    pub records: usize,
    packed: Vec<u8>,
    codec: Codec,
}

#[derive(Clone, Copy)]
enum Codec {
    None,
    Deflate,
    Snappy,
    Zstd,
}

impl<R: BufRead> Container<R> {
    pub fn open(stream: R) -> Result<Container<R>> {
        let mut file = Container { stream, schema: Vec::new(), codec: Codec::None, sync: [0; 16] };
        if file.bytes(MAGIC.len())? != MAGIC {
            return Err("it is not an Avro file".into());
        }
        while let count = file.number()?
            && count != 0
        {
            if count < 0 {
                file.number()?;
            }
            for _ in 0..count.unsigned_abs() {
                match (&file.sized()?[..], file.sized()?) {
                    (b"avro.schema", schema) => file.schema = schema,
                    (b"avro.codec", codec) => file.codec = Codec::named(&codec)?,
                    _ => {}
                }
            }
        }
        file.stream.read_exact(&mut file.sync).map_err(cause)?;
        Ok(file)
    }

    /// None at the file's end.
    pub fn next_block(&mut self) -> Result<Option<Block>> {
        if self.stream.fill_buf().map_err(cause)?.is_empty() {
            return Ok(None);
        }
        let block = Block { records: self.count()?, packed: self.sized()?, codec: self.codec };
        match self.bytes(self.sync.len())? == self.sync {
            true => Ok(Some(block)),
            false => Err("a block does not end where it should".into()),
        }
    }

    fn number(&mut self) -> Result<i64> {
        let mut bytes = Vec::new();
        while bytes.len() < 10 && bytes.last().is_none_or(|&last| last >= 0x80) {
            bytes.extend(self.bytes(1)?);
        }
        Cursor(&bytes).number()
    }

    fn count(&mut self) -> Result<usize> {
        self.number()?.try_into().map_err(|_| "a count is negative".into())
    }

    fn sized(&mut self) -> Result<Vec<u8>> {
        match self.count()? {
            count @ ..=MAX_BLOCK_BYTES => self.bytes(count),
            _ => Err(TOO_LARGE.into()),
        }
    }

    /// Takes memory only for what is really there.
    fn bytes(&mut self, count: usize) -> Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(count.min(1 << 20));
        let read = self.stream.by_ref().take(count as u64).read_to_end(&mut bytes).map_err(cause)?;
        if read == count { Ok(bytes) } else { Err(CUT_SHORT) }
    }
}

impl Codec {
    fn named(name: &[u8]) -> Result<Codec> {
        Ok(match name {
            b"null" => Codec::None,
            b"deflate" => Codec::Deflate,
            b"snappy" => Codec::Snappy,
            b"zstandard" => Codec::Zstd,
            other => {
                let name = other[..other.len().min(40)].escape_ascii();
                return Err(format!("its codec is {name}; write it with none, deflate, snappy or zstandard").into());
            }
        })
    }
}

impl Block {
    /// As [`Block::unpack`], without a copy of what is not packed.
    pub fn into_records(self) -> Result<Vec<u8>> {
        if matches!(self.codec, Codec::None) { Ok(self.packed) } else { self.unpack().map(Cow::into_owned) }
    }

    /// Its records, one after the other.
    pub fn unpack(&self) -> Result<Cow<'_, [u8]>> {
        let stream: Box<dyn Read> = match self.codec {
            Codec::None => return Ok(self.packed[..].into()),
            Codec::Snappy => return unpack_snappy(&self.packed).map(Cow::Owned),
            Codec::Deflate => Box::new(flate2::bufread::DeflateDecoder::new(&self.packed[..])),
            Codec::Zstd => Box::new(zstd::Decoder::with_buffer(&self.packed[..]).map_err(cause)?),
        };
        let mut bytes = Vec::new();
        match stream.take(MAX_BLOCK_BYTES as u64 + 1).read_to_end(&mut bytes).map_err(cause)? {
            ..=MAX_BLOCK_BYTES => Ok(bytes.into()),
            _ => Err(TOO_LARGE.into()),
        }
    }
}

/// A CRC-32 of the unpacked bytes follows the packed ones.
fn unpack_snappy(block: &[u8]) -> Result<Vec<u8>> {
    let (packed, sum) = block.split_last_chunk().ok_or(CUT_SHORT)?;
    if snap::raw::decompress_len(packed).map_err(|error| error.to_string())? > MAX_BLOCK_BYTES {
        return Err(TOO_LARGE.into());
    }
    let bytes = snap::raw::Decoder::new().decompress_vec(packed).map_err(|error| error.to_string())?;
    let mut crc = flate2::Crc::new();
    crc.update(&bytes);
    if crc.sum() == u32::from_be_bytes(*sum) { Ok(bytes) } else { Err("a block fails its checksum".into()) }
}

fn cause(error: io::Error) -> Cow<'static, str> {
    if error.kind() == io::ErrorKind::UnexpectedEof { CUT_SHORT } else { error.to_string().into() }
}
