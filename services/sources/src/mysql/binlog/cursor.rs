//! Reads an event's bytes, and fails where they end too soon.

use std::io::Read;

use crate::mysql::server::LARGEST_PACKET;

pub(super) type Parsed<T> = Result<T, String>;

#[derive(Clone, Copy, Default)]
pub(super) struct Cursor<'a>(pub &'a [u8]);

impl<'a> Cursor<'a> {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn take(&mut self, count: usize) -> Parsed<&'a [u8]> {
        self.0.split_off(..count).ok_or_else(|| "an event is cut short".to_owned())
    }

    pub fn byte(&mut self) -> Parsed<u8> {
        Ok(self.take(1)?[0])
    }

    pub fn little(&mut self, bytes: usize) -> Parsed<u64> {
        Ok(self.take(bytes)?.iter().rev().fold(0, |sum, &byte| sum << 8 | u64::from(byte)))
    }

    pub fn big(&mut self, bytes: usize) -> Parsed<u64> {
        Ok(self.take(bytes)?.iter().fold(0, |sum, &byte| sum << 8 | u64::from(byte)))
    }

    /// A number of as many bytes as its first one says.
    pub fn packed(&mut self) -> Parsed<u64> {
        match self.byte()? {
            252 => self.little(2),
            253 => self.little(3),
            254 => self.little(8),
            small => Ok(small.into()),
        }
    }

    /// Bytes after their packed count.
    pub fn counted(&mut self) -> Parsed<&'a [u8]> {
        let count = self.packed()?;
        self.take(count as usize)
    }

    /// Bytes after a count of `width` bytes.
    pub fn prefixed(&mut self, width: usize) -> Parsed<&'a [u8]> {
        let count = self.little(width)?;
        self.take(count as usize)
    }

    /// All that is left, as MariaDB's `log_bin_compress` packs it: its length, then zlib.
    pub fn inflated(mut self) -> Parsed<Vec<u8>> {
        let width = self.byte()? & 0x07;
        let (length, mut content) = (self.big(width.into())?, Vec::new());
        if length > LARGEST_PACKET as u64 {
            return Err(format!("a compressed event unpacks to more than the limit of {} GiB", LARGEST_PACKET >> 30));
        }
        match flate2::read::ZlibDecoder::new(self.0).take(length).read_to_end(&mut content) {
            Ok(read) if read as u64 == length => Ok(content),
            _ => Err("a compressed event is damaged".to_owned()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_compressed_event_is_as_long_as_it_says_and_within_the_limit() {
        let mut packed = Vec::new();
        flate2::read::ZlibEncoder::new(&b"rows"[..], flate2::Compression::fast()).read_to_end(&mut packed).unwrap();
        let inflated = |length: u32| Cursor(&[&[0x84], &length.to_be_bytes()[..], &packed].concat()).inflated();
        assert_eq!(inflated(4).unwrap(), b"rows");
        assert!(inflated(5).unwrap_err().contains("damaged"));
        assert!(inflated((1 << 30) + 1).unwrap_err().contains("limit of 1 GiB"));
    }
}
