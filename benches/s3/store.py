"""SeaweedFS on loopback, behind a proxy that counts. Both are those of the interop tests."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from measure import Ziplake, require
from servers.proxy import Proxy
from servers.seaweedfs import WEED, SeaweedFS


@dataclass(frozen=True)
class Traffic:
    """Amazon S3 charges for a PUT, a POST or a listing about twelve times what it does for a GET or a HEAD."""

    writes: int
    listings: int
    reads: int
    received_bytes: int

    @property
    def costly(self) -> int:
        return self.writes + self.listings


class Store:
    def __init__(self, folder: Path, service: Any, proxy: Any) -> None:
        self.folder, self.service, self.proxy = folder, service, proxy

    def table(self, name: str) -> Ziplake:
        """In a new bucket, with a SQLite catalog and a disk cache of its own."""
        self.service.files.create_dir(name)
        variables = self.service.environment() | {
            "AWS_ENDPOINT_URL": self.proxy.endpoint,
            "ZIPLAKE_CATALOG": f"sqlite:{self.folder / name}.db",
            "ZIPLAKE_DISK_CACHE": str(self.folder / f"{name}.cache"),
        }
        return Ziplake(self.folder / name, f"s3://{name}/lake", **variables)

    def size(self, ziplake: Ziplake) -> int:
        return sum(self.service.sizes(ziplake.location).values())

    def take(self) -> Traffic:
        """The traffic since the last call."""
        requests, received, self.proxy.replied_bytes = self.proxy.take(), self.proxy.replied_bytes, 0
        writes = sum(request.method in ("PUT", "POST") for request in requests)
        listings = sum("list-type" in request.query for request in requests)
        reads = sum(request.method in ("GET", "HEAD") for request in requests) - listings
        return Traffic(writes, listings, reads, received)


@contextmanager
def running(folder: Path) -> Iterator[Store]:
    require(WEED.exists(), "this needs SeaweedFS, which .ci/run installs")
    (folder / "seaweedfs").mkdir()
    service = SeaweedFS(folder / "seaweedfs")
    try:
        service.start()
        with Proxy(service.port) as proxy:
            yield Store(folder, service, proxy)
    finally:
        service.stop()
