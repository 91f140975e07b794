//! What the values seen so far need of one column, and the type that follows from it.

use arrow::datatypes::DataType;

use crate::Input;
use crate::error::Fault;
use crate::limits::MAX_TYPE_NESTING;
use crate::tally::{check_record, listed_values, listed_width};
use crate::value::Dialect;
use crate::value::cell::Value;
use crate::value::column::Column;
use crate::value::declared::{Cell, Declared};
use crate::value::guess::{Guess, gives_way, is_text};
use crate::value::shape::Shape;
use crate::value::types::{nesting, widens};

pub(crate) struct Need {
    pub name: String,
    /// The column's type. None if it is new, or has held no value that shows a type.
    pub held: Option<DataType>,
    /// Of the column as it is. None if it is new, or its type was declared.
    guess: Option<Guess>,
    pub shape: Shape,
    /// Whether the source declared a type for any of the values that `shape` is of.
    pub is_declared: bool,
    /// Whether any value was not null, though it may have said nothing of its type.
    pub has_values: bool,
    /// Where the first value lies that `held` cannot hold, or that is in doubt, and why.
    pub note: Option<String>,
    /// Tries values against `held`.
    trial: Option<Column>,
    listed_width: usize,
    pub last_row: u64,
    /// Its values are not looked at, so that no message can quote one.
    pub is_masked: bool,
}

impl Need {
    pub fn new(name: &str, held: Option<&DataType>, guess: Option<Guess>) -> Need {
        Need {
            name: name.into(),
            held: held.filter(|_| guess.is_none_or(|guess| guess >= Guess::Bits)).cloned(),
            guess,
            shape: Shape::Unknown,
            is_declared: false,
            has_values: false,
            note: None,
            trial: None,
            listed_width: held.map_or(0, listed_width),
            last_row: 0,
            is_masked: false,
        }
    }

    /// For a masked column. A hash is a string, whatever it is of.
    pub fn masked(name: &str) -> Need {
        Need { shape: Shape::Simple(DataType::Utf8), is_declared: true, is_masked: true, ..Need::new(name, None, None) }
    }

    /// Whether a file's column of this type calls for another guess, even if its values fit.
    pub fn is_outgrown_by(&self, own: &DataType) -> bool {
        let outgrows = |(guess, held)| guess == Guess::Bits || is_text(held) != is_text(own);
        !own.is_null() && self.guess.zip(self.held.as_ref()).is_some_and(outgrows)
    }

    /// Whether the column can take on `shape` without the user's word.
    pub fn can_grow(&self, shape: &Shape, is_declared: bool) -> bool {
        self.held.as_ref().is_none_or(|held| {
            let wanted = self.type_for(shape);
            widens(held, &wanted) || self.guess.is_some() && gives_way(held, &wanted, is_declared)
        })
    }

    pub fn add(&mut self, shape: Shape, note: impl FnOnce() -> String) {
        let notable = self.held.is_some() || matches!(shape, Shape::Doubtful(_));
        if self.note.is_none() && notable && !matches!(shape, Shape::Unknown) {
            self.note = Some(note());
        }
        self.shape.merge(shape);
    }

    pub fn merge(&mut self, later: Need) {
        self.is_declared |= later.is_declared;
        self.has_values |= later.has_values;
        self.add(later.shape, || later.note.unwrap_or_default());
    }

    pub fn observe(
        &mut self,
        cell: &Cell,
        dialect: &Dialect,
        at: (&Input, u64),
        quarantine: bool,
    ) -> Result<(), Fault> {
        if self.is_masked {
            return Ok(());
        }
        let (place, is_declared) = (|| at.0.place(at.1), !matches!(cell.declared, Declared::Any));
        let Some(held) = self.held.clone() else {
            self.is_declared |= is_declared;
            self.has_values |= !cell.value.is_null();
            if !self.shape.is_text() {
                self.add(Shape::of(&cell.declared.read(cell.value.clone()), cell.declared, None, dialect), place);
            }
            return Ok(());
        };
        let value = cell.declared.read(cell.value.clone());
        check_record(listed_values(&value, self.listed_width))?;
        let trial = self.trial.get_or_insert_with(|| Column::new(&held));
        trial.truncate(0);
        let fits = trial.push(&value, cell.declared, dialect).is_some();
        let breaks_guess = self.guess.is_some_and(|guess| !guess.admits(&held, cell, dialect));
        let shape = match (fits, breaks_guess) {
            (true, false) => return Ok(()),
            (_, true) if matches!(cell.declared, Declared::Text) => Shape::Simple(DataType::Utf8),
            // Whatever its spelling, it is one more whole number.
            (true, true) if held == DataType::Int64 && !matches!(value, Value::Boolean(_)) => Shape::of_type(&held),
            (_, true) if fits || held == DataType::Utf8 => Shape::of(&value, cell.declared, None, dialect),
            _ => Shape::of(&value, cell.declared, Some(&held), dialect),
        };
        // No type is proposed for a value that lacks an option, or that is wrong in its own type.
        if !fits && (value.doubt(&held, dialect).is_some() || self.type_for(&shape) == held) {
            return Err(format!("column {}: {}", self.name, value.misfit(&held, dialect)).into());
        }
        if !quarantine || self.can_grow(&shape, is_declared) {
            self.is_declared |= is_declared;
            self.add(shape, || format!("{}: {}", place(), value.misfit(&held, dialect)));
        }
        Ok(())
    }

    /// The type that holds the column's values and those of `shape`.
    fn type_for(&self, shape: &Shape) -> DataType {
        match (self.guess, &self.held, shape) {
            (Some(Guess::Bits), _, Shape::Simple(DataType::Boolean)) => DataType::Boolean,
            // The text stood in for this type.
            (Some(_), Some(DataType::Utf8), _) => shape.resolve(None),
            (_, held, _) => shape.resolve_with_nulls(held.as_ref()),
        }
    }

    /// The type that the column needs, with `Null` for what has held only nulls.
    pub fn data_type(&self) -> DataType {
        let data_type = self.type_for(&self.shape);
        let is_too_deep = nesting(&data_type) > MAX_TYPE_NESTING.max(self.held.as_ref().map_or(0, nesting));
        if is_too_deep { DataType::Utf8 } else { data_type }
    }

    /// For whole numbers that are to become doubles: the decimal to take if one of them has too many digits for that.
    pub fn exact_type(&self) -> Option<DataType> {
        let mut shape = Shape::of_type(self.held.as_ref().filter(|held| held.is_integer())?).unseen();
        shape.merge(self.shape.clone());
        Some(shape.resolve(None)).filter(|exact| exact.is_decimal() && self.data_type().is_floating())
    }

    /// Whether the column's type was guessed, and is to give way to `wanted`.
    pub fn gives_way(&self, wanted: &DataType) -> bool {
        self.guess.is_some() && self.held.as_ref().is_none_or(|held| gives_way(held, wanted, self.is_declared))
    }

    /// What the column's type rests on once it has these values. None if it is declared.
    pub fn next_guess(&self) -> Option<Guess> {
        let is_unchanged = matches!(self.shape, Shape::Unknown);
        match &self.held {
            None | Some(DataType::Utf8) if self.is_declared => None,
            Some(_) if self.is_declared && self.shape.is_text() => None,
            None => Some(self.shape.guess()).max(self.has_values.then_some(Guess::Blanks)).max(self.guess),
            Some(_) => self.guess.map(|guess| if is_unchanged { guess } else { Guess::Values }),
        }
    }
}
