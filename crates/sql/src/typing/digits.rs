//! Numbers as they are written, of any length.

/// `digits` times ten to the `exponent`.
pub(crate) struct Digits {
    pub negative: bool,
    /// With no zero at either end.
    digits: String,
    exponent: i64,
}

/// The most that a decimal holds.
const PRECISION: usize = 38;

impl Digits {
    pub fn parse(text: &str) -> Option<Digits> {
        let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
        let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let all = Some([whole, fraction].concat()).filter(|all| !all.is_empty())?;
        let significant = all.trim_end_matches('0');
        let shift = (all.len() - significant.len()) as i64 - fraction.len() as i64;
        let exponent = i64::from(exponent.parse::<i32>().ok()?) + shift;
        all.bytes().all(|byte| byte.is_ascii_digit()).then(|| Digits {
            negative: text.starts_with('-'),
            digits: significant.trim_start_matches('0').to_owned(),
            exponent: if significant.is_empty() { 0 } else { exponent },
        })
    }

    /// Rounded down to units of ten to the minus `scale`, and whether that lost nothing; None past 38 digits.
    pub fn floor(&self, scale: i8) -> Option<(i128, bool)> {
        let shift = self.exponent + i64::from(scale);
        let kept = usize::try_from(self.digits.len() as i64 + shift).unwrap_or(0);
        let padded = self.digits.bytes().chain(std::iter::repeat(b'0')).take(kept);
        let magnitude =
            (kept <= PRECISION).then(|| padded.fold(0, |sum, digit| sum * 10 + i128::from(digit - b'0')))?;
        let exact = kept >= self.digits.len();
        Some((if self.negative { -magnitude - i128::from(!exact) } else { magnitude }, exact))
    }

    /// None if no decimal holds it.
    pub fn without_exponent(&self) -> Option<String> {
        let scale = usize::try_from(-self.exponent.min(0)).ok().filter(|&scale| scale <= PRECISION)?;
        let digits = format!("{:0width$}", self.floor(scale as i8)?.0.unsigned_abs(), width = scale + 1);
        let (whole, fraction) = digits.split_at(digits.len() - scale);
        Some(format!("{}{whole}{}{fraction}", if self.negative { "-" } else { "" }, if scale > 0 { "." } else { "" }))
    }
}
