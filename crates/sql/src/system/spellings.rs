//! PostgreSQL's casts, operators and functions that DataFusion has under other names. DataFusion would refuse each of
//! these as it is written, so no query that it can answer changes its meaning.

use datafusion::sql::sqlparser::ast::{
    AccessExpr, BinaryOperator, DataType, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArguments, ObjectName,
    Subscript, Value,
};

use super::template::{column_name, expand, without_parentheses};
use super::types::array_elements;
use crate::error::Result;
use crate::syntax::tree::words;

/// The types whose values are oids that print as names. Each is a function here, and `regclass_name` gives the name.
const OID_TYPES: [&str; 4] = ["regclass", "regtype", "regnamespace", "regproc"];
/// The catalog's lists that count from 0.
const VECTORS: [&str; 4] = ["indkey", "indoption", "indclass", "indcollation"];

/// The operands of `expr` are respelled already.
pub(super) fn respell(expr: &mut Expr) -> Result<()> {
    let respelled = match expr {
        Expr::Function(call) => function(call)?,
        Expr::Cast { expr: operand, data_type, .. } => cast(operand, data_type)?,
        // Text is ordered by its bytes, as under these.
        Expr::Collate { expr: text, collation }
            if matches!(words(collation).last(), Some(&("default" | "C" | "POSIX"))) =>
        {
            Some((**text).clone())
        }
        Expr::BinaryOp { left, op: BinaryOperator::StringConcat, right } => {
            show_name(left)?;
            show_name(right)?;
            None
        }
        Expr::BinaryOp { op, .. } => {
            if let Some(plain) = operator(op) {
                *op = plain;
            }
            None
        }
        Expr::Like { pattern, escape_char, .. } | Expr::ILike { pattern, escape_char, .. } => {
            if let Some(escape) = escape_char.take() {
                **pattern = expand("like_escape(_0, _1)", &[pattern, &Expr::Value(escape)])?;
            }
            None
        }
        // DataFusion takes `(value).field` only as `(value)['field']`.
        Expr::CompoundFieldAccess { root, access_chain } if matches!(**root, Expr::Nested(_)) => {
            for access in access_chain {
                if let AccessExpr::Dot(Expr::Identifier(field)) = access {
                    let index = Expr::value(Value::SingleQuotedString(field.value.clone()));
                    *access = AccessExpr::Subscript(Subscript::Index { index });
                }
            }
            None
        }
        Expr::AnyOp { left, compare_op: BinaryOperator::Eq, right, .. } => in_list(left, right, false),
        Expr::AllOp { left, compare_op: BinaryOperator::NotEq, right } => in_list(left, right, true),
        _ => None,
    };
    if let Some(respelled) = respelled {
        *expr = respelled;
    }
    Ok(())
}

/// If `expr` gives one of the types of oids, puts in its place the name that it prints as.
pub(super) fn show_name(expr: &mut Expr) -> Result<()> {
    if let Expr::Function(call) = without_parentheses(expr)
        && let [function] = words(&call.name)[..]
        && let Some(oid_type) = OID_TYPES.iter().find(|&&known| known == function.trim_start_matches("to_"))
    {
        *expr = expand(&format!("{oid_type}_name(_0)"), &[expr])?;
    }
    Ok(())
}

/// For a query on the catalog: DataFusion counts every list from 1.
pub(super) fn count_vectors_from_one(expr: &mut Expr) -> Result<()> {
    let Expr::CompoundFieldAccess { root, access_chain } = expr else { return Ok(()) };
    let (list, index) = match &mut access_chain[..] {
        [AccessExpr::Subscript(Subscript::Index { index })] => (&**root, index),
        [.., AccessExpr::Dot(list), AccessExpr::Subscript(Subscript::Index { index })] => (&*list, index),
        _ => return Ok(()),
    };
    if is_vector(list) {
        *index = expand("(_0) + 1", &[index])?;
    }
    Ok(())
}

