//! Which of a stream's source tables the options take.
//!
//! A table's name has its qualifiers before it, as in `app.public.users`. In a pattern, `*` stands for any text within
//! one of those parts.

use crate::Options;
use crate::letter_case::{fold, same};

/// Whether the options take this source table.
pub(crate) fn is_wanted(options: &Options, name: &str) -> bool {
    // Messages that give only a bare name may still be asked for by a qualified one.
    let is_chosen = |wanted: &str| covers(if name.contains('.') { wanted } else { bare(wanted) }, name);
    options.source_table.as_deref().is_none_or(is_chosen)
        && options.listed_table.as_deref().is_none_or(|listed| listed == name)
        && !options.excluded_tables.iter().any(|excluded| covers(excluded, name))
}

/// As [`is_wanted`], for a name that may be a topic's.
pub(crate) fn is_wanted_topic(options: &Options, name: &str) -> bool {
    let is_excluded = |excluded: &String| {
        let has_qualifiers = name.contains('.') || !excluded.contains('.');
        has_qualifiers && is_topic_of(excluded, name)
    };
    options.source_table.as_deref().is_none_or(|wanted| is_topic_of(wanted, name))
        && !options.excluded_tables.iter().any(is_excluded)
}

/// Whether a topic is named for a table or a pattern. It has the connector's prefix where a table's name has its
/// database, so two parts must do.
fn is_topic_of(table: &str, topic: &str) -> bool {
    table.rsplit('.').zip(topic.rsplit('.')).take(2).all(|(pattern, part)| matches_part(pattern, part))
}

/// The pattern under which several source tables are the shards of one.
pub(crate) fn shard_pattern(options: &Options) -> Option<&str> {
    options.source_table.as_deref().filter(|wanted| wanted.contains('*') && !options.separate_tables)
}

/// The name by which a source table goes, if the options take it: its own, or the pattern of its shards.
pub(crate) fn taken_as(options: &Options, name: &str) -> Option<String> {
    is_wanted(options, name).then(|| shard_pattern(options).unwrap_or(name).to_owned())
}

/// Without its qualifiers.
pub(crate) fn bare(name: &str) -> &str {
    name.rsplit('.').next().unwrap_or(name)
}

/// The pattern may leave out any of the name's qualifiers.
fn covers(pattern: &str, name: &str) -> bool {
    let (mut patterns, mut parts) = (pattern.rsplit('.'), name.rsplit('.'));
    let same_table = patterns.next().zip(parts.next()).is_some_and(|(pattern, part)| matches_part(pattern, part));
    same_table && patterns.all(|pattern| parts.any(|part| matches_part(pattern, part)))
}

fn matches_part(pattern: &str, part: &str) -> bool {
    if pattern.contains('*') { matches_pattern(&fold(pattern), &fold(part)) } else { same(pattern, part) }
}

/// In a pattern, `*` stands for any text. Letter case counts.
pub fn matches_pattern(pattern: &str, name: &str) -> bool {
    let Some((first, rest)) = pattern.split_once('*') else { return pattern == name };
    let (middle, last) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = name.strip_prefix(first).and_then(|name| name.strip_suffix(last));
    between.and_then(|name| middle.split('*').try_fold(name, |name, part| Some(name.split_once(part)?.1))).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_star_stands_for_any_text() {
        for (pattern, name) in [("*", "users"), ("users", "users"), ("_*_gho", "_users_gho"), ("a*b*c", "abc")] {
            assert!(matches_pattern(pattern, name), "{pattern} {name}");
        }
        for (pattern, name) in [("user", "users"), ("_*_gho", "_gho"), ("a*b*c", "ac"), ("u_ers", "users")] {
            assert!(!matches_pattern(pattern, name), "{pattern} {name}");
        }
    }

    #[test]
    fn a_pattern_may_leave_out_qualifiers_and_its_star_stays_within_one_part() {
        for pattern in ["EV_*", "public.ev_*", "app.ev_1", "a*.*.ev_1", "*"] {
            assert!(covers(pattern, "app.public.ev_1"), "{pattern}");
        }
        for pattern in ["app*", "audit.*", "public.app.*", "x.app.public.ev_1"] {
            assert!(!covers(pattern, "app.public.ev_1"), "{pattern}");
        }
    }

    #[test]
    fn a_bare_name_is_chosen_by_a_qualified_one_but_not_excluded_by_it() {
        let options = Options {
            source_table: Some("shop.u*".into()),
            excluded_tables: vec!["audit.*".into()],
            ..Options::default()
        };
        assert!(is_wanted(&options, "users") && is_wanted_topic(&options, "users"));
    }
}
