//! The flags that choose a table's rules.

use clap::Args;
use ziplake_engine::Rules;
use ziplake_engine::spelling::{names, pair};

// None has a default here: a flag that is left out must not contradict an existing table.
#[derive(Args)]
#[command(next_help_heading = "Rules")]
pub struct RuleArgs {
    /// Keep the state of every instant (the default), or only the last of each day
    #[arg(long, value_parser = ["exact", "day"], ignore_case = true)]
    grain: Option<String>,
    /// The zone of days, and of times without an offset, such as Asia/Shanghai; by default UTC
    #[arg(long, value_name = "ZONE")]
    timezone: Option<String>,
    /// Also cut every version at each first of the month, so that each month stands alone; by default none
    #[arg(long, value_name = "WHEN", value_parser = ["none", "monthly"], ignore_case = true)]
    rollover: Option<String>,
    /// A delete ends the version (the default), is dropped, or opens a version with is_deleted set
    #[arg(long, value_name = "ACTION", value_parser = ["close", "ignore", "flag"], ignore_case = true)]
    on_delete: Option<String>,
    /// Columns whose changes update a version in place; '' for none
    #[arg(long, value_name = "COLS")]
    untracked: Option<Vec<String>>,
    /// Columns that are never stored
    #[arg(long, value_name = "COLS")]
    exclude_columns: Option<Vec<String>>,
    /// Columns that are stored as a keyed hash; the key is ZIPLAKE_HASH_KEY, or else the warehouse's own
    #[arg(long, value_name = "COLS")]
    hash_columns: Option<Vec<String>>,
    /// Order a key's events by time (the default), or by log position if the source's clock steps back
    #[arg(long, value_name = "BY", value_parser = ["time", "position"], ignore_case = true)]
    order: Option<String>,
    /// Other names for valid_from and valid_to
    #[arg(long, value_name = "FROM,TO")]
    valid_columns: Option<Vec<String>>,
    /// Remove replaced rows by position deletes (mor, the default), or by rewriting their files (cow)
    #[arg(long, value_name = "MODE", value_parser = ["mor", "cow"], ignore_case = true)]
    write_mode: Option<String>,
    /// Set an Iceberg table property; repeatable
    #[arg(long, value_name = "NAME=VALUE", value_parser = pair)]
    set: Vec<(String, String)>,
}

impl RuleArgs {
    pub fn with_key(self, key: &[String]) -> Rules {
        let mut rules = Rules::default();
        rules.key = names(key);
        rules.grain = self.grain;
        rules.timezone = self.timezone;
        rules.rollover = self.rollover;
        rules.on_delete = self.on_delete;
        rules.untracked = self.untracked.as_deref().map(names);
        rules.exclude_columns = self.exclude_columns.as_deref().map(names);
        rules.hash_columns = self.hash_columns.as_deref().map(names);
        rules.order = self.order;
        rules.valid_columns = self.valid_columns.as_deref().map(names);
        rules.write_mode = self.write_mode;
        rules.properties = self.set.into_iter().collect();
        rules
    }
}
