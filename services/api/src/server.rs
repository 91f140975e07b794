//! The server's life: listening, connections, and the drain at the end.

use std::io::{self, Write};
use std::net::{SocketAddr, ToSocketAddrs};
use std::pin::pin;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Runtime;
use tokio::task::{JoinHandle, JoinSet};
use tokio_io_timeout::TimeoutStream;
use ziplake_engine::Engine;
use ziplake_sources::Sources;
use ziplake_worker::Worker;

use crate::app::App;
use crate::error::Error;
use crate::routes::router;
use crate::tables::Seen;
use crate::{ServeArgs, Tokens};

/// What each connection may hold outside the bound that bodies share. A request's headers must fit in it.
const CONNECTION_BUFFER: usize = 128 << 10;
/// How long the rest of a refused body is read. Closing on unread bytes resets the connection, and the client would
/// lose the reply that says why.
const LINGER: Duration = Duration::from_secs(2);
/// After a failed `accept`, which mostly means that file descriptors have run out.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// Serves until SIGTERM or SIGINT, and then finishes the requests under way.
pub fn serve(warehouse: Engine, args: ServeArgs) -> Result<(), Error> {
    let server = Server::start(warehouse, args, Tokens::from_environment()?)?;
    let signalled = server.runtime.block_on(async {
        // Whoever reads the address may signal at once, so the handlers come first.
        let signal = signal()?;
        // A closed stdout is no reason not to serve.
        let _ = writeln!(io::stdout(), "listening on http://{}", server.address);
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
    runtime: Runtime,
    listening: JoinHandle<()>,
    watcher: thread::JoinHandle<()>,
    worker: Option<Worker>,
}

impl Server {
    pub fn start(warehouse: Engine, args: ServeArgs, tokens: Tokens) -> Result<Server, Error> {
        let config = args.config.as_deref().map(ziplake_sources::Config::read).transpose().map_err(Error::Invalid)?;
        let runtime = tokio::runtime::Builder::new_multi_thread().thread_name("ziplake-http").enable_all().build()?;
        let listener = runtime.block_on(bind(&args.listen, &tokens))?;
        let address = listener.local_addr()?;
        let sources = Sources::new(&warehouse, config.unwrap_or_default(), args.backlog_limit());
        sources.start()?;
        let app = Arc::new(App::new(warehouse, args, tokens, sources));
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
        let worker = (!app.args.no_worker).then(|| start_worker(&app));
        let listening = runtime.spawn(listen(listener, app.clone()));
        Ok(Server { app, address, runtime, listening, watcher, worker })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Takes no more requests, answers those under way, and stops the sources and the worker.
    pub fn stop(self) {
        tracing::info!("finishing the requests under way");
        self.app.stopping.send_replace(true);
        self.app.sources.stop();
        let drained = self.runtime.block_on(self.listening).is_ok();
        if let Some(worker) = self.worker {
            worker.stop();
        }
        if self.watcher.join().is_err() || !drained {
            tracing::error!("a thread of the server had failed");
        }
        // A commit whose client has gone may still be running.
        self.runtime.shutdown_timeout(LINGER);
    }
}

fn start_worker(app: &Arc<App>) -> Worker {
    let mut options = ziplake_worker::Options::default();
    let observer = app.clone();
    options.on_job = Some(Arc::new(move |job| {
        observer.metrics.job(job);
        observer.jobs.record(job);
    }));
    Worker::start(app.warehouse.clone(), options)
}

async fn bind(address: &str, tokens: &Tokens) -> Result<TcpListener, Error> {
    let failed = |cause| Error::Listen { address: address.to_owned(), cause };
    let candidates: Vec<SocketAddr> = address.to_socket_addrs().map_err(failed)?.collect();
    if !tokens.required() && candidates.iter().any(|candidate| !candidate.ip().is_loopback()) {
        return Err(Error::Invalid(format!(
            "{address} is not a loopback address, and no token is set: set ZIPLAKE_TOKEN or ZIPLAKE_READ_TOKEN, or \
             listen on 127.0.0.1"
        )));
    }
    TcpListener::bind(&candidates[..]).await.map_err(failed)
}

async fn listen(listener: TcpListener, app: Arc<App>) {
    let (router, mut connections) = (router(&app), JoinSet::new());
    let mut stopped = pin!(app.stopped());
    loop {
        tokio::select! {
            () = &mut stopped => break,
            Some(_) = connections.join_next() => {}
            accepted = listener.accept() => match accepted {
                Ok((stream, _)) => drop(connections.spawn(serve_connection(stream, router.clone(), app.clone()))),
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

/// Not `axum::serve`, which waits for ever for a request's headers.
async fn serve_connection(mut stream: TcpStream, router: Router, app: Arc<App>) {
    if let Err(error) = stream.set_nodelay(true) {
        tracing::debug!(%error, "small replies may be delayed");
    }
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(app.args.timeout).max_buf_size(CONNECTION_BUFFER);
    let ended = {
        // A client that stops reading would keep its reply in memory for ever.
        let mut timed = TimeoutStream::new(&mut stream);
        timed.set_write_timeout(Some(app.args.timeout));
        let mut connection =
            pin!(http.serve_connection(TokioIo::new(Box::pin(timed)), TowerToHyperService::new(router)));
        tokio::select! {
            ended = &mut connection => ended,
            () = app.stopped() => {
                connection.as_mut().graceful_shutdown();
                connection.await
            }
        }
    };
    match ended {
        Err(error) => tracing::debug!(%error, "a connection ended"),
        Ok(()) if *app.stopping.borrow() => {}
        Ok(()) => drop(tokio::time::timeout(LINGER, tokio::io::copy(&mut stream, &mut tokio::io::sink())).await),
    }
}
