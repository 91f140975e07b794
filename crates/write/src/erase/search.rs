//! Finds keys in bad records. These are text that could not be read, so the keys are searched for as text.

use std::cell::OnceCell;
use std::collections::HashMap;

use itertools::Itertools;
use regex::{Regex, escape};
use ziplake_lake::{Error, Result};
use ziplake_table::Zipper;

/// What may part two fields: anything that is not common inside a name, number, time or address.
const DELIMITER: &str = r#"[^\w "'.:/@+-]"#;

/// Finds the records that have each of the values of any one of some keys.
pub(super) struct Search<'a> {
    /// For each of the key's columns, what inputs may call it.
    names: Vec<Vec<String>>,
    /// By their longest word. Only the keys of a record's words can be in it, so few patterns are ever made.
    keys: HashMap<&'a str, Vec<Wanted<'a>>>,
}

struct Wanted<'a> {
    values: &'a [String],
    parts: OnceCell<std::result::Result<Vec<Part>, regex::Error>>,
}

struct Part {
    /// The column's name, as that of a JSON member.
    name: Regex,
    /// The value, in such a member.
    member: Regex,
    /// The value, as any whole field.
    field: Regex,
}

/// The runs of ASCII letters and digits, which JSON and CSV leave as they are.
fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty())
}

impl<'a> Search<'a> {
    pub fn new(zipper: &Zipper, keys: &'a [Vec<String>]) -> Search<'a> {
        let aliases = zipper.aliases();
        let names = |&column: &usize| {
            let name = zipper.source[column].name();
            let former = aliases.iter().filter(|(_, column)| *column == name).map(|(alias, _)| alias);
            former.chain([name]).cloned().collect()
        };
        Search::of(zipper.rules.key.iter().map(names).collect(), keys)
    }

    fn of(names: Vec<Vec<String>>, keys: &'a [Vec<String>]) -> Search<'a> {
        let wanted = |values: &'a Vec<String>| {
            let longest = values.iter().flat_map(|value| words(value)).max_by_key(|word| word.len());
            (longest.unwrap_or_default(), Wanted { values, parts: OnceCell::new() })
        };
        Search { names, keys: keys.iter().map(wanted).into_group_map() }
    }

    pub fn finds(&self, record: &str) -> Result<bool> {
        // A word that follows an escape such as \u00e9 starts after its four digits.
        let after_escapes = record.split("\\u").skip(1).filter_map(|rest| words(rest.get(4..)?).next());
        for wanted in words(record).chain(after_escapes).chain([""]).filter_map(|word| self.keys.get(word)).flatten() {
            let part = |(names, value): (&Vec<String>, &String)| Part::new(names.iter().map(String::as_str), value);
            let parts = wanted.parts.get_or_init(|| self.names.iter().zip(wanted.values).map(part).try_collect());
            let too_long = |_| Error::Invalid("a key is too long to search the rejects for".to_owned());
            if parts.as_ref().map_err(too_long)?.iter().all(|part| part.is_in(record)) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

impl Part {
    fn new<'a>(names: impl Iterator<Item = &'a str>, value: &str) -> std::result::Result<Part, regex::Error> {
        let (name, value) = (format!(r#""(?i:{})"\s*:"#, names.map(spellings).join("|")), spellings(value));
        Ok(Part {
            member: Regex::new(&format!(r#"{name}\s*(?:"{value}"|{value}(?:$|[^\w.]))"#))?,
            field: Regex::new(&format!(r#"(?:^|":|{DELIMITER})[ "']*{value}[ "']*(?:$|{DELIMITER})"#))?,
            name: Regex::new(&name)?,
        })
    }

    fn is_in(&self, record: &str) -> bool {
        if self.name.is_match(record) { &self.member } else { &self.field }.is_match(record)
    }
}

/// A pattern for `text` as it is, and with the escapes of JSON and CSV.
fn spellings(text: &str) -> String {
    let spell = |c: char| match c.is_ascii_alphanumeric() {
        true => c.to_string(),
        false => {
            let coded = c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!(r"\\u{unit:04x}")).join("");
            format!(r#"(?:[\\"]?{}|(?i:{coded}))"#, escape(&c.to_string()))
        }
    };
    text.chars().map(spell).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_found_as_a_whole_field_or_under_its_name() {
        for (value, record, found) in [
            ("4", "4,Ada,someday", true),
            ("4", "Ada; \"4\" ;x\r", true),
            ("4", "Ada\t4", true),
            ("4", "14,4.5,-4,2025-04-4,10:4:4,4 Elm Street", false),
            ("4", r#"{"after": {"ID" : 4, "name": "Ada"#, true),
            ("4", r#"{"data":[{"id":"4"}]}"#, true),
            ("4", r#"{"id":44,"age":4}"#, false),
            ("4", r#"{"columns":[{"name":"id","value":4}]}"#, true),
            ("4", r#""{\"id\":4}""#, true),
            ("Ann", "Ann Lee,1", false),
            ("Ann", r#"{"id":"Ann Lee"}"#, false),
            ("Zoë \"Z\"", r#"{"id":"Zo\u00EB \"Z\""}"#, true),
            ("Zoë \"Z\"", r#"1,"Zoë ""Z""",2"#, true),
            ("émile", r#"{"id":"\u00e9mile"}"#, true),
            ("李", "1,李,2", true),
            ("a.*", "abc,1", false),
        ] {
            let keys = [vec!["another".to_owned()], vec![value.to_owned()]];
            let search = Search::of(vec![vec!["id".to_owned()]], &keys);
            assert_eq!(search.finds(record).unwrap(), found, "{value} in {record}");
        }
    }
}