/// Also under an alias such as `i_indoption`.
fn is_vector(list: &Expr) -> bool {
    column_name(list).and_then(|name| name.rsplit('_').next()).is_some_and(|last| VECTORS.contains(&last))
}

/// Drops the `pg_catalog` before a function's name.
pub(super) fn unqualify(name: &mut ObjectName) {
    if matches!(words(name)[..], ["pg_catalog", _] | ["information_schema", "_pg_expandarray"]) {
        name.0.remove(0);
    }
}

fn function(call: &mut Function) -> Result<Option<Expr>> {
    unqualify(&mut call.name);
    let FunctionArguments::List(list) = &call.args else { return Ok(None) };
    let Some(FunctionArg::Unnamed(FunctionArgExpr::Expr(first))) = list.args.first() else { return Ok(None) };
    let template = match (&words(&call.name)[..], is_vector(first)) {
        (["array_upper"], false) => "nullif(array_length(_0)::bigint, 0)",
        (["array_upper"], true) => "array_length(_0)::bigint - 1",
        (["generate_subscripts"], false) => "unnest(range(1, array_length(_0)::bigint + 1))",
        (["generate_subscripts"], true) => "unnest(range(0, array_length(_0)::bigint))",
        // Only for a column: this writes its argument twice, which nesting would make exponential.
        (["_pg_expandarray"], _) if column_name(first).is_some() => {
            "named_struct('x', unnest(_0), 'n', unnest(range(1, array_length(_0)::bigint + 1)))"
        }
        _ => return Ok(None),
    };
    // The lists have one dimension. A question about another is left for the planner to refuse.
    let is_of_first_dimension =
        list.args.get(1).map(ToString::to_string).is_none_or(|it| it == "1" || it.contains('$'));
    is_of_first_dimension.then(|| expand(template, &[first])).transpose()
}

fn cast(operand: &mut Expr, data_type: &mut DataType) -> Result<Option<Expr>> {
    let name = match &*data_type {
        DataType::Regclass => "regclass".to_owned(),
        DataType::Custom(name, _) if let ["pg_catalog", name] | [name] = words(name)[..] => name.to_owned(),
        _ => String::new(),
    };
    match name.as_str() {
        name if OID_TYPES.contains(&name) => return expand(&format!("{name}(_0)"), &[operand]).map(Some),
        "oid" | "int8" | "int4" | "int2" => *data_type = DataType::BigInt(None),
        "text" | "name" | "char" | "bpchar" | "varchar" => *data_type = DataType::Text,
        "bool" => *data_type = DataType::Boolean,
        _ => {}
    }
    if matches!(data_type, DataType::Text | DataType::Varchar(_)) {
        show_name(operand)?;
    }
    Ok(None)
}

/// From `OPERATOR(pg_catalog.~)`.
fn operator(written: &BinaryOperator) -> Option<BinaryOperator> {
    use BinaryOperator::*;
    let BinaryOperator::PGCustomBinaryOperator(path) = written else { return None };
    let known =
        [PGRegexMatch, PGRegexIMatch, PGRegexNotMatch, PGRegexNotIMatch, PGLikeMatch, Eq, NotEq, Lt, LtEq, Gt, GtEq];
    known.into_iter().find(|operator| Some(&operator.to_string()) == path.last())
}

/// From `= ANY('{a,b}')`, or `<> ALL` of it.
fn in_list(left: &Expr, right: &Expr, negated: bool) -> Option<Expr> {
    let array = match without_parentheses(right) {
        Expr::Cast { expr, data_type: DataType::Array(_), .. } => expr,
        other => other,
    };
    let Expr::Value(literal) = array else { return None };
    let Value::SingleQuotedString(text) = &literal.value else { return None };
    let element = |element: Option<String>| Expr::value(element.map_or(Value::Null, Value::SingleQuotedString));
    Some(match array_elements(text)? {
        none if none.is_empty() => Expr::value(Value::Boolean(negated)),
        some => Expr::InList { expr: Box::new(left.clone()), list: some.into_iter().map(element).collect(), negated },
    })
}
