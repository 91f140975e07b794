//! The file of `serve --config`: a section for each source, with its table, that table's options, and its reader.

use std::collections::BTreeMap;
use std::mem;
use std::path::Path;

use serde::Deserialize;
use serde::de::IgnoredAny;
use toml::Spanned;
use toml::de::DeTable;
use ziplake_engine::Ingest;

use crate::database::TableRules;
use crate::{Source, config_file};

#[derive(Default)]
pub struct Config {
    pub(crate) sources: Vec<Declared>,
}

pub(crate) struct Declared {
    /// Its positions and its lease go by this name.
    pub name: String,
    /// `namespace.table` or `namespace.*`.
    pub table: String,
    pub options: Ingest,
    pub reader: Box<dyn Source>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(default)]
    sources: BTreeMap<Spanned<String>, Entry>,
    /// The server reads these. A command that only follows the sources does not need their secrets.
    #[serde(rename = "tokens")]
    _tokens: Option<IgnoredAny>,
}

/// One flat struct, since serde's `flatten` neither refuses unknown keys nor keeps their lines.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
struct Entry {
    table: String,
    kafka: Option<crate::kafka::Config>,
    mysql: Option<crate::mysql::Config>,
    postgres: Option<crate::postgres::Config>,
    #[serde(default)]
    tables: BTreeMap<String, TableRules>,

    key: Option<Vec<String>>,
    grain: Option<String>,
    timezone: Option<String>,
    rollover: Option<String>,
    on_delete: Option<String>,
    untracked: Option<Vec<String>>,
    exclude_columns: Option<Vec<String>>,
    hash_columns: Option<Vec<String>>,
    order: Option<String>,
    valid_columns: Option<Vec<String>>,
    write_mode: Option<String>,
    #[serde(default)]
    set: BTreeMap<String, String>,

    format: Option<String>,
    op_column: Option<String>,
    time_column: Option<String>,
    sequence_column: Option<String>,
    deleted_column: Option<String>,
    source_table: Option<String>,
    #[serde(default)]
    exclude_table: Vec<String>,
    on_error: Option<OnError>,
    #[serde(default)]
    rename: BTreeMap<String, String>,
    encoding: Option<String>,
    delimiter: Option<char>,
    columns: Option<Vec<String>>,
    date_order: Option<String>,
    #[serde(default)]
    decimal_comma: bool,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum OnError {
    Fail,
    Quarantine,
}

impl Config {
    pub fn read(path: &Path) -> Result<Config, String> {
        config_file::read(path, Config::parse)
    }

