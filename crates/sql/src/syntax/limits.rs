//! Bounds on a statement's tree. Planning recurses through it, and cannot be cancelled.

use std::collections::HashMap;
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    BinaryOperator, Expr, Query, Select, SetExpr, TableFactor, Value, Visit, VisitMut, Visitor, VisitorMut,
};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::ParserError;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};
use itertools::Itertools;

use crate::error::{Error, ErrorKind, Result};

/// Levels of expressions and subqueries.
pub(super) const DEEPEST: usize = 128;
/// Tables and `SELECT`s, with those of a `WITH` query counted at each use.
const MOST_RELATIONS: usize = 500;
/// Typing a calculation or a call takes time by the square of its depth. This is their sum.
const MOST_WORK: usize = 10_000_000;
/// A chain of `AND` or `OR` that is longer than this becomes a balanced tree.
const LONGEST_CHAIN: usize = 24;

/// Refuses a tree that is too deep or too large. The terms of one `AND` or `OR` may be as many as they like.
pub(super) fn check(tree: &mut impl VisitMut) -> Result<()> {
    tree.visit(&mut Limits::default()).break_value().map_or(Ok(()), |why| Err(Error::new(ErrorKind::TooComplex, why)))
}

/// The parser counts its depth in expressions and queries, but not in types or in `INTERVAL INTERVAL ...`, and no visitor
/// goes into types. So their nesting is bounded among the tokens.
pub(super) fn check_tokens(tokens: &[TokenWithSpan]) -> std::result::Result<(), ParserError> {
    let tokens = tokens.iter().map(|token| &token.token).filter(|token| !matches!(token, Token::Whitespace(_)));
    let is_one_of =
        |token: &Token, keywords: &[Keyword]| matches!(token, Token::Word(word) if keywords.contains(&word.keyword));
    let (mut open_brackets, mut in_a_row, mut type_arguments) = (0_usize, 0, 0);
    for (before, token) in tokens.tuple_windows() {
        open_brackets =
            (open_brackets + usize::from(*token == Token::LParen)).saturating_sub(usize::from(*token == Token::RParen));
        in_a_row = match token {
            Token::LBracket | Token::RBracket | Token::Number(..) => in_a_row + 1,
            _ if is_one_of(token, &[Keyword::INTERVAL]) => in_a_row + 1,
            _ => 0,
        };
        type_arguments +=
            usize::from(*token == Token::Lt && is_one_of(before, &[Keyword::ARRAY, Keyword::STRUCT, Keyword::MAP]));
        if open_brackets.max(in_a_row).max(type_arguments) > DEEPEST {
            return Err(ParserError::RecursionLimitExceeded);
        }
    }
    Ok(())
}

/// For an operand that is still being parsed.
pub(super) fn check_depth(operand: &Expr) -> std::result::Result<(), ParserError> {
    struct Depth(usize);
    impl Visitor for Depth {
        type Break = ();

        fn pre_visit_expr(&mut self, _: &Expr) -> ControlFlow<()> {
            self.0 += 1;
            if self.0 > DEEPEST { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        }

        fn post_visit_expr(&mut self, _: &Expr) -> ControlFlow<()> {
            self.0 -= 1;
            ControlFlow::Continue(())
        }
    }
    Visit::visit(operand, &mut Depth(0)).break_value().map_or(Ok(()), |()| Err(ParserError::RecursionLimitExceeded))
}

#[derive(Default)]
struct Limits {
    depth: usize,
    work: usize,
    relations: usize,
    /// The names of the `WITH` queries that are yet to be visited.
    names: HashMap<*const Query, String>,
    /// How many relations each `WITH` query stands for.
    sizes: HashMap<String, usize>,
    /// For each query that is being visited, the count of relations at its start.
    counts: Vec<usize>,
}

/// Planning goes through the inside of some expressions twice, so nesting them doubles the work with each level.
fn levels(expr: &Expr) -> usize {
    match expr {
        Expr::Between { .. } | Expr::InList { .. } => 10,
        Expr::Subquery(_) | Expr::InSubquery { .. } | Expr::Exists { .. } | Expr::AnyOp { .. } | Expr::AllOp { .. } => {
            10
        }
        _ => 1,
    }
}

impl Limits {
    fn descend(&mut self, levels: usize) -> ControlFlow<String> {
        self.depth += levels;
        match self.depth {
            ..=DEEPEST => ControlFlow::Continue(()),
            _ => ControlFlow::Break(format!("it is nested more than {DEEPEST} deep")),
        }
    }

    fn count(&mut self, relations: usize) -> ControlFlow<String> {
        self.relations += relations;
        match self.relations {
            ..=MOST_RELATIONS => ControlFlow::Continue(()),
            _ => ControlFlow::Break(format!("it has more than {MOST_RELATIONS} tables and subqueries")),
        }
    }
}

impl VisitorMut for Limits {
    type Break = String;

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<String> {
        use BinaryOperator::{Divide, Minus, Modulo, Multiply, Plus};
        balance(expr);
        if matches!(expr, Expr::Function(_) | Expr::BinaryOp { op: Plus | Minus | Multiply | Divide | Modulo, .. }) {
            self.work += self.depth * self.depth;
        }
        if self.work > MOST_WORK {
            return ControlFlow::Break("it has too many deeply nested calculations".to_owned());
        }
        self.descend(levels(expr))
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<String> {
        self.depth -= levels(expr);
        ControlFlow::Continue(())
    }

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<String> {
        for named in query.with.iter().flat_map(|with| &with.cte_tables) {
            self.names.insert(&raw const *named.query, named.alias.name.value.to_lowercase());
        }
        self.counts.push(self.relations);
        let mut body = &*query.body;
        while let SetExpr::SetOperation { left, .. } = body {
            self.count(1)?;
            body = left;
        }
        self.descend(1)
    }

    fn post_visit_query(&mut self, query: &mut Query) -> ControlFlow<String> {
        let size = self.relations - self.counts.pop().unwrap_or_default();
        if let Some(name) = self.names.remove(&(&raw const *query)) {
            let largest = self.sizes.entry(name).or_default();
            *largest = size.max(*largest);
        }
        self.depth -= 1;
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, _: &mut Select) -> ControlFlow<String> {
        self.count(1)
    }

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<String> {
        let size = match factor {
            TableFactor::Table { name, .. } => {
                name.0.last().and_then(|last| self.sizes.get(&last.as_ident()?.value.to_lowercase()).copied())
            }
            _ => None,
        };
        self.count(size.unwrap_or(1))
    }
}

/// The parser makes a chain of `AND` or `OR` as deep as it is long.
fn balance(expr: &mut Expr) {
    let Expr::BinaryOp { op: joint @ (BinaryOperator::And | BinaryOperator::Or), .. } = &*expr else { return };
    let joint = joint.clone();
    let chain = std::iter::successors(Some(&*expr), |link| match link {
        Expr::BinaryOp { left, op, .. } if *op == joint => Some(&**left),
        _ => None,
    });
    if chain.take(LONGEST_CHAIN + 1).count() <= LONGEST_CHAIN {
        return;
    }
    let (mut rest, mut terms) = (std::mem::replace(expr, Expr::value(Value::Null)), Vec::new());
    let first = loop {
        match rest {
            Expr::BinaryOp { left, op, right } if op == joint => {
                terms.push(*right);
                rest = *left;
            }
            first => break first,
        }
    };
    let join = |left, right| Expr::BinaryOp { left: Box::new(left), op: joint.clone(), right: Box::new(right) };
    if let Some(balanced) = [first].into_iter().chain(terms.into_iter().rev()).tree_reduce(join) {
        *expr = balanced;
    }
}
