//! From SQL text to a small tree of bounded depth, with all that filters do not support refused.

use std::time::Duration;

use sqlparser::ast::{self, BinaryOperator, Expr, FunctionArguments, UnaryOperator, Value};
use sqlparser::dialect::Dialect;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::Token;

use super::condition::Comparison;
use super::literal::Literal;
use crate::filter::condition::Arithmetic;
use crate::filter::literal::Refusal;

const LONGEST: usize = 1 << 20;
const DEEPEST: usize = 64;
/// Only of so short a condition is a part quoted back: printing one takes a large stack frame for each level.
const QUOTABLE: usize = 500;
const SUPPORTED: &str = "use AND, OR, NOT, comparisons, IN, BETWEEN, IS, LIKE, ILIKE, + - * / % and now()";

pub(super) enum Node {
    /// A column, and then the fields within it.
    Name(Vec<ast::Ident>),
    Literal(Literal),
    Arithmetic(Box<Node>, Arithmetic, Box<Node>),
    Compare(Box<Node>, Comparison, Box<Node>),
    In(Box<Node>, Vec<Node>),
    Between(Box<Node>, Box<Node>, Box<Node>),
    Like {
        text: Box<Node>,
        pattern: String,
        escape: Option<char>,
        any_case: bool,
    },
    Not(Box<Node>),
    And(Vec<Node>),
    Or(Vec<Node>),
}

/// Standard SQL, with names in any script. The ready-made dialects take a column called `user` for a function.
#[derive(Debug)]
struct Plain;

impl Dialect for Plain {
    fn is_identifier_start(&self, c: char) -> bool {
        c.is_alphabetic() || c == '_'
    }

    fn is_identifier_part(&self, c: char) -> bool {
        c.is_alphanumeric() || "_$#".contains(c)
    }
}

pub(super) fn parse(sql: &str) -> Refusal<Node> {
    if sql.len() > LONGEST {
        return Err(format!("it is longer than {LONGEST} bytes; to look up many keys, use join"));
    }
    let read = || {
        let expr = expression(sql).map_err(|error| match error {
            ParserError::RecursionLimitExceeded => too_deep(),
            ParserError::TokenizerError(why) | ParserError::ParserError(why) => {
                why.replace("No infix parser for token", "an unknown operator,")
            }
        })?;
        Level { depth: 0, quotable: sql.len() <= QUOTABLE }.node(&expr)
    };
    // sqlparser's tree is as deep as a chain of operators is long, and it is dropped by recursion.
    let roomy = std::thread::Builder::new().stack_size((32 << 20) + 256 * sql.len());
    std::thread::scope(|scope| {
        let reading = roomy.spawn_scoped(scope, read).map_err(|error| error.to_string())?;
        reading.join().unwrap_or_else(|_| Err("it is not SQL".to_owned()))
    })
}

fn expression(sql: &str) -> Result<Expr, ParserError> {
    let mut parser = Parser::new(&Plain).with_recursion_limit(2 * DEEPEST).try_with_sql(sql)?;
    let expr = parser.parse_expr()?;
    match parser.peek_token() {
        end if end.token == Token::EOF => Ok(expr),
        word if matches!(word.token, Token::Word(_)) => Err(ParserError::ParserError(format!(
            "Expected: AND, OR or the end, found: {}{}; a name with spaces goes in double quotes",
            word.token, word.span.start
        ))),
        other => parser.expected("AND, OR or the end", other),
    }
}

fn too_deep() -> String {
    format!("it is nested more than {DEEPEST} deep")
}

#[derive(Clone, Copy)]
struct Level {
    depth: usize,
    quotable: bool,
}