    fn parse(text: &str) -> Result<Config, config_file::Fault> {
        let file: File = config_file::from_toml(text)?;
        let declare = |(name, entry): (Spanned<String>, Entry)| {
            let (header, name) = (name.span().start, name.into_inner());
            entry.declare(&name).map_err(|cause| {
                let (at, cause) = at_its_key(text, &name, &cause).unwrap_or((header, cause));
                (at, format!("the source {name}: {cause}"))
            })
        };
        Ok(Config { sources: file.sources.into_iter().map(declare).collect::<Result<_, _>>()? })
    }
}

/// Places a cause at the key that it begins with, if the source's section or its reader's has that key. The engine may
/// have named the key as a flag.
fn at_its_key(text: &str, source: &str, cause: &str) -> Option<config_file::Fault> {
    let (first_word, rest) = cause.split_once(' ')?;
    let key = first_word.trim_matches(['-', '`', ':']).replace('_', "-");
    let file = DeTable::parse(text).ok()?;
    let own = file.get_ref().get("sources")?.get_ref().get(source)?.get_ref();
    let readers = ["kafka", "mysql", "postgres"].into_iter().filter_map(|kind| own.get(kind)).map(Spanned::get_ref);
    let value = readers.chain([own]).find_map(|section| section.get(key.as_str()))?;
    let cause = if first_word.starts_with("--") { format!("`{key}` {rest}") } else { cause.to_owned() };
    Some((value.span().start, cause))
}

impl Declared {
    pub fn new(name: &str, table: &str, mut options: Ingest, reader: Box<dyn Source>) -> Result<Declared, String> {
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-');
        if !(1..=100).contains(&name.len()) || !name.bytes().all(is_plain) {
            return Err("a name has up to 100 letters, digits, _ and -".to_owned());
        }
        // The worker zips, and the position says what has been taken.
        (options.defer, options.retake) = (true, true);
        let table = ziplake_engine::source::full_name(table).map_err(|error| error.to_string())?;
        ziplake_engine::source::check(&options).map_err(|error| error.to_string())?;
        reader.check(&table, &options)?;
        Ok(Declared { name: name.to_owned(), table, options, reader })
    }
}

impl Entry {
    fn declare(mut self, name: &str) -> Result<Declared, String> {
        let (table_rules, zone) = (mem::take(&mut self.tables), self.timezone.as_deref());
        let reader: Box<dyn Source> = match (self.kafka.take(), self.mysql.take(), self.postgres.take()) {
            (Some(_), None, None) if !table_rules.is_empty() => {
                return Err("only a database has sections for its tables".to_owned());
            }
            (Some(kafka), None, None) => Box::new(kafka),
            (None, Some(mysql), None) => Box::new(mysql.into_source(table_rules, zone)?),
            (None, None, Some(postgres)) => Box::new(postgres.into_source(table_rules, zone)?),
            _ => return Err(format!("it needs one section: [sources.{name}.postgres], .mysql or .kafka")),
        };
        let table = mem::take(&mut self.table);
        Declared::new(name, &table, self.options()?, reader)
    }

