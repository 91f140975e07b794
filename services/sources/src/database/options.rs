//! The settings that every database source has, whether they come from a file or from the command line.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;
use ziplake_engine::Ingest;

#[derive(Debug, Clone)]
pub(crate) struct Options {
    /// Patterns of tables. By default all, or the one that is named as the source's own table.
    pub tables: Option<Vec<String>>,
    pub exclude: Vec<String>,
    /// Patterns of columns that are stored in the clear even if they look like an excluded or hashed one.
    pub unmasked_columns: Vec<String>,
    /// Patterns of dates and timestamps to store as the database spells them. MySQL's reader applies its own.
    pub text_dates: Vec<String>,
    /// By pattern.
    pub table_rules: BTreeMap<String, TableRules>,
    /// Whether a pattern with a `*` may match no table, as it always could in a file's `mysql` section.
    pub allows_unmatched_wildcards: bool,
    pub commit_interval: Duration,
    /// How often idle tables are told how far the source is complete, for engines that read their watermark.
    pub heartbeat: Option<Duration>,
    /// From when the rows of a table's first load are valid, in microseconds.
    pub backdate: Option<i64>,
    /// About how much of a table each commit of a load takes. A kill loses no more than that.
    pub load_chunk_bytes: u64,
    /// The least time between two comparisons of a table whose rows go without a trace in the log.
    pub reread_interval: Duration,
}

impl Default for Options {
    fn default() -> Options {
        Options {
            tables: None,
            exclude: Vec::new(),
            unmasked_columns: Vec::new(),
            text_dates: Vec::new(),
            table_rules: BTreeMap::new(),
            allows_unmatched_wildcards: false,
            commit_interval: Duration::from_secs(1),
            heartbeat: None,
            backdate: None,
            load_chunk_bytes: 256 << 20,
            reread_interval: Duration::from_secs(10),
        }
    }
}

impl Options {
    /// The tables that are asked for by their very names. `target` is `namespace.table` or `namespace.*`.
    pub fn named_tables(&self, target: &str) -> Vec<String> {
        let own = || vec![target.rsplit('.').next().unwrap_or(target).to_owned()];
        self.tables.clone().unwrap_or_else(own).into_iter().filter(|name| !name.contains('*')).collect()
    }

    /// Refuses, at start-up, what cannot work with this target and these rules.
    pub fn check(&self, target: &str, common: &Ingest) -> Result<(), String> {
        let is_one = |tables: &Vec<String>| matches!(&tables[..], [name] if !name.contains('*'));
        if !target.ends_with('*') && !self.tables.as_ref().is_none_or(is_one) {
            return Err(format!("{target} takes one source table; for several, write table = \"NAMESPACE.*\""));
        }
        if self.heartbeat.is_some_and(|heartbeat| heartbeat < Duration::from_secs(1)) {
            return Err("heartbeat must be at least 1s".to_owned());
        }
        if !(Duration::from_millis(10)..=Duration::from_secs(3600)).contains(&self.commit_interval) {
            return Err("commit-interval must be from 10ms to 1h".to_owned());
        }
        if !common.exclude_tables.is_empty() {
            return Err(
                "exclude-table does not apply: list the tables under exclude, in the database's section".to_owned()
            );
        }
        for (table, rules) in &self.table_rules {
            let mut own = common.clone();
            rules.apply_to(&mut own);
            ziplake_engine::source::check(&own).map_err(|error| format!("the table {table}: {error}"))?;
        }
        let inapplicable = [
            ("format", common.reading.format.is_some()),
            ("encoding", common.reading.encoding.is_some()),
            ("delimiter", common.reading.delimiter.is_some()),
            ("columns", common.reading.columns.is_some()),
            ("date-order", common.reading.date_order.is_some()),
            ("decimal-comma", common.reading.decimal_comma),
            ("op-column", common.op_column.is_some()),
            ("time-column", common.time_column.is_some()),
            ("sequence-column", common.sequence_column.is_some()),
            ("deleted-column", common.deleted_column.is_some()),
            ("source-table", common.source_table.is_some()),
            ("an order by position", common.rules.order.as_deref().is_some_and(|order| order != "time")),
        ];
        match inapplicable.into_iter().find(|(_, given)| *given) {
            Some((option, _)) => {
                Err(format!("{option} does not apply: the database's log types, times and orders its events"))
            }
            None => Ok(()),
        }
    }
}

/// `zone` is that of a time without an offset.
pub(crate) fn backdate(text: Option<&str>, zone: Option<&str>) -> Result<Option<i64>, String> {
    let parse = |text| match ziplake_engine::source::parse_time(text, zone) {
        Ok(time) if time > chrono::Utc::now().timestamp_micros() => Err(format!("backdate: {text} is in the future")),
        time => time.map_err(|cause| format!("backdate: {cause}")),
    };
    text.map(parse).transpose()
}

/// A section `[sources.NAME.tables.TABLE]`.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(crate) struct TableRules {
    /// `table` or `namespace.table`.
    pub name: Option<String>,
    pub key: Option<Vec<String>>,
    #[serde(default)]
    pub untracked: Vec<String>,
    #[serde(default)]
    pub exclude_columns: Vec<String>,
    #[serde(default)]
    pub hash_columns: Vec<String>,
    grain: Option<String>,
    timezone: Option<String>,
    rollover: Option<String>,
    on_delete: Option<String>,
    valid_columns: Option<Vec<String>>,
    write_mode: Option<String>,
    #[serde(default)]
    set: BTreeMap<String, String>,
    #[serde(default)]
    rename: BTreeMap<String, String>,
}

impl TableRules {
    /// Puts those that name no columns in the place of the source's.
    pub fn apply_to(&self, options: &mut Ingest) {
        let rules = &mut options.rules;
        let choices = [
            (&mut rules.grain, &self.grain),
            (&mut rules.timezone, &self.timezone),
            (&mut rules.rollover, &self.rollover),
            (&mut rules.on_delete, &self.on_delete),
            (&mut rules.write_mode, &self.write_mode),
        ];
        for (rule, own) in choices {
            *rule = own.clone().or(rule.take());
        }
        rules.valid_columns = self.valid_columns.clone().or(rules.valid_columns.take());
        rules.properties.extend(self.set.clone());
        options.rename.extend(self.rename.clone());
    }
}
