//! `erase`: removing keys for good.

use std::path::PathBuf;

use arrow::datatypes::DataType::Int64;
use clap::{ArgGroup, Args};
use itertools::Itertools;
use serde::Serialize;
use ziplake_engine::key_lists::{absent_keys, keys_in, keys_where};
use ziplake_engine::{Erased, Error, View};

use crate::args::{ReadingArgs, TableArg, open_inputs};
use crate::context::Context;
use crate::failure::{Exit, Result};
use crate::words::{count, key_text, printable, some_of};
use crate::{messages, progress};

/// Remove keys for good, from the history, the log, old snapshots and sidecars
///
/// One rewrite erases any number of keys. Rejected records in which a key's values are found lose their text. If it is
/// interrupted, a worker or 'maintain' finishes it.
#[derive(Args)]
#[command(group = ArgGroup::new("which").required(true), after_help = "Examples:
  ziplake erase shop.users 4
  ziplake erase shop.users --keys leavers.csv --bar
  ziplake erase shop.users --where 'id > 3' --dry-run")]
pub struct Erase {
    #[command(flatten)]
    table: TableArg,

    /// One value for each key column, or several keys of a one-column key; put -- before text that starts with a hyphen
    #[arg(id = "key", group = "which", value_name = "KEY", allow_negative_numbers = true)]
    values: Vec<String>,

    /// The keys in this file or folder, or - for standard input. It has the key's columns by name, and may have others
    #[arg(long, group = "which", value_name = "FILE")]
    keys: Option<PathBuf>,

    /// The keys that have any version that meets this SQL condition
    #[arg(long = "where", group = "which", value_name = "CONDITION", allow_hyphen_values = true)]
    filter: Option<String>,

    /// Leave their events out from now on, so that no snapshot or replay brings them back
    #[arg(long)]
    bar: bool,

    /// Erase nothing, and accept the events of these barred keys again
    #[arg(long, conflicts_with_all = ["bar", "filter"])]
    unbar: bool,

    /// List the selected keys, and change nothing
    #[arg(long)]
    dry_run: bool,

    #[command(flatten)]
    reading: ReadingArgs,
}

#[derive(Serialize)]
struct Report {
    #[serde(flatten)]
    erased: Erased,
    keys: u64,
    /// Those of them that the table did not have.
    absent_keys: u64,
}

impl Erase {
    pub fn run(self, context: &Context) -> Result {
        let output = context.output()?;
        let table = context.table(&self.table.name)?;
        let (name, bar, unbar, dry_run) = (table.name(), self.bar, self.unbar, self.dry_run);
        let keys = progress::during("finding the keys", |_| self.keys(&table.view()?))?;
        let absent = if unbar { Vec::new() } else { absent_keys(&table.view()?, &keys)? };
        let mut report =
            Report { erased: Erased::default(), keys: keys.len() as u64, absent_keys: absent.len() as u64 };
        let which = match &keys[..] {
            [only] => format!("key {}", key_text(only)),
            _ if absent.len() == keys.len() => count(report.keys, "key"),
            _ => count(report.keys - report.absent_keys, "key"),
        };
        // In quotes, since a blank or a capital letter is often the cause.
        let quoted = |&index: &usize| key_text(&keys[index].iter().map(|value| format!("{value:?}")).collect_vec());
        let unmatched = some_of(&absent.iter().map(quoted).collect_vec(), 20);
        let unmatched = (keys.len() > 1 && !absent.is_empty())
            .then(|| format!("{name} has no data for {} of the keys: {unmatched}", absent.len()));
        let prose = if keys.is_empty() {
            format!("No key of {name} was selected, so nothing was changed.")
        } else if dry_run {
            let listed = some_of(&keys.iter().map(|key| key_text(key)).collect_vec(), 20);
            format!("This selects {} of {name}: {listed}", count(report.keys, "key"))
        } else if unbar {
            report.keys = table.unbar(&keys)?;
            format!("Lifted the bar on {} of {name}.", count(report.keys, "key"))
        } else {
            report.erased = progress::during("erasing", |progress| {
                table.erase_all(&ziplake_engine::Erase { keys, bar, progress })
            })?;
            describe(&report.erased, &name, &which)
                + if bar { " From now on, events of the same keys are left out." } else { "" }
        };
        unmatched.iter().for_each(|warning| messages::warning(warning));
        let columns = ["events", "versions", "rejects", "keys", "absent_keys"].map(|name| (name, Int64));
        output.report(&[&report], &columns, || printable(&prose).into_owned())?;
        Ok(Exit::Done)
    }

    fn keys(self, view: &View) -> ziplake_engine::Result<Vec<Vec<String>>> {
        match (self.keys, self.filter) {
            (Some(path), _) => keys_in(view, &open_inputs(&[path])?, &self.reading.into()),
            (_, Some(condition)) => keys_where(view, ziplake_sql::filter(view, &condition)?),
            _ => {
                // 101,102 would be read as one number.
                let is_number = |name: &String| {
                    view.schema().field_with_name(name).is_ok_and(|field| field.data_type().is_numeric())
                };
                if view.key_columns().iter().all(is_number)
                    && let Some(list) = self.values.iter().find(|value| value.contains(','))
                {
                    return Err(Error::Invalid(format!(
                        "{list} has a comma; give each value as an argument of its own"
                    )));
                }
                let parts = if view.key_columns().len() == 1 { 1 } else { self.values.len() };
                let keys = self.values.chunks(parts).map(<[String]>::to_vec).unique().collect_vec();
                keys.iter().try_for_each(|key| view.key(&key.iter().map(String::as_str).collect_vec()).map(drop))?;
                Ok(keys)
            }
        }
    }
}

fn describe(erased: &Erased, table: &str, keys: &str) -> String {
    let (events, versions) = (count(erased.events, "event"), count(erased.versions, "version"));
    match (erased.events + erased.versions, erased.rejects) {
        (0, 0) => format!("{table} holds no data for {keys}."),
        (_, 0) => format!("Erased {keys} from {table}: {events} and {versions}."),
        (_, rejects) => format!("Erased {keys} from {table}: {events}, {versions} and {}.", count(rejects, "reject")),
    }
}
