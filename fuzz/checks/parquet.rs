//! A Parquet file as an input: its footer, the repairs to that, and the conversion of its columns.

use ziplake_formats::{Input, Options, parse_columns};

use super::changes::{TABLES, check_quarantine, events, load, target};

pub fn check(data: &[u8]) {
    let input = Input::shared("in.parquet", data.to_vec().into());
    let options = Options { at: Some(0), ..Options::default() };
    check_quarantine(&input, &options);
    let existing = target(parse_columns(TABLES[data.len() % TABLES.len()]).unwrap());
    _ = events(&input, &options, &existing);
    load(&input, &Options { quarantine: true, ..options }, Some(&existing));
}
