//! A stream of several source tables, sorted by table as a file and as a topic.

use arrow::array::RecordBatch;
use ziplake_formats::{Input, Messages, Options, has_deleting_tombstone, route, source_table, split_by_table};

use super::changes::{load, topic};

pub fn check(data: &[u8]) {
    let options = Options { at: Some(0), separate_tables: true, ..Options::default() };
    check_shares(&Input::shared("in", data.to_vec().into()), &options);
    check_routes(topic(data), &options);
}

fn check_shares(whole: &Input, options: &Options) {
    let Ok(Some(shares)) = split_by_table(std::slice::from_ref(whole), options, 1 << 30, false) else { return };
    for share in shares {
        let options = Options { listed_table: Some(share.name), ..options.clone() };
        let count = |input| Some(load(input, &options, None)?.iter().map(RecordBatch::num_rows).sum::<usize>());
        if let (Some(in_share), Some(in_whole)) = (count(&share.inputs[0]), count(whole)) {
            assert_eq!(in_share, in_whole, "events of {:?}", options.listed_table);
        }
    }
}

fn check_routes(mut messages: Messages, options: &Options) {
    // The first only helps to understand the others.
    messages.chosen.remove(0);
    if messages.chosen.is_empty() {
        return;
    }
    _ = source_table(&messages, options);
    _ = has_deleting_tombstone(&messages, options);
    let Ok(routes) = route(&messages, options) else { return };
    for route in routes.tables.values() {
        assert!(!route.chosen.is_empty() && route.chosen.iter().all(|index| messages.chosen.contains(index)));
    }
}
