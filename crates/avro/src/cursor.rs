//! The numbers, strings and lists of which every Avro value is made.

use std::borrow::Cow;

use crate::Result;

pub(crate) const CUT_SHORT: Cow<str> = Cow::Borrowed("it is cut short");

/// The bytes that are left.
#[derive(Clone, Copy)]
pub struct Cursor<'a>(pub &'a [u8]);

impl<'a> Cursor<'a> {
    #[inline]
    pub fn take(&mut self, count: usize) -> Result<&'a [u8]> {
        self.0.split_off(..count).ok_or(CUT_SHORT)
    }

    #[inline]
    pub fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        self.take(N)?.try_into().map_err(|_| CUT_SHORT)
    }

    /// An int or a long: seven bits a byte, with the sign in the lowest.
    #[inline(always)]
    pub fn number(&mut self) -> Result<i64> {
        // Most are branches of unions, or lengths of short strings.
        if let &[byte @ ..0x80, ref rest @ ..] = self.0 {
            self.0 = rest;
            return Ok(i64::from(byte >> 1) ^ -i64::from(byte & 1));
        }
        let mut zigzag = 0;
        for (place, &byte) in self.0.iter().take(10).enumerate() {
            zigzag |= u64::from(byte & 0x7F) << (7 * place);
            if byte < 0x80 {
                self.0 = &self.0[place + 1..];
                return Ok((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64));
            }
        }
        Err(if self.0.len() < 10 { CUT_SHORT } else { "a number is too long".into() })
    }

    #[inline(always)]
    pub fn count(&mut self) -> Result<usize> {
        self.number()?.try_into().map_err(|_| "a count is negative".into())
    }

    /// Bytes or a string, after their count.
    #[inline(always)]
    pub fn sized(&mut self) -> Result<&'a [u8]> {
        let count = self.count()?;
        self.take(count)
    }

    /// How many items of an array or a map follow; 0 at its end. Items come in runs, and a negative count has the
    /// run's size in bytes after it.
    pub fn run(&mut self) -> Result<u64> {
        match self.number()? {
            count @ ..0 => self.number().map(|_| count.unsigned_abs()),
            count => Ok(count as u64),
        }
    }

    /// Calls `item` for each item of an array or a map whose items take at least a byte.
    pub fn items(&mut self, mut item: impl FnMut(&mut Cursor<'a>) -> Result<()>) -> Result<()> {
        loop {
            match self.run()? {
                0 => return Ok(()),
                count if count > self.0.len() as u64 => return Err(CUT_SHORT),
                count => (0..count).try_for_each(|_| item(self))?,
            }
        }
    }
}
