//! A JSON parser that leaves a flat tape of tokens pointing into the text.
//!
//! Numbers stay text, so none passes through a float, and one tape serves a whole block of records.

use crate::error::Fault;
use crate::limits::MAX_NESTING;

const MAX_REPEATED: usize = 256;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Null,
    True,
    False,
    Number,
    Text,
    Array,
    Object,
    /// An object that the tape has skipped; equal ones have equal numbers.
    Repeated(u32),
}

#[derive(Clone, Copy)]
struct Token {
    kind: Kind,
    /// The span is in `Tape::unescaped` and not in the text.
    escaped: bool,
    start: u32,
    end: u32,
    /// The token after this value and all its members.
    next: u32,
}

#[derive(Default)]
pub(crate) struct Tape {
    tokens: Vec<Token>,
    unescaped: String,
    repeating: &'static [&'static str],
    repeated: Vec<String>,
}

/// Where the text stops being JSON, and what was expected there.
struct Syntax(usize, &'static str);

impl Tape {
    /// A tape that passes over the top-level members `names` with one comparison when it has seen them before.
    pub fn skipping(names: &'static [&'static str]) -> Tape {
        Tape { repeating: names, ..Tape::default() }
    }

    /// Every value in `text`. Spaces or commas may part them.
    pub fn parse<'a>(&'a mut self, text: &'a str) -> Result<Elements<'a>, Fault> {
        if u32::try_from(text.len()).is_err() {
            return Err("the JSON text is longer than 4 GiB".into());
        }
        self.tokens.clear();
        self.unescaped.clear();
        let bytes = text.as_bytes();
        let mut at = skip_spaces(bytes, 0);
        while at < bytes.len() {
            at = skip_spaces(bytes, self.value(text, at, 0).map_err(|syntax| syntax.describe(text))?);
            if bytes.get(at) == Some(&b',') {
                at = skip_spaces(bytes, at + 1);
            }
        }
        Ok(Elements { next: Node { tape: self, text, index: 0 }, end: self.tokens.len() })
    }

    /// The only value in `text`.
    pub fn parse_one<'a>(&'a mut self, text: &'a str) -> Option<Node<'a>> {
        let mut values = self.parse(text).ok()?;
        values.next().filter(|_| values.next().is_none())
    }

    #[inline(always)]
    fn push(&mut self, kind: Kind, start: usize, end: usize, escaped: bool) -> usize {
        let next = self.tokens.len() as u32 + 1;
        self.tokens.push(Token { kind, escaped, start: start as u32, end: end as u32, next });
        end
    }

    /// Text and numbers, which most values are, take no call.
    #[inline(always)]
    fn value(&mut self, text: &str, at: usize, depth: usize) -> Result<usize, Syntax> {
        match text.as_bytes().get(at) {
            Some(b'"') => self.string(text, at),
            Some(b'0'..=b'9') => Ok(self.push(Kind::Number, at, number_end(text.as_bytes(), at)?, false)),
            _ => self.other_value(text, at, depth),
        }
    }

    fn other_value(&mut self, text: &str, at: usize, depth: usize) -> Result<usize, Syntax> {
        let bytes = text.as_bytes();
        let mut word = |kind, word: &str| match bytes[at..].starts_with(word.as_bytes()) {
            true => Ok(self.push(kind, at, at + word.len(), false)),
            false => Err(Syntax(at, "a value")),
        };
        match bytes.get(at) {
            Some(b'n') => word(Kind::Null, "null"),
            Some(b't') => word(Kind::True, "true"),
            Some(b'f') => word(Kind::False, "false"),
            // Not JSON, but Python and Jackson write them.
            Some(b'N') => word(Kind::Number, "NaN"),
            Some(b'I') => word(Kind::Number, "Infinity"),
            Some(b'-') if bytes.get(at + 1) == Some(&b'I') => word(Kind::Number, "-Infinity"),
            Some(b'-') => Ok(self.push(Kind::Number, at, number_end(bytes, at)?, false)),
            Some(b'{') => self.container(text, at, depth, Kind::Object),
            Some(b'[') => self.container(text, at, depth, Kind::Array),
            _ => Err(Syntax(at, "a value")),
        }
    }

    fn container(&mut self, text: &str, start: usize, depth: usize, kind: Kind) -> Result<usize, Syntax> {
        if depth >= MAX_NESTING {
            return Err(Syntax(start, "at most 64 levels of nesting"));
        }
        let (bytes, index) = (text.as_bytes(), self.tokens.len());
        let close = if kind == Kind::Object { b'}' } else { b']' };
        self.push(kind, start, start, false);
        let mut at = skip_spaces(bytes, start + 1);
        while bytes.get(at) != Some(&close) {
            let end = if kind == Kind::Object { self.member(text, at, depth) } else { self.value(text, at, depth + 1) };
            at = skip_spaces(bytes, end?);
            match bytes.get(at) {
                Some(b',') => at = skip_spaces(bytes, at + 1),
                Some(&byte) if byte == close => {}
                _ => return Err(Syntax(at, "a comma or a closing bracket")),
            }
        }
        self.tokens[index].end = at as u32 + 1;
        self.tokens[index].next = self.tokens.len() as u32;
        Ok(at + 1)
    }

    #[inline(always)]
    fn member(&mut self, text: &str, start: usize, depth: usize) -> Result<usize, Syntax> {
        let bytes = text.as_bytes();
        if bytes.get(start) != Some(&b'"') {
            return Err(Syntax(start, "a name in double quotes"));
        }
        let name_end = self.string(text, start)?;
        let colon = skip_spaces(bytes, name_end);
        if bytes.get(colon) != Some(&b':') {
            return Err(Syntax(colon, "a colon"));
        }
        let at = skip_spaces(bytes, colon + 1);
        if depth > 0 || bytes.get(at) != Some(&b'{') || !self.repeating.contains(&&text[start + 1..name_end - 1]) {
            return self.value(text, at, depth + 1);
        }
        self.repeated_object(text, at)
    }

    fn repeated_object(&mut self, text: &str, at: usize) -> Result<usize, Syntax> {
        let number = match self.repeated.iter().position(|seen| text[at..].starts_with(seen.as_str())) {
            Some(number) => number,
            // Each that is kept costs every later message a comparison.
            None if self.repeated.len() == MAX_REPEATED => return self.other_value(text, at, 1),
            None => {
                let before = self.tokens.len();
                let end = self.other_value(text, at, 1)?;
                self.tokens.truncate(before);
                self.repeated.push(text[at..end].to_owned());
                self.repeated.len() - 1
            }
        };
        Ok(self.push(Kind::Repeated(number as u32), at, at + self.repeated[number].len(), false))
    }

    #[inline(always)]
    fn string(&mut self, text: &str, quote: usize) -> Result<usize, Syntax> {
        let at = quote_or_backslash(text.as_bytes(), quote + 1);
        match text.as_bytes().get(at) {
            Some(b'"') => Ok(self.push(Kind::Text, quote + 1, at, false) + 1),
            _ => self.escaped_string(text, quote, at),
        }
    }

    /// `at` is the first backslash.
    #[cold]
    fn escaped_string(&mut self, text: &str, quote: usize, mut at: usize) -> Result<usize, Syntax> {
        let (bytes, start) = (text.as_bytes(), self.unescaped.len());
        self.unescaped.push_str(&text[quote + 1..at]);
        while bytes.get(at) == Some(&b'\\') {
            let (character, after) = unescape(text, at).ok_or(Syntax(at, "a valid escape"))?;
            at = quote_or_backslash(bytes, after);
            self.unescaped.push(character);
            self.unescaped.push_str(&text[after..at]);
        }
        if at == bytes.len() {
            return Err(Syntax(at, "a closing quote"));
        }
        self.push(Kind::Text, start, self.unescaped.len(), true);
        Ok(at + 1)
    }
}

