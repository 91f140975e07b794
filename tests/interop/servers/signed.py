"""Servers on loopback that check AWS's signatures with botocore, and one such in front of SeaweedFS."""

import hashlib
import re
import socket
import time
import uuid
from contextlib import closing, suppress
from dataclasses import dataclass, field
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from urllib.parse import parse_qsl, unquote

from botocore.auth import S3SigV4Auth, SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from servers import seaweedfs

REGION = "eu-west-1"
TABLE_BUCKET = "--table-s3"
AUTHORIZATION = re.compile(r"AWS4-HMAC-SHA256 Credential=(\S+?)/(\S+), ?SignedHeaders=(\S+), ?Signature=(\w+)")
MISMATCH = "The request signature we calculated does not match the signature you provided."


class Refusal(Exception):
    """Its arguments are a status, a code and a message."""


@dataclass
class Key:
    """Temporary credentials. In S3 they reach the paths that begin with `scope`."""

    scope: str = "s3://"
    ends: float = float("inf")
    id: str = field(default_factory=lambda: f"ASIA{uuid.uuid4().hex[:16].upper()}")
    secret: str = field(default_factory=lambda: f"secret/{uuid.uuid4().hex}")
    token: str = field(default_factory=lambda: f"token+{uuid.uuid4().hex}==")

    def environment(self):
        return {"AWS_ACCESS_KEY_ID": self.id, "AWS_SECRET_ACCESS_KEY": self.secret, "AWS_SESSION_TOKEN": self.token}

    def properties(self):
        return {"s3.access-key-id": self.id, "s3.secret-access-key": self.secret, "s3.session-token": self.token}


class Keys(dict):
    def issue(self, **limits):
        key = Key(**limits)
        self[key.id] = key
        return key

    def signer_of(self, request, service):
        if not (match := AUTHORIZATION.fullmatch(request.headers.get("Authorization", ""))):
            raise Refusal(403, "AccessDenied", "Missing Authentication Token")
        key_id, scope, names, signature = match.groups()
        key, names = self.get(key_id), names.split(";")
        if not key or request.headers["X-Amz-Security-Token"] != key.token:
            raise Refusal(403, "InvalidAccessKeyId", "The security token included in the request is invalid.")
        if key.ends < time.time():
            raise Refusal(400, "ExpiredToken", "The provided token has expired.")
        if scope.split("/")[1:3] != [REGION, service]:
            raise Refusal(403, "AuthorizationHeaderMalformed", f"Credential should be scoped to {REGION}/{service}.")

        hashes = [hashlib.sha256(request.body).hexdigest(), *(["UNSIGNED-PAYLOAD"] if service == "s3" else [])]
        needed = {"host", *(name.lower() for name in request.headers if name.lower().startswith("x-amz-"))}
        headers = {name: request.headers[name] for name in names}
        url = f"http://{request.headers['Host']}{request.route}"
        signed = AWSRequest(request.command, url, headers, request.body, request.query)
        signed.context["timestamp"] = request.headers["X-Amz-Date"]
        auth = (S3SigV4Auth if service == "s3" else SigV4Auth)(Credentials(key.id, key.secret), service, REGION)
        canonical = auth.canonical_request(signed)
        is_right = auth.signature(auth.string_to_sign(signed, canonical), signed) == signature
        if not (is_right and needed <= set(names) and request.headers.get("X-Amz-Content-SHA256", hashes[0]) in hashes):
            # AWS quotes the request too, with its session token.
            raise Refusal(403, "SignatureDoesNotMatch", f"{MISMATCH} The Canonical String was '{canonical}'")
        return key


class Request(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def serve(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.route, _, query = self.path.partition("?")
        self.query = dict(parse_qsl(query.replace("+", "%2B"), keep_blank_values=True))
        try:
            status, headers, content = self.server.answer(self)
        except Refusal as refusal:
            self.server.refusals.append(refusal.args[2])
            status, headers, content = refusal.args[0], {}, self.server.words(*refusal.args).encode()
        self.send_response_only(status)
        for name, value in ({"Content-Length": len(content)} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content)

    do_DELETE = do_GET = do_HEAD = do_POST = do_PUT = serve

    def handle(self):
        with suppress(ConnectionError):
            super().handle()


class Server(ThreadingHTTPServer):
    """A subclass has `answer`, which gives a status, headers and a body; and `words`, for a refusal."""

    request_queue_size = socket.SOMAXCONN

    def __init__(self, keys):
        super().__init__(("127.0.0.1", 0), Request)
        self.keys, self.refusals = keys, []
        self.address = f"http://127.0.0.1:{self.server_port}"
        Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.socket.close()


class Storage(Server):
    """S3 with temporary credentials, and with S3 Tables' buckets, which are folders of `bucket` behind it."""

    def __init__(self, behind, bucket):
        super().__init__(Keys())
        self.behind, self.bucket = behind, bucket
        self.used = set()

    def stored_at(self, path):
        """Where SeaweedFS has a path."""
        rest = path.removeprefix("s3://")
        return f"{self.bucket}/{rest}" if rest.split("/")[0].endswith(TABLE_BUCKET) else path

    def files(self, folder):
        stored = self.stored_at(folder)
        return {folder + path.removeprefix(stored) for path in self.behind.sizes(stored)}

    def answer(self, request):
        key = self.keys.signer_of(request, "s3")
        self.used.add(key.id)
        bucket, _, name = unquote(request.route[1:]).partition("/")
        deletes = request.command == "DELETE" and "uploadId" not in request.query
        if bucket.endswith(TABLE_BUCKET) and (deletes or not name):
            raise Refusal(405, "MethodNotAllowed", "The specified method is not allowed against this resource.")
        names = re.findall("<Key>(.*?)</Key>", request.body.decode()) if "delete" in request.query else []
        for path in (f"s3://{bucket}/{name}" for name in names or [name or request.query.get("prefix", "")]):
            if not path.startswith(key.scope):
                raise Refusal(403, "AccessDenied", f"These credentials do not reach {path}.")
        return self.pass_on(request)

    def pass_on(self, request):
        path = self.stored_at(f"s3:/{request.route}").removeprefix("s3:/")
        kept = ("range", "if-match", "if-none-match", "content-md5", "content-type")
        headers = {name: value for name, value in request.headers.items() if name.lower() in kept}
        signed = AWSRequest(request.command, self.behind.endpoint + path, headers, request.body, request.query)
        S3SigV4Auth(Credentials(seaweedfs.ACCESS_KEY, seaweedfs.SECRET_KEY), "s3", seaweedfs.REGION).add_auth(signed)
        with closing(HTTPConnection("127.0.0.1", self.behind.port, timeout=120)) as behind:
            target = signed.prepare().url.removeprefix(self.behind.endpoint)
            behind.request(request.command, target, request.body, dict(signed.headers))
            reply = behind.getresponse()
            headers = {name.title(): value for name, value in reply.getheaders()}
            headers.pop("Transfer-Encoding", None)
            return reply.status, headers, reply.read()

    def words(self, _status, code, message):
        return f"<Error><Code>{code}</Code><Message>{message.split(' The Canonical')[0]}</Message></Error>"