    fn options(self) -> Result<Ingest, String> {
        let mut options = Ingest::default();
        (options.op_column, options.time_column) = (self.op_column, self.time_column);
        (options.sequence_column, options.source_table) = (self.sequence_column, self.source_table);
        (options.deleted_column, options.exclude_tables) = (self.deleted_column, self.exclude_table);
        options.quarantine = self.on_error == Some(OnError::Quarantine);
        options.rename = self.rename.into_iter().collect();

        let ascii = |mark: char| mark.is_ascii().then_some(mark as u8).ok_or("the delimiter must be ASCII");
        let reading = &mut options.reading;
        (reading.format, reading.encoding, reading.columns) = (self.format, self.encoding, self.columns);
        (reading.date_order, reading.decimal_comma) = (self.date_order, self.decimal_comma);
        reading.delimiter = self.delimiter.map(ascii).transpose()?;

        let rules = &mut options.rules;
        (rules.key, rules.grain, rules.timezone) = (self.key.unwrap_or_default(), self.grain, self.timezone);
        (rules.rollover, rules.on_delete, rules.untracked) = (self.rollover, self.on_delete, self.untracked);
        (rules.order, rules.valid_columns) = (self.order, self.valid_columns);
        (rules.exclude_columns, rules.hash_columns) = (self.exclude_columns, self.hash_columns);
        (rules.write_mode, rules.properties) = (self.write_mode, self.set);
        Ok(options)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const KAFKA: &str = "[sources.a.kafka]\nbrokers = [\"h:1\"]\ntopics = [\"t\"]\n";
    const MYSQL: &str = "[sources.a.mysql]\nhost = \"h\"\nuser = \"u\"\ndatabase = \"d\"\n";

    fn read(text: &str) -> Result<Config, String> {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("z.toml");
        std::fs::write(&path, text).unwrap();
        Config::read(&path)
    }

    fn with_password(password: &str) -> String {
        let sasl = "[sources.a.kafka.sasl]\nmechanism = \"PLAIN\"\nusername = \"u\"";
        format!("[sources.a]\ntable = \"t\"\n{KAFKA}{sasl}\n{password}\n")
    }

    #[test]
    fn a_mistake_is_refused_with_its_file_and_line() {
        for (options, reader, line, cause) in [
            ("table = \"t\"\ngrian = \"day\"", KAFKA, 3, "unknown field `grian`"),
            ("table = \"t\"", &format!("{KAFKA}topic = \"t\""), 6, "unknown field `topic`"),
            ("table = \"t\"\non-error = \"skip\"", KAFKA, 3, "`fail` or `quarantine`"),
            ("table = \"t\"\ngrain = \"week\"", KAFKA, 3, "`grain` cannot be \"week\""),
            ("table = \"t\"\nset = { \"ziplake.latenes\" = \"5m\" }", KAFKA, 1, "no setting ziplake.latenes"),
            ("table = \"t\"\nwrite-mode = \"fast\"", KAFKA, 3, "use mor or cow"),
            ("table = \"t\"\nencoding = \"utf-9\"", KAFKA, 1, "\"utf-9\"; try utf-8"),
            ("table = \"t\"\nformat = \"xml\"", KAFKA, 1, "unknown format"),
            ("table = \"t\"\nformat = \"avro\"", KAFKA, 1, "need a schema-registry"),
            ("table = \"t\"", &format!("{KAFKA}schema-registry = {{ url = \"http://u:p@h\" }}"), 1, "without a user"),
            ("table = \"t\"", &format!("{KAFKA}sasl = {{ mechanism = \"OAUTHBEARER\" }}"), 6, "takes oauth"),
            ("table = \"t\"", &format!("{KAFKA}sasl = {{ mechanism = \"AWS_MSK_IAM\" }}"), 1, "needs tls"),
            ("", KAFKA, 1, "this section needs `table`"),
            ("table = t", KAFKA, 2, "text must be in quotes"),
            ("table = shop", KAFKA, 2, "text must be in quotes"),
            ("table = 5", KAFKA, 2, "expected text, not a number"),
            ("table = \"t\"\ndelimiter = \"ab\"", KAFKA, 3, "expected one character"),
            ("table = \"t\"", &format!("{MYSQL}port = 99999"), 7, "expected a number from 0 to 65535"),
            ("table = \"t\"", &format!("{MYSQL}tls = true"), 7, "expected a section, not true or false"),
            ("table = \"a/b\"", KAFKA, 1, "part of a table's name"),
            ("table = \"t\"", "", 1, "needs one section"),
            ("table = \"t\"", &KAFKA.replace("h:1", "h"), 4, "host:port"),
            ("table = \"t\"\nencoding = \"gbk\"", MYSQL, 3, "encoding does not apply"),
            ("table = \"t\"", &format!("{MYSQL}tls = {{ ca = \"absent.pem\" }}"), 1, "cannot read absent.pem"),
        ] {
            let error = read(&format!("[sources.a]\n{options}\n{reader}")).err().unwrap();
            assert!(error.contains(&format!("z.toml:{line}: ")) && error.contains(cause), "{error}");
        }
    }

    #[test]
    fn a_secret_is_never_shown() {
        for line in ["password = \"hunter2\"", "password = hunter2", "password = { hunter2 = 1 }", "pass = \"hunter2\""]
        {
            let error = read(&with_password(line)).err().unwrap();
            assert!(error.contains("z.toml:9: ") && !error.contains("hunter2"), "{error}");
        }
        let url = "\"mysql://u:hunter2@h/d\"";
        for (reader, cause) in [
            (format!("mysql = {url}"), "expected a section"),
            (format!("kafka = {{ brokers = {url} }}"), "expected a list"),
            (MYSQL.replace("\"h\"", url), "host must be"),
        ] {
            let error = read(&format!("[sources.a]\ntable = \"t\"\n{reader}")).err().unwrap();
            assert!(error.contains(cause) && !error.contains("hunter2"), "{error}");
        }
        let config = read(&with_password("password = { env = \"CARGO_MANIFEST_DIR\" }")).unwrap();
        let shown = format!("{:?}", config.sources[0].reader);
        assert!(shown.contains("$CARGO_MANIFEST_DIR") && !shown.contains(env!("CARGO_MANIFEST_DIR")), "{shown}");
    }
}
