//! `numeric`, as the unscaled value of a decimal. None for `NaN` and the infinities, and for what does not fit.

const POSITIVE: u16 = 0;
const NEGATIVE: u16 = 0x4000;

pub(super) fn decimal_of_text(text: &[u8], precision: u8, scale: u8) -> Option<i128> {
    let (sign, digits) = text.strip_prefix(b"-").map_or((1, text), |digits| (-1, digits));
    let mut parts = digits.splitn(2, |&byte| byte == b'.');
    let (whole, fraction) = (parts.next().filter(|whole| !whole.is_empty())?, parts.next().unwrap_or_default());
    let add_digit = |sum: i128, digit: &u8| sum.checked_mul(10)?.checked_add(char::from(*digit).to_digit(10)?.into());
    let value = whole.iter().chain(fraction).try_fold(0, add_digit)?;
    let missing = u32::from(scale).checked_sub(fraction.len().try_into().ok()?)?;
    within(value.checked_mul(10_i128.checked_pow(missing)?)?, precision).map(|value| sign * value)
}

/// The binary form has the number of digits, the power of the first, the sign, a scale, and digits to the base 10,000.
pub(super) fn decimal_of_binary(bytes: &[u8], precision: u8, scale: u8) -> Option<i128> {
    let ([_, weight, sign, _, digits @ ..], []) = bytes.as_chunks::<2>() else { return None };
    let sign = match u16::from_be_bytes(*sign) {
        POSITIVE => 1,
        NEGATIVE => -1,
        _ => return None,
    };
    let mut value = 0_i128;
    for (place, digit) in (0..).zip(digits) {
        let (digit, power) =
            (i128::from(u16::from_be_bytes(*digit)), 4 * (i32::from(i16::from_be_bytes(*weight)) - place));
        let power = power + i32::from(scale);
        let factor = 10_i128.checked_pow(power.unsigned_abs())?;
        let part =
            if power >= 0 { digit.checked_mul(factor)? } else { (digit % factor == 0).then_some(digit / factor)? };
        value = value.checked_add(part)?;
    }
    within(value, precision).map(|value| sign * value)
}

fn within(value: i128, precision: u8) -> Option<i128> {
    (value < 10_i128.checked_pow(precision.into())?).then_some(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn binary(weight: i16, sign: u16, digits: &[u16]) -> Vec<u8> {
        let header = [digits.len() as u16, weight.cast_unsigned(), sign, 0];
        header.iter().chain(digits).flat_map(|half| half.to_be_bytes()).collect()
    }

    #[test]
    fn both_forms_give_the_same_value_or_none() {
        assert_eq!(decimal_of_text(b"-12345.60", 7, 2), Some(-1_234_560));
        assert_eq!(decimal_of_binary(&binary(1, NEGATIVE, &[1, 2345, 6000]), 7, 2), Some(-1_234_560));
        assert_eq!(decimal_of_binary(&binary(-2, POSITIVE, &[1000]), 5, 5), Some(1));
        assert_eq!(decimal_of_binary(&binary(0, POSITIVE, &[]), 5, 5), Some(0));
        for text in ["NaN", "Infinity", "", "1.234", "100000.00", "1e3"] {
            assert_eq!(decimal_of_text(text.as_bytes(), 7, 2), None, "{text}");
        }
        assert_eq!(decimal_of_binary(&binary(0, 0xC000, &[]), 7, 2), None);
        assert_eq!(decimal_of_binary(&binary(-1, POSITIVE, &[1]), 7, 2), None);
    }
}
