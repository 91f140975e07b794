//! The first rows of a file, and what they show of how it was saved.

use std::collections::HashMap;
use std::ops::Range;

use itertools::Itertools;
use ziplake_wording::{option, option_with};

use super::fields::Style;
use crate::limits::MAX_COLUMNS;
use crate::mask::Masks;
use crate::mask::redact::REDACTED;
use crate::text::framing::{Framing, newline_of};
use crate::text::{Text, validate};
use crate::value::Dialect;
use crate::value::number::Mark;
use crate::value::time::Moment;
use crate::{DateOrder, Error, Options};

const DELIMITERS: [u8; 4] = *b",;\t|";
const LINES_FOR_DELIMITER: u64 = 50;
const SAMPLED_ROWS: usize = 1000;
const SAMPLED_BYTES: usize = 256 << 10;

pub(super) struct Sample {
    pub rows: Vec<Row>,
    delimiter: u8,
}

pub(super) struct Row {
    pub span: Range<usize>,
    pub text: String,
    /// Trimmed. Of a row that is too wide, only enough to show that.
    pub fields: Vec<String>,
    pub is_blank: bool,
    /// The first, and how many it spans.
    line: u64,
    lines: u64,
    fault: Option<String>,
}

impl Row {
    pub fn filled(&self) -> impl Iterator<Item = &str> + Clone {
        self.fields.iter().map(String::as_str).filter(|field| !field.is_empty())
    }
}

/// Finds the delimiter, and passes over Excel's `sep=;` line.
pub(super) fn style(text: &mut Text, options: &Options) -> Result<(Style, Framing), Error> {
    let newline = newline_of(text.head().0);
    let framing = |delimiter| Framing::Delimited { delimiter, newline };
    let declared = match text.head().0 {
        [b's', b'e', b'p', b'=', delimiter, b'\r' | b'\n', ..] if delimiter.is_ascii() => Some(*delimiter),
        _ => None,
    };
    text.skip(declared.map_or(0, |_| "sep=;".len()), newline);
    while !text.head().1 && !text.head().0.contains(&newline) {
        text.read_more()?;
    }
    // The right delimiter puts the most lines into rows of one width. It is lines that count, since a wrong one sees
    // no quotes, and takes each line of a quoted value for a row.
    let score = |&delimiter: &u8| {
        let (mut left, mut widths) = (LINES_FOR_DELIMITER, HashMap::<usize, u64>::new());
        let mut rows = rows(text, Style::new(delimiter), framing(delimiter)).filter(|row| !row.is_blank);
        while left > 0
            && let Some(row) = rows.next()
        {
            let lines = row.lines.min(left);
            left -= lines;
            if row.fault.is_none() {
                *widths.entry(row.fields.len()).or_default() += lines;
            }
        }
        widths.into_iter().map(|(width, lines)| (lines, width)).max().filter(|&(_, width)| width > 1)
    };
    match options.delimiter.or(declared).or_else(|| DELIMITERS.into_iter().rev().max_by_key(score)) {
        Some(delimiter) if delimiter.is_ascii() && !b"\"\r\n".contains(&delimiter) => {
            Ok((Style::new(delimiter), framing(delimiter)))
        }
        _ => Err(Error::Invalid(format!(
            "{delimiter} must be an ASCII character other than a quote or a line break",
            delimiter = option("delimiter")
        ))),
    }
}

fn rows(text: &Text, style: Style, framing: Framing) -> impl Iterator<Item = Row> {
    let ((head, ended), mut line) = (text.head(), text.line);
    framing.records(head, ended).map(move |span| {
        let (bytes, mut fields) = (&head[span.clone()], Vec::new());
        let written = String::from_utf8_lossy(bytes).into_owned();
        let split = style.split(&written, |field, _| {
            fields.extend((fields.len() <= MAX_COLUMNS).then(|| field.trim().to_owned()));
        });
        let is_blank = fields.iter().all(String::is_empty);
        let lines = 1 + memchr::memchr_iter(framing.newline(), bytes).count() as u64;
        let row = Row { span, text: written, fields, is_blank, line, lines, fault: split.err().map(str::to_owned) };
        line += lines;
        row
    })
}

impl Sample {
    pub fn of(text: &Text, style: Style, framing: Framing) -> Sample {
        let rows = rows(text, style, framing).enumerate().take(SAMPLED_ROWS);
        let rows = rows.take_while(|(index, row)| *index < 10 || row.span.start < SAMPLED_BYTES).map(|(_, row)| {
            let unreadable = validate(&text.head().0[row.span.clone()], text.transcoded).err();
            Row { fault: unreadable.or(row.fault), ..row }
        });
        Sample { rows: rows.collect(), delimiter: style.delimiter }
    }

    pub fn line(&self, row: usize) -> u64 {
        self.rows.get(row).map_or(1, |row| row.line)
    }

    /// The rows that are not blank, from `first` on.
    pub fn filled_rows(&self, first: usize) -> impl Iterator<Item = &Row> + Clone {
        self.rows.iter().skip(first).filter(|row| !row.is_blank)
    }

