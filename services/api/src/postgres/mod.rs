//! SQL over PostgreSQL's protocol.
//!
//! The messages are pgwire's. The loop around them is ours: pgwire's own takes a gigabyte from a client that has not
//! logged in, flushes after each message, and checks a password against only one secret.

mod cancel;
mod client;
mod connection;
mod fault;
mod handshake;
mod layout;
mod numeric;
mod parameters;
mod portal;
mod scram;
mod socket;
mod statements;
mod times;
mod values;

use std::sync::Arc;
use std::time::Duration;

use socket2::{SockRef, TcpKeepalive};
use tokio::net::TcpStream;
use tokio::sync::Semaphore;

use self::cancel::Keys;
use self::client::Client;
use self::connection::Connection;
use self::fault::Fault;
use self::handshake::{Greeting, Login};
use self::scram::Secrets;
use self::socket::Socket;
use crate::app::App;
use crate::tls::Tls;
use crate::tokens::Caller;

/// So many connections may be logging in or cancelling at once, besides those that `--max-sql-connections` allows.
const SPARE_HANDSHAKES: usize = 256;
/// A client may be idle for as long as it likes, but one whose machine has gone must give its place back.
const KEEPALIVE: TcpKeepalive = TcpKeepalive::new().with_time(Duration::from_secs(60));

pub(crate) struct Postgres {
    app: Arc<App>,
    tls: Option<Tls>,
    secrets: Secrets,
    keys: Keys,
    handshakes: Semaphore,
    connections: Semaphore,
}

impl Postgres {
    pub fn new(app: Arc<App>, tls: Option<Tls>) -> Postgres {
        let most = usize::from(app.args.max_sql_connections.get());
        Postgres {
            secrets: Secrets::new(&app.tokens),
            keys: Keys::default(),
            handshakes: Semaphore::new(most + SPARE_HANDSHAKES),
            connections: Semaphore::new(most),
            app,
            tls,
        }
    }

    pub async fn serve(self: Arc<Self>, stream: TcpStream) {
        let Ok(turn) = self.handshakes.try_acquire() else {
            return tracing::debug!("too many clients are logging in");
        };
        if let Err(error) = SockRef::from(&stream).set_tcp_keepalive(&KEEPALIVE) {
            tracing::debug!(%error, "a client that vanishes may go unnoticed");
        }
        let limit = self.app.args.timeout;
        let greeting = handshake::greet(stream, self.tls.as_ref(), &self.secrets, limit);
        let greeting = tokio::select! {
            ended = tokio::time::timeout(limit, greeting) => ended,
            () = self.app.stopped() => return,
        };
        drop(turn);
        match greeting {
            Ok(Some(Greeting::Cancel(request, _stream))) => self.keys.cancel(&request),
            Ok(Some(Greeting::Login(mut socket, login, caller))) => {
                let ended = self.converse(&mut socket, login, caller).await;
                socket.close(ended.err()).await;
            }
            Ok(None) => {}
            Err(_) => tracing::debug!("a client took too long to log in"),
        }
    }

    async fn converse(&self, socket: &mut Socket, login: Login, caller: Caller) -> Result<(), Fault> {
        let _place = self.connections.try_acquire().map_err(|_| {
            let most = self.app.args.max_sql_connections;
            Fault::fatal(
                fault::TOO_MANY_CONNECTIONS,
                format!("this server is at its limit of {most} clients (--max-sql-connections)"),
            )
        })?;
        let mut session = self.app.queries.session(caller.access)?;
        for (name, value) in &login.settings {
            session.set(name, value)?;
        }
        let key = self.keys.issue(login.has_long_keys)?;
        session.log_in(&login.user, key.data.pid);
        let mut connection = Connection::new(Client::new(socket, session, key), &self.app);
        self.app.metrics.sql_connections(1.0);
        let ended = connection.run().await;
        drop(connection);
        self.app.metrics.sql_connections(-1.0);
        ended
    }
}
