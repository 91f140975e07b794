//! When the files of a partition are compacted.

use std::str::FromStr;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Trigger {
    Variance,
    Commits,
    Off,
}

impl Trigger {
    pub fn name(self) -> &'static str {
        match self {
            Trigger::Variance => "variance",
            Trigger::Commits => "commits",
            Trigger::Off => "off",
        }
    }
}

impl FromStr for Trigger {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Trigger, Self::Err> {
        match text.to_lowercase().as_str() {
            "variance" => Ok(Trigger::Variance),
            "commits" => Ok(Trigger::Commits),
            "off" => Ok(Trigger::Off),
            _ => Err("use variance, commits or off"),
        }
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Compaction {
    pub trigger: Trigger,
    pub target_bytes: u64,
    pub threshold: f64,
    pub min_files: usize,
    pub commits: usize,
    pub deleted_share: f64,
    pub delete_files: usize,
}
