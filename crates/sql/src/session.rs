//! One client's statements, in turn, with its settings and its transaction.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use arrow::datatypes::{DataType, SchemaRef};
use chrono_tz::Tz;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::LogicalPlan;
use datafusion::sql::sqlparser::ast;
use ziplake_engine::access::Access;

use crate::catalog::Catalog;
use crate::command::{self, Command};
use crate::context::BUILT_IN;
use crate::database::{Database, STACK_BYTES};
use crate::error::{Error, ErrorKind, Result};
use crate::execute::{Canceller, Execution, Rows, Stop, Wanted, admit, plan_schema};
use crate::lookup::Lookup;
use crate::planner::{self, Planned};
use crate::settings::Settings;
use crate::syntax::Statement;
use crate::tables::Scope;
use crate::{parameters, result};

pub struct Session {
    database: Database,
    access: Arc<Access>,
    settings: Settings,
    /// In a transaction of repeatable reads, the states of the tables that it has read.
    pinned: Option<Arc<Catalog>>,
    canceller: Canceller,
}

/// What a statement gave.
pub enum Outcome {
    Rows(Rows),
    /// With its tag in PostgreSQL's protocol, such as `SET` or `BEGIN`.
    Done(&'static str),
}

/// A statement whose parameters and columns are known.
pub struct Prepared {
    statement: Statement,
    parameter_types: Vec<DataType>,
    schema: Option<SchemaRef>,
    zone: Tz,
    lookup: Option<Lookup>,
}

impl Prepared {
    pub fn parameter_types(&self) -> &[DataType] {
        &self.parameter_types
    }

    /// None if it gives no rows.
    pub fn schema(&self) -> Option<&SchemaRef> {
        self.schema.as_ref()
    }
}

impl Session {
    pub fn new(database: &Database) -> Session {
        Session::with_access(database, Arc::new(Access::to_read_everything()))
    }

    /// A session that knows only the tables and columns which `access` may read.
    pub fn with_access(database: &Database, access: Arc<Access>) -> Session {
        Session {
            access,
            database: database.clone(),
            settings: Settings::default(),
            pinned: None,
            canceller: Canceller::default(),
        }
    }

    /// As `SET name = value`.
    pub fn set(&mut self, name: &str, value: &str) -> Result<()> {
        self.settings.set(name, Some(value))
    }

    /// As `SHOW name`.
    pub fn setting(&self, name: &str) -> Result<String> {
        self.settings.get(name)
    }

    /// Names the client, and makes the present settings those to which `RESET` goes back.
    pub fn log_in(&mut self, user: &str, process_id: i32) {
        self.settings.log_in(user, process_id);
    }

    pub fn canceller(&self) -> Canceller {
        self.canceller.clone()
    }

    /// Runs a statement without parameters. It returns once a query is planned, and its rows follow.
    pub fn run(&mut self, statement: &Statement) -> Result<Outcome> {
        guarded(|| {
            let Some(wanted) = wanted(statement) else { return self.command(statement) };
            let stop = self.canceller.begin_statement();
            let scope = self.scope(&stop)?;
            let planned = planner::plan(&scope, statement, &[])?;
            parameters::typed(&[], &parameters::types(&planned.plan, &[])?, planned.typing.zone)?;
            let lookup = Lookup::of(&planned.plan, &scope, planned.typing.zone).filter(|_| wanted == Wanted::Rows);
            if let Some(found) = lookup.map(|lookup| lookup.run(&scope, &[])).transpose()?.flatten() {
                let schema = result::schema(planned.plan.schema().as_arrow());
                return Ok(Outcome::Rows(Rows::ready(result::conform(&found, &schema)?)));
            }
            let plan = typed(planned, Vec::new())?;
            let schema = schema_of(&plan, wanted);
            self.start(plan, wanted, schema, stop)
        })
    }

    /// `declared` has the types of the parameters for which the client names one.
    pub fn prepare(&self, statement: &Statement, declared: &[Option<DataType>]) -> Result<Prepared> {
        guarded(|| {
            let (scope, statement) = (self.scope(&Stop::default())?, statement.clone());
            let Some(wanted) = wanted(&statement) else {
                let schema = match command::read(&statement.tree, &scope)? {
                    Command::Show(rows) => Some(rows.schema()),
                    _ => None,
                };
                return Ok(Prepared { statement, parameter_types: Vec::new(), schema, zone: Tz::UTC, lookup: None });
            };
            let planned = planner::plan(&scope, &statement, declared)?;
            let (zone, parameter_types) = (planned.typing.zone, parameters::types(&planned.plan, declared)?);
            let lookup = Lookup::of(&planned.plan, &scope, zone).filter(|_| wanted == Wanted::Rows);
            let schema = match lookup {
                Some(_) => result::schema(planned.plan.schema().as_arrow()),
                None => {
                    let nulls =
                        parameter_types.iter().map(ScalarValue::try_new_null).collect::<std::result::Result<_, _>>()?;
                    schema_of(&typed(planned, nulls)?, wanted)
                }
            };
            Ok(Prepared { statement, parameter_types, schema: Some(schema), zone, lookup })
        })
    }

