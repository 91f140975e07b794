//! What an expression says about the values of single columns, by which files, pages and rows are ruled out.

use arrow::datatypes::{DataType, FieldRef};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{BinaryExpr, Expr, Like, Operator};
use ziplake_history::Keys;
use ziplake_read::filter::{Condition, Values};

use crate::typing::{kept_apart, without_comparable};

/// Gives the stored column of a name, if its bounds and indexes may be used.
pub(crate) type StoredColumn<'a> = &'a dyn Fn(&str) -> Option<FieldRef>;

/// A condition that holds at least for the rows for which all of `filters` are true.
pub(crate) fn condition(filters: &[Expr], column: StoredColumn<'_>) -> Condition {
    Condition::all(filters.iter().map(|filter| Pruning { column }.where_is(filter, true)).collect())
}

struct Pruning<'a> {
    column: StoredColumn<'a>,
}

impl Pruning<'_> {
    /// Holds at least for the rows for which `expr` has the value `truth`.
    fn where_is(&self, expr: &Expr, truth: bool) -> Condition {
        match expr {
            Expr::Alias(alias) => self.where_is(&alias.expr, truth),
            _ if let Some(inner) = kept_apart(expr) => self.where_is(inner, truth),
            Expr::Not(inner) => self.where_is(inner, !truth),
            Expr::IsTrue(inner) if truth => self.where_is(inner, true),
            Expr::IsFalse(inner) if truth => self.where_is(inner, false),
            Expr::Literal(value, _) if *value != ScalarValue::from(truth) => Condition::never(),
            Expr::BinaryExpr(BinaryExpr { left, op: op @ (Operator::And | Operator::Or), right }) => {
                let parts = vec![self.where_is(left, truth), self.where_is(right, truth)];
                if (*op == Operator::And) == truth { Condition::all(parts) } else { Condition::any(parts) }
            }
            _ => self.of_one_column(expr, truth).unwrap_or_else(Condition::always),
        }
    }

    fn of_one_column(&self, expr: &Expr, truth: bool) -> Option<Condition> {
        let compared = |operand: &Expr, op: Operator, value: &ScalarValue| {
            let field = self.stored(operand)?;
            let values = compared_with(if truth { op } else { op.negate()? }, &encode(value, &field)?)?;
            Some(Condition::Within { field, values })
        };
        match expr {
            Expr::Column(_) => compared(expr, Operator::Eq, &true.into()),
            Expr::IsNull(operand) => compared(operand, Operator::IsNotDistinctFrom, &ScalarValue::Null),
            Expr::IsNotNull(operand) => compared(operand, Operator::IsDistinctFrom, &ScalarValue::Null),
            Expr::IsNotTrue(operand) => compared(operand, Operator::IsDistinctFrom, &true.into()),
            Expr::IsNotFalse(operand) => compared(operand, Operator::IsDistinctFrom, &false.into()),
            Expr::BinaryExpr(BinaryExpr { left, op, right }) => match (left.as_literal(), right.as_literal()) {
                (_, Some(value)) => compared(left, *op, value),
                (Some(value), _) => compared(right, op.swap()?, value),
                _ => None,
            },
            Expr::InList(list) => {
                let op = if list.negated { Operator::NotEq } else { Operator::Eq };
                let each = list.list.iter().map(|item| compared(&list.expr, op, item.as_literal()?));
                let parts = each.collect::<Option<_>>()?;
                Some(if list.negated == truth { Condition::all(parts) } else { Condition::any(parts) })
            }
            Expr::Like(like) if like.negated != truth => self.starts_as(like),
            _ => None,
        }
    }

    fn stored(&self, operand: &Expr) -> Option<FieldRef> {
        (self.column)(&without_comparable(operand).try_as_col()?.name)
            .filter(|field| Keys::can_encode(field.data_type()))
    }

    /// The fixed start of a pattern is a range of values.
    fn starts_as(&self, like: &Like) -> Option<Condition> {
        let field = self.stored(&like.expr).filter(|field| *field.data_type() == DataType::Utf8)?;
        let pattern = like.pattern.as_literal()?.try_as_str()??;
        let start =
            pattern.split(['%', '_', '\\']).next().filter(|start| !start.is_empty() && !like.case_insensitive)?;
        let encoded = encode(&start.into(), &field)?;
        let values = if start == pattern {
            Values::only(&encoded)
        } else {
            // Past the start without its two closing bytes, no text goes on with FF.
            Values::between(&encoded, &[&encoded[..encoded.len() - 2], &[0xFF]].concat())
        };
        Some(Condition::Within { field, values })
    }
}

/// As the values of `field` are encoded; null as the empty string. None if it is of another type.
fn encode(value: &ScalarValue, field: &FieldRef) -> Option<Vec<u8>> {
    if value.is_null() {
        return Some(Vec::new());
    }
    let is_alike = match (&value.data_type(), field.data_type()) {
        (DataType::Timestamp(unit, zone), DataType::Timestamp(own_unit, own_zone)) => {
            unit == own_unit && zone.is_some() == own_zone.is_some()
        }
        (DataType::Float64, DataType::Float32) => true,
        (given, own) => given == own,
    };
    is_alike.then(|| Some(Keys::encode(&[value.to_array().ok()?]).ok()?.get(0).to_vec()))?
}

/// The values for which a comparison with an encoded one is true.
fn compared_with(op: Operator, value: &[u8]) -> Option<Values> {
    let only = Values::only(value);
    Some(match op {
        Operator::IsNotDistinctFrom => only,
        Operator::IsDistinctFrom => only.complement(),
        _ if value.is_empty() => return (op == Operator::Eq || op == Operator::NotEq).then(Values::default),
        Operator::Eq => only,
        Operator::NotEq => Values::union([only, Values::null()]).complement(),
        Operator::Lt => Values::below(value),
        Operator::LtEq => Values::union([Values::below(value), only]),
        Operator::Gt => Values::intersection([Values::starting_at(value), only.complement()]),
        Operator::GtEq => Values::starting_at(value),
        _ => return None,
    })
}
