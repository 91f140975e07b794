//! What users of other prompts type, which needs no semicolon.

pub(super) enum Shortcut {
    Quit,
    Help,
    For(String),
}

impl Shortcut {
    pub fn of(typed: &str) -> Option<Shortcut> {
        match typed.trim().trim_end_matches(';').split_whitespace().collect::<Vec<_>>()[..] {
            ["\\q" | "quit" | "exit"] => Some(Shortcut::Quit),
            ["\\d" | "\\dt"] => Some(Shortcut::For("SHOW TABLES".to_owned())),
            ["\\d", table] => Some(Shortcut::For(format!("DESCRIBE {table}"))),
            [word, ..] if word == "help" || word.starts_with('\\') => Some(Shortcut::Help),
            _ => None,
        }
    }
}
