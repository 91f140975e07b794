//! The server's settings: those that tell what it is, and those that it must have.

use std::collections::HashMap;

use itertools::Itertools;

const NEEDED: [(&str, &str); 4] =
    [("log_bin", "ON"), ("binlog_format", "ROW"), ("binlog_row_image", "FULL"), ("binlog_row_metadata", "FULL")];

pub(super) const VARIABLES: &str = "SHOW GLOBAL VARIABLES WHERE Variable_name IN ('version', 'server_id', \
    'server_uuid', 'lower_case_table_names', 'log_bin', 'binlog_format', 'binlog_row_image', 'binlog_row_metadata', \
    'binlog_row_value_options', 'log_slave_updates', 'log_replica_updates', 'read_only', 'wsrep_on')";
pub(super) const STATUS: &str = "SHOW GLOBAL STATUS LIKE 'Slaves_running'";

#[derive(Debug, Default)]
pub(super) struct Settings {
    pub is_mariadb: bool,
    /// Places in the binlog mean nothing on another server.
    pub identity: String,
    /// Whether table names match without regard to case.
    pub folds_case: bool,
    /// The statement that gives the end of the binlog.
    pub show_end: &'static str,
}

impl Settings {
    /// Names all that must change at once, since each change may cost a restart.
    pub fn check(variables: &HashMap<String, String>) -> Result<Settings, String> {
        let get = |name: &str| variables.get(name).map_or("", String::as_str);
        let version = get("version");
        if get("binlog_row_metadata").is_empty() {
            return Err(format!("it is version {version}, and ziplake needs MySQL 8.0 or MariaDB 10.5, or later"));
        }
        let mut needed = NEEDED.to_vec();
        needed.push(("binlog_row_value_options", ""));
        // A replica would leave all that it replicates out of its own binlog.
        if get("read_only") == "ON" || get("wsrep_on") == "ON" || !matches!(get("Slaves_running"), "" | "0") {
            let mut names = ["log_replica_updates", "log_slave_updates"].into_iter();
            needed.extend(names.find(|name| !get(name).is_empty()).map(|name| (name, "ON")));
        }
        needed.retain(|(name, value)| get(name) != *value);
        if !needed.is_empty() {
            let mut needed = needed.iter().map(|(name, value)| format!("{name} = '{value}' (it is '{}')", get(name)));
            return Err(format!("it needs {}", needed.join(", ")));
        }
        let is_mariadb = version.contains("MariaDB");
        let release = Vec::from_iter(version.split(['.', '-']).map_while(|part| part.parse::<u32>().ok()));
        let identity = if is_mariadb { "server_id" } else { "server_uuid" };
        Ok(Settings {
            is_mariadb,
            identity: format!("{identity} {}", get(identity)),
            folds_case: get("lower_case_table_names") != "0",
            show_end: if is_mariadb || release < vec![8, 2] { "SHOW MASTER STATUS" } else { "SHOW BINARY LOG STATUS" },
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(given: &[(&str, &str)]) -> Result<Settings, String> {
        let all = NEEDED.iter().chain(given).map(|(name, value)| (name.to_string(), value.to_string()));
        Settings::check(&all.collect())
    }

    #[test]
    fn a_replica_must_log_what_it_replicates() {
        assert!(check(&[("log_slave_updates", "OFF"), ("Slaves_running", "0")]).is_ok());
        let refusal = check(&[("log_slave_updates", "OFF"), ("Slaves_running", "1")]).unwrap_err();
        assert_eq!(refusal, "it needs log_slave_updates = 'ON' (it is 'OFF')");
    }

    #[test]
    fn the_version_decides_what_can_be_asked() {
        assert_eq!(check(&[("version", "8.0.36-28")]).unwrap().show_end, "SHOW MASTER STATUS");
        assert_eq!(check(&[("version", "8.4.0")]).unwrap().show_end, "SHOW BINARY LOG STATUS");
        let refusal = check(&[("version", "5.7.44"), ("binlog_row_metadata", "")]).unwrap_err();
        assert!(refusal.contains("version 5.7.44"), "{refusal}");
    }
}
