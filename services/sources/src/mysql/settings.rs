//! The server's settings: those that tell what it is, and those that it must have.

use std::collections::HashMap;

const NEEDED: [(&str, &str); 4] = [
    ("binlog_format", "ROW"),
    ("binlog_row_image", "FULL"),
    ("binlog_row_metadata", "FULL"),
    ("binlog_row_value_options", ""),
];

pub(super) const VARIABLES: &str = "SHOW GLOBAL VARIABLES WHERE Variable_name IN ('version', 'server_id', \
    'server_uuid', 'lower_case_table_names', 'log_bin', 'binlog_format', 'binlog_row_image', 'binlog_row_metadata', \
    'binlog_row_value_options', 'log_slave_updates', 'log_replica_updates', 'read_only', 'wsrep_on', 'gtid_mode', \
    'innodb_native_foreign_keys')";
pub(super) const STATUS: &str = "SHOW GLOBAL STATUS LIKE 'Slaves_running'";

#[derive(Debug, Default)]
pub(super) struct Settings {
    pub is_mariadb: bool,
    /// Places in the binlog mean nothing on another server.
    pub identity: String,
    /// Whether table names match without regard to case.
    pub folds_case: bool,
    /// Whether every new transaction gets a GTID.
    pub has_gtids: bool,
    /// Whether the binlog has the rows that foreign keys change.
    pub logs_cascades: bool,
    /// Whether it may be applying another server's transactions.
    pub is_replica: bool,
    /// The statement that gives the end of the binlog.
    pub show_end: &'static str,
    /// The settings that must change, each with how. All are named at once, since each may cost a restart.
    pub obstacles: Vec<String>,
}

impl Settings {
    /// Fails only for a server that is too old.
    pub fn read(variables: &HashMap<String, String>) -> Result<Settings, String> {
        let get = |name: &str| variables.get(name).map_or("", String::as_str);
        let version = get("version");
        if get("binlog_row_metadata").is_empty() {
            return Err(format!("it is version {version}, and ziplake needs MySQL 8.0 or MariaDB 10.5, or later"));
        }
        let is_mariadb = version.contains("MariaDB");
        let release = Vec::from_iter(version.split(['.', '-']).map_while(|part| part.parse::<u32>().ok()));
        let identity = if is_mariadb { "server_id" } else { "server_uuid" };
        Ok(Settings {
            is_mariadb,
            identity: format!("{identity} {}", get(identity)),
            folds_case: get("lower_case_table_names") != "0",
            has_gtids: is_mariadb || get("gtid_mode") == "ON",
            logs_cascades: get("innodb_native_foreign_keys") == "OFF",
            is_replica: is_replica(get),
            show_end: if is_mariadb || release < vec![8, 2] { "SHOW MASTER STATUS" } else { "SHOW BINARY LOG STATUS" },
            obstacles: obstacles(get, is_mariadb),
        })
    }
}

fn is_replica<'a>(get: impl Fn(&str) -> &'a str) -> bool {
    get("read_only") == "ON" || get("wsrep_on") == "ON" || !matches!(get("Slaves_running"), "" | "0")
}

fn obstacles<'a>(get: impl Fn(&str) -> &'a str, is_mariadb: bool) -> Vec<String> {
    let mut switches = vec!["log_bin"];
    // A replica would leave all that it replicates out of its own binlog.
    if is_replica(&get) {
        switches.extend(["log_replica_updates", "log_slave_updates"].into_iter().find(|name| !get(name).is_empty()));
    }
    let off = switches
        .into_iter()
        .filter(|name| get(name) != "ON")
        .map(|name| format!("{name} is off: put the line `{name}` under [mysqld] in my.cnf, and restart the server"));
    let wrong = NEEDED.into_iter().filter(|(name, value)| get(name) != *value).map(|(name, value)| {
        let mend = match is_mariadb {
            true => format!("SET GLOBAL {name} = '{value}', and put `{name} = {value}` under [mysqld] in my.cnf"),
            false => format!("SET PERSIST {name} = '{value}'"),
        };
        format!("{name} is {}: run {mend}", get(name))
    });
    off.chain(wrong).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(given: &[(&str, &str)]) -> Result<Settings, String> {
        let all = NEEDED.iter().chain(&[("log_bin", "ON")]).chain(given);
        Settings::read(&all.map(|(name, value)| (name.to_string(), value.to_string())).collect())
    }

    #[test]
    fn a_replica_must_log_what_it_replicates() {
        let obstacles = |running| read(&[("log_slave_updates", "OFF"), ("Slaves_running", running)]).unwrap().obstacles;
        assert!(obstacles("0").is_empty());
        assert!(matches!(&obstacles("1")[..], [only] if only.starts_with("log_slave_updates is off")));
    }

    #[test]
    fn the_version_decides_what_can_be_asked() {
        assert_eq!(read(&[("version", "8.0.36-28")]).unwrap().show_end, "SHOW MASTER STATUS");
        assert_eq!(read(&[("version", "8.4.0")]).unwrap().show_end, "SHOW BINARY LOG STATUS");
        let refusal = read(&[("version", "5.7.44"), ("binlog_row_metadata", "")]).unwrap_err();
        assert!(refusal.contains("version 5.7.44"), "{refusal}");
    }
}