impl Level {
    fn node(self, expr: &Expr) -> Refusal<Node> {
        if self.depth > DEEPEST {
            return Err(too_deep());
        }
        let inner = Level { depth: self.depth + 1, ..self };
        let child = |expr: &Expr| inner.node(expr).map(Box::new);
        let not = |negated: bool, node| if negated { Node::Not(Box::new(node)) } else { node };
        let is = |expr, literal| child(expr).map(|node| Node::Compare(node, Comparison::Same, literal_node(literal)));
        Ok(match expr {
            Expr::Identifier(name) => Node::Name(vec![name.clone()]),
            Expr::CompoundIdentifier(path) => Node::Name(path.clone()),
            Expr::Nested(expr) | Expr::UnaryOp { op: UnaryOperator::Plus, expr } => inner.node(expr)?,
            Expr::UnaryOp { op: UnaryOperator::Not, expr } => Node::Not(child(expr)?),
            Expr::UnaryOp { op: UnaryOperator::Minus, expr } => match inner.node(expr)? {
                Node::Literal(Literal::Number(digits)) => {
                    Node::Literal(Literal::Number(digits.strip_prefix('-').map_or(format!("-{digits}"), Into::into)))
                }
                other => {
                    Node::Arithmetic(literal_node(Literal::Number("0".into())), Arithmetic::Subtract, other.into())
                }
            },
            Expr::BinaryOp { op: op @ BinaryOperator::And, .. } => Node::And(inner.chain(expr, op)?),
            Expr::BinaryOp { op: op @ BinaryOperator::Or, .. } => Node::Or(inner.chain(expr, op)?),
            Expr::BinaryOp { left, op, right } => binary(child(left)?, op, child(right)?)?,
            Expr::IsNull(expr) | Expr::IsUnknown(expr) => is(expr, Literal::Null)?,
            Expr::IsNotNull(expr) | Expr::IsNotUnknown(expr) => not(true, is(expr, Literal::Null)?),
            Expr::IsTrue(expr) => is(expr, Literal::Boolean(true))?,
            Expr::IsNotTrue(expr) => not(true, is(expr, Literal::Boolean(true))?),
            Expr::IsFalse(expr) => is(expr, Literal::Boolean(false))?,
            Expr::IsNotFalse(expr) => not(true, is(expr, Literal::Boolean(false))?),
            Expr::IsDistinctFrom(left, right) => Node::Compare(child(left)?, Comparison::Distinct, child(right)?),
            Expr::IsNotDistinctFrom(left, right) => Node::Compare(child(left)?, Comparison::Same, child(right)?),
            Expr::InList { expr, list, negated } => {
                not(*negated, Node::In(child(expr)?, list.iter().map(|item| inner.node(item)).collect::<Refusal<_>>()?))
            }
            Expr::Between { expr, negated, low, high } => {
                not(*negated, Node::Between(child(expr)?, child(low)?, child(high)?))
            }
            Expr::Like { negated, any: false, expr: text, pattern, escape_char }
            | Expr::ILike { negated, any: false, expr: text, pattern, escape_char } => {
                let pattern = quoted(pattern).ok_or("LIKE takes a pattern in single quotes")?.to_owned();
                let escape = escape_char.as_ref().map_or(Ok(Some('\\')), escape)?;
                let any_case = matches!(expr, Expr::ILike { .. });
                not(*negated, Node::Like { text: child(text)?, pattern, escape, any_case })
            }
            _ => Node::Literal(literal(expr)?.ok_or_else(|| match self.quotable {
                true => format!("{:?} is not supported; {SUPPORTED}", expr.to_string()),
                false => format!("a part of it is not supported; {SUPPORTED}"),
            })?),
        })
    }

    /// The terms of `a OR b OR c`, which are all on one level however many there are.
    fn chain(self, mut expr: &Expr, joint: &BinaryOperator) -> Refusal<Vec<Node>> {
        let mut terms = Vec::new();
        while let Expr::BinaryOp { left, op, right } = expr
            && op == joint
        {
            terms.push(&**right);
            expr = left;
        }
        [expr].into_iter().chain(terms.into_iter().rev()).map(|term| self.node(term)).collect()
    }
}

fn literal_node(literal: Literal) -> Box<Node> {
    Box::new(Node::Literal(literal))
}

