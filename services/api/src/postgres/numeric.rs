//! PostgreSQL's binary `numeric`, in groups of four decimal digits. It goes to and from text, since the libraries'
//! decimals end at 28 digits.

use bytes::{Buf, BufMut, BytesMut};

const NEGATIVE: u16 = 0x4000;

/// `text` is a decimal without an exponent.
pub(super) fn write(text: &str, out: &mut BytesMut) -> Option<()> {
    let (sign, unsigned) = text.strip_prefix('-').map_or((0, text), |unsigned| (NEGATIVE, unsigned));
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let (before, after) = (whole.len().next_multiple_of(4), fraction.len().next_multiple_of(4));
    let digits = format!("{whole:0>before$}{fraction:0<after$}");
    let groups = (0..digits.len()).step_by(4).map(|start| digits.get(start..start + 4)?.parse().ok());
    let groups: Vec<u16> = groups.collect::<Option<_>>()?;
    let end = groups.iter().rposition(|&group| group > 0).map_or(0, |last| last + 1);
    let start = groups[..end].iter().take_while(|&&group| group == 0).count();
    out.put_u16((end - start) as u16);
    // The power of 10,000 that the first group stands for.
    out.put_i16(if end == 0 { 0 } else { (before / 4) as i16 - 1 - start as i16 });
    out.put_u16(sign);
    out.put_u16(fraction.len() as u16);
    groups[start..end].iter().for_each(|&group| out.put_u16(group));
    Some(())
}

/// None also for NaN and the infinities, which no decimal holds.
pub(super) fn read(mut bytes: &[u8]) -> Option<String> {
    let mut header = bytes.split_off(..8)?;
    let (count, weight) = (usize::from(header.get_u16()), i32::from(header.get_i16()));
    let (sign, scale) = (header.get_u16(), usize::from(header.get_u16()));
    let groups: Vec<u16> = bytes.as_chunks().0.iter().map(|&group| u16::from_be_bytes(group)).collect();
    let is_valid =
        bytes.len() == 2 * count && matches!(sign, 0 | NEGATIVE) && groups.iter().all(|&group| group < 10_000);
    // Far more than a decimal has, and a bound on the text.
    if !is_valid || weight > 100 || scale > 400 {
        return None;
    }
    let digits = |power: i32| {
        let group = usize::try_from(weight - power).ok().and_then(|at| groups.get(at));
        format!("{:04}", group.unwrap_or(&0))
    };
    let whole: String = (0..=weight.max(0)).rev().map(digits).collect();
    let fraction: String = (1..=scale.div_ceil(4) as i32).map(|place| digits(-place)).collect();
    let whole = Some(whole.trim_start_matches('0')).filter(|whole| !whole.is_empty()).unwrap_or("0");
    let (sign, point) = (if sign == NEGATIVE { "-" } else { "" }, if scale > 0 { "." } else { "" });
    Some(format!("{sign}{whole}{point}{}", &fraction[..scale]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn decimals_come_back_with_all_their_digits() {
        for text in ["0", "0.00", "-1.5", "10000", "0.00001", "-1234567890123456789012345678.9012345678"] {
            let mut bytes = BytesMut::new();
            write(text, &mut bytes).unwrap();
            assert_eq!(read(&bytes).as_deref(), Some(text));
        }
    }
}
