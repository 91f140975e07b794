//! How a type that was guessed from values gives way to one that later values need.

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Field};
use ziplake_formats::{Guess, SourceTable, type_name};
use ziplake_history::event::field_id;
use ziplake_lake::{Error, Result};
use ziplake_table::{Reader, Side, View, Zipper};

use crate::definition::redefine;
use crate::guesses::Guesses;
use crate::layout;
use crate::retype::replace_column;
use crate::types::Ids;

/// Gives one column the type that the survey proposes, in a commit of its own. Unless it held only nulls, says what
/// became of it.
///
/// If what the column holds cannot take that type, its present one counts as declared from now on.
pub(crate) fn give_way(
    reader: &Reader,
    zipper: &Zipper,
    column: usize,
    surveyed: &SourceTable,
) -> Result<Option<String>> {
    let (view, old, proposed) = (View::of(reader, zipper.clone())?, &zipper.source[column], &surveyed.fields[column]);
    let guess = Guesses::of(&zipper.log).get(old).unwrap_or(Guess::Values);
    let replacement = |wanted: &DataType| {
        let new = Ids(zipper.log.metadata.last_column_id()).field(&proposed.clone().with_data_type(wanted.clone()))?;
        let mut guesses = Guesses::of(&zipper.log).without(old);
        guesses.add(&new, surveyed);
        Ok::<_, Error>((new, Vec::from_iter(guesses.update(&zipper.log))))
    };
    if guess == Guess::Nulls && is_all_null(&view, old) {
        // Files read as null in a column that they lack, so none is rewritten.
        let (mut fields, (new, mut updates)) = (layout::source_fields(&zipper.log), replacement(proposed.data_type())?);
        fields[column] = new;
        updates.extend(layout::set_schema(&zipper.log, layout::log_schema(fields)?));
        return redefine(reader, zipper, &updates).map(|()| None);
    }

    let guessed = format!("the type of the column {} was guessed as {}", old.name(), type_name(old.data_type()));
    let (second_choice, mut obstacle) = (surveyed.giving_way.get(old.name()).and_then(Option::as_ref), String::new());
    for wanted in [proposed.data_type()].into_iter().chain(second_choice) {
        let (new, updates) = replacement(wanted)?;
        let convert = |values: &ArrayRef, field: &Field| guess.convert(values, field, zipper.rules.timezone);
        match replace_column(&view, column, new, updates, convert) {
            Ok(()) => {
                return Ok(Some(format!("{guessed}, and is now {}, which the new values need", type_name(wanted))));
            }
            Err(error) => obstacle = error.refusal().ok_or(error)?,
        }
    }
    redefine(reader, zipper, &Vec::from_iter(Guesses::of(&zipper.log).without(old).update(&zipper.log)))?;
    Ok(Some(format!("{guessed}, and cannot be changed, though the new values are of another type: {obstacle}")))
}

/// Another engine may have appended values without noting it, so the files' statistics decide.
fn is_all_null(view: &View, field: &Field) -> bool {
    let (id, files) = (field_id(field).unwrap_or_default(), view.files(Side::Log));
    files.iter().map(|file| file.entry()).all(|file| match file.nulls(id) {
        Some(nulls) => nulls == file.rows(),
        // The file is older than the column, unless it has no statistics at all.
        None => file.nulls(ziplake_history::event::TIME_ID).is_some(),
    })
}
