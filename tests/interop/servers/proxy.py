"""An HTTP proxy on loopback that records each request to a server behind it, and fails the ones it is told to."""

import socket
from contextlib import closing, suppress
from dataclasses import dataclass
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Lock, Thread

SLOW_DOWN = b"<Error><Code>SlowDown</Code><Message>Please reduce your request rate.</Message></Error>"
DENIED = b"<Error><Code>AccessDenied</Code><Message>Access Denied</Message></Error>"


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    query: str
    range: str | None
    size: int


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def relay(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        path, _, query = self.path.partition("?")
        request = Request(self.command, path, query, self.headers["Range"], len(body))
        self.server.requests.append(request)
        fault = "drop" if self.server.is_stopped else self.server.fault(request)
        self.close_connection = fault in ("drop", "lose", "cut")
        match fault:
            case "drop":
                return
            case "busy":
                status, headers, content = 503, {}, SLOW_DOWN
            case "deny":
                status, headers, content = 403, {}, DENIED
            case "echo":
                status, headers, content = 400, {}, str(self.headers).encode()
            case _:
                with closing(HTTPConnection("127.0.0.1", self.server.target, timeout=120)) as behind:
                    behind.request(self.command, self.path, body, dict(self.headers))
                    reply = behind.getresponse()
                    status, content = reply.status, reply.read()
                    headers = {name.title(): value for name, value in reply.getheaders()}
        if fault == "lose":
            return
        self.send_response_only(status)
        headers.pop("Transfer-Encoding", None)
        for name, value in ({"Content-Length": len(content)} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            with self.server.counting:
                self.server.replied_bytes += len(content)
            self.wfile.write(content[: len(content) // 2] if fault == "cut" else content)

    do_DELETE = do_GET = do_HEAD = do_POST = do_PUT = relay

    def handle(self):
        with suppress(ConnectionError):
            super().handle()


class Proxy(ThreadingHTTPServer):
    """`fault` sees each request, and may answer:

    busy, deny: an S3 error. echo: an error that repeats the request's headers. drop: hang up at once.
    lose: pass it on, and hang up without the reply. cut: hang up halfway through the reply.
    """

    request_queue_size = socket.SOMAXCONN

    def __init__(self, target, tls=None):
        super().__init__(("127.0.0.1", 0), Handler)
        self.target = target
        self.endpoint = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.requests, self.is_stopped = [], False
        self.replied_bytes, self.counting = 0, Lock()
        self.fault = lambda request: None
        Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def __exit__(self, *_):
        self.stop()

    def stop(self):
        """Refuses new connections from now on, and hangs up on the open ones."""
        self.is_stopped = True
        self.shutdown()
        self.socket.close()

    def take(self):
        """The requests since the last call."""
        taken, self.requests = self.requests, []
        return taken
