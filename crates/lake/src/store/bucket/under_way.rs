//! Lets those who ask for the same thing at the same time share one request.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Mutex, PoisonError};

use tokio::sync::OnceCell;

/// The requests that have no reply yet.
pub(super) struct UnderWay<Request, Reply>(Mutex<HashMap<Request, Arc<OnceCell<Reply>>>>);

impl<Request: Clone + Eq + Hash, Reply: Clone> UnderWay<Request, Reply> {
    pub fn new() -> Self {
        UnderWay(Mutex::default())
    }

    /// Runs `send`, unless the same request is under way. No reply is kept for those who ask later.
    pub async fn share(&self, request: &Request, send: impl Future<Output = Reply>) -> Reply {
        let requests = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let reply = requests().entry(request.clone()).or_default().clone();
        let send_and_forget = || async {
            let reply = send.await;
            requests().remove(request);
            reply
        };
        reply.get_or_init(send_and_forget).await.clone()
    }
}
