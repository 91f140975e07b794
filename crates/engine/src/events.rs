//! Small inputs that are read one by one, and appended together.

use ziplake_formats::{Decoded, Input, Warnings};
use ziplake_history::Reordered;
use ziplake_lake::{Error, Result};
use ziplake_table::{View, Zipper, property};
use ziplake_write::Request;

/// Events that `Table::decode` has read, and that are not appended yet.
pub struct Events {
    decoded: Vec<Decoded>,
    reordered: u64,
    /// Of the log that they were read for.
    identity: (uuid::Uuid, Option<String>),
}

impl Events {
    /// How many there are.
    pub fn len(&self) -> usize {
        self.decoded.iter().map(|decoded| decoded.events.num_rows()).sum()
    }

    /// What was read, but may not be what was meant.
    pub fn warnings(&self) -> Vec<String> {
        let mut all = Warnings::default();
        self.decoded.iter().for_each(|decoded| all.merge(decoded.warnings.clone()));
        all.into_iter().collect()
    }

    /// What [`crate::Ingest::count_reordered`] counted.
    pub fn reordered(&self) -> u64 {
        self.reordered
    }

    /// Whether the input held no event.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub(crate) fn decoded(&self) -> &[Decoded] {
        &self.decoded
    }

    /// Whether the table is still the one that they were read for.
    pub(crate) fn suit(&self, zipper: &Zipper) -> bool {
        self.identity == identity(zipper)
    }
}

fn identity(zipper: &Zipper) -> (uuid::Uuid, Option<String>) {
    (zipper.log.metadata.uuid(), zipper.log.text(property::GENERATION).map(str::to_owned))
}

/// None if the input needs more than an append to the table as it is.
pub(crate) fn decode(view: &View, input: &Input, request: &Request) -> Result<Option<Events>> {
    let zipper = view.zipper();
    let Some(decoded) = ziplake_write::decode(&view.reader.lake, zipper, input, request)? else { return Ok(None) };
    let mut reordered = Reordered::new(&zipper.rules);
    if request.count_reordered {
        decoded.iter().try_for_each(|decoded| reordered.push(&decoded.events))?;
    }
    Ok(Some(Events { decoded, reordered: reordered.count()?, identity: identity(zipper) }))
}

/// One attempt to commit them all.
pub(crate) fn append(view: &View, events: &[Events]) -> Result<()> {
    let zipper = view.zipper();
    if events.iter().any(|events| !events.suit(zipper)) {
        return Err(Error::Conflict(format!("{} was rebuilt or retyped after these events were read", zipper.name())));
    }
    ziplake_write::append(&view.reader, zipper, events.iter().flat_map(|events| &events.decoded))
}
