//! The server's life: listening, connections, and the drain at the end.

use std::io::{self, Write};
use std::net::{SocketAddr, ToSocketAddrs};
use std::pin::pin;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Runtime;
use tokio::task::{JoinHandle, JoinSet};
use ziplake_engine::{Engine, LogStore};
use ziplake_sources::Sources;
use ziplake_worker::Worker;

use crate::app::App;
use crate::blocking::at_low_priority;
use crate::error::Error;
use crate::flusher::Flusher;
use crate::http::{self, LINGER};
use crate::postgres::Postgres;
use crate::routes::router;
use crate::tables::Seen;
use crate::tls::Tls;
use crate::{ServeArgs, Tokens};

/// After a failed `accept`, which mostly means that file descriptors have run out.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// Serves until SIGTERM or SIGINT, and then finishes the requests under way.
pub fn serve(warehouse: Engine, args: ServeArgs) -> Result<(), Error> {
    // The shared pool does the heavy parts of zips, compactions and large ingests.
    if let Err(error) = rayon::ThreadPoolBuilder::new().start_handler(|_| ziplake_sql::lower_priority()).build_global()
    {
        tracing::debug!(%error, "cannot lower the priority of jobs below that of lookups");
    }
    let server = Server::start(warehouse, args, Tokens::from_environment()?)?;
    let signalled = server.runtime.block_on(async {
        // Whoever reads the address may signal at once, so the handlers come first.
        let signal = signal()?;
        // A closed stdout is no reason not to serve.
        let _ = io::stdout().write_all(server.announcement().as_bytes());
        signal.await;
        Ok(())
    });
    server.stop();
    signalled
}

#[cfg(unix)]
fn signal() -> io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

#[cfg(not(unix))]
fn signal() -> io::Result<impl Future<Output = ()>> {
    let mut interrupt = tokio::signal::windows::ctrl_c()?;
    Ok(async move { interrupt.recv().await.unwrap_or_default() })
}

/// A running server, on threads of its own.
pub struct Server {
    app: Arc<App>,
    address: SocketAddr,
    sql_address: Option<SocketAddr>,
    runtime: Runtime,
    listening: Vec<JoinHandle<()>>,
    watcher: thread::JoinHandle<()>,
    worker: Option<Worker>,
    flusher: Option<Flusher>,
}

