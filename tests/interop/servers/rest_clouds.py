"""Fronts that make Iceberg's own REST catalog behave as the cloud's do, going by their documentation and by what their
users report."""

import json
import time
import uuid
from urllib.parse import quote, unquote, unquote_plus, urlencode

import requests

from servers.signed import REGION, TABLE_BUCKET, Refusal, Server

ACCOUNT = "111122223333"


def invalid(message):
    return Refusal(400, "BadRequestException", message)


def actions(body):
    return {update["action"] for update in body["updates"]} if body and "requirements" in body else set()


class Cloud(Server):
    """Checks signatures if it has a `signing_name`. `check` may refuse a request or change its body, and `complete`
    may add to a table that is handed out."""

    signing_name, warehouse, prefix = None, "main lake", "main"

    def __init__(self, behind, storage):
        super().__init__(storage.keys)
        self.behind, self.storage = behind, storage
        self.base = f"{self.address}/iceberg"
        self.defaults, self.overrides = {}, {"prefix": self.prefix}

    def url(self, **parameters):
        signing = {"signing-name": self.signing_name, "signing-region": REGION} if self.signing_name else {}
        parameters = {name.replace("_", "-"): value for name, value in parameters.items()}
        return f"{self.base}?{urlencode({'warehouse': self.warehouse} | signing | parameters)}"

    def answer(self, request):
        self.admit(request)
        if request.route == "/iceberg/v1/config":
            # Where the query is signed, a plus is taken for a plus.
            warehouse = request.query["warehouse"] if self.signing_name else unquote_plus(request.query["warehouse"])
            if warehouse != self.warehouse:
                raise Refusal(404, "NotFoundException", "There is no such warehouse.")
            return 200, {}, json.dumps({"defaults": self.defaults, "overrides": self.overrides}).encode()
        if (route := request.route.removeprefix(f"/iceberg/v1/{self.prefix}/")) == request.route:
            raise Refusal(404, "UnknownOperationException", f"There is no route {route}.")
        if request.body and request.headers["Content-Type"] != "application/json":
            raise Refusal(415, "BadRequestException", "The body is not declared as JSON.")

        body = json.loads(request.body) if request.body else None
        operation = self.operation(request.command, route.split("/"))
        self.check(operation, request, unquote(route), body)
        request.query.pop("purgeRequested", None)
        headers = {"If-None-Match": request.headers["If-None-Match"]}
        reply = requests.request(
            request.command, f"{self.behind}/v1/{route}", params=request.query, json=body, headers=headers
        )
        if reply.status_code != 200 or operation not in ("create", "load", "commit"):
            return reply.status_code, {}, reply.content
        table = reply.json()
        if operation != "load" and (table.get("metadata-location") or "").startswith("s3://"):
            # The catalog behind keeps these in memory.
            path = self.storage.stored_at(table["metadata-location"])
            self.storage.behind.put(path, json.dumps(table["metadata"]).encode())
        headers = self.complete(operation, request, table, reply)
        return 200, headers or {}, json.dumps(table).encode()

    @staticmethod
    def operation(method, parts):
        match method, parts:
            case "POST", ["namespaces", _, "tables"]:
                return "create"
            case _, ["namespaces", _, "tables", _]:
                return {"GET": "load", "POST": "commit", "DELETE": "drop"}[method]
            case _:
                return "rename" if parts == ["tables", "rename"] else "other"

    def admit(self, request):
        if self.signing_name:
            self.keys.signer_of(request, self.signing_name)

    def check(self, operation, request, route, body):
        pass

    def complete(self, operation, request, table, reply):
        pass

    def words(self, status, code, message):
        if status == 403 and self.signing_name:
            return json.dumps({"message": message})
        return json.dumps({"error": {"message": message, "type": code, "code": status}})


class Unstaged(Cloud):
    """What both of AWS's catalogs refuse. `fails` is the name of a table to which no commit gets through."""

    fails = None

    def check(self, operation, request, route, body):
        levels = body.get("namespace", []) if body and route == "namespaces" else []
        if "parent" in request.query or "\x1f" in route or len(levels) > 1:
            raise invalid("Multipart namespaces are not supported.")
        if operation == "create" and body.get("stage-create") is not False:
            raise invalid("Stage create is not supported.")
        if operation == "commit" and {"type": "assert-create"} in body["requirements"]:
            raise Refusal(404, "NoSuchTableException", "The table does not exist.")
        # Glue documents the protocol of Iceberg 1.6, which has neither.
        if actions(body) & {"remove-schemas", "remove-partition-specs"}:
            raise invalid("Unknown update.")
        if operation == "commit" and route.endswith(f"/{self.fails}"):
            raise Refusal(403, "AccessDeniedException", "Not authorized to update the table.")


