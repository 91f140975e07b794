//! Finds keys in the bad records that cannot be taken apart, by searching for them as text, in any letter case.

use std::cell::OnceCell;
use std::collections::{HashMap, HashSet};

use itertools::Itertools;
use regex::{Regex, escape};
use ziplake_lake::{Error, Result};

/// What may part two fields: anything that is not common inside a name, number, time or address.
const DELIMITER: &str = r#"[^\w "'.:/@+-]"#;

/// Finds the records that have each of the values of any one of some keys.
pub(super) struct Search<'a> {
    /// For each of the key's columns, what inputs may call it.
    names: Vec<Vec<String>>,
    /// By their rarest word. Only a key all of whose words a record has can be in it, so few patterns are ever made.
    keys: HashMap<String, Vec<Wanted<'a>>>,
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

/// The runs of ASCII letters and digits, which JSON and CSV leave as they are, in lower case.
fn words(text: &str) -> impl Iterator<Item = String> {
    text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).map(str::to_ascii_lowercase)
}

fn words_of(key: &[String]) -> impl Iterator<Item = String> {
    key.iter().flat_map(|value| words(value))
}

impl<'a> Search<'a> {
    pub fn new(names: Vec<Vec<String>>, keys: &'a [Vec<String>]) -> Search<'a> {
        let counts = keys.iter().flat_map(|key| words_of(key)).counts();
        let wanted = |values: &'a Vec<String>| {
            let rarest = words_of(values).min_by_key(|word| counts.get(word));
            (rarest.unwrap_or_default(), Wanted { values, parts: OnceCell::new() })
        };
        Search { names, keys: keys.iter().map(wanted).into_group_map() }
    }

    pub fn finds(&self, record: &str) -> Result<bool> {
        // A word that follows an escape such as \u00e9 starts after its four digits.
        let after_escapes = record.split("\\u").skip(1).filter_map(|rest| words(rest.get(4..)?).next());
        let present: HashSet<String> = words(record).chain(after_escapes).chain([String::new()]).collect();
        let candidates = present.iter().filter_map(|word| self.keys.get(word)).flatten();
        for wanted in candidates.filter(|wanted| words_of(wanted.values).all(|word| present.contains(&word))) {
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
        let (name, value) =
            (format!(r#""(?i:{})"\s*:"#, names.map(spellings).join("|")), format!("(?i:{})", spellings(value)));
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
            ("0a1b-2c", "0A1B-2C,too,many", true),
        ] {
            let keys = [vec!["another".to_owned()], vec![value.to_owned()]];
            let search = Search::new(vec![vec!["id".to_owned()]], &keys);
            assert_eq!(search.finds(record).unwrap(), found, "{value} in {record}");
        }
    }

    #[test]
    fn keys_that_share_a_word_make_no_pattern_for_it() {
        let keys = (0..1000).map(|id| vec!["acme".to_owned(), id.to_string()]).collect_vec();
        let search = Search::new(vec![vec!["tenant".to_owned()], vec!["id".to_owned()]], &keys);
        assert!(!search.finds("acme,5000,x").unwrap() && search.finds("acme,7,x").unwrap());
        assert_eq!(search.keys.values().flatten().filter(|wanted| wanted.parts.get().is_some()).count(), 1);
    }
}
