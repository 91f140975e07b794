"""Apache Iceberg's own REST catalog on loopback, and a front that gives it what production ones have."""

import json
import ssl
import subprocess
import threading
import uuid
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import pytest
import requests

from driver import wait_until
from engines import LEAN_JVM, ROOT, class_path
from servers.loopback import certify, free_port

CLIENT, SECRET = "ziplake-test", "oauth&secret:for tests"
WAREHOUSE, PREFIX = "main lake", "catalogs/main%7Clake"
# Each place that grants tokens, with the scope that it wants.
SCOPES = {"/api/v1/oauth/tokens": "lake", "/api/sign-in": "tables"}


class RestCatalog:
    def __init__(self, url, warehouse):
        self.url, self.warehouse = url, warehouse

    def answers(self):
        with suppress(requests.ConnectionError):
            return requests.get(f"{self.url}/v1/config", timeout=120).ok

    def clear(self, parent=""):
        """Forgets every table and namespace."""
        for levels in requests.get(f"{self.url}/v1/namespaces", {"parent": parent or None}).json()["namespaces"]:
            name = ".".join(levels)
            self.clear(name)
            namespace = f"{self.url}/v1/namespaces/{name}"
            for table in requests.get(f"{namespace}/tables").json().get("identifiers", []):
                requests.delete(f"{namespace}/tables/{table['name']}").raise_for_status()
            requests.delete(namespace)


@pytest.fixture(scope="session")
def rest_server(tmp_path_factory):
    if not (ROOT / "target/jars/rest").exists():
        pytest.skip("Iceberg's REST catalog is not installed; .ci/run installs it")
    folder, port = tmp_path_factory.mktemp("rest"), free_port()
    catalog = RestCatalog(f"http://127.0.0.1:{port}", folder / "tables")
    program = [Path(__file__).with_name("RestCatalog.java"), str(port), folder / "catalog.db", catalog.warehouse]
    with subprocess.Popen(["java", *LEAN_JVM, "-Xmx512m", "-cp", class_path("rest"), *program]) as server:
        try:
            wait_until(lambda: server.poll() is not None or catalog.answers())
            assert server.poll() is None
            yield catalog
        finally:
            server.kill()


@pytest.fixture
def rest(rest_server):
    """The catalog, empty."""
    rest_server.clear()
    return rest_server


class Front(ThreadingHTTPServer):
    """Adds TLS, OAuth2, a prefix, and listings of one entry a page; and lets a test step into a request."""

    def __init__(self, behind, folder):
        super().__init__(("127.0.0.1", 0), Request)
        self.behind, self.ca = behind, certify(folder)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(folder / "server.pem", folder / "server.key")
        self.socket = context.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        self.url = f"https://127.0.0.1:{self.server_port}/api"
        self.tokens, self.lifetime = set(), 3600
        self.steps, self.overrides, self.grants = [], {"prefix": PREFIX}, []

    def step_into(self, method, ending, step):
        """The next such request goes to `step`, with a function that passes it on. `step` gives the status of the
        answer, or None for hanging up."""
        self.steps.append((method, ending, step))

    def handle_error(self, request, client_address):
        """A client that distrusts the certificate is no fault of the front's."""


class Request(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def serve(self):
        front, url = self.server, urlsplit(self.path)
        body, query = self.rfile.read(int(self.headers.get("Content-Length", 0))), dict(parse_qsl(url.query, True))
        if url.path in SCOPES:
            return self.grant(url.path, dict(parse_qsl(body.decode())))
        if (token := self.headers.get("Authorization", "").removeprefix("Bearer ")) not in front.tokens:
            return self.fail(401, f"{token} is no token")
        if url.path == "/api/v1/config":
            config = requests.get(f"{front.behind}/v1/config").json()
            config["overrides"] |= front.overrides
            return self.answer(200, config) if query == {"warehouse": WAREHOUSE} else self.fail(404, "no warehouse")
        if not url.path.startswith(f"/api/v1/{PREFIX}/"):
            return self.fail(400, "no prefix")

        # A test may pass the request on later, when this object is serving the connection's next.
        method, headers = self.command, {name: self.headers[name] for name in ("Content-Type", "If-None-Match")}
        target = f"{front.behind}/v1{url.path.removeprefix(f'/api/v1/{PREFIX}')}"
        query |= {"pageSize": 1} if "pageToken" in query else {}
        replies = []

        def pass_on():
            replies.append(requests.request(method, target, params=query, data=body, headers=headers))
            return replies[-1].status_code

        step = next((step for step in front.steps if step[0] == method and url.path.endswith(step[1])), None)
        if step:
            front.steps.remove(step)
        status = step[2](pass_on) if step else pass_on()
        if status is None:
            self.close_connection = True
        elif replies and status == replies[-1].status_code:
            self.answer(status, replies[-1].content, replies[-1].headers.get("ETag"))
        else:
            self.fail(status, "staged")

    do_GET = do_POST = do_DELETE = serve

    def grant(self, path, form):
        client = {"grant_type": "client_credentials", "client_id": CLIENT, "client_secret": SECRET}
        if form != client | {"scope": SCOPES[path]}:
            return self.answer(401, {"error": "invalid_client", "error_description": f"not {form['client_secret']}"})
        self.server.grants.append(path)
        self.server.tokens.add(token := uuid.uuid4().hex)
        self.answer(200, {"access_token": token, "token_type": "bearer", "expires_in": self.server.lifetime})

    def fail(self, status, message):
        self.answer(status, {"error": {"message": message, "type": "FrontException", "code": status}})

    def answer(self, status, body, etag=None):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        if etag:
            self.send_header("ETag", etag)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def start_front(behind, folder):
    with Front(behind, folder) as front:
        threading.Thread(target=front.serve_forever, daemon=True).start()
        try:
            yield front
        finally:
            front.shutdown()
