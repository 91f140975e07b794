//! The temporal join in a logical plan.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use datafusion::common::{DFSchema, DFSchemaRef, Result, TableReference, internal_err};
use datafusion::logical_expr::{Expr, LogicalPlan, UserDefinedLogicalNodeCore};
use itertools::Itertools;

use crate::table_read::OWN;
use crate::tables::Versions;

/// Gives the facts' columns, and then some of the history's.
#[derive(Debug)]
pub(super) struct TemporalJoin {
    pub facts: LogicalPlan,
    pub table: Versions,
    pub columns: Vec<usize>,
    /// Of the facts, one for each column of the table's key.
    pub keys: Vec<Expr>,
    /// Of the facts, in the type of the validity columns.
    pub time: Expr,
    pub keeps_unmatched: bool,
    pub schema: DFSchemaRef,
}

impl TemporalJoin {
    pub fn new(
        facts: LogicalPlan,
        table: Versions,
        columns: Vec<usize>,
        keys: Vec<Expr>,
        time: Expr,
        keeps_unmatched: bool,
    ) -> Result<TemporalJoin> {
        let added = DFSchema::try_from_qualified_schema(TableReference::bare(OWN), &table.schema_of(&columns)?)?;
        let schema = Arc::new(facts.schema().join(&added)?);
        Ok(TemporalJoin { facts, table, columns, keys, time, keeps_unmatched, schema })
    }

    fn identity(&self) -> (&LogicalPlan, String, &[usize], &[Expr], &Expr, bool) {
        (
            &self.facts,
            self.table.zipper().name().to_string(),
            &self.columns,
            &self.keys,
            &self.time,
            self.keeps_unmatched,
        )
    }
}

impl UserDefinedLogicalNodeCore for TemporalJoin {
    fn name(&self) -> &str {
        "TemporalJoin"
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        vec![&self.facts]
    }

    fn schema(&self) -> &DFSchemaRef {
        &self.schema
    }

    fn expressions(&self) -> Vec<Expr> {
        self.keys.iter().chain([&self.time]).cloned().collect()
    }

    fn fmt_for_explain(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "TemporalJoin: {:?}, key=[{}], time={}", self.table, self.keys.iter().join(", "), self.time)
    }

    fn with_exprs_and_inputs(&self, mut keys: Vec<Expr>, mut inputs: Vec<LogicalPlan>) -> Result<TemporalJoin> {
        let Some((time, facts)) = keys.pop().zip(inputs.pop()) else { return internal_err!("a join lacks its facts") };
        TemporalJoin::new(facts, self.table.clone(), self.columns.clone(), keys, time, self.keeps_unmatched)
    }
}

impl PartialEq for TemporalJoin {
    fn eq(&self, other: &TemporalJoin) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for TemporalJoin {}

impl PartialOrd for TemporalJoin {
    fn partial_cmp(&self, other: &TemporalJoin) -> Option<Ordering> {
        self.identity().partial_cmp(&other.identity())
    }
}

impl Hash for TemporalJoin {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identity().hash(state);
    }
}