impl Syntax {
    fn describe(&self, text: &str) -> Fault {
        let Syntax(at, expected) = *self;
        match text.get(at..).filter(|rest| !rest.is_empty()) {
            None => format!("the JSON ends early: expected {expected}").into(),
            Some(rest) => {
                let found: String = rest.chars().take_while(|c| !c.is_control()).take(24).collect();
                let place = format!("byte {} of the record", at + 1);
                Fault::Malformed {
                    cause: format!("not valid JSON: expected {expected} at {place}"),
                    quoting: format!("not valid JSON: expected {expected} at `{found}` ({place})"),
                }
            }
        }
    }
}

/// Text as a JSON string.
pub(crate) fn quote(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

#[inline]
fn skip_spaces(bytes: &[u8], mut at: usize) -> usize {
    while bytes.get(at).is_some_and(|&byte| byte <= b' ' && matches!(byte, b' ' | b'\n' | b'\r' | b'\t')) {
        at += 1;
    }
    at
}

/// Eight bytes at a time: most strings end before a vectorised search has paid for its start.
#[inline(always)]
fn quote_or_backslash(bytes: &[u8], mut at: usize) -> usize {
    const ONES: u64 = u64::MAX / 255;
    let zero_bytes = |word: u64| word.wrapping_sub(ONES) & !word & (ONES << 7);
    while let Some(chunk) = bytes[at..].first_chunk() {
        let word = u64::from_le_bytes(*chunk);
        let found = zero_bytes(word ^ (ONES * u64::from(b'"'))) | zero_bytes(word ^ (ONES * u64::from(b'\\')));
        if found != 0 {
            return at + found.trailing_zeros() as usize / 8;
        }
        at += 8;
    }
    bytes[at..].iter().position(|byte| matches!(byte, b'"' | b'\\')).map_or(bytes.len(), |offset| at + offset)
}

#[inline(always)]
fn number_end(bytes: &[u8], start: usize) -> Result<usize, Syntax> {
    let digits = |at: usize| match bytes[at..].iter().take_while(|byte| byte.is_ascii_digit()).count() {
        0 => Err(Syntax(at, "a digit")),
        count => Ok(at + count),
    };
    let first = start + usize::from(bytes[start] == b'-');
    let mut at = digits(first)?;
    if bytes[first] == b'0' && at > first + 1 {
        return Err(Syntax(start, "a number without leading zeros, or quotes"));
    }
    if bytes.get(at) == Some(&b'.') {
        at = digits(at + 1)?;
    }
    if let Some(b'e' | b'E') = bytes.get(at) {
        at = digits(at + 1 + usize::from(matches!(bytes.get(at + 1), Some(b'+' | b'-'))))?;
    }
    Ok(at)
}

/// The character that the escape at `at` stands for, and where the escape ends.
fn unescape(text: &str, at: usize) -> Option<(char, usize)> {
    let unit = |at: usize| {
        let digits = text.get(at..at + 6)?.strip_prefix("\\u").filter(|digits| !digits.starts_with('+'))?;
        u16::from_str_radix(digits, 16).ok()
    };
    let character = match text.as_bytes().get(at + 1)? {
        byte @ (b'"' | b'\\' | b'/') => char::from(*byte),
        b'b' => '\u{8}',
        b'f' => '\u{c}',
        b'n' => '\n',
        b'r' => '\r',
        b't' => '\t',
        b'u' => {
            let character = char::decode_utf16([unit(at)?].into_iter().chain(unit(at + 6))).next()?.ok()?;
            return Some((character, at + 6 * character.len_utf16()));
        }
        _ => return None,
    };
    Some((character, at + 2))
}

/// One value on a tape.
#[derive(Clone, Copy)]
pub(crate) struct Node<'a> {
    tape: &'a Tape,
    text: &'a str,
    index: usize,
}

