//! The password in an option file of the mysql client, such as `~/.my.cnf`.

use std::io::ErrorKind;
use std::path::Path;

/// None if there is no such file, or it has no password.
pub(super) fn password(path: &Path) -> Result<Option<String>, String> {
    match std::fs::read(path) {
        Ok(bytes) => Ok(password_in(&String::from_utf8_lossy(&bytes))),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(format!("cannot read {}: {error}", path.display())),
    }
}

/// The last one counts.
pub(super) fn password_in(text: &str) -> Option<String> {
    let (mut is_for_client, mut password) = (false, None);
    for line in text.lines().map(str::trim) {
        if let Some((group, _)) = line.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
            is_for_client = ["client", "mysql"].iter().any(|name| name.eq_ignore_ascii_case(group.trim()));
        } else if let Some((name, value)) = without_comment(line).split_once('=')
            && is_for_client
            && name.trim() == "password"
        {
            password = Some(unescaped(unquoted(value.trim())));
        }
    }
    password
}

fn without_comment(line: &str) -> &str {
    let (mut quote, mut is_escaped) = (None, false);
    for (at, next) in line.char_indices() {
        match (next, quote) {
            ('#', None) => return &line[..at],
            ('\'' | '"', None) => quote = Some(next),
            _ if quote == Some(next) && !is_escaped => quote = None,
            _ => {}
        }
        is_escaped = quote.is_some() && next == '\\' && !is_escaped;
    }
    line
}

fn unquoted(value: &str) -> &str {
    ['\'', '"'].into_iter().find_map(|quote| value.strip_prefix(quote)?.strip_suffix(quote)).unwrap_or(value)
}

fn unescaped(value: &str) -> String {
    let (mut plain, mut rest) = (String::new(), value.chars());
    while let Some(next) = rest.next() {
        match (next == '\\').then(|| rest.next()).flatten() {
            None => plain.push(next),
            Some('b') => plain.push('\u{8}'),
            Some('n') => plain.push('\n'),
            Some('r') => plain.push('\r'),
            Some('s') => plain.push(' '),
            Some('t') => plain.push('\t'),
            Some(mark @ ('\\' | '\'' | '"')) => plain.push(mark),
            Some(other) => plain.extend(['\\', other]),
        }
    }
    plain
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_password_reads_as_in_the_client() {
        for (text, expected) in [
            ("[client]\npassword=a\n[mysql]\n password = b c # d\n[mysqldump]\npassword=e", Some("b c")),
            ("[Client]\r\npassword=\"a#\\\"=b\" # c", Some("a#\"=b")),
            ("[client]\npassword='\\s\\\\\\x'", Some(" \\\\x")),
            ("password=a\n[client]\npassword\n#password=b\n;password=c", None),
        ] {
            assert_eq!(password_in(text).as_deref(), expected, "{text}");
        }
    }
}
