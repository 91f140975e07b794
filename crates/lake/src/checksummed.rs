//! Checksums for metadata files, manifest lists, manifests and statistics, whose formats have no place for one.
//!
//! Such a file has a UUID in its name, and we put the checksum there. As the catalog names the metadata file, that the
//! list, and the list the manifests, no byte on the way to the data can change unnoticed, nor two files trade places.

use bytes::Bytes;
use twox_hash::XxHash3_64;
use uuid::fmt::Hyphenated;
use uuid::{Builder, Uuid};

use crate::store::{Store, file_name};
use crate::{Error, Result};

/// The bytes of the UUID before the checksum.
const MARK: usize = 12;

/// A path that is `start`, a new UUID that holds the checksum of `content`, and `extension`.
pub fn path(start: &str, extension: &str, content: &[u8]) -> String {
    format!("{start}{}.{extension}", uuid(Uuid::new_v4(), start, content))
}

/// Reads a whole file, and checks it if its name holds a checksum.
pub fn read(store: &dyn Store, path: &str) -> Result<Bytes> {
    let content = store.read(path)?;
    match is_broken(path, &content) {
        Some(true) => Err(Error::damaged(path, "it does not match the checksum in its name")),
        _ => Ok(content),
    }
}

/// Eight bytes of `unique`, four of a hash of the path's start, and four of a hash of the content. The path is in it
/// because tools that move a table rewrite these files under their old names.
fn uuid(unique: Uuid, start: &str, content: &[u8]) -> Uuid {
    let sum = |bytes| u64::from(XxHash3_64::oneshot(bytes) as u32);
    let bytes = Uuid::from_u64_pair(unique.as_u64_pair().0, sum(start.as_bytes()) << 32 | sum(content)).into_bytes();
    Builder::from_custom_bytes(bytes).into_uuid()
}

/// None if the name holds no checksum, or one for another place.
fn is_broken(path: &str, content: &[u8]) -> Option<bool> {
    let name = file_name(path);
    let end = path.len() - name.len() + name.find('.')?;
    let (start, found) = path[..end].split_at_checked(end.checked_sub(Hyphenated::LENGTH)?)?;
    let found = Uuid::try_parse(found).ok()?;
    let due = uuid(found, start, content);
    (found.as_bytes()[..MARK] == due.as_bytes()[..MARK]).then_some(found != due)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_checksum_holds_for_one_content_in_one_place() {
        let named = path("s3://lake/t.1/metadata/00001-", "metadata.json", b"{}");
        assert_ne!(named, path("s3://lake/t.1/metadata/00001-", "metadata.json", b"{}"));
        assert_eq!([is_broken(&named, b"{}"), is_broken(&named, b"{ }")], [Some(false), Some(true)]);
        let others = [named.replace("lake", "pond"), format!("t/snap-{}.avro", Uuid::new_v4()), "é.avro".to_owned()];
        assert_eq!(others.map(|other| is_broken(&other, b"{ }")), [None; 3]);
    }

    #[test]
    fn the_layout_stays() {
        let unique = Uuid::from_u64_pair(0x0123_4567_89ab_cdef, 0);
        // The XXH3-64 of nothing is 2d06800538d394c2.
        assert_eq!(uuid(unique, "", b"").to_string(), "01234567-89ab-8def-b8d3-94c238d394c2");
    }
}
