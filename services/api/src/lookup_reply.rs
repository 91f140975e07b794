//! The reply to a batch lookup. A large one is read part by part, each when its client has taken the one before.

use std::io;
use std::sync::Arc;

use arrow::ipc::writer::StreamWriter;
use axum::body::Body;
use futures_util::stream;
use tokio::sync::Semaphore;
use ziplake_engine::access::Hidden;
use ziplake_engine::{Found, Lookups, View};

use crate::blocking::blocking;
use crate::failure::{Failure, Reply};
use crate::probes::Probes;
use crate::rows::json_array;

const PART_BYTES: usize = 8 << 20;

pub(crate) struct LookupReply {
    lookups: Lookups,
    hidden: Hidden,
    /// None for JSON.
    arrow: Option<StreamWriter<Vec<u8>>>,
    /// The first part, which is the whole reply if `lookups` is done.
    first: Option<Found>,
    has_begun: bool,
}

impl LookupReply {
    /// Reads the first part, so that most failures still get a status of their own.
    pub fn start(view: &View, probes: &Probes, arrow: bool, hidden: Hidden) -> Reply<LookupReply> {
        let mut lookups = Lookups::new(view, &probes.keys, probes.at.as_ref(), PART_BYTES)?;
        let first = lookups.next_part()?;
        let arrow =
            arrow.then(|| StreamWriter::try_new(Vec::new(), hidden.remove_from(first.rows.clone()).schema_ref()));
        Ok(LookupReply {
            lookups,
            hidden,
            arrow: arrow.transpose().map_err(Failure::internal)?,
            first: Some(first),
            has_begun: false,
        })
    }

    pub async fn into_body(mut self, turns: &Arc<Semaphore>) -> Reply<Body> {
        if self.lookups.is_done() {
            return blocking(move || self.next_bytes()).await.map(Body::from);
        }
        if turns.available_permits() == 0 {
            // Any number of requests may wait here, so they hold no rows meanwhile.
            self.first = None;
            self.lookups.rewind();
        }
        let turn = turns.clone().acquire_owned().await.map_err(Failure::internal)?;
        let parts = stream::try_unfold((self, turn), |(mut reply, turn)| async {
            if reply.first.is_none() && reply.lookups.is_done() {
                return Ok(None);
            }
            blocking(move || Ok(Some((reply.next_bytes()?, (reply, turn))))).await.map_err(|failure| {
                tracing::error!(%failure, "a reply was cut short");
                io::Error::other(failure.to_string())
            })
        });
        Ok(Body::from_stream(parts))
    }

    fn next_bytes(&mut self) -> Reply<Vec<u8>> {
        let mut part = self.first.take().map_or_else(|| self.lookups.next_part(), Ok)?;
        part.rows = self.hidden.remove_from(part.rows);
        let (is_first, is_last) = (!std::mem::replace(&mut self.has_begun, true), self.lookups.is_done());
        if let Some(writer) = &mut self.arrow {
            writer
                .write(&part.rows)
                .and_then(|()| if is_last { writer.finish() } else { Ok(()) })
                .map_err(Failure::internal)?;
            return Ok(std::mem::take(writer.get_mut()));
        }
        // Each part is written as an array, and the brackets between parts give way to a comma.
        let mut json = json_array(&part.rows, |row| part.found[row])?;
        if !is_first {
            json[0] = b',';
        }
        if !is_last {
            json.pop();
        }
        Ok(json)
    }
}
