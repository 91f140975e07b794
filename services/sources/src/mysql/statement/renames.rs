//! What a statement's renames of tables come to.

/// Each table's old and new name, after all the steps in order. A table that ends under its old name is left out.
pub(in crate::mysql) fn net_renames<T: PartialEq>(steps: impl IntoIterator<Item = (T, T)>) -> Vec<(T, T)> {
    let mut net: Vec<(T, T)> = Vec::new();
    for (from, to) in steps {
        match net.iter_mut().find(|(_, present)| *present == from) {
            Some((_, present)) => *present = to,
            None => net.push((from, to)),
        }
    }
    net.retain(|(old, new)| old != new);
    net
}
