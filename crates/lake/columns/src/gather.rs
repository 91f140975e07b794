//! Gathers rows from many arrays into one.

use std::hint::black_box;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StringArray, new_null_array};
use arrow::buffer::{BooleanBuffer, OffsetBuffer};
use arrow::compute::interleave;
use arrow::error::ArrowError;
use itertools::Itertools;

use crate::copy::Collected;

/// So many values are asked of memory together.
const STEP: usize = 256;

/// As Arrow's `interleave`: `places` name a part and a row there. Scattered text is copied without waiting for each
/// value in turn.
pub fn gather(parts: &[&dyn Array], places: &[(usize, usize)]) -> Result<ArrayRef, ArrowError> {
    if let Some(first) = parts.first().filter(|_| parts.iter().all(|part| part.null_count() == part.len())) {
        return Ok(new_null_array(first.data_type(), places.len()));
    }
    let texts: Option<Vec<&StringArray>> = parts.iter().map(|part| part.as_string_opt()).collect();
    let Some(texts) = texts.filter(|texts| !texts.is_empty()) else { return interleave(parts, places) };
    let (offsets, data): (Vec<_>, Vec<_>) = texts.iter().map(|part| (part.value_offsets(), part.value_data())).unzip();
    let spans = places.iter().map(|&(part, row)| (offsets[part][row], offsets[part][row + 1])).collect_vec();
    let total: usize = spans.iter().map(|(start, end)| (end - start) as usize).sum();
    i32::try_from(total).map_err(|_| ArrowError::OffsetOverflowError(total))?;

    let (mut bytes, mut ends) = (Collected::with_capacity(total), Vec::with_capacity(places.len() + 1));
    ends.push(0);
    for (places, spans) in places.chunks(STEP).zip(spans.chunks(STEP)) {
        let values = places.iter().zip(spans);
        let values = values.map(|(&(part, _), &(start, end))| (&data[part][start as usize..], (end - start) as usize));
        // A loop that only loads gets further ahead than one that copies.
        black_box(values.clone().fold(0, |all, (rest, _)| all ^ rest.first().unwrap_or(&0)));
        ends.extend(values.map(|(rest, length)| bytes.push(rest, length) as i32));
    }
    let nulls = texts.iter().map(|part| part.nulls().filter(|nulls| nulls.null_count() > 0)).collect_vec();
    let is_valid = |at: usize| nulls[places[at].0].is_none_or(|nulls| nulls.is_valid(places[at].1));
    let nulls = nulls.iter().any(Option::is_some).then(|| BooleanBuffer::collect_bool(places.len(), is_valid).into());
    Ok(Arc::new(StringArray::try_new(OffsetBuffer::new(ends.into()), bytes.finish().into(), nulls)?))
}
