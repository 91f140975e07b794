//! How numbers, times and other people's text are spelled for a person.

use std::borrow::Cow;

use bytesize::ByteSize;
use itertools::Itertools;
use ziplake_engine::Time;

/// `text` with whatever could steer a terminal written as an escape, such as `\n` or `\u{1b}`.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(steers) {
        return text.into();
    }
    let mut safe = String::with_capacity(text.len() + 8);
    for character in text.chars() {
        if steers(character) { safe.extend(character.escape_default()) } else { safe.push(character) }
    }
    safe.into()
}

/// The same JSON lines, with an escape for what JSON itself lets pass.
pub fn printable_json(lines: &str) -> String {
    let escaped = |c: char| if steers(c) && c != '\n' { format!("\\u{:04x}", u32::from(c)) } else { c.into() };
    lines.chars().map(escaped).collect()
}

/// Control characters, Unicode's line separators, and the marks that reorder the text after them.
fn steers(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// A command line that a POSIX shell splits into exactly `words`, if it can be shown as it must be typed.
pub fn command_line<'a>(words: impl IntoIterator<Item = &'a str>) -> Option<String> {
    shlex::try_join(words).ok().filter(|line| !line.contains(steers))
}

/// `1,234,567`
pub fn number(value: u64) -> String {
    indicatif::HumanCount(value).to_string()
}

/// `1 event`, `2,000 events`
pub fn count(value: u64, noun: &str) -> String {
    format!("{} {noun}{}", number(value), if value == 1 { "" } else { "s" })
}

/// `1.5 MiB`
pub fn size(bytes: u64) -> String {
    ByteSize(bytes).display().iec().to_string()
}

/// RFC 3339 in UTC, as times are spelled in rows.
pub fn time(time: Time) -> String {
    format!("{time:?}")
}

/// `42`, or `(42, eu)` for a key of several columns.
pub fn key_text(parts: &[String]) -> String {
    if let [only] = parts { only.clone() } else { format!("({})", parts.join(", ")) }
}

/// The first few of `items`, and how many more there are.
pub fn some_of(items: &[String], most: usize) -> String {
    let shown = items.iter().take(most).join(", ");
    match items.len().saturating_sub(most) {
        0 => shown,
        more => format!("{shown} and {} more", number(more as u64)),
    }
}

/// An indented line for each label and its value, with the values aligned.
pub fn facts(facts: &[(&str, String)]) -> String {
    let width = facts.iter().map(|(label, _)| label.len()).max().unwrap_or(0);
    facts.iter().map(|(label, value)| format!("  {label:width$}  {}", printable(value))).join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_cannot_steer_a_terminal() {
        assert_eq!(printable("a\u{1b}[2J\r\n\u{9b}\u{202e}"), r"a\u{1b}[2J\r\n\u{9b}\u{202e}");
        assert_eq!(printable_json("[\"é\u{9b}\u{202e}\"]\n"), "[\"é\\u009b\\u202e\"]\n");
        assert_eq!(printable(r"Zoë 李 C:\new 'x'"), r"Zoë 李 C:\new 'x'");
    }

    #[test]
    fn a_command_line_keeps_its_words() {
        let words = ["get", "it's $(here)", ""];
        assert_eq!(shlex::split(&command_line(words).unwrap()).unwrap(), words);
        assert_eq!(command_line(["get", "two\nlines"]), None);
    }

    #[test]
    fn long_lists_are_cut() {
        let items = ["a", "b", "c"].map(String::from);
        assert_eq!(some_of(&items, 3), "a, b, c");
        assert_eq!(some_of(&items, 1), "a and 2 more");
    }
}
