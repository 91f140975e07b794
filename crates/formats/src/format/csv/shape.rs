//! What a file's header and first rows have settled about all its rows. It is kept with a bad row, which can so be read
//! again without its file.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use ziplake_history::event::Kind;

use super::fields::Style;
use crate::mask::Masks;
use crate::mask::redact::REDACTED;
use crate::options::Options;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Shape {
    pub(super) style: Style,
    pub(super) names: Vec<String>,
    /// The first column holds numbers.
    pub(super) numbered: bool,
    pub(super) dms: bool,
    /// It is a full load by DMS.
    pub(super) is_load: bool,
}

impl Shape {
    /// None unless the options name the columns.
    pub fn of(options: &Options) -> Option<Shape> {
        let (style, names) = (Style::new(options.delimiter.unwrap_or(b',')), options.columns.clone()?);
        Some(Shape { style, names, numbered: false, dms: false, is_load: false })
    }

    pub fn names(&self) -> &[String] {
        &self.names
    }

    pub fn delimiter(&self) -> u8 {
        self.style.delimiter
    }

    /// None for plain rows.
    pub(super) fn kind(&self) -> Option<Kind> {
        self.dms.then_some(if self.is_load { Kind::Load } else { Kind::Change })
    }

    pub(super) fn width(&self) -> usize {
        self.names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1)
    }

    /// Each field of a row, with the name of its column, and whether it was quoted. None if the row has a field too many
    /// or too few, so that any may be of any column.
    pub fn fields<'t>(&self, row: &'t str) -> Option<Vec<(&str, Cow<'t, str>, bool)>> {
        let mut fields = Vec::new();
        self.style.split(row, |field, quoted| fields.push((field, quoted))).ok()?;
        let fits = fields.len() == self.names.len() && fields[self.width()..].iter().all(|(field, _)| field.is_empty());
        fits.then(|| self.names.iter().zip(fields).map(|(name, (field, quoted))| (&name[..], field, quoted)).collect())
    }

    /// A row without its masked values.
    pub fn redact(&self, row: &str, masks: &Masks) -> Option<String> {
        let written = self.fields(row)?.into_iter().map(|(name, field, quoted)| match quoted {
            _ if masks.redacts(name) => REDACTED.to_owned(),
            true => format!("\"{}\"", field.replace('"', "\"\"")),
            false => field.into_owned(),
        });
        Some(Vec::from_iter(written).join(&char::from(self.style.delimiter).to_string()))
    }
}
