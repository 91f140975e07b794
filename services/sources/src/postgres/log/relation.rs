//! A table as the log has last described it, and how its columns go to the stored ones.

use std::collections::HashSet;

use super::changes::{Changes, StoredColumn};
use super::columns::{align, as_stored};
use super::generated::Generated;
use super::pgoutput::SentColumn;
use crate::database::Table;
use crate::postgres::catalog::CatalogReader;
use crate::postgres::definition::{Column, Definition};
use crate::postgres::lsn::WalPosition;
use crate::postgres::server::Server;
use crate::postgres::values::{Builder, Kind};
use crate::{Error, Result};

pub(super) struct Relation {
    pub id: String,
    oid: u32,
    pub sent: Vec<SentColumn>,
    /// The columns that have had a value which only text can hold.
    pub spelled: HashSet<String>,
    pub changes: Option<Changes>,
    /// Whether its columns were last found to be other than the stored definition's.
    pub is_migrated: bool,
}

impl Relation {
    pub fn new(id: String, oid: u32, sent: Vec<SentColumn>) -> Relation {
        Relation { id, oid, sent, spelled: HashSet::new(), changes: None, is_migrated: false }
    }

    /// An empty batch for the table as it is stored now.
    pub fn begin_changes(
        &mut self,
        server: &Server,
        catalog: &CatalogReader,
        table: &Table<WalPosition, Definition>,
    ) -> Result<Changes> {
        let (unknown, destination) = (Definition::default(), &table.destination);
        let stored = table.definition().unwrap_or(&unknown);
        let numbers = as_stored(&self.sent, stored);
        self.is_migrated = numbers.is_none();
        let catalog = if self.is_migrated { catalog.read(server)? } else { catalog.last() };
        let source = catalog.table(self.oid);
        let now = source.map(|source| &source.definition);
        let numbers = numbers.or_else(|| align(&self.sent, stored, now));
        let numbers =
            numbers.ok_or_else(|| Error::Refused("its columns in the log are not those of the catalog".to_owned()))?;

        let present = |number: i16| now.and_then(|now| now.column(number));
        let kind_of =
            |name: &str, kind: Kind| kind.or_text(destination.wants_text(name) || self.spelled.contains(name));
        let mut columns: Vec<StoredColumn> = Vec::new();
        for (place, (sent, &number)) in self.sent.iter().zip(&numbers).enumerate() {
            // A rename reaches the stored table between two transactions. Until then a column keeps its stored name.
            let name = stored.column(number).or(present(number)).map_or(&sent.name, |column| &column.name);
            let mut names = [name, &sent.name].into_iter().chain(present(number).map(|column| &column.name));
            if names.any(|name| destination.excludes(name)) {
                continue;
            }
            if let Some(namesake) = columns.iter().position(|other| other.name == *name) {
                match present(numbers[columns[namesake].place]) {
                    Some(_) => return Err(Error::Renamed),
                    None => drop(columns.remove(namesake)),
                }
            }
            let declared =
                present(number).filter(|column| (column.type_oid, column.modifier) == (sent.type_oid, sent.modifier));
            let kind = declared
                .map_or_else(|| catalog.types.resolve(sent.type_oid, sent.modifier).0, |column| column.present.kind);
            let (is_key, values) = (destination.key.contains(name), Builder::new(kind_of(name, kind)));
            columns.push(StoredColumn { name: name.clone(), place, is_key, values });
        }

        let is_unsent = |column: &&Column| {
            column.generation.is_some() && !numbers.contains(&column.number) && !destination.excludes(&column.name)
        };
        let generate = |column: &Column| {
            let same = present(column.number).filter(|now| now.generation == column.generation);
            let place_of = |&input: &i16| Some((input, numbers.iter().position(|&number| number == input)?));
            let inputs = same.and_then(|now| now.present.inputs.iter().map(place_of).collect());
            let kind = catalog.types.resolve(column.type_oid, column.modifier).0;
            Generated::new(column.name.clone(), column.number, kind_of(&column.name, kind), inputs)
        };
        let generated = stored.columns.iter().filter(is_unsent).map(generate).collect();
        let key =
            columns.iter().filter(|column| column.is_key).map(|column| (numbers[column.place], column.place)).collect();
        let can_share_keys = table.has_unenforced_key() || now.is_some_and(|now| now.present.has_deferrable_key);
        Ok(Changes::new(columns, generated, key, can_share_keys, source.cloned()))
    }
}
