//! What is known of a stream of JSON messages before they are read.

use std::sync::Arc;

use crate::format::roles::Roles;
use crate::options::Format;
use crate::share::Sample;

pub(super) struct JsonStream {
    pub format: Format,
    pub roles: Roles,
    /// Debezium rows without their envelope.
    pub flattened: bool,
    /// Flattened Debezium without `__deleted`, where a tombstone is all that is left of a delete.
    pub tombstones_delete: bool,
    pub sample: Arc<Sample>,
}