impl<'a> Node<'a> {
    #[inline]
    pub fn kind(self) -> Kind {
        self.tape.tokens[self.index].kind
    }

    /// A string's content, or any other value as it was written.
    #[inline(always)]
    pub fn text(self) -> &'a str {
        let token = &self.tape.tokens[self.index];
        &(if token.escaped { &self.tape.unescaped } else { self.text })[token.start as usize..token.end as usize]
    }

    #[inline]
    pub fn as_str(self) -> Option<&'a str> {
        (self.kind() == Kind::Text).then(|| self.text())
    }

    /// Whether the two are written alike.
    #[inline]
    pub fn is_like(self, other: Node) -> bool {
        self.kind() == other.kind() && self.text() == other.text()
    }

    /// Also from a string of digits, as some serialisers write wide integers.
    pub fn as_i64(self) -> Option<i64> {
        self.text().parse().ok()
    }

    pub fn is_object(self) -> bool {
        self.kind() == Kind::Object
    }

    #[inline]
    fn children(self, kind: Kind) -> Elements<'a> {
        let end = if self.kind() == kind { self.tape.tokens[self.index].next as usize } else { 0 };
        Elements { next: Node { index: self.index + 1, ..self }, end }
    }

    /// None unless this is an array.
    pub fn elements(self) -> Elements<'a> {
        self.children(Kind::Array)
    }

    /// None unless this is an object.
    #[inline]
    pub fn members(self) -> Members<'a> {
        Members(self.children(Kind::Object))
    }

    pub fn has(self, name: &str) -> bool {
        self.members().any(|member| member.0 == name)
    }

    /// A member, unless it is missing or null.
    pub fn get(self, name: &str) -> Option<Node<'a>> {
        self.members().find(|member| member.0 == name).map(|member| member.1).filter(|node| node.kind() != Kind::Null)
    }

    pub fn get_str(self, name: &str) -> Option<&'a str> {
        self.get(name)?.as_str()
    }

    /// [`Node::get`] for several names, in one pass.
    #[inline(always)]
    pub fn pick<const N: usize>(self, names: [&str; N]) -> [Option<Node<'a>>; N] {
        let mut found = [None; N];
        for (name, node) in self.members() {
            if let Some(index) = names.iter().position(|wanted| *wanted == name).filter(|_| node.kind() != Kind::Null) {
                found[index] = Some(node);
            }
        }
        found
    }
}

pub(crate) struct Members<'a>(Elements<'a>);

impl<'a> Iterator for Members<'a> {
    type Item = (&'a str, Node<'a>);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        let name = (self.0.next.index < self.0.end).then_some(self.0.next)?;
        // A name is one token, and its value follows.
        let value = Node { index: name.index + 1, ..name };
        self.0.next.index = name.tape.tokens[value.index].next as usize;
        Some((name.text(), value))
    }
}

#[derive(Clone)]
pub(crate) struct Elements<'a> {
    next: Node<'a>,
    end: usize,
}

impl<'a> Iterator for Elements<'a> {
    type Item = Node<'a>;

    #[inline]
    fn next(&mut self) -> Option<Node<'a>> {
        let node = (self.next.index < self.end).then_some(self.next)?;
        self.next.index = node.tape.tokens[node.index].next as usize;
        Some(node)
    }
}
