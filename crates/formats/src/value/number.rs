//! Decimal text to integers, decimals and floats, exactly or not at all.

use std::borrow::Cow;
use std::fmt::{LowerExp, Write};

/// A number as written: `digits × 10^exponent`, where the digits are those of `whole`, then `fraction`.
#[derive(Clone, Copy)]
pub(crate) struct Digits<'a> {
    negative: bool,
    whole: &'a str,
    fraction: &'a str,
    exponent: i64,
}

impl<'a> Digits<'a> {
    pub fn parse(text: &'a str) -> Option<Digits<'a>> {
        let digits = |text: &'a str| text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
        let (whole, rest) = digits(text.strip_prefix(['-', '+']).unwrap_or(text));
        let (fraction, rest) = rest.strip_prefix('.').map_or(("", rest), digits);
        let exponent: i32 = if rest.is_empty() { 0 } else { rest.strip_prefix(['e', 'E'])?.parse().ok()? };
        let exponent = i64::from(exponent) - fraction.len() as i64;
        let number = Digits { negative: text.starts_with('-'), whole, fraction, exponent };
        (whole.len() + fraction.len() > 0).then_some(number)
    }

    fn all(&self) -> impl DoubleEndedIterator<Item = u8> {
        self.whole.bytes().chain(self.fraction.bytes())
    }

    /// The digits without zeros at either end, how many they are, and the power of ten of the last.
    fn significant(&self) -> (impl Iterator<Item = u8>, usize, i64) {
        let leading = self.all().take_while(|&digit| digit == b'0').count();
        let trailing = self.all().rev().take_while(|&digit| digit == b'0').count();
        let count = (self.whole.len() + self.fraction.len()).saturating_sub(leading + trailing);
        (self.all().skip(leading).take(count), count, if count == 0 { 0 } else { self.exponent + trailing as i64 })
    }

    /// How many digits a decimal needs before its point, and how many are written after it.
    pub fn width(&self) -> (u32, u32) {
        let (_, count, exponent) = self.significant();
        let clamp = |digits: i64| digits.clamp(0, 1000) as u32;
        (clamp(count as i64 + exponent), clamp(-self.exponent))
    }

    /// The number times `10^scale`, if that is whole.
    pub fn scaled(&self, scale: i8) -> Option<i128> {
        let (mut digits, _, exponent) = self.significant();
        let value = digits.try_fold(0i128, |sum, digit| sum.checked_mul(10)?.checked_add((digit - b'0').into()))?;
        rescale(if self.negative { -value } else { value }, exponent + i64::from(scale))
    }

    /// Without an exponent, and without zeros that say nothing. None for a power of ten beyond any float's.
    pub fn shortest_plain(&self) -> Option<String> {
        let (digits, count, exponent) = self.significant();
        let scale = i16::try_from(-exponent).ok().filter(|scale| scale.unsigned_abs() <= 400)?;
        let digits: String = digits.map(char::from).collect();
        Some(if count == 0 { "0".to_owned() } else { decimal_text(self.negative, &digits, scale) })
    }

    fn is_printed_as(&self, printed: &str) -> bool {
        Digits::parse(printed).is_some_and(|other| {
            let (mine, theirs) = (self.significant(), other.significant());
            mine.2 == theirs.2 && mine.0.eq(theirs.0)
        })
    }

    /// Whether the shortest text of `float` is this number. Up to `safe` digits always are.
    pub fn survives(&self, float: impl LowerExp, safe: usize) -> bool {
        let (_, count, exponent) = self.significant();
        (count <= safe && exponent.abs() < 30) || self.is_printed_as(&format!("{float:e}"))
    }

    /// Whether this is how `float` prints, in its shortest form or as `%.17g` and the like write it.
    pub fn denotes(&self, float: f64) -> bool {
        self.survives(float, 15) || self.is_rounded_from(float, 17)
    }

    /// Whether this is a shortest text of `float`. One that lies halfway has two, and printers differ on which to take.
    pub fn denotes_single(&self, float: f32) -> bool {
        let shortest = || Digits::parse(&format!("{float:e}")).map_or(0, |digits| digits.significant().1);
        self.survives(float, 6) || self.is_rounded_from(float, shortest())
    }

    fn is_rounded_from(&self, float: impl LowerExp, most_digits: usize) -> bool {
        let count = self.significant().1;
        (1..=most_digits).contains(&count) && self.is_printed_as(&format!("{float:.*e}", count - 1))
    }
}

/// The number times `10^scale`, if it is short and written as no dialect could read it otherwise, such as 12.50.
pub(crate) fn simple(text: &str, scale: i8) -> Option<i128> {
    let (mut value, mut places) = (0u64, None);
    for (at, byte) in text.bytes().enumerate().take(18) {
        match byte {
            b'0'..=b'9' => value = value * 10 + u64::from(byte - b'0'),
            b'.' if places.is_none() && at > 0 => places = Some(text.len() - at - 1),
            _ => return None,
        }
    }
    let is_simple = (1..=18).contains(&text.len()) && places != Some(0) && !is_padded(text);
    is_simple.then(|| rescale(value.into(), i64::from(scale) - places.unwrap_or(0) as i64))?
}

/// `value × 10^power`, if that is whole.
pub(crate) fn rescale(value: i128, power: i64) -> Option<i128> {
    if value == 0 || power == 0 {
        return Some(value);
    }
    let factor = 10i128.checked_pow(power.unsigned_abs().try_into().ok()?)?;
    if power > 0 { value.checked_mul(factor) } else { (value % factor == 0).then(|| value / factor) }
}

/// Whether a number would lose what makes this text a code, such as 00501.
pub(crate) fn is_padded(text: &str) -> bool {
    matches!(text.trim_start_matches(['-', '+']).as_bytes(), [b'0', b'0'..=b'9', ..])
}

/// Places the point in a string of digits.
pub(crate) fn decimal_text(negative: bool, digits: &str, scale: i16) -> String {
    let (sign, places) = (if negative { "-" } else { "" }, usize::from(scale.unsigned_abs()));
    if scale <= 0 {
        return format!("{sign}{digits}{}", "0".repeat(places));
    }
    let padded = "0".repeat((places + 1).saturating_sub(digits.len())) + digits;
    let (whole, fraction) = padded.split_at(padded.len() - places);
    format!("{sign}{whole}.{fraction}")
}

/// The decimal text of a big-endian two's complement integer of any length, times `10^-scale`.
pub(crate) fn wide_decimal_text(bytes: &[u8], scale: i16) -> String {
    const BASE: u64 = 1_000_000_000;
    let negative = bytes.first().is_some_and(|byte| byte & 0x80 != 0);
    let mut limbs = vec![0u64];
    let mut multiply_add = |factor: u64, mut carry: u64| {
        for limb in &mut limbs {
            let sum = *limb * factor + carry;
            (*limb, carry) = (sum % BASE, sum / BASE);
        }
        limbs.extend((carry > 0).then_some(carry));
    };
    bytes.iter().for_each(|&byte| multiply_add(256, u64::from(if negative { !byte } else { byte })));
    multiply_add(1, u64::from(negative));
    let digits = limbs.iter().rev().fold(String::new(), |mut text, limb| {
        let _ = if text.is_empty() { write!(text, "{limb}") } else { write!(text, "{limb:09}") };
        text
    });
    decimal_text(negative, &digits, scale)
}

/// The character before a number's fraction.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Mark {
    Point,
    Comma,
}

