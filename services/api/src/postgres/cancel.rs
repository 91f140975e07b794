//! The keys with which a second connection may cancel a client's query.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::{Mutex, MutexGuard, PoisonError};

use bytes::{Buf, Bytes};
use pgwire::messages::startup::{BackendKeyData, SecretKey};
use ring::rand::{SecureRandom, SystemRandom};
use subtle::ConstantTimeEq;
use tokio::sync::watch;

use super::fault::{Fault, INTERNAL};

/// By what the protocol calls the process id. That is random too, since version 3.0 has a secret of only four bytes.
#[derive(Default)]
pub(super) struct Keys(Mutex<HashMap<i32, (Bytes, watch::Sender<()>)>>);

/// It is valid until it is dropped.
pub(super) struct Key<'a> {
    keys: &'a Keys,
    pub data: BackendKeyData,
    /// Changes with each request to cancel.
    pub requests: watch::Receiver<()>,
}

impl Keys {
    pub fn issue(&self, is_long: bool) -> Result<Key<'_>, Fault> {
        loop {
            let mut random = vec![0; 4 + if is_long { 32 } else { 4 }];
            SystemRandom::new()
                .fill(&mut random)
                .map_err(|_| Fault::fatal(INTERNAL, "the system's random number generator failed"))?;
            let mut secret = Bytes::from(random);
            let id = secret.get_i32() & i32::MAX;
            if let Entry::Vacant(free) = self.lock().entry(id) {
                let (sender, requests) = watch::channel(());
                free.insert((secret.clone(), sender));
                return Ok(Key { keys: self, data: BackendKeyData::new(id, SecretKey::Bytes(secret)), requests });
            }
        }
    }

    /// `request` is the id and the secret. A wrong one does nothing, and neither gets a reply.
    pub fn cancel(&self, mut request: &[u8]) {
        if let Ok(id) = request.try_get_i32()
            && let Some((secret, sender)) = self.lock().get(&id)
            && bool::from(secret.ct_eq(request))
        {
            sender.send_replace(());
        }
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<i32, (Bytes, watch::Sender<()>)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Key<'_> {
    fn drop(&mut self) {
        self.keys.lock().remove(&self.data.pid);
    }
}
