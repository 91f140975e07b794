//! A client that has logged in: its socket and its session. Whatever waits here also hears a cancel or a hang-up.

use std::sync::{Arc, Mutex, PoisonError};

use chrono_tz::Tz;
use pgwire::messages::startup::ParameterStatus;
use ziplake_sql::{Canceller, Session};

use super::cancel::Key;
use super::fault::{CANCELLED, Fault, INTERNAL};
use super::socket::Socket;

/// The settings that a client is told at the start, and whenever they change.
const REPORTED: [&str; 12] = [
    "application_name",
    "client_encoding",
    "DateStyle",
    "default_transaction_read_only",
    "integer_datetimes",
    "IntervalStyle",
    "is_superuser",
    "server_encoding",
    "server_version",
    "session_authorization",
    "standard_conforming_strings",
    "TimeZone",
];

pub(super) struct Client<'a> {
    pub socket: &'a mut Socket,
    pub key: Key<'a>,
    /// In which instants are written.
    pub zone: Tz,
    session: Arc<Mutex<Session>>,
    canceller: Canceller,
    reported: [Option<String>; REPORTED.len()],
}

impl<'a> Client<'a> {
    pub fn new(socket: &'a mut Socket, session: Session, key: Key<'a>) -> Client<'a> {
        let (canceller, session) = (session.canceller(), Arc::new(Mutex::new(session)));
        Client { socket, key, zone: Tz::UTC, session, canceller, reported: Default::default() }
    }

    /// Does work that may block, on a thread where it may.
    pub async fn work<T: Send + 'static>(
        &mut self,
        work: impl FnOnce(&mut Session) -> T + Send + 'static,
    ) -> Result<T, Fault> {
        // An earlier query may still have rows to fetch, and a cancel of this work is not meant for it.
        self.canceller.release();
        let session = self.session.clone();
        let mut task =
            tokio::task::spawn_blocking(move || work(&mut session.lock().unwrap_or_else(PoisonError::into_inner)));
        let ended = match self.wait(&mut task).await {
            Ok(ended) => ended,
            Err(fault) => {
                self.canceller.cancel();
                // Planning cannot be stopped. The client keeps its place until it ends, so the places bound the work.
                let ended = task.await;
                if fault.is_fatal {
                    return Err(fault);
                }
                // What is done is done, as a BEGIN may be. The cancel holds for the rows that follow.
                self.key.requests.mark_changed();
                ended
            }
        };
        ended.map_err(|_| Fault::new(INTERNAL, "the statement failed inside ziplake"))
    }

    /// Fails if the client cancels or leaves first.
    pub async fn wait<T>(&mut self, work: impl Future<Output = T>) -> Result<T, Fault> {
        tokio::select! {
            biased;
            Ok(()) = self.key.requests.changed() => Err(Fault::new(CANCELLED, "the query was cancelled")),
            done = work => Ok(done),
            fault = self.socket.gone() => Err(fault),
        }
    }

    pub fn report_settings(&mut self) -> Result<(), Fault> {
        let session = self.session.lock().unwrap_or_else(PoisonError::into_inner);
        for (name, reported) in REPORTED.into_iter().zip(&mut self.reported) {
            let value = session.setting(name)?.replace('\0', "");
            if reported.as_ref() != Some(&value) {
                self.socket.send(&ParameterStatus::new(name.to_owned(), value.clone()))?;
                *reported = Some(value);
            }
        }
        self.zone = session.setting("timezone")?.parse().unwrap_or(Tz::UTC);
        Ok(())
    }
}
