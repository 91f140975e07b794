//! One connection of HTTP, plain or in TLS.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_io_timeout::TimeoutStream;
use tokio_rustls::TlsAcceptor;

use crate::app::App;
use crate::failure::Failure;
use crate::tls::starts_with_tls;

/// What each connection may hold outside the bound that bodies share. A request's headers must fit in it.
const CONNECTION_BUFFER: usize = 128 << 10;
/// How long the rest of a refused body is read. Closing on unread bytes resets the connection, and the client would
/// lose the reply that says why.
pub(crate) const LINGER: Duration = Duration::from_secs(2);

pub(crate) async fn serve(stream: TcpStream, tls: Option<TlsAcceptor>, router: Router, app: Arc<App>) {
    let Some(tls) = tls else { return answer(stream, router, &app).await };
    let handshake = async {
        match starts_with_tls(&stream).await? {
            true => tls.accept(stream).await.map(Ok),
            false => Ok(Err(stream)),
        }
    };
    let handshake = tokio::select! {
        ended = timeout(app.args.timeout, handshake) => ended.unwrap_or_else(|late| Err(late.into())),
        () = app.stopped() => return,
    };
    match handshake {
        Ok(Ok(secure)) => answer(secure, router, &app).await,
        Ok(Err(plain)) => {
            let refusal = async || Failure::invalid("this server takes only TLS: use https://");
            answer(plain, Router::new().fallback(refusal), &app).await;
        }
        Err(error) => tracing::debug!(%error, "a TLS handshake failed"),
    }
}

/// Not `axum::serve`, which waits for ever for a request's headers.
async fn answer(mut stream: impl AsyncRead + AsyncWrite + Unpin, router: Router, app: &App) {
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
        Ok(()) => drop(timeout(LINGER, tokio::io::copy(&mut stream, &mut tokio::io::sink())).await),
    }
}
