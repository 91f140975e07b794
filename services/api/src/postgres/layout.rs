//! Checks that a client's message has all the parts that its type calls for. pgwire's decoders take that for granted:
//! they panic at a missing part, and replace what is not UTF-8.

use bytes::Buf;

/// `body` is what follows the type and the length.
pub(super) fn is_well_formed(message_type: u8, mut body: &[u8]) -> bool {
    skip_parts(message_type, &mut body).is_some() && body.is_empty()
}

fn skip_parts(message_type: u8, body: &mut &[u8]) -> Option<()> {
    match message_type {
        b'Q' => text(body).map(drop),
        b'P' => {
            text(body)?;
            text(body)?;
            list(body, 4)
        }
        b'B' => {
            text(body)?;
            text(body)?;
            list(body, 2)?;
            for _ in 0..body.try_get_u16().ok()? {
                value(body)?;
            }
            list(body, 2)
        }
        b'C' | b'D' => {
            body.try_get_u8().ok().filter(|target| b"SP".contains(target))?;
            text(body).map(drop)
        }
        b'E' => {
            text(body)?;
            body.split_off(..4).map(drop)
        }
        b'H' | b'S' | b'X' => Some(()),
        _ => None,
    }
}

/// Takes text that ends in a zero byte.
pub(super) fn text<'a>(body: &mut &'a [u8]) -> Option<&'a str> {
    let end = body.iter().position(|&byte| byte == 0)?;
    str::from_utf8(&body.split_off(..=end)?[..end]).ok()
}

/// Takes a value that follows its length. The inner None is SQL's null.
pub(super) fn value<'a>(body: &mut &'a [u8]) -> Option<Option<&'a [u8]>> {
    match body.try_get_i32().ok()? {
        -1 => Some(None),
        length => body.split_off(..usize::try_from(length).ok()?).map(Some),
    }
}

fn list(body: &mut &[u8], item_bytes: usize) -> Option<()> {
    let count = usize::from(body.try_get_u16().ok()?);
    body.split_off(..count * item_bytes).map(drop)
}

#[cfg(test)]
mod tests {
    use super::is_well_formed;

    #[test]
    fn no_part_of_a_message_passes_for_the_whole() {
        let bind = b"p\0s\0\0\x01\0\x01\0\x02\xff\xff\xff\xff\0\0\0\x02ab\0\0";
        assert!(is_well_formed(b'B', bind));
        assert!((0..bind.len()).all(|length| !is_well_formed(b'B', &bind[..length])));
        assert!(!is_well_formed(b'Q', b"SELECT '\xff'\0"));
    }
}
