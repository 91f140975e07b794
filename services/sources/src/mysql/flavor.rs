//! What must be known of a server to decode its binlog.

use std::collections::HashMap;

#[derive(Default)]
pub(super) struct Flavor {
    pub is_mariadb: bool,
    /// By the number of a collation.
    pub charsets: HashMap<u64, String>,
}

impl Flavor {
    pub fn charset(&self, collation: u64) -> Result<&str, String> {
        self.charsets.get(&collation).map(String::as_str).ok_or_else(|| format!("unknown collation {collation}"))
    }
}
