//! The server's character sets. Text is fetched as it is stored and decoded here, from snapshot and binlog alike.

use std::borrow::Cow;

use encoding_rs::Encoding;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Charset {
    Encoding(&'static Encoding),
    Utf32,
}

impl Charset {
    pub const UTF8: Charset = Charset::Encoding(encoding_rs::UTF_8);

    /// Only those are known whose every character means what the server takes it to mean.
    pub fn named(name: &str) -> Option<Charset> {
        Some(Charset::Encoding(match name {
            "utf8mb4" | "utf8mb3" | "utf8" | "ascii" => encoding_rs::UTF_8,
            "utf16" | "ucs2" => encoding_rs::UTF_16BE,
            "utf16le" => encoding_rs::UTF_16LE,
            "utf32" => return Some(Charset::Utf32),
            "latin1" => encoding_rs::WINDOWS_1252,
            "latin2" => encoding_rs::ISO_8859_2,
            "latin7" => encoding_rs::ISO_8859_13,
            "cp1250" => encoding_rs::WINDOWS_1250,
            "cp1251" => encoding_rs::WINDOWS_1251,
            "cp1256" => encoding_rs::WINDOWS_1256,
            "cp1257" => encoding_rs::WINDOWS_1257,
            "koi8r" => encoding_rs::KOI8_R,
            "gbk" => encoding_rs::GBK,
            "cp932" => encoding_rs::SHIFT_JIS,
            "euckr" => encoding_rs::EUC_KR,
            _ => return None,
        }))
    }

    pub fn decode(self, bytes: &[u8]) -> Result<Cow<'_, str>, String> {
        let text = match (self, bytes.as_chunks()) {
            (Charset::Encoding(encoding), _) => encoding.decode_without_bom_handling_and_without_replacement(bytes),
            (Charset::Utf32, (units, [])) => {
                units.iter().map(|&unit| char::from_u32(u32::from_be_bytes(unit))).collect()
            }
            (Charset::Utf32, _) => None,
        };
        text.ok_or_else(|| "a value is not valid text in the column's character set".to_owned())
    }
}
