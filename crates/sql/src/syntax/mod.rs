//! From text to statements of a bounded size.

pub(crate) mod as_of;
mod dialect;
mod limits;
mod parser_error;
pub(crate) mod result_names;
mod spelling;
mod standardize;
pub(crate) mod tree;

use std::sync::Arc;

use datafusion::sql::sqlparser::ast::{self, VisitMut};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::{Span, Token, TokenWithSpan, Tokenizer};

use self::dialect::Dialect;
pub(crate) use self::spelling::Spellings;
pub(crate) use self::standardize::escaped_by_backslash;
use crate::database::STACK_BYTES;
use crate::error::{Error, ErrorKind, Result};

/// The most bytes of a script or a condition.
pub const LONGEST: usize = 1 << 20;

/// One parsed statement. Cheap to clone.
#[derive(Debug, Clone)]
pub struct Statement {
    pub(crate) tree: Arc<ast::Statement>,
    tokens: Arc<[TokenWithSpan]>,
}

impl Statement {
    /// Whether it gives rows, if it succeeds.
    pub fn has_result(&self) -> bool {
        use ast::Statement::{
            Commit, Deallocate, Discard, ReleaseSavepoint, Reset, Rollback, Savepoint, Set, StartTransaction,
        };
        let is_of_transaction = matches!(
            *self.tree,
            StartTransaction { .. } | Commit { .. } | Rollback { .. } | Savepoint { .. } | ReleaseSavepoint { .. }
        );
        !is_of_transaction && !matches!(*self.tree, Set(_) | Reset(_) | Discard { .. } | Deallocate { .. })
    }

    /// Its tree, with names as the tables spell them. None if that is the tree that it has.
    pub(crate) fn respelled(&self, spellings: &Spellings) -> Result<Option<ast::Statement>> {
        if spellings.are_all_lower_case() {
            return Ok(None);
        }
        with_parser(spellings.respell(&self.tokens), |parser| checked(parser.parse_statement()?)).map(Some)
    }
}

/// The statements of a script, which are separated by semicolons.
pub fn parse(sql: &str) -> Result<Vec<Statement>> {
    let tokens = tokenize(sql)?;
    let scripts = tokens.split(|token| token.token == Token::SemiColon);
    let is_blank = |tokens: &[TokenWithSpan]| tokens.iter().all(|token| matches!(token.token, Token::Whitespace(_)));
    let statement = |tokens: &[TokenWithSpan]| {
        let tree = with_parser(Spellings::default().respell(tokens), |parser| {
            let tree = parser.parse_statement()?;
            expect_end(parser, "the end of the statement")?;
            checked(tree)
        });
        Ok(Statement { tree: Arc::new(tree.map_err(|error| explained(error, tokens))?), tokens: tokens.into() })
    };
    scripts.filter(|tokens| !is_blank(tokens)).map(statement).collect()
}

/// Whether a prompt has all of a statement: it ends in a semicolon, outside any quotes or comment.
pub fn is_complete(sql: &str) -> bool {
    let is_end = |token: &TokenWithSpan| token.token == Token::SemiColon;
    let last =
        |tokens: Vec<TokenWithSpan>| tokens.into_iter().rfind(|last| !matches!(last.token, Token::Whitespace(_)));
    sql.len() > LONGEST || tokenize(sql).is_ok_and(|tokens| last(tokens).as_ref().is_none_or(is_end))
}

/// One expression, such as the condition of `--where`.
pub(crate) fn parse_expression(sql: &str, spellings: &Spellings) -> Result<ast::Expr> {
    with_parser(spellings.respell_quoted_too(&tokenize(sql)?), |parser| {
        let expression = parser.parse_expr()?;
        expect_end(parser, "AND, OR or the end")?;
        checked(expression)
    })
}

fn tokenize(sql: &str) -> Result<Vec<TokenWithSpan>> {
    if sql.len() > LONGEST {
        let message = format!("it is longer than {LONGEST} bytes; to look up many keys, join a file of them");
        return Err(Error::new(ErrorKind::TooComplex, message));
    }
    let tokens = Tokenizer::new(&Dialect::for_tokens(0), sql).tokenize_with_location();
    let tokens = tokens.map_err(ParserError::from)?;
    limits::check_tokens(&tokens)?;
    Ok(tokens)
}

fn with_parser<T>(tokens: Vec<TokenWithSpan>, read: impl FnOnce(&mut Parser) -> Result<T>) -> Result<T> {
    // The parser's tree is as deep as a chain of operators is long, and one that is refused is dropped by recursion.
    let stack = STACK_BYTES / 2 + 256 * tokens.len();
    let dialect = Dialect::for_tokens(tokens.len());
    let parser = Parser::new(&dialect).with_recursion_limit(2 * limits::DEEPEST);
    stacker::maybe_grow(stack, stack, || read(&mut parser.with_tokens_with_locations(tokens)))
}

fn checked<T: VisitMut>(mut tree: T) -> Result<T> {
    limits::check(&mut tree)?;
    standardize::standardize(&mut tree)?;
    Ok(tree)
}

fn expect_end(parser: &Parser, expected: &str) -> Result<()> {
    let TokenWithSpan { token, span } = parser.peek_token_ref();
    let hint = match token {
        Token::EOF => return Ok(()),
        Token::Word(_) => "; a name with spaces goes in double quotes",
        _ => "",
    };
    Err(Error::new(ErrorKind::Syntax, format!("expected {expected}, found {token}{hint}")).at(*span))
}

/// The parser takes a misplaced `FOR SYSTEM_TIME` for the start of `FOR UPDATE`, and has no place for an early end.
fn explained(error: Error, tokens: &[TokenWithSpan]) -> Error {
    let is_at_fault = |token: &&TokenWithSpan| {
        let start = (token.span.start.line as usize, token.span.start.column as usize);
        error.position.is_some_and(|position| (position.line, position.column) == start)
    };
    let earlier = tokens.iter().take_while(|token| !is_at_fault(token)).filter_map(|token| match &token.token {
        Token::Whitespace(_) => None,
        Token::Word(word) => Some(word.keyword),
        _ => Some(Keyword::NoKeyword),
    });
    // It takes the OF of a bare `AS OF` for an alias.
    if matches!(Vec::from_iter(earlier)[..], [.., before, Keyword::AS, Keyword::OF] if before != Keyword::SYSTEM_TIME) {
        return Error { message: "write FOR SYSTEM_TIME AS OF to read a table as of a time".to_owned(), ..error };
    }
    match tokens.iter().find(is_at_fault).map(|token| &token.token) {
        Some(Token::Word(word)) if word.keyword == Keyword::SYSTEM_TIME => {
            let message = "FOR SYSTEM_TIME takes AS OF, and comes right after the name of a table, before its alias; TABLE__history has all versions";
            Error { message: message.to_owned(), ..error }
        }
        _ => match tokens.iter().rfind(|token| !matches!(token.token, Token::Whitespace(_))) {
            Some(last) if error.kind == ErrorKind::Syntax => error.at(Span::new(last.span.end, last.span.end)),
            _ => error,
        },
    }
}
