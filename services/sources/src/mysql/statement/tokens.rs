//! SQL text as words, names and marks. It takes any text, since the server has already accepted it.

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Token {
    /// A keyword, a number or a bare name.
    Word(String),
    /// In backticks or double quotes.
    Name(String),
    Literal,
    Mark(char),
}

impl Token {
    /// Whether this is one of the keywords, which are separated by `|`.
    pub fn is(&self, keywords: &str) -> bool {
        matches!(self, Token::Word(word) if keywords.split('|').any(|keyword| keyword.eq_ignore_ascii_case(word)))
    }

    pub fn name(&self) -> Option<&str> {
        if let Token::Word(name) | Token::Name(name) = self { Some(name) } else { None }
    }
}

/// `escapes` says whether a backslash escapes in a string, which depends on the session's `sql_mode`.
pub(super) fn tokens(mut text: &str, escapes: bool) -> Vec<Token> {
    let in_word = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '$') || !c.is_ascii();
    let (mut tokens, mut in_versioned) = (Vec::new(), false);
    while let Some(first) = text.chars().next() {
        let is_dashes = text.strip_prefix("--").is_some_and(|rest| rest.chars().next().is_none_or(|c| c <= ' '));
        text = if let Some(code) = text.strip_prefix("/*!").or(text.strip_prefix("/*M!")) {
            // The server runs what such a comment holds. Where it did not, it logs a plain comment.
            in_versioned = true;
            code.trim_start_matches(|c: char| c.is_ascii_digit())
        } else if let Some(rest) = text.strip_prefix("*/").filter(|_| in_versioned) {
            in_versioned = false;
            rest
        } else if let Some(comment) = text.strip_prefix("/*") {
            comment.split_once("*/").map_or("", |(_, rest)| rest)
        } else if first == '#' || is_dashes {
            text.split_once('\n').map_or("", |(_, rest)| rest)
        } else if matches!(first, '`' | '"' | '\'') {
            let (content, rest) = quoted(&text[1..], first, escapes && first != '`');
            tokens.push(if first == '\'' { Token::Literal } else { Token::Name(content) });
            rest
        } else if in_word(first) {
            let (word, rest) = text.split_at(text.find(|c| !in_word(c)).unwrap_or(text.len()));
            tokens.push(Token::Word(word.to_owned()));
            rest
        } else {
            tokens.extend((first > ' ').then_some(Token::Mark(first)));
            &text[1..]
        };
    }
    tokens
}

/// What stands before the closing quote, and after it.
fn quoted(text: &str, quote: char, escapes: bool) -> (String, &str) {
    let (mut content, mut rest) = (String::new(), text.chars());
    while let Some(next) = rest.next() {
        if next == '\\' && escapes || next == quote && rest.as_str().starts_with(quote) {
            content.extend(rest.next());
        } else if next == quote {
            break;
        } else {
            content.push(next);
        }
    }
    (content, rest.as_str())
}
