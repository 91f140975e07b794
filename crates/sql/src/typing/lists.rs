//! Keeps DataFusion from merging two `IN` lists on one column. Where nothing is left of them it puts true or false, also
//! for a null, of which both say unknown.

use std::sync::LazyLock;

use arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::{BinaryExpr, Expr, Operator, ScalarUDF, binary_expr};

use crate::functions::{argument_of, unary};

static APART: LazyLock<ScalarUDF> = LazyLock::new(|| unary("apart", DataType::Boolean, |truth| Ok(truth.clone())));

/// `AND` or `OR`. DataFusion makes a list of `a = 1 OR a = 2` too, and merges those of `IN` rightly under `OR`.
pub(super) fn joined(left: Expr, op: Operator, right: Expr) -> Result<Expr> {
    let may_become_list = |part: &Expr| {
        Ok(match part {
            Expr::Not(_) => true,
            Expr::InList(list) => list.negated || op == Operator::And,
            Expr::BinaryExpr(BinaryExpr { op: Operator::Or, .. }) => op == Operator::And,
            _ => false,
        })
    };
    let may_merge =
        right.exists(may_become_list)? && left.exists(may_become_list)? && left.column_refs() == right.column_refs();
    Ok(binary_expr(left, op, if may_merge { APART.call(vec![right]) } else { right }))
}

/// The condition that is kept apart, if `expr` is one.
pub(crate) fn kept_apart(expr: &Expr) -> Option<&Expr> {
    argument_of(expr, &APART)
}