impl Mark {
    /// A number as people write it with this mark, such as `1.234,50`, without its grouping and with a point.
    pub fn plain(self, text: &str) -> Option<Cow<'_, str>> {
        let (mark, group) = if self == Mark::Point { ('.', ',') } else { (',', '.') };
        if Digits::parse(text).is_some() && !text.contains(group) {
            return Some(text.into());
        }
        let unsigned = text.strip_prefix(['-', '\u{2212}']).unwrap_or(text);
        let (whole, fraction) = unsigned.split_once(mark).unwrap_or((unsigned, ""));
        let mut groups = whole.split([group, '\u{a0}', '\u{202f}', '\u{2019}']);
        let first = groups.next()?;
        let is_digits = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
        let grouped =
            first.len() <= 3 && !first.starts_with('0') && groups.all(|part| part.len() == 3 && is_digits(part));
        let has_mark = whole.len() < unsigned.len();
        if !is_digits(first) || !(grouped || first == whole) || (has_mark && !fraction.starts_with(char::is_numeric)) {
            return None;
        }
        let mut plain = String::from(if unsigned.len() < text.len() { "-" } else { "" });
        plain.extend(whole.chars().filter(char::is_ascii_digit));
        if has_mark {
            plain.push('.');
            plain.push_str(fraction);
        }
        Digits::parse(&plain).is_some().then_some(plain.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_short_way_takes_only_what_it_reads_as_the_long_way_does() {
        assert_eq!(
            ["12.5", "0.07", "999999999999999999"].map(|text| simple(text, 2)),
            [1250, 7, 99999999999999999900].map(Some)
        );
        for text in ["", ".", "1.", ".5", "007", "1.2.3", "1.234", "-1", "1e2", "1,5", "1234567890123456789"] {
            assert_eq!(simple(text, 2), None, "{text}");
        }
    }
}
