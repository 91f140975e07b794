//! The statements that are not queries: `SET`, `SHOW`, `DESCRIBE`, and those of transactions.

use arrow::array::RecordBatch;
use datafusion::sql::sqlparser::ast::{
    ContextModifier, DiscardObject, Expr, ObjectName, Reset, Set, ShowStatementOptions, Statement,
    TransactionIsolationLevel, TransactionMode, UnaryOperator, Value,
};
use itertools::Itertools;
use ziplake_formats::type_name;

use crate::error::{Error, Result};
use crate::planner::only_reads;
use crate::settings::{DEFAULT_ISOLATION, READ_COMMITTED};
use crate::syntax;
use crate::syntax::tree::words;
use crate::system::text_table;
use crate::tables::{FILES, Scope};

/// Each `&str` is the statement's tag.
pub(crate) enum Command {
    Show(RecordBatch),
    /// Without a value, to its default.
    Set {
        name: String,
        value: Option<String>,
    },
    ResetAll(&'static str),
    /// Starts a transaction, or sets its level. With repeatable reads, a table keeps the state of its first read.
    Isolate {
        level: &'static str,
        repeatable: bool,
        tag: &'static str,
    },
    End {
        commits: bool,
    },
    Nothing(&'static str),
}

/// What a statement means to a server, which keeps the status of a transaction and the prepared statements.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Control {
    Begin,
    Commit,
    Rollback,
    RollbackToSavepoint,
    Set,
    /// Forgets the prepared statement of this name, or all.
    Deallocate(Option<String>),
    Other,
}

impl Control {
    pub fn of(statement: &syntax::Statement) -> Control {
        match &*statement.tree {
            Statement::StartTransaction { .. } => Control::Begin,
            Statement::Commit { .. } => Control::Commit,
            Statement::Rollback { savepoint: None, .. } => Control::Rollback,
            Statement::Rollback { .. } => Control::RollbackToSavepoint,
            Statement::Set(_) => Control::Set,
            Statement::Discard { object_type: DiscardObject::ALL } => Control::Deallocate(None),
            Statement::Deallocate { name, .. } => {
                let is_all = name.quote_style.is_none() && name.value == "all";
                Control::Deallocate((!is_all).then(|| name.value.clone()))
            }
            _ => Control::Other,
        }
    }
}

pub(crate) fn read(statement: &Statement, scope: &Scope) -> Result<Command> {
    Ok(match statement {
        Statement::Set(set) => read_set(set, scope)?,
        Statement::Reset(reset) => match &reset.reset {
            Reset::ALL => Command::ResetAll("RESET"),
            Reset::ConfigurationParameter(name) => Command::Set { name: words(name).join("."), value: None },
        },
        Statement::Discard { object_type: DiscardObject::ALL } => Command::ResetAll("DISCARD ALL"),
        Statement::Discard { .. } => Command::Nothing("DISCARD"),
        Statement::Deallocate { .. } => Command::Nothing("DEALLOCATE"),
        Statement::Commit { chain: true, .. } | Statement::Rollback { chain: true, .. } => {
            return Err(Error::invalid("AND CHAIN is not supported; BEGIN the next transaction"));
        }
        Statement::StartTransaction { .. } if scope.settings.isolation.is_some() => Command::Nothing("BEGIN"),
        Statement::StartTransaction { modes, statements, .. } if statements.is_empty() => {
            isolate(level_in(modes).unwrap_or(scope.settings.default_isolation()), "BEGIN")
        }
        Statement::Commit { .. } => Command::End { commits: true },
        Statement::Rollback { savepoint: None, .. } => Command::End { commits: false },
        // There is nothing to undo.
        Statement::Rollback { .. } => Command::Nothing("ROLLBACK"),
        Statement::Savepoint { .. } => Command::Nothing("SAVEPOINT"),
        Statement::ReleaseSavepoint { .. } => Command::Nothing("RELEASE"),
        Statement::ShowVariable { variable } => {
            let parts = variable.iter().map(|word| word.value.as_str()).collect_vec();
            let name = match parts[..] {
                ["all"] => return Ok(Command::Show(text_table(["name", "setting"], scope.settings.all())?)),
                ["time", "zone"] => "timezone".to_owned(),
                ["transaction", "isolation", "level"] => "transaction_isolation".to_owned(),
                ["session", "authorization"] => "session_authorization".to_owned(),
                _ => parts.join("."),
            };
            Command::Show(text_table([name.as_str()], [[scope.settings.get(&name)?]])?)
        }
        Statement::ShowSchemas { show_options, .. } | Statement::ShowDatabases { show_options, .. } => {
            named_in(show_options)?;
            let names = scope.catalog.names()?;
            let namespaces = names.iter().filter_map(|name| Some(name.rsplit_once('.')?.0)).sorted().dedup();
            Command::Show(text_table(["namespace"], namespaces.map(|namespace| [namespace.to_owned()]))?)
        }
        Statement::ShowTables { show_options, .. } => {
            let namespace = named_in(show_options)?.map(|name| words(name).join("."));
            let is_within = |name: &&String| {
                let own = name.rsplit_once('.').unwrap_or_default().0;
                namespace.as_ref().is_none_or(|namespace| own.eq_ignore_ascii_case(namespace))
            };
            Command::Show(text_table(
                ["table"],
                scope.catalog.names()?.iter().filter(is_within).map(|name| [name.clone()]),
            )?)
        }
        Statement::ShowColumns { show_options, .. } => {
            describe(named_in(show_options)?.ok_or_else(|| Error::invalid("write SHOW COLUMNS FROM TABLE"))?, scope)?
        }
        Statement::ExplainTable { table_name, .. } => describe(table_name, scope)?,
        _ => return Err(only_reads()),
    })
}

fn read_set(set: &Set, scope: &Scope) -> Result<Command> {
    match set {
        Set::SingleAssignment { scope: Some(ContextModifier::Global | ContextModifier::Local), .. }
        | Set::SetTimeZone { local: true, .. } => {
            Err(Error::invalid("a setting lasts for the whole session: write a plain SET NAME = VALUE"))
        }
        Set::SingleAssignment { variable, values, .. } => {
            let values: Vec<_> = values.iter().map(value_of).try_collect()?;
            // In a list, `default` is the namespace of that name.
            let value = match &values[..] {
                [only] => only.clone(),
                several => Some(several.iter().map(|value| value.as_deref().unwrap_or("default")).join(", ")),
            };
            Ok(Command::Set { name: words(variable).join("."), value })
        }
        Set::SetTimeZone { value, .. } => Ok(Command::Set { name: "timezone".to_owned(), value: value_of(value)? }),
        Set::SetNames { charset_name, .. } => {
            Ok(Command::Set { name: "client_encoding".to_owned(), value: Some(charset_name.value.clone()) })
        }
        Set::SetTransaction { modes, session, snapshot: None } => Ok(match level_in(modes) {
            Some(level) if *session => {
                Command::Set { name: DEFAULT_ISOLATION.to_owned(), value: Some(level.to_owned()) }
            }
            Some(level) if scope.settings.isolation.is_some() => isolate(level, "SET"),
            Some(_) => return Err(Error::invalid("SET TRANSACTION comes after BEGIN")),
            // Every transaction only reads.
            None => Command::Nothing("SET"),
        }),
        _ => Err(Error::invalid("write SET NAME = VALUE")),
    }
}

/// None for the default.
fn value_of(value: &Expr) -> Result<Option<String>> {
    match value {
        Expr::Identifier(word) if word.quote_style.is_none() && matches!(word.value.as_str(), "default" | "local") => {
            Ok(None)
        }
        Expr::Identifier(word) => Ok(Some(word.value.clone())),
        Expr::Value(literal) if literal.value == Value::Null => Ok(None),
        Expr::Value(literal) => Ok(Some(literal.clone().into_string().unwrap_or_else(|| literal.to_string()))),
        Expr::UnaryOp { op: UnaryOperator::Plus, expr } => value_of(expr),
        Expr::TypedString(typed) => Ok(typed.value.clone().into_string()),
        _ => Err(Error::invalid("a setting takes a literal, such as '2025-03-01'")),
    }
}

fn level_in(modes: &[TransactionMode]) -> Option<&'static str> {
    use TransactionIsolationLevel::{ReadCommitted, ReadUncommitted, RepeatableRead, Serializable, Snapshot};
    modes.iter().find_map(|mode| match mode {
        TransactionMode::IsolationLevel(ReadUncommitted | ReadCommitted) => Some(READ_COMMITTED),
        TransactionMode::IsolationLevel(RepeatableRead | Snapshot) => Some("repeatable read"),
        TransactionMode::IsolationLevel(Serializable) => Some("serializable"),
        TransactionMode::AccessMode(_) => None,
    })
}

