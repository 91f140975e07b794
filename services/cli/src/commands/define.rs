//! `create`, `alter`, `rename`, `drop` and `tables`: which tables there are, and their shape.

use arrow::datatypes::DataType::Utf8;
use clap::{ArgGroup, Args};
use itertools::Itertools;
use serde::Serialize;
use ziplake_engine::source::full_name;
use ziplake_engine::spelling::pair;
use ziplake_engine::{Error, ErrorKind};

use super::each_table::{Outcomes, each_table};
use crate::args::{RuleArgs, TableArg, TablesArg};
use crate::context::{Context, open_table};
use crate::failure::{Exit, Result};
use crate::output::Output;
use crate::words::printable;
use crate::{messages, progress};

#[derive(Serialize)]
struct Named<'a> {
    table: &'a str,
}

fn done(output: Output, verb: &str, table: &str) -> Result {
    output.report(&[Named { table }], &[("table", Utf8)], || format!("{verb} {}.", printable(table)))?;
    Ok(Exit::Done)
}

fn warn_of_types(table: &ziplake_engine::Table) {
    // The change is made, so a failure to look at it must not fail the command.
    table.warnings().iter().flatten().for_each(|text| messages::warning(text));
}

/// Create an empty table
///
/// 'ingest' creates a missing table by itself. Create one first to choose its column types.
#[derive(Args)]
#[command(after_help = "Examples:
  ziplake create shop.prices --key sku --columns 'sku string, price decimal(12,2)' --grain day")]
pub struct Create {
    #[command(flatten)]
    table: TableArg,
    /// The columns that identify a row
    #[arg(long, value_name = "COLS", required = true)]
    key: Vec<String>,
    /// Names and types: boolean, int, bigint, float, double, decimal(P,S), date, time, timestamp, timestamptz,
    /// string, uuid, binary, struct<NAME: TYPE>, list<TYPE>, map<TYPE, TYPE>
    #[arg(long, value_name = "NAME TYPE,...")]
    columns: String,
    #[command(flatten)]
    rules: RuleArgs,
}

impl Create {
    pub fn run(self, context: &Context) -> Result {
        let output = context.output()?;
        let rules = self.rules.with_key(&self.key);
        let table = context.warehouse_or_new()?.create(&self.table.name, &self.columns, &rules)?;
        warn_of_types(&table);
        done(output, "Created", &table.name())
    }
}

/// Change a table's properties, columns or partitions
///
/// The rules that shape the history are changed with 'rebuild'. In a namespace, a change to a column is made in the
/// tables that have it.
#[derive(Args)]
#[command(group = ArgGroup::new("change").required(true).multiple(true), after_help = "Examples:
  ziplake alter shop.users --set ziplake.index.bitmap=tier --set ziplake.retain.history=400d
  ziplake alter shop.users --rename city=town --retype id=string
  ziplake alter shop.users --drop-column city")]
pub struct Alter {
    #[command(flatten)]
    tables: TablesArg,
    /// Set an Iceberg table property; repeatable
    #[arg(long, group = "change", value_name = "NAME=VALUE", value_parser = pair)]
    set: Vec<(String, String)>,
    /// Return a property to its default; repeatable
    #[arg(long, group = "change", value_name = "NAME")]
    unset: Vec<String>,
    /// Rename a column, or merge it into the one that the source renamed it to; inputs may go on using the old name;
    /// repeatable
    #[arg(long, group = "change", value_name = "OLD=NEW", value_parser = pair)]
    rename: Vec<(String, String)>,
    /// Convert a column to another type; repeatable
    #[arg(long, group = "change", value_name = "COL=TYPE", value_parser = pair)]
    retype: Vec<(String, String)>,
    /// Remove a column for good, from the history, the log, the rejects and old files; its values in later inputs are
    /// ignored; not possible once ziplake.retain.changes has expired events; repeatable
    #[arg(long, group = "change", value_name = "COL")]
    drop_column: Vec<String>,

    /// Partition the history's new files by this span; old and new files are read together
    #[arg(long, group = "change", value_name = "SPAN", value_parser = ["month", "day"], ignore_case = true)]
    partition: Option<String>,
}

impl Alter {
    pub fn run(self, context: &Context) -> Result {
        let output = context.output()?;
        let warehouse = context.warehouse()?;
        let mut change = ziplake_engine::Alter::default();
        change.set = self.set.into_iter().collect();
        change.unset = self.unset;
        change.rename = self.rename;
        change.retype = self.retype;
        change.drop = self.drop_column;
        change.partition = self.partition;
        let Outcomes { done: mut tables, exit } = each_table(&self.tables, &warehouse, |name| {
            let table = open_table(&warehouse, name)?;
            let own = if self.tables.is_namespace() { table.view()?.part_of(&change) } else { Some(change.clone()) };
            let Some(change) = own else { return Ok(false) };
            progress::during("altering", |_| table.alter(&change))?;
            if !change.retype.is_empty() {
                warn_of_types(&table);
            }
            Ok(true)
        })?;
        tables.retain(|(_, is_altered)| *is_altered);
        if tables.is_empty() && exit == Exit::Done {
            return Err(
                Error::Invalid(format!("no table of {} has such a column or property", self.tables.name)).into()
            );
        }
        let records = tables.iter().map(|(table, _)| Named { table }).collect_vec();
        output.report(&records, &[("table", Utf8)], || {
            tables.iter().map(|(table, _)| format!("Altered {}.", printable(table))).join("\n")
        })?;
        Ok(exit)
    }
}

/// Give a table another name, with its log and its rejects
///
/// No file moves. If a rename in a REST catalog is interrupted, run it again.
#[derive(Args)]
#[command(after_help = "Examples:
  ziplake rename shop.users crm.customers")]
pub struct Rename {
    #[command(flatten)]
    table: TableArg,
    /// The new name, as namespace.table
    #[arg(value_name = "NEW")]
    new: String,
}

impl Rename {
    pub fn run(self, context: &Context) -> Result {
        let output = context.output()?;
        let warehouse = context.warehouse()?;
        warehouse.rename_table(&self.table.name, &self.new)?;
        let (old, new) = (full_name(&self.table.name)?, full_name(&self.new)?);
        // The rename is made, so a failure to look at the table must not fail the command.
        for source in ziplake_engine::source::names(&warehouse, &new).unwrap_or_default() {
            messages::warning(&format!(
                "the source {source} writes to this table; give it the new name, or it will create {old} again, \
                 including any barred keys and dropped columns"
            ));
        }
        done(output, &format!("Renamed {} to", printable(&old)), &new)
    }
}

/// Delete a table for good: its history, its log and all their files
#[derive(Args)]
pub struct Drop {
    #[command(flatten)]
    table: TableArg,
}

impl Drop {
    pub fn run(self, context: &Context) -> Result {
        let output = context.output()?;
        // By name and not through a handle: a table too damaged to open must still go.
        context.warehouse()?.drop_table(&self.table.name)?;
        done(output, "Dropped", &full_name(&self.table.name)?)
    }
}

/// List the tables
#[derive(Args)]
pub struct Tables;

impl Tables {
    pub fn run(self, context: &Context) -> Result {
        let output = context.output()?;
        let names = match context.warehouse() {
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            warehouse => warehouse?.tables()?,
        };
        let records = names.iter().map(|table| Named { table }).collect_vec();
        output.report(&records, &[("table", Utf8)], || match names.as_slice() {
            [] => format!("There are no tables in {}. `ziplake ingest` creates one.", printable(&context.location())),
            names => names.iter().map(|name| printable(name)).join("\n"),
        })?;
        Ok(Exit::Done)
    }
}
