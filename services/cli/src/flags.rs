//! Makes the library's messages name flags and commands.

use ziplake_wording::Wording;

pub struct Flags;

/// People paste these words, and a column's name is whatever the input called it. So each is quoted for a POSIX shell.
fn quoted<'a>(words: impl IntoIterator<Item = &'a str>) -> String {
    // Quoting can fail only on a null byte, which is allowed here.
    shlex::Quoter::new().allow_nul(true).join(words).unwrap_or_default()
}

impl Wording for Flags {
    fn option(&self, name: &str, value: Option<&str>) -> String {
        quoted([&format!("--{name}")[..]].into_iter().chain(value))
    }

    fn operation(&self, verb: &str, table: Option<&str>, options: &[(&str, &str)]) -> String {
        let options: String =
            options.iter().map(|(name, value)| format!(" {}", self.option(name, Some(value)))).collect();
        format!("`ziplake {}{options}`", quoted([verb].into_iter().chain(table)))
    }
}