fn binary(left: Box<Node>, op: &BinaryOperator, right: Box<Node>) -> Refusal<Node> {
    Ok(match op {
        BinaryOperator::Eq => Node::Compare(left, Comparison::Equal, right),
        BinaryOperator::NotEq => Node::Compare(left, Comparison::Unequal, right),
        BinaryOperator::Lt => Node::Compare(left, Comparison::Less, right),
        BinaryOperator::LtEq => Node::Compare(left, Comparison::AtMost, right),
        BinaryOperator::Gt => Node::Compare(left, Comparison::Greater, right),
        BinaryOperator::GtEq => Node::Compare(left, Comparison::AtLeast, right),
        BinaryOperator::Spaceship => Node::Compare(left, Comparison::Same, right),
        BinaryOperator::Plus => Node::Arithmetic(left, Arithmetic::Add, right),
        BinaryOperator::Minus => Node::Arithmetic(left, Arithmetic::Subtract, right),
        BinaryOperator::Multiply => Node::Arithmetic(left, Arithmetic::Multiply, right),
        BinaryOperator::Divide => Node::Arithmetic(left, Arithmetic::Divide, right),
        BinaryOperator::Modulo => Node::Arithmetic(left, Arithmetic::Remainder, right),
        other => return Err(format!("the operator {other} is not supported; {SUPPORTED}")),
    })
}

fn quoted(expr: &Expr) -> Option<&str> {
    match expr {
        Expr::Value(ast::ValueWithSpan { value: Value::SingleQuotedString(text), .. }) => Some(text),
        _ => None,
    }
}

fn escape(value: &ast::ValueWithSpan) -> Refusal<Option<char>> {
    let text = value.clone().into_string().filter(|text| text.chars().count() <= 1);
    Ok(text.ok_or("ESCAPE takes one character in single quotes")?.chars().next())
}

/// None if `expr` is something else.
fn literal(expr: &Expr) -> Refusal<Option<Literal>> {
    Ok(match expr {
        Expr::Value(value) => match &value.value {
            Value::Null => Some(Literal::Null),
            Value::Boolean(value) => Some(Literal::Boolean(*value)),
            Value::Number(digits, _) => Some(Literal::Number(digits.clone())),
            Value::SingleQuotedString(text) | Value::NationalStringLiteral(text) => Some(Literal::Text(text.clone())),
            Value::HexStringLiteral(digits) => Some(Literal::Bytes(digits.clone())),
            _ => None,
        },
        Expr::TypedString(typed) => typed.value.value.clone().into_string().and_then(|text| match typed.data_type {
            ast::DataType::Date | ast::DataType::Datetime(_) | ast::DataType::Timestamp(..) => {
                Some(Literal::Calendar(text))
            }
            ast::DataType::Time(..) | ast::DataType::Uuid => Some(Literal::Text(text)),
            _ => None,
        }),
        Expr::Function(call) if is_bare(call) => match call.name.to_string().to_lowercase().as_str() {
            "now" | "current_timestamp" => Some(Literal::Instant(chrono::Utc::now().timestamp_micros())),
            "current_date" => Some(Literal::Today),
            _ => None,
        },
        Expr::Interval(interval) => Some(Literal::Interval(length(interval)?)),
        _ => None,
    })
}

fn is_bare(call: &ast::Function) -> bool {
    match &call.args {
        FunctionArguments::List(list) => list.args.is_empty() && call.over.is_none(),
        other => *other == FunctionArguments::None,
    }
}

/// `INTERVAL '7 days'`, `INTERVAL '7' DAY` or `INTERVAL 7 DAY`.
fn length(interval: &ast::Interval) -> Refusal<Duration> {
    let count = match literal(&interval.value)? {
        Some(Literal::Text(count) | Literal::Number(count)) if interval.last_field.is_none() => count,
        _ => String::new(),
    };
    let unit = interval.leading_field.as_ref().map(ToString::to_string).unwrap_or_default();
    let text = format!("{count}{unit}").to_lowercase();
    let fixed = humantime::parse_duration(&text).ok().filter(|_| !text.contains("month") && !text.contains("year"));
    fixed.ok_or_else(|| "write an interval in weeks, days, hours, minutes or seconds, as INTERVAL '7 days'".to_owned())
}
