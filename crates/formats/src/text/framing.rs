//! Finds where records end, without parsing them. This is the only pass that cannot run in parallel.

use std::ops::Range;

use memchr::{memchr, memchr2};

#[derive(Clone, Copy)]
pub(crate) enum Framing {
    /// A record a line, so that a broken one spoils no other.
    Lines { newline: u8 },
    /// JSON values over any number of lines, alone or in arrays.
    Values { in_array: bool },
    /// Lines, except that a quoted field may hold line breaks.
    Delimited { delimiter: u8, newline: u8 },
}

/// The byte that ends the lines of `text`: a bare carriage return if its first line ends so.
pub(crate) fn newline_of(text: &[u8]) -> u8 {
    let mut quoted = false;
    let first = text.iter().position(|&byte| {
        quoted ^= byte == b'"';
        !quoted && matches!(byte, b'\r' | b'\n')
    });
    let after = first.and_then(|at| text[at..].iter().find(|&&byte| byte != b'\r'));
    if first.is_none() || after == Some(&b'\n') { b'\n' } else { b'\r' }
}

impl Framing {
    pub fn newline(&self) -> u8 {
        match *self {
            Framing::Lines { newline } | Framing::Delimited { newline, .. } => newline,
            Framing::Values { .. } => b'\n',
        }
    }

    pub fn is_open(&self) -> bool {
        matches!(self, Framing::Values { in_array: true })
    }

    pub fn is_lines(&self) -> bool {
        matches!(self, Framing::Lines { .. })
    }

    /// The whole records at the start of `text`. Blank lines count only in delimited text.
    pub fn records(mut self, text: &[u8], ended: bool) -> impl Iterator<Item = Range<usize>> {
        let (mut at, keep_blank) = (0, matches!(self, Framing::Delimited { .. }));
        let spans = std::iter::from_fn(move || {
            let (length, end) = self.cut(&text[at..], ended)?;
            let span = at..at + length;
            at += end;
            Some(span)
        });
        spans.filter(move |span| keep_blank || !span.is_empty())
    }

    /// The length of the record at the start of `text`, which may be 0, and where the next starts. `None` if more text
    /// is needed.
    pub fn cut(&mut self, text: &[u8], ended: bool) -> Option<(usize, usize)> {
        let rest = (ended && !text.is_empty()).then_some(text.len());
        let end = match self {
            Framing::Lines { newline } => memchr(*newline, text),
            Framing::Delimited { delimiter, newline } => row_end(text, *delimiter, *newline),
            Framing::Values { in_array } => {
                let gap = match *text.first()? {
                    b'[' | b']' if *in_array == (text[0] == b']') => {
                        *in_array = !*in_array;
                        1
                    }
                    _ => text.iter().take_while(|byte| byte.is_ascii_whitespace() || **byte == b',').count(),
                };
                return if gap > 0 { Some((0, gap)) } else { value_end(text).or(rest).map(|end| (end, end)) };
            }
        };
        let end = end.or(rest)?;
        let returns = text[..end].iter().rev().take_while(|&&byte| byte == b'\r').count();
        Some((end - returns, text.len().min(end + 1)))
    }
}

fn row_end(text: &[u8], delimiter: u8, newline: u8) -> Option<usize> {
    let mut at = 0;
    loop {
        at += memchr2(b'"', newline, &text[at..])?;
        if text[at] == newline {
            return Some(at);
        }
        // A quote within a field, as in 5" nail, is an ordinary character.
        let before = text[..at].iter().rfind(|&&byte| byte != b' ' || byte == delimiter);
        at = if before.is_none_or(|&byte| byte == delimiter) { closing_quote(text, at)? + 1 } else { at + 1 };
    }
}

/// The quote that closes the field opened at `open`. A doubled quote closes nothing.
pub(crate) fn closing_quote(text: &[u8], open: usize) -> Option<usize> {
    let mut at = open + 1;
    loop {
        at += memchr(b'"', &text[at..])?;
        if text.get(at + 1) != Some(&b'"') {
            return Some(at);
        }
        at += 2;
    }
}

fn value_end(text: &[u8]) -> Option<usize> {
    let (mut depth, mut at) = (0usize, 0);
    loop {
        match *text.get(at)? {
            b'"' => loop {
                at += 1 + memchr::memchr3(b'"', b'\\', b'\n', text.get(at + 1..)?)?;
                if text[at] != b'\\' {
                    break;
                }
                at += 1;
            },
            b'{' | b'[' => depth += 1,
            b'}' | b']' if depth == 1 => return Some(at + 1),
            b'}' | b']' | b',' | b'\n' if depth == 0 => return Some(at.max(1)),
            b'}' | b']' => depth -= 1,
            _ => {}
        }
        at += 1;
    }
}
