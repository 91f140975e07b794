//! The key of hashed columns: that of the environment, or else the warehouse's own, which is made when first needed.

use ziplake_formats::HashKey;
use ziplake_lake::{Error, Lake, Result};
use ziplake_table::{Zipper, property};

const VARIABLE: &str = "ZIPLAKE_HASH_KEY";
/// In no table's folder, so that access to a table gives no access to it.
const FILE: &str = "hash.key";

/// The key for a table, or for a new one. Refuses any other than that of the table's stored hashes.
pub(crate) fn hash_key(lake: &Lake, table: Option<&Zipper>) -> Result<HashKey> {
    let path = path(lake);
    let stored = table.and_then(|zipper| Some((zipper.name(), zipper.log.text(property::HASH_KEY)?)));
    let (key, origin) = match std::env::var_os(VARIABLE) {
        Some(secret) => (key_of(secret.as_encoded_bytes(), VARIABLE)?, VARIABLE),
        None => {
            let secret = match (lake.store.read(&path), stored) {
                (Err(Error::Missing(_)), None) => create(lake, &path)?,
                (Err(Error::Missing(_)), Some((name, _))) => {
                    return Err(Error::Invalid(format!(
                        "{name} has hashed columns or barred keys, and there is no key; set {VARIABLE} to the one that \
                         they were hashed with, or restore {path}"
                    )));
                }
                (read, _) => read?.to_vec(),
            };
            // An editor, or `echo`, ends a restored file with a line break.
            (key_of(secret.trim_ascii_end(), &path)?, path.as_str())
        }
    };
    match stored {
        Some((name, fingerprint)) if fingerprint != key.fingerprint() => Err(Error::Invalid(format!(
            "the columns of {name} were hashed with another key than that in {origin}, so equal values would no longer \
             match; set {VARIABLE} to the table's key, or unset it if that is the warehouse's own"
        ))),
        _ => Ok(key),
    }
}

pub(crate) fn path(lake: &Lake) -> String {
    format!("{}/{FILE}", lake.store.root())
}

fn key_of(secret: &[u8], origin: &str) -> Result<HashKey> {
    match secret {
        [] => Err(Error::Invalid(format!("{origin} is empty, and anyone could compute hashes with an empty key"))),
        secret => Ok(HashKey::new(secret)),
    }
}

/// Of processes that race, one writes its key, and all read that.
fn create(lake: &Lake, path: &str) -> Result<Vec<u8>> {
    let no_randomness = || Error::unavailable(format!("the system gives no random bytes for a key; set {VARIABLE}"));
    let secret = HashKey::random_secret().ok_or_else(no_randomness)?;
    lake.store.put_if_absent(path, secret.into()).map_err(|error| {
        Error::unavailable(format!("cannot keep a key for hashed columns: {error}; or give one in {VARIABLE}"))
    })?;
    Ok(lake.store.read(path)?.to_vec())
}