impl Server {
    pub fn start(warehouse: Engine, args: ServeArgs, mut tokens: Tokens) -> Result<Server, Error> {
        let config = args.config.as_deref().map(ziplake_sources::Config::read).transpose().map_err(Error::Invalid)?;
        if let Some(path) = &args.config {
            tokens.add_from(path)?;
            tokens.warn_of_unknown_columns(&warehouse);
        }
        // The threads that wait for an object store start with their first use, and inherit that user's priority.
        warehouse.lake().store.overlap(|| ());
        let log_store = args.commit_interval.map(|interval| LogStore::new(&warehouse, interval)).transpose();
        let log_store = log_store.map_err(|error| Error::Invalid(error.to_string()))?;
        let runtime = tokio::runtime::Builder::new_multi_thread().thread_name("ziplake-http").enable_all().build()?;
        let tls = args.tls_cert.as_ref().zip(args.tls_key.as_ref()).map(|(chain, key)| Tls::read(chain, key));
        let tls = tls.transpose()?;
        let listener = runtime.block_on(bind(&args.listen, "--listen", &tokens))?;
        let sql_listener = args.sql_listen.as_ref().map(|at| runtime.block_on(bind(at, "--sql-listen", &tokens)));
        let sql_listener = sql_listener.transpose()?;
        let sql_address = sql_listener.as_ref().map(TcpListener::local_addr).transpose()?;
        let address = listener.local_addr()?;
        let sources = Sources::new(&warehouse, config.unwrap_or_default(), args.backlog_limit());
        sources.start()?;
        let app = Arc::new(App::new(warehouse, log_store.clone(), args, tokens, sources)?);
        let watcher = thread::Builder::new().name("ziplake-watch".to_owned()).spawn({
            let app = app.clone();
            move || {
                let mut seen = Seen::default();
                while !*app.stopping.borrow() {
                    app.tables.follow(&mut seen);
                    app.metrics.tidy();
                }
            }
        })?;
        let worker = (!app.args.no_worker).then(|| at_low_priority(|| start_worker(&app))).transpose()?;
        let flusher = log_store.map(|log_store| Flusher::start(app.clone(), log_store)).transpose()?;
        let (router, for_http, shared) = (router(&app), tls.as_ref().map(|tls| tls.http.clone()), app.clone());
        let serve_http = move |stream| http::serve(stream, for_http.clone(), router.clone(), shared.clone());
        let mut listening = vec![runtime.spawn(listen(listener, app.clone(), serve_http))];
        if let Some(listener) = sql_listener {
            let postgres = Arc::new(Postgres::new(app.clone(), tls));
            listening.push(runtime.spawn(listen(listener, app.clone(), move |stream| postgres.clone().serve(stream))));
        }
        Ok(Server { app, address, sql_address, runtime, listening, watcher, worker, flusher })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// That of PostgreSQL's protocol.
    pub fn sql_address(&self) -> Option<SocketAddr> {
        self.sql_address
    }

    fn announcement(&self) -> String {
        let scheme = if self.app.args.tls_cert.is_some() { "https" } else { "http" };
        let sql = self.sql_address.map(|address| format!("SQL on postgres://{address}/ziplake\n"));
        format!("listening on {scheme}://{}\n{}", self.address, sql.unwrap_or_default())
    }

    /// Takes no more requests, answers those under way, flushes the log store, and stops the sources and the worker.
    pub fn stop(self) {
        tracing::info!("finishing the requests under way");
        self.app.stopping.send_replace(true);
        self.app.sources.stop();
        let failed = self.listening.into_iter().filter_map(|listener| self.runtime.block_on(listener).err()).count();
        if let Some(worker) = self.worker {
            worker.stop();
        }
        let flushed = self.flusher.map_or(Ok(()), Flusher::finish);
        if self.watcher.join().is_err() || flushed.is_err() || failed > 0 {
            tracing::error!("a thread of the server had failed");
        }
        // A commit whose client has gone may still be running.
        self.runtime.shutdown_timeout(LINGER);
    }
}

fn start_worker(app: &Arc<App>) -> Worker {
    let mut options = ziplake_worker::Options::default();
    let observer = app.clone();
    options.on_job = Some(Arc::new(move |job| observer.record_job(job)));
    Worker::start(app.warehouse.clone(), options)
}

async fn bind(address: &str, flag: &'static str, tokens: &Tokens) -> Result<TcpListener, Error> {
    let failed = |cause| Error::Listen { address: address.to_owned(), flag, cause };
    let candidates: Vec<SocketAddr> = address.to_socket_addrs().map_err(failed)?.collect();
    if !tokens.required() && candidates.iter().any(|candidate| !candidate.ip().is_loopback()) {
        return Err(Error::Invalid(format!(
            "{address} is not a loopback address, and no token is set: set ZIPLAKE_TOKEN or ZIPLAKE_READ_TOKEN, or \
             listen on 127.0.0.1"
        )));
    }
    TcpListener::bind(&candidates[..]).await.map_err(failed)
}

async fn listen<F>(listener: TcpListener, app: Arc<App>, serve: impl Fn(TcpStream) -> F)
where
    F: Future<Output = ()> + Send + 'static,
{
    let mut connections = JoinSet::new();
    let mut stopped = pin!(app.stopped());
    loop {
        tokio::select! {
            () = &mut stopped => break,
            Some(_) = connections.join_next() => {}
            accepted = listener.accept() => match accepted {
                Ok((stream, _)) => {
                    if let Err(error) = stream.set_nodelay(true) {
                        tracing::debug!(%error, "small replies may be delayed");
                    }
                    connections.spawn(serve(stream));
                }
                Err(error) => {
                    tracing::warn!(%error, "cannot accept a connection");
                    tokio::time::sleep(ACCEPT_PAUSE).await;
                }
            },
        }
    }
    drop(listener);
    let drained = async { while connections.join_next().await.is_some() {} };
    if tokio::time::timeout(app.args.timeout, drained).await.is_err() {
        tracing::warn!(connections = connections.len(), "closing connections that did not finish in time");
    }
}
