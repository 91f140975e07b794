//! The elements of an array, as the server spells it: `{1,NULL,"a \"b\""}`.

/// Gives `take` each element's text, or None for a null. Fails if `take` does, or if a list cannot hold the array: it
/// has several dimensions, or does not start at the index 1.
pub(super) fn for_each_element(text: &[u8], mut take: impl FnMut(Option<&[u8]>) -> Option<()>) -> Option<()> {
    let (mut rest, mut unquoted) = (text.strip_prefix(b"{")?.strip_suffix(b"}")?, Vec::new());
    while !rest.is_empty() {
        match rest {
            [b'{', ..] => return None,
            [b'"', quoted @ ..] => {
                unquoted.clear();
                rest = unquote(quoted, &mut unquoted)?;
                take(Some(&unquoted))?;
            }
            _ => {
                let (element, after) = rest.split_at(rest.iter().position(|&byte| byte == b',').unwrap_or(rest.len()));
                take(Some(element).filter(|element| *element != b"NULL"))?;
                rest = after;
            }
        }
        if !rest.is_empty() {
            rest = rest.strip_prefix(b",")?;
        }
    }
    Some(())
}

/// Gives what follows the closing quote.
fn unquote<'a>(mut rest: &'a [u8], content: &mut Vec<u8>) -> Option<&'a [u8]> {
    loop {
        rest = match rest {
            [b'"', after @ ..] => return Some(after),
            [b'\\', byte, after @ ..] | [byte, after @ ..] => {
                content.push(*byte);
                after
            }
            [] => return None,
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn elements(text: &str) -> Option<Vec<String>> {
        let mut all = Vec::new();
        let shown = |element: Option<&[u8]>| element.map_or("~".into(), |text| String::from_utf8_lossy(text).into());
        for_each_element(text.as_bytes(), |element| {
            all.push(shown(element));
            Some(())
        })
        .map(|()| all)
    }

    #[test]
    fn quotes_tell_text_from_null_and_from_a_second_dimension() {
        assert_eq!(elements(r#"{a,NULL,"NULL","","{\"\\,}"}"#).unwrap(), ["a", "~", "NULL", "", r#"{"\,}"#]);
        assert_eq!(elements("{}").unwrap(), [""; 0]);
        assert_eq!(["{{1},{2}}", "[0:1]={1,2}", r#"{"a}"#].map(elements), [None, None, None]);
    }
}
