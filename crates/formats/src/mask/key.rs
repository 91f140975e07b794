//! The key of hashed columns. A hash is an HMAC-SHA-256, in hex.

use ring::hmac;
use ring::rand::{SecureRandom, SystemRandom};

/// Printing one does not show the secret.
#[derive(Debug, Clone)]
pub struct HashKey(hmac::Key);

impl HashKey {
    pub fn new(secret: &[u8]) -> HashKey {
        HashKey(hmac::Key::new(hmac::HMAC_SHA256, secret))
    }

    /// Text, so that it can be moved to an environment variable. None if the system has no randomness to give.
    pub fn random_secret() -> Option<String> {
        let mut bytes = [0; 32];
        SystemRandom::new().fill(&mut bytes).ok().map(|()| hex::encode(bytes))
    }

    /// Tells keys apart without giving one away.
    pub fn fingerprint(&self) -> String {
        hex::encode(&hmac::sign(&self.0, b"ziplake hash key fingerprint").as_ref()[..8])
    }

    pub(super) fn hash_to_u128(&self, text: &str) -> u128 {
        hmac::sign(&self.0, text.as_bytes()).as_ref().first_chunk().map_or(0, |start| u128::from_be_bytes(*start))
    }

    pub(super) fn hash_text(&self, text: &str) -> String {
        hex::encode(hmac::sign(&self.0, text.as_bytes()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Stored tables depend on both. The first is test case 2 of RFC 4231.
    #[test]
    fn hashes_and_fingerprints_never_change() {
        let key = HashKey::new(b"Jefe");
        let hash = key.hash_text("what do ya want for nothing?");
        assert_eq!(hash, "5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843");
        assert_eq!(key.fingerprint(), "00c208cbb52bcd9f");
    }
}
