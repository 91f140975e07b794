//! Live sources: Kafka topics and the MySQL binlog.
//!
//! Internal to ziplake; its API may change in any release.