    /// The names in a header. A column that has values and no name, such as pandas's index, is named by its place.
    pub fn names(&self, header: usize) -> Result<Vec<String>, (usize, String)> {
        let row = &self.rows[header];
        if let Some(fault) = &row.fault {
            return Err((header, fault.clone()));
        }
        let last_named = row.fields.iter().rposition(|name| !name.is_empty()).unwrap_or(0);
        let has_values = |place| {
            self.filled_rows(header).any(|row| row.fields.get(place).is_some_and(|field: &String| !field.is_empty()))
        };
        let names = row.fields.iter().enumerate().map(|(place, name)| match name.is_empty() {
            true if place < last_named && has_values(place) => format!("column_{}", place + 1),
            _ => name.clone(),
        });
        Ok(names.collect())
    }

    /// Whether the rows start with DMS's I, U or D. A few may be damaged.
    pub fn starts_with_ops(&self, first: usize) -> bool {
        let mut are_ops =
            self.filled_rows(first).map(|row| row.fields.len() > 1 && matches!(&*row.fields[0], "I" | "U" | "D"));
        are_ops.next() == Some(true) && are_ops.clone().filter(|is_op| !is_op).count() * 10 <= are_ops.count()
    }

    pub fn is_padded(&self, header: usize) -> bool {
        let Some(row) = self.rows.get(header).filter(|_| self.delimiter != b' ') else { return false };
        let mut later = row.text.split(char::from(self.delimiter)).skip(1).filter(|field| !field.is_empty()).peekable();
        later.peek().is_some() && later.all(|field| field.starts_with(' '))
    }

    pub fn has_trailing_delimiter(&self, first: usize) -> bool {
        self.filled_rows(first).all(|row| row.text.trim_end_matches(' ').ends_with(char::from(self.delimiter)))
    }

    /// Takes the order of dates and the decimal mark from the columns that can be read in only one way.
    pub fn settle(&self, first: usize, dialect: &mut Dialect) {
        let is_date = |field: &str, order| Moment::parse(field, Some(order)).is_ok();
        // Dots speak for nothing: dates with them are read day first anyway, and 1.20.25 is likelier a version.
        let order = self.agreed(first, [DateOrder::Dmy, DateOrder::Mdy], is_date, &['/', '-']);
        dialect.date_order = dialect.date_order.or(order);
        let is_number = |field: &str, mark: Mark| mark.plain(field.trim_matches(['(', ')', '-'])).is_some();
        let mark = self.agreed(first, [Mark::Point, Mark::Comma], is_number, &['.', ',']);
        // Where commas part the fields too, "1,5" may as well be a list. 1.100.200 may be anything.
        let has_comma = || {
            self.filled_rows(first)
                .flat_map(Row::filled)
                .any(|field| field.contains(',') && is_number(field, Mark::Comma))
        };
        dialect.mark =
            dialect.mark.or(mark.filter(|&mark| mark == Mark::Point || (self.delimiter != b',' && has_comma())));
    }

    /// The one choice that fits all values of some column with one of `signs`, unless another column needs the other.
    fn agreed<T: Copy + PartialEq>(
        &self,
        first: usize,
        choices: [T; 2],
        fits: impl Fn(&str, T) -> bool,
        signs: &[char],
    ) -> Option<T> {
        let width = self.filled_rows(first).next()?.fields.len();
        let votes = (0..width).filter_map(|place| {
            let column = self.filled_rows(first).filter_map(|row| row.fields.get(place));
            let column = column.filter(|field| field.contains(signs) && field.contains(|c: char| c.is_ascii_digit()));
            choices.into_iter().filter(|&choice| column.clone().all(|field| fits(field, choice))).exactly_one().ok()
        });
        votes.dedup().exactly_one().ok()
    }

    /// Refuses 1.000 where nothing settles the mark: semicolons mostly come from places that mean a thousand by it.
    pub fn check_points(&self, first: usize, masks: &Masks) -> Result<(), (usize, String)> {
        let is_ambiguous = |field: &&str| {
            field.contains('.') && Mark::Point.plain(field).is_some() && Mark::Comma.plain(field).is_some()
        };
        let mut rows = self.rows.iter().enumerate().skip(first).filter(|_| self.delimiter == b';');
        let Some((row, number)) = rows.find_map(|(index, row)| Some((index, row.filled().find(is_ambiguous)?))) else {
            return Ok(());
        };
        let number = if masks.is_empty() { number } else { REDACTED };
        let cause = format!(
            "the number \"{number}\" is ambiguous; pass {decimal_comma} if its point groups thousands, or \
             {delimiter} to read it as written",
            decimal_comma = option("decimal-comma"),
            delimiter = option_with("delimiter", ";")
        );
        Err((row, cause))
    }

    pub fn starts_with_number(&self, first: usize) -> bool {
        self.filled_rows(first)
            .next()
            .and_then(|row| row.fields.first())
            .is_some_and(|field| field.parse::<i64>().is_ok())
    }
}