    /// Reads the tables as they are now. A value that is text is read as its parameter's type.
    pub fn execute(&mut self, prepared: &Prepared, values: &[ScalarValue]) -> Result<Outcome> {
        let (Some(wanted), Some(described)) = (wanted(&prepared.statement), &prepared.schema) else {
            return guarded(|| self.command(&prepared.statement));
        };
        let stop = self.canceller.begin_statement();
        let scope = self.scope(&stop)?;
        let zone = scope.settings.zone.unwrap_or(prepared.zone);
        let values = parameters::typed(values, &prepared.parameter_types, zone)?;
        if let Some(lookup) = &prepared.lookup
            && let Some(found) = lookup.run(&scope, &values)?
        {
            return Ok(Outcome::Rows(Rows::ready(result::conform(&found, described)?)));
        }
        guarded(|| {
            let types: Vec<_> = values.iter().map(|value| Some(value.data_type())).collect();
            let plan = typed(planner::plan(&scope, &prepared.statement, &types)?, values)?;
            let schema = result::as_described(&schema_of(&plan, wanted), described)?;
            self.start(plan, wanted, schema, stop)
        })
    }

    fn scope(&self, stop: &Stop) -> Result<Scope<'_>> {
        let catalog = self.pinned.clone().map_or_else(|| self.database.0.catalog(&self.access), Ok)?;
        let reads_files = self.database.0.options.reads_files;
        Ok(Scope { catalog, settings: &self.settings, reads_files, cancel: stop.for_reads() })
    }

    fn start(&self, plan: LogicalPlan, wanted: Wanted, schema: SchemaRef, stop: Arc<Stop>) -> Result<Outcome> {
        let database = &self.database.0;
        let timeout = [database.options.timeout, self.settings.timeout].into_iter().flatten().min();
        Ok(Outcome::Rows(Execution { plan, wanted, schema, timeout, stop }.start(database, admit(database)?)))
    }

    fn command(&mut self, statement: &Statement) -> Result<Outcome> {
        let command = command::read(&statement.tree, &self.scope(&Stop::default())?)?;
        let tag = match command {
            Command::Show(rows) => return Ok(Outcome::Rows(Rows::ready(rows))),
            Command::Set { name, value } => self.settings.set(&name, value.as_deref()).map(|()| "SET")?,
            Command::ResetAll(tag) => {
                self.settings.reset();
                tag
            }
            Command::Isolate { level, repeatable, tag } => {
                self.pinned = repeatable.then(|| self.database.0.catalog(&self.access)).transpose()?;
                self.settings.begin(level);
                tag
            }
            Command::End { commits } => {
                self.pinned = None;
                self.settings.end(commits);
                if commits { "COMMIT" } else { "ROLLBACK" }
            }
            Command::Nothing(tag) => tag,
        };
        Ok(Outcome::Done(tag))
    }
}

/// None if the statement is no query.
fn wanted(statement: &Statement) -> Option<Wanted> {
    match &*statement.tree {
        ast::Statement::Query(_) => Some(Wanted::Rows),
        ast::Statement::Explain { analyze, options, .. } => {
            let in_options = options.iter().flatten().any(|option| option.name.value == "analyze" && is_on(option));
            Some(if *analyze || in_options { Wanted::MeasuredPlan } else { Wanted::Plan })
        }
        _ => None,
    }
}

/// As in PostgreSQL, an option without a value is on.
fn is_on(option: &ast::UtilityOption) -> bool {
    let value = option.arg.as_ref().map(|value| value.to_string().to_lowercase());
    !value.is_some_and(|value| matches!(value.trim_matches('\''), "false" | "off" | "0"))
}

fn typed(Planned { plan, typing }: Planned, values: Vec<ScalarValue>) -> Result<LogicalPlan> {
    let plan = if values.is_empty() { plan } else { plan.with_param_values(values)? };
    Ok(BUILT_IN.analyzer().execute_and_check(typing.of_plan(plan)?, BUILT_IN.config_options(), |_, _| {})?)
}

fn schema_of(plan: &LogicalPlan, wanted: Wanted) -> SchemaRef {
    if wanted == Wanted::Rows { result::schema(plan.schema().as_arrow()) } else { plan_schema() }
}

/// Planning recurses, on a thread that may have a small stack; and DataFusion has panics that a query can reach.
pub(crate) fn guarded<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    let outcome = stacker::maybe_grow(STACK_BYTES / 2, STACK_BYTES, || catch_unwind(AssertUnwindSafe(work)));
    outcome.unwrap_or_else(|_| Err(Error::new(ErrorKind::Internal, "the planner failed on this statement")))
}
