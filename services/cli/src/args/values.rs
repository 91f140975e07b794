//! Parsers for the values of flags.

use bytesize::ByteSize;

/// `512MiB`, `2GB`, or a number of bytes.
pub fn size(text: &str) -> Result<u64, &'static str> {
    text.trim().parse::<ByteSize>().map(|size| size.0).map_err(|_| "write a size such as 512MiB or 2GB")
}

/// `NAME=VALUE`. The value may be empty, or hold further equals signs.
pub fn pair(text: &str) -> Result<(String, String), &'static str> {
    match text.split_once('=') {
        Some((name, value)) if !name.trim().is_empty() => Ok((name.trim().to_owned(), value.trim().to_owned())),
        _ => Err("write a name, then =, then a value"),
    }
}

pub fn delimiter(text: &str) -> Result<u8, &'static str> {
    match text.as_bytes() {
        b"tab" | br"\t" => Ok(b'\t'),
        [b'"' | b'\n' | b'\r'] => Err("a quote or a line break cannot separate fields"),
        &[byte] => Ok(byte),
        _ => Err("write one ASCII character, or 'tab'"),
    }
}

/// The names of a comma-separated list, without the spaces around them. An empty argument is an empty list.
pub fn names(list: &[String]) -> Vec<String> {
    list.iter().map(|name| name.trim()).filter(|name| !name.is_empty()).map(str::to_owned).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_take_binary_and_decimal_units() {
        assert_eq!(["512MiB", "1.5 GB", "4096"].map(size), [Ok(512 << 20), Ok(1_500_000_000), Ok(4096)]);
        assert!(["", "-1MiB", "much", "5 parsecs"].into_iter().all(|text| size(text).is_err()));
    }

    #[test]
    fn a_pair_splits_at_its_first_equals_sign() {
        assert_eq!(pair("a = b=c"), Ok(("a".into(), "b=c".into())));
        assert!(pair("a").is_err() && pair("=b").is_err());
    }

    #[test]
    fn a_delimiter_is_one_byte() {
        assert_eq!(["tab", r"\t", "\t", ";"].map(delimiter), [Ok(9), Ok(9), Ok(9), Ok(b';')]);
        assert!(["", "||", "§", "\""].into_iter().all(|text| delimiter(text).is_err()));
    }
}
