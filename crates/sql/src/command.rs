//! The statements that are not queries: `SET`, `SHOW`, `DESCRIBE`, and those of transactions.

use arrow::array::RecordBatch;
use datafusion::sql::sqlparser::ast::{
    ContextModifier, Expr, ObjectName, Reset, Set, ShowStatementOptions, Statement, TransactionIsolationLevel,
    TransactionMode, Value,
};
use itertools::Itertools;
use ziplake_formats::type_name;

use crate::error::{Error, Result};
use crate::planner::{only_reads, path_of};
use crate::system::text_table;
use crate::tables::Scope;

/// Each `&str` is the statement's tag.
pub(crate) enum Command {
    Show(RecordBatch),
    /// Without a value, to its default.
    Set {
        name: String,
        value: Option<String>,
    },
    ResetAll(&'static str),
    /// Starts or ends a transaction. With repeatable reads, a table keeps the state in which it is first read.
    Isolate {
        repeatable: bool,
        tag: &'static str,
    },
    Nothing(&'static str),
}

pub(crate) fn read(statement: &Statement, scope: &Scope) -> Result<Command> {
    Ok(match statement {
        Statement::Set(set) => read_set(set)?,
        Statement::Reset(reset) => match &reset.reset {
            Reset::ALL => Command::ResetAll("RESET"),
            Reset::ConfigurationParameter(name) => Command::Set { name: path_of(name).join("."), value: None },
        },
        Statement::Discard { .. } => Command::ResetAll("DISCARD ALL"),
        Statement::StartTransaction { modes, statements, .. } if statements.is_empty() => isolate(modes, "BEGIN"),
        Statement::Commit { .. } => isolate(&[], "COMMIT"),
        Statement::Rollback { savepoint: None, .. } => isolate(&[], "ROLLBACK"),
        // There is nothing to undo.
        Statement::Rollback { .. } => Command::Nothing("ROLLBACK"),
        Statement::Savepoint { .. } => Command::Nothing("SAVEPOINT"),
        Statement::ReleaseSavepoint { .. } => Command::Nothing("RELEASE"),
        Statement::ShowVariable { variable } => {
            let words = variable.iter().map(|word| word.value.as_str()).collect_vec();
            let name = if words == ["time", "zone"] { "timezone".to_owned() } else { words.join(".") };
            Command::Show(text_table([name.as_str()], [[scope.settings.get(&name)?]])?)
        }
        Statement::ShowSchemas { show_options, .. } | Statement::ShowDatabases { show_options, .. } => {
            named_in(show_options)?;
            let names = scope.catalog.names()?;
            let namespaces = names.iter().filter_map(|name| Some(name.rsplit_once('.')?.0)).sorted().dedup();
            Command::Show(text_table(["namespace"], namespaces.map(|namespace| [namespace.to_owned()]))?)
        }
        Statement::ShowTables { show_options, .. } => {
            let namespace = named_in(show_options)?.map(|name| path_of(name).join("."));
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

fn read_set(set: &Set) -> Result<Command> {
    match set {
        Set::SingleAssignment { scope: Some(ContextModifier::Global | ContextModifier::Local), .. }
        | Set::SetTimeZone { local: true, .. } => {
            Err(Error::invalid("a setting holds for its session: write SET alone"))
        }
        Set::SingleAssignment { variable, values, .. } => {
            let values: Vec<_> = values.iter().map(value_of).try_collect()?;
            let value = values.into_iter().collect::<Option<Vec<_>>>().map(|values| values.join(", "));
            Ok(Command::Set { name: path_of(variable).join("."), value })
        }
        Set::SetTimeZone { value, .. } => Ok(Command::Set { name: "timezone".to_owned(), value: value_of(value)? }),
        Set::SetTransaction { modes, session: false, snapshot: None } => Ok(isolate(modes, "SET")),
        _ => Err(Error::invalid("write SET NAME = VALUE")),
    }
}

/// None for the default.
fn value_of(value: &Expr) -> Result<Option<String>> {
    match value {
        Expr::Identifier(word) if word.quote_style.is_none() && word.value == "default" => Ok(None),
        Expr::Identifier(word) => Ok(Some(word.value.clone())),
        Expr::Value(literal) if literal.value == Value::Null => Ok(None),
        Expr::Value(literal) => Ok(Some(literal.clone().into_string().unwrap_or_else(|| literal.to_string()))),
        Expr::TypedString(typed) => Ok(typed.value.clone().into_string()),
        _ => Err(Error::invalid("a setting takes a literal, such as '2025-03-01'")),
    }
}

fn isolate(modes: &[TransactionMode], tag: &'static str) -> Command {
    use TransactionIsolationLevel::{RepeatableRead, Serializable, Snapshot};
    let is_repeatable = |mode: &TransactionMode| {
        matches!(mode, TransactionMode::IsolationLevel(RepeatableRead | Serializable | Snapshot))
    };
    Command::Isolate { repeatable: modes.iter().any(is_repeatable), tag }
}

/// What follows `FROM` or `IN`.
fn named_in(options: &ShowStatementOptions) -> Result<Option<&ObjectName>> {
    if options.filter_position.is_some() || options.starts_with.is_some() || options.limit.is_some() {
        return Err(Error::invalid("SHOW takes no condition; query information_schema.tables or .columns"));
    }
    Ok(options.show_in.as_ref().and_then(|within| within.parent_name.as_ref()))
}

fn describe(name: &ObjectName, scope: &Scope) -> Result<Command> {
    let path = path_of(name);
    let is_file = name.0.iter().any(|part| part.as_ident().is_some_and(|part| part.quote_style == Some('\'')));
    let path = is_file.then_some(crate::tables::FILES).into_iter().chain(path.iter().map(String::as_str)).collect_vec();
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
