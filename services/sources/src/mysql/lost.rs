//! Why a source cannot go on from its position, and needs new snapshots.

/// Each message follows the server's address.
#[derive(Debug, thiserror::Error)]
pub(super) enum Lost {
    #[error("it has purged its binlog from {0}")]
    Purged(String),
    #[error("its {0} is not the file that was read: the binlog was reset")]
    Reset(String),
    /// A replica that is still applying them may yet catch up.
    #[error("it has {now}, and lacks transactions that were read from another server, up to {read}")]
    Behind { now: String, read: String },
    #[error("it has {now}, but the source was read from one with {then}, and no GTIDs tell where to resume")]
    NoGtids { now: String, then: String },
}
