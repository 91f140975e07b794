//! The parser's errors, in the words of the other errors.

use datafusion::sql::sqlparser::parser::ParserError;

use super::limits::DEEPEST;
use crate::error::{Error, ErrorKind, Position};

impl From<ParserError> for Error {
    fn from(error: ParserError) -> Error {
        let (ParserError::TokenizerError(text) | ParserError::ParserError(text)) = error else {
            return Error::new(ErrorKind::TooComplex, format!("it is nested more than {DEEPEST} deep"));
        };
        // The parser has the place only in its text.
        let located = text.rsplit_once(" at Line: ").and_then(|(message, place)| {
            let (line, column) = place.split_once(", Column: ")?;
            Some((message, Position::new(line.parse().ok()?, column.parse().ok()?)))
        });
        let (message, position) = located.unwrap_or((&text, None));
        let message = message
            .replace("Expected: ", "expected ")
            .replace("found: EOF", "found the end")
            .replace("found: ", "found ")
            .replace("No infix parser for token", "an unknown operator,");
        Error { kind: ErrorKind::Syntax, message, position }
    }
}