class Glue(Unstaged):
    signing_name, warehouse, prefix = "glue", ACCOUNT, f"catalogs/{ACCOUNT}"

    def __init__(self, behind, storage):
        super().__init__(behind, storage)
        self.defaults = {
            "header.Content-Type": "application/x-amz-json-1.1",
            "prefix": ACCOUNT,
            "rest.sigv4-enabled": "true",
            "rest.signing-name": "glue",
            "rest.signing-region": REGION,
        }

    def check(self, operation, request, route, body):
        super().check(operation, request, route, body)
        if operation == "create" and "location" not in body:
            raise invalid("Location information cannot be null while creating an iceberg table")
        if operation == "create" and not body["location"].startswith("s3://"):
            raise invalid("The location is not in S3")
        if operation == "rename":
            raise Refusal(406, "UnsupportedOperationException", "RenameTable endpoint is not supported.")
        if operation == "drop" and request.query.get("purgeRequested") == "true":
            raise invalid("PurgeRequested cannot be true for Glue iceberg tables.")


class S3Tables(Unstaged):
    signing_name, warehouse = "s3tables", f"arn:aws:s3tables:{REGION}:{ACCOUNT}:bucket/lake"
    prefix = quote(warehouse, safe="")

    def __init__(self, behind, storage):
        super().__init__(behind, storage)
        self.defaults, self.overrides = self.overrides, {}

    def check(self, operation, request, route, body):
        super().check(operation, request, route, body)
        if "set-location" in actions(body) or (operation == "create" and "location" in body):
            raise invalid("A table's location cannot be chosen.")
        if operation == "create":
            if body["name"] != body["name"].lower():
                raise invalid("The specified table name isn't valid.")
            body["location"] = f"s3://{uuid.uuid4()}{TABLE_BUCKET}"
        if operation == "drop" and request.query.get("purgeRequested") != "true":
            raise invalid("S3 Tables only supports dropping tables with purge enabled.")
        if operation == "other" and route.endswith("/properties"):
            raise Refusal(404, "UnknownOperationException", "Unknown operation.")


class Vending(Cloud):
    """Stages, insists on its own locations, and hands out credentials that reach one table.

    `lifetimes` are the seconds for which the next credentials last; the last entry serves for all further ones.
    """

    def __init__(self, behind, storage):
        super().__init__(behind, storage)
        self.root, self.lifetimes, self.vends = f"{storage.bucket}/managed", [3600], True
        self.defaults = {"s3.endpoint": storage.address, "client.region": REGION}

    def check(self, operation, request, route, body):
        if request.headers["X-Iceberg-Access-Delegation"] and not self.vends:
            raise Refusal(403, "ForbiddenException", "Not authorized for delegation.")
        if operation == "create":
            body.setdefault("location", f"{self.root}/{uuid.uuid4()}")
            if not body["location"].startswith(self.root):
                raise Refusal(403, "ForbiddenException", "The location is not among the allowed ones.")

    def complete(self, operation, request, table, reply):
        if request.headers["X-Iceberg-Access-Delegation"] == "vended-credentials":
            location = table["metadata"]["location"]
            ends = time.time() + (self.lifetimes.pop(0) if self.lifetimes[1:] else self.lifetimes[0])
            key = self.keys.issue(scope=f"{location}/", ends=ends)
            granted = key.properties() | {"s3.session-token-expires-at-ms": str(int(ends * 1000))}
            # The older form, which the newer outranks; and credentials for some other place.
            table["config"] = granted | {"s3.secret-access-key": "outranked"}
            table["storage-credentials"] = [
                {"prefix": "s3://", "config": granted | {"s3.secret-access-key": "less exact"}},
                {"prefix": location, "config": granted},
                {"prefix": f"{location}-other", "config": granted | {"s3.secret-access-key": "another's"}},
            ]
        return {"ETag": reply.headers["ETag"]} if "ETag" in reply.headers else {}


class WithTableTokens(Cloud):
    """Takes a commit to a table only with a token that it gave with that table. All those expire just before each of
    the next `expiries` commits."""

    TOKEN = "the-clients-own"

    def __init__(self, behind, storage):
        super().__init__(behind, storage)
        self.tokens, self.expiries = {}, 0

    def check(self, operation, request, route, body):
        token = request.headers["Authorization"].removeprefix("Bearer ")
        if operation == "commit" and {"type": "assert-create"} not in body["requirements"]:
            if self.expiries:
                self.tokens, self.expiries = {}, self.expiries - 1
            is_good = self.tokens.get(token) == route.split("/")[-1]
        else:
            is_good = token == self.TOKEN
        if not is_good:
            raise Refusal(401, "NotAuthorizedException", f"{token} is not the token for this")

    def complete(self, operation, request, table, reply):
        if operation == "load":
            table["config"] = {"token": f"table-token-{uuid.uuid4()}"}
            self.tokens[table["config"]["token"]] = request.route.split("/")[-1]
        return {"ETag": reply.headers["ETag"]} if "ETag" in reply.headers else {}