fn isolate(level: &'static str, tag: &'static str) -> Command {
    Command::Isolate { level, repeatable: !matches!(level, "read uncommitted" | READ_COMMITTED), tag }
}

/// What follows `FROM` or `IN`.
fn named_in(options: &ShowStatementOptions) -> Result<Option<&ObjectName>> {
    if options.filter_position.is_some() || options.starts_with.is_some() || options.limit.is_some() {
        return Err(Error::invalid("SHOW takes no condition; query information_schema.tables or .columns"));
    }
    Ok(options.show_in.as_ref().and_then(|within| within.parent_name.as_ref()))
}

fn describe(name: &ObjectName, scope: &Scope) -> Result<Command> {
    let is_file = name.0.iter().any(|part| part.as_ident().is_some_and(|part| part.quote_style == Some('\'')));
    let path = is_file.then_some(FILES).into_iter().chain(words(name)).collect_vec();
    let relation = scope.resolve(&path)?;
    let key = relation
        .state()
        .map(|table| table.view.zipper())
        .into_iter()
        .flat_map(|zipper| zipper.rules.key.iter().map(|&column| zipper.source[column].name()))
        .collect_vec();
    let schema = relation.schema()?;
    let rows = schema.fields().iter().map(|field| {
        let role = if key.contains(&field.name()) { "key" } else { "" };
        [field.name().clone(), type_name(field.data_type()), role.to_owned()]
    });
    Ok(Command::Show(text_table(["column", "type", "role"], rows)?))
}
