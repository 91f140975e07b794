//! What DataFusion's SQL planner asks of us: tables, functions and options.

use std::sync::{Arc, LazyLock};

use arrow::datatypes::{DataType, SchemaRef, TimeUnit};
use datafusion::catalog::TableFunctionArgs;
use datafusion::catalog::cte_worktable::CteWorkTable;
use datafusion::common::config::ConfigOptions;
use datafusion::common::{DFSchema, Result, TableReference, plan_datafusion_err};
use datafusion::datasource::provider_as_source;
use datafusion::execution::{SessionState, SessionStateBuilder, SessionStateDefaults};
use datafusion::logical_expr::planner::{ContextProvider, ExprPlanner, TypePlanner};
use datafusion::logical_expr::{AggregateUDF, Expr, HigherOrderUDF, ScalarUDF, TableSource, WindowUDF};
use datafusion::prelude::SessionConfig;
use ziplake_history::event::UTC;

use crate::function_limits::within_limits;
use crate::typing::{Division, TIMEZONE, TypeNames, Typing, UuidComparisons, timezone};

/// DataFusion's functions and rules. It has no catalog, no file format and no store.
pub(crate) static BUILT_IN: LazyLock<SessionState> = LazyLock::new(|| {
    let mut config = SessionConfig::new().with_create_default_catalog_and_schema(false);
    let options = config.options_mut();
    options.execution.time_zone = Some(UTC.to_owned());
    options.sql_parser.collect_spans = true;
    options.sql_parser.parse_float_as_decimal = true;
    options.sql_parser.map_string_types_to_utf8view = false;
    options.sql_parser.enable_subquery_sort_elimination = false;
    // Names come spelled as the tables have them.
    options.sql_parser.enable_ident_normalization = false;
    let operators: [Arc<dyn ExprPlanner>; 2] = [Arc::new(Division), Arc::new(UuidComparisons)];
    SessionStateBuilder::new()
        .with_config(config)
        .with_expr_planners(operators.into_iter().chain(SessionStateDefaults::default_expr_planners()).collect())
        .with_scalar_functions(SessionStateDefaults::default_scalar_functions())
        .with_higher_order_functions(SessionStateDefaults::default_higher_order_functions())
        .with_aggregate_functions(SessionStateDefaults::default_aggregate_functions())
        .with_window_functions(SessionStateDefaults::default_window_functions())
        .with_table_function_list(SessionStateDefaults::default_table_functions())
        .build()
});

pub(crate) struct Context<'a> {
    pub typing: Typing,
    pub table: &'a dyn Fn(&TableReference) -> crate::Result<Arc<dyn TableSource>>,
    /// Besides the built-in ones.
    pub function: &'a dyn Fn(&str) -> Option<ScalarUDF>,
}

impl ContextProvider for Context<'_> {
    fn get_table_source(&self, name: TableReference) -> Result<Arc<dyn TableSource>> {
        Ok((self.table)(&name)?)
    }

    fn get_table_function_source(&self, name: &str, arguments: Vec<Expr>) -> Result<Arc<dyn TableSource>> {
        let function = BUILT_IN.table_functions().get(name);
        let function = function.ok_or_else(|| plan_datafusion_err!("there is no table function {name}"))?;
        let value = |argument| self.typing.simplified(argument, &Arc::new(DFSchema::empty())).and_then(in_nanoseconds);
        let values: Vec<Expr> = arguments.into_iter().map(value).collect::<Result<_>>()?;
        Ok(provider_as_source(function.create_table_provider_with_args(TableFunctionArgs::new(&values, &*BUILT_IN))?))
    }

    fn create_cte_work_table(&self, name: &str, schema: SchemaRef) -> Result<Arc<dyn TableSource>> {
        Ok(provider_as_source(Arc::new(CteWorkTable::new(name, schema))))
    }

    fn get_expr_planners(&self) -> &[Arc<dyn ExprPlanner>] {
        BUILT_IN.expr_planners()
    }

    fn get_type_planner(&self) -> Option<Arc<dyn TypePlanner>> {
        Some(Arc::new(TypeNames(self.typing.zone)))
    }

    fn get_function_meta(&self, name: &str) -> Option<Arc<ScalarUDF>> {
        let own = if name == TIMEZONE { Some(timezone(self.typing.zone)) } else { (self.function)(name) };
        own.map(Arc::new).or_else(|| BUILT_IN.scalar_functions().get(name).map(within_limits))
    }

    fn get_higher_order_meta(&self, name: &str) -> Option<Arc<HigherOrderUDF>> {
        BUILT_IN.higher_order_functions().get(name).cloned()
    }

    fn get_aggregate_meta(&self, name: &str) -> Option<Arc<AggregateUDF>> {
        BUILT_IN.aggregate_functions().get(name).cloned()
    }

    fn get_window_meta(&self, name: &str) -> Option<Arc<WindowUDF>> {
        BUILT_IN.window_functions().get(name).cloned()
    }

    fn get_variable_type(&self, _: &[String]) -> Option<DataType> {
        None
    }

    fn options(&self) -> &ConfigOptions {
        BUILT_IN.config_options()
    }

    fn udf_names(&self) -> Vec<String> {
        BUILT_IN.scalar_functions().keys().cloned().collect()
    }

    fn higher_order_function_names(&self) -> Vec<String> {
        BUILT_IN.higher_order_functions().keys().cloned().collect()
    }

    fn udaf_names(&self) -> Vec<String> {
        BUILT_IN.aggregate_functions().keys().cloned().collect()
    }

    fn udwf_names(&self) -> Vec<String> {
        BUILT_IN.window_functions().keys().cloned().collect()
    }
}

/// `generate_series` takes times in no other unit.
fn in_nanoseconds(argument: Expr) -> Result<Expr> {
    match argument.as_literal().map(|value| (value, value.data_type())) {
        Some((time, DataType::Timestamp(_, zone))) => {
            Ok(Expr::Literal(time.cast_to(&DataType::Timestamp(TimeUnit::Nanosecond, zone))?, None))
        }
        _ => Ok(argument),
    }
}
