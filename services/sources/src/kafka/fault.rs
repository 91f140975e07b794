//! What can go wrong with a broker, by what the consumer does next.

/// Why the cluster did not give what was asked.
#[derive(Debug, Clone)]
pub(super) enum Fault {
    /// A broker restarts, or a leader moves: ask again.
    Passing(String),
    Lasting(String),
}
