//! The grammar: the parser's generic one, with `FOR SYSTEM_TIME AS OF`.

use std::any::TypeId;
use std::cell::Cell;

use datafusion::sql::sqlparser::ast::Expr;
use datafusion::sql::sqlparser::dialect::{self, GenericDialect, Precedence};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};

type Parsed = Option<Result<Expr, ParserError>>;

#[derive(Debug)]
pub(super) struct Dialect {
    /// The parser tries one reading after another, which some nestings make exponential.
    operands_left: Cell<usize>,
}

impl Dialect {
    pub fn for_tokens(count: usize) -> Dialect {
        Dialect { operands_left: Cell::new(10_000 + 16 * count) }
    }
}

macro_rules! supports {
    ($($feature:ident),* $(,)?) => { $(fn $feature(&self) -> bool { true })* };
}

impl dialect::Dialect for Dialect {
    /// The parser decides much of its grammar by this, and not by the methods below.
    fn dialect(&self) -> TypeId {
        TypeId::of::<GenericDialect>()
    }

    fn is_identifier_start(&self, character: char) -> bool {
        character.is_alphabetic() || character == '_'
    }

    fn is_identifier_part(&self, character: char) -> bool {
        character.is_alphanumeric() || "_$#".contains(character)
    }

    supports!(
        allow_extract_custom,
        allow_extract_single_quotes,
        supports_array_typedef_with_brackets,
        supports_bitwise_shift_operators,
        supports_comma_separated_trim,
        supports_explain_with_utility_options,
        supports_filter_during_aggregation,
        supports_group_by_expr,
        supports_nested_comments,
        supports_select_wildcard_except,
        supports_select_wildcard_exclude,
        supports_select_wildcard_replace,
        supports_set_names,
        supports_string_escape_constant,
        supports_table_versioning,
        supports_window_clause_named_window_reference,
        supports_window_function_null_treatment_arg,
    );

    fn parse_prefix(&self, parser: &mut Parser) -> Parsed {
        let Some(left) = self.operands_left.get().checked_sub(1) else {
            return Some(Err(ParserError::RecursionLimitExceeded));
        };
        self.operands_left.set(left);
        // Tables have columns of this name, which the generic grammar takes for a function.
        parser.peek_keyword(Keyword::USER).then(|| parser.parse_identifier().map(Expr::Identifier))
    }

    /// Left to itself, the parser reads `a IS DISTINCT FROM b AND c` as `a IS DISTINCT FROM (b AND c)`.
    fn parse_infix(&self, parser: &mut Parser, left: &Expr, _precedence: u8) -> Parsed {
        let compare = if parser.parse_keywords(&[Keyword::IS, Keyword::DISTINCT, Keyword::FROM]) {
            Expr::IsDistinctFrom
        } else if parser.parse_keywords(&[Keyword::IS, Keyword::NOT, Keyword::DISTINCT, Keyword::FROM]) {
            Expr::IsNotDistinctFrom
        } else {
            return None;
        };
        let right = parser.parse_subexpr(self.prec_value(Precedence::Is));
        // The left side is only lent, and cloning it is a recursion.
        let left = super::limits::check_depth(left).map(|()| left.clone());
        Some(left.and_then(|left| Ok(compare(Box::new(left), Box::new(right?)))))
    }
}
