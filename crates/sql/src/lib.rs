//! SQL over zipper tables, on DataFusion.
//!
//! Internal to ziplake; its API may change in any release.
