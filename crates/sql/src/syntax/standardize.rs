//! Gives numbers, patterns, and a few operators and clauses the spelling in which DataFusion reads them as they are meant.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    CastKind, DataType, ExactNumberInfo, Expr, Fetch, Function, FunctionArg, FunctionArgExpr, FunctionArgumentList,
    FunctionArguments, Ident, LimitClause, ObjectName, Query, UnaryOperator, Value, ValueWithSpan, VisitMut,
    VisitorMut,
};

use crate::error::{Error, Result};
use crate::typing::TIMEZONE;
use crate::typing::digits::Digits;

pub(super) fn standardize(tree: &mut impl VisitMut) -> Result<()> {
    tree.visit(&mut Standardize).break_value().map_or(Ok(()), Err)
}

struct Standardize;

impl VisitorMut for Standardize {
    type Break = Error;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        let is_plain = |fetch: &mut Fetch| !fetch.with_ties && !fetch.percent;
        if let Some(LimitClause::LimitOffset { limit: None, .. }) | None = query.limit_clause
            && let Some(fetch) = query.fetch.take_if(is_plain)
        {
            let offset = match query.limit_clause.take() {
                Some(LimitClause::LimitOffset { offset, .. }) => offset,
                _ => None,
            };
            let limit = fetch.quantity.unwrap_or_else(|| Expr::value(Value::Number("1".to_owned(), false)));
            query.limit_clause = Some(LimitClause::LimitOffset { limit: Some(limit), offset, limit_by: Vec::new() });
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        // The least bigint has no positive counterpart, so the sign belongs to the literal.
        if let Expr::UnaryOp { op: UnaryOperator::Minus, expr: operand } = expr
            && let Expr::Value(ValueWithSpan { value: Value::Number(digits, _), span }) = &**operand
        {
            *expr = Expr::Value(Value::Number(format!("-{digits}"), false).with_span(*span));
        }
        match expr {
            Expr::Value(ValueWithSpan { value: Value::Number(digits, _), .. }) => {
                if let Some(respelled) = number(digits) {
                    *expr = respelled;
                }
            }
            Expr::Value(ValueWithSpan { value, .. }) => {
                if let Value::NationalStringLiteral(text) = value {
                    *value = Value::SingleQuotedString(std::mem::take(text));
                }
            }
            Expr::AtTimeZone { timestamp, time_zone } => {
                *expr = call(TIMEZONE, vec![*time_zone.clone(), *timestamp.clone()])
            }
            Expr::IsUnknown(operand) => *expr = Expr::IsNull(operand.clone()),
            Expr::IsNotUnknown(operand) => *expr = Expr::IsNotNull(operand.clone()),
            Expr::Like { pattern, escape_char, .. } | Expr::ILike { pattern, escape_char, .. } => {
                if let Expr::Value(ValueWithSpan { value: Value::SingleQuotedString(text), span }) = &mut **pattern {
                    match escaped_by_backslash(text, escape_char.take()) {
                        Ok(respelled) => *text = respelled,
                        Err(error) => return ControlFlow::Break(error.at(*span)),
                    }
                }
            }
            _ => {}
        }
        ControlFlow::Continue(())
    }
}

/// A number is a bigint if it can be, or else a decimal of up to 38 digits, or else a double. None if it is spelled so.
fn number(text: &str) -> Option<Expr> {
    let is_short_fraction = text.contains('.') && !text.contains(['e', 'E']) && text.len() <= 38;
    if is_short_fraction || text.parse::<i64>().is_ok() {
        return None;
    }
    let cast = |digits: &str, data_type| Expr::Cast {
        kind: CastKind::Cast,
        expr: Box::new(Expr::value(Value::SingleQuotedString(digits.to_owned()))),
        data_type,
        array: false,
        format: None,
    };
    Some(match Digits::parse(text)?.without_exponent() {
        Some(plain) if plain.contains('.') || plain.parse::<i64>().is_ok() => Expr::value(Value::Number(plain, false)),
        Some(whole) => cast(&whole, DataType::Decimal(ExactNumberInfo::PrecisionAndScale(38, 0))),
        None => cast(text, DataType::Double(ExactNumberInfo::None)),
    })
}

/// DataFusion knows no other escape character.
pub(crate) fn escaped_by_backslash(pattern: &str, escape: Option<ValueWithSpan>) -> Result<String> {
    let escape = match escape.map(ValueWithSpan::into_string) {
        None => Some('\\'),
        Some(Some(text)) if text.chars().count() <= 1 => text.chars().next(),
        Some(_) => return Err(Error::invalid("ESCAPE takes one character in single quotes")),
    };
    let (mut respelled, mut characters) = (String::new(), pattern.chars());
    while let Some(mut character) = characters.next() {
        let is_escaped = Some(character) == escape;
        if is_escaped {
            character = characters.next().ok_or_else(|| Error::invalid("a pattern ends in its escape character"))?;
        }
        if character == '\\' || is_escaped && "%_".contains(character) {
            respelled.push('\\');
        }
        respelled.push(character);
    }
    Ok(respelled)
}

pub(super) fn call(function: &str, arguments: Vec<Expr>) -> Expr {
    let args = arguments.into_iter().map(|argument| FunctionArg::Unnamed(FunctionArgExpr::Expr(argument))).collect();
    Expr::Function(Function {
        name: ObjectName::from(vec![Ident::with_quote('"', function)]),
        uses_odbc_syntax: false,
        parameters: FunctionArguments::None,
        args: FunctionArguments::List(FunctionArgumentList { duplicate_treatment: None, args, clauses: Vec::new() }),
        filter: None,
        null_treatment: None,
        over: None,
        within_group: Vec::new(),
    })
}
