"""Stand-ins for what stands beside a broker: a schema registry with Confluent's API, and an OAuth provider."""

import json
import ssl
import time
import uuid
from base64 import b64encode, urlsafe_b64encode
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

import pytest
from confluent_kafka.schema_registry import SchemaRegistryClient

from servers.kafka import PASSWORD, USER, serving

BASIC = "Basic " + b64encode(f"{USER}:{PASSWORD}".encode()).decode()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        path = [unquote(part) for part in urlsplit(self.path).path.split("/")[1:]]
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        status, answer = self.server.answer(self.command, path, self.headers.get("Authorization"), body)
        answer = json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Length", len(answer))
        self.end_headers()
        self.wfile.write(answer)

    do_POST = do_GET

    def log_message(self, *_):
        pass


class Service(ThreadingHTTPServer):
    def __init__(self, keystore=None):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"{'https' if keystore else 'http'}://127.0.0.1:{self.server_port}"
        if keystore:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(keystore)
            self.socket = context.wrap_socket(self.socket, server_side=True)


def refusal(code, message):
    return int(str(code)[:3]), {"error_code": code, "message": message}


class Registry(Service):
    def __init__(self, keystore=None):
        super().__init__(keystore)
        self.schemas, self.subjects = [], {}
        # Says whether an `Authorization` header will do.
        self.admits = lambda _authorization: True
        # The status of every answer, while it is set.
        self.outage = None
        # Confluent's registry serves a Protobuf schema as source text, even one that it was given compiled.
        self.sources = {}

    def client(self, settings=None):
        return SchemaRegistryClient({"url": self.url} | (settings or {}))

    def register(self, subject, schema):
        schema = {name: value for name, value in schema.items() if value and value != "AVRO"}
        if schema not in self.schemas:
            self.schemas.append(schema)
        number, versions = self.schemas.index(schema) + 1, self.subjects.setdefault(subject, [])
        if number not in versions:
            versions.append(number)
        guid = str(uuid.UUID(int=number))
        return schema | {"id": number, "guid": guid, "subject": subject, "version": versions.index(number) + 1}

    def schema(self, number):
        if not 0 < number <= len(self.schemas):
            return refusal(40403, f"Schema {number} not found")
        schema = self.schemas[number - 1]
        return 200, schema | {"schema": self.sources.get(schema["schema"], schema["schema"])}

    def answer(self, method, path, authorization, body):
        if self.outage:
            return self.outage, "the registry is away"
        if not self.admits(authorization):
            return refusal(40101, "Unauthorized")
        match method, path:
            case "POST", ["subjects", subject] | ["subjects", subject, "versions"]:
                return 200, self.register(subject, json.loads(body))
            case "GET", ["subjects", subject, "versions", version] if subject in self.subjects:
                return self.schema(self.subjects[subject][int(version) - 1])
            case "GET", ["schemas", "ids", number]:
                return self.schema(int(number))
            case "GET", ["schemas", "guids", guid]:
                return self.schema(uuid.UUID(guid).int)
        return refusal(404, "HTTP 404 Not Found")


class Provider(Service):
    """Grants unsigned JSON web tokens for `USER`'s client credentials."""

    def __init__(self):
        super().__init__()
        self.tokens, self.lifetime = [], 3600

    def settings(self, scope, variable="RIGHT"):
        return {"token-url": f"{self.url}/token", "client-id": USER, "client-secret": {"env": variable}, "scope": scope}

    def answer(self, method, path, authorization, body):
        form = parse_qs(body)
        if (method, path, authorization, form["grant_type"]) != ("POST", ["token"], BASIC, ["client_credentials"]):
            return 401, {"error": "invalid_client"}
        now = time.time()
        claims = {"sub": USER, "scope": form["scope"], "iat": now - 1, "exp": now + self.lifetime}
        parts = (
            urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=") for part in ({"alg": "none"}, claims)
        )
        self.tokens.append(".".join(parts) + ".")
        return 200, {"access_token": self.tokens[-1], "token_type": "Bearer", "expires_in": self.lifetime}


@pytest.fixture
def registry():
    with serving(Registry()) as server:
        yield server


@pytest.fixture
def provider():
    with serving(Provider()) as server:
        yield server
