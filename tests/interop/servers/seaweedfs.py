"""SeaweedFS as an S3 service on loopback. Import `seaweedfs` and `bucket` into a test module to use them."""

import json
import os
import subprocess
import uuid
from contextlib import suppress
from pathlib import Path
from tempfile import gettempdir

import pytest
from pyarrow.fs import AwsStandardS3RetryStrategy, FileSelector, FileType, S3FileSystem

from driver import wait_until
from servers.loopback import free_ports

WEED = Path(__file__).parents[3] / "target/seaweedfs/bin/weed"
ACCESS_KEY = "ziplake-test"
SECRET_KEY = "s3-secret-for-tests"
REGION = "us-east-1"
PARTS = ["master", "volume", "filer", "s3"]
PORTS = [f"{part}.port{kind}" for part in PARTS for kind in ("", ".grpc")]

# The AWS SDK inside pyarrow would otherwise ask the cloud's metadata service.
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"


class SeaweedFS:
    def __init__(self, folder):
        self.folder = folder
        self.ports = free_ports(PORTS)
        self.port = self.ports["s3.port"]
        self.endpoint = f"http://127.0.0.1:{self.port}"
        self.files = S3FileSystem(
            access_key=ACCESS_KEY,
            secret_key=SECRET_KEY,
            region=REGION,
            endpoint_override=self.endpoint,
            allow_bucket_creation=True,
            allow_delayed_open=True,
            request_timeout=60,
            retry_strategy=AwsStandardS3RetryStrategy(max_attempts=1),
        )
        keys = [{"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}]
        identity = {"name": "ziplake", "credentials": keys, "actions": ["Admin", "Read", "Write", "List"]}
        (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))

    def start(self):
        options = self.ports | {
            "dir": ".",
            "ip": "127.0.0.1",
            "ip.bind": "127.0.0.1",
            "master.telemetry": "false",
            "master.peers": "none",
            "master.volumeSizeLimitMB": 256,
            "volume.max": 1000,
            "volume.minFreeSpace": "100MiB",
            "volume.preStopSeconds": 0,
            "filer.localSocket": "filer.sock",
            "s3": "true",
            "s3.config": "s3.json",
            "s3.ip.bind": "127.0.0.1",
            "s3.localSocket": "s3.sock",
            "s3.port.iceberg": 0,
        }
        command = [WEED, "-logtostderr", "server", *(f"-{name}={value}" for name, value in options.items())]
        with (self.folder / "log").open("ab") as log:
            self.process = subprocess.Popen(command, cwd=self.folder, stdout=log, stderr=log)
        wait_until(self.takes_writes)

    def takes_writes(self):
        assert self.process.poll() is None, (self.folder / "log").read_text()[-2000:]
        with suppress(OSError):
            self.files.create_dir("ready")
            self.put("ready/probe", b"x")
            return True

    def stop(self):
        self.process.kill()
        self.process.wait()
        for part in PARTS:
            Path(gettempdir(), f"seaweedfs-{part}-grpc-{self.ports[f'{part}.port.grpc']}.sock").unlink(missing_ok=True)

    def put(self, path, content):
        with self.files.open_output_stream(path.removeprefix("s3://"), compression=None) as file:
            file.write(content)

    def sizes(self, folder):
        """The size of each object below a folder, by its path."""
        found = self.files.get_file_info(
            FileSelector(folder.removeprefix("s3://"), allow_not_found=True, recursive=True)
        )
        return {f"s3://{info.path}": info.size for info in found if info.type == FileType.File}

    def environment(self):
        """The variables with which ziplake reaches this server and nothing else."""
        return {
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_ENDPOINT_URL_S3": "",
            "AWS_ACCESS_KEY_ID": ACCESS_KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
            "AWS_REGION": REGION,
            "AWS_EC2_METADATA_DISABLED": "true",
            "NO_PROXY": "127.0.0.1",
            "XDG_CACHE_HOME": str(self.folder / "cache"),
        }

    def properties(self):
        """The same for PyIceberg."""
        return {
            "s3.endpoint": self.endpoint,
            "s3.access-key-id": ACCESS_KEY,
            "s3.secret-access-key": SECRET_KEY,
            "s3.region": REGION,
            "s3.resolve-region": "false",
        }


_running = []


@pytest.fixture(scope="session")
def seaweedfs(request, tmp_path_factory):
    """One server for the session, however many modules import this fixture."""
    if not WEED.exists():
        pytest.skip("SeaweedFS is not installed; .ci/run installs it")
    if not _running:
        _running.append(SeaweedFS(tmp_path_factory.mktemp("seaweedfs")))
        request.addfinalizer(_running[0].stop)
        _running[0].start()
    return _running[0]


@pytest.fixture
def bucket(seaweedfs):
    """The `s3://` URL of a new, empty bucket."""
    name = f"lake-{uuid.uuid4().hex[:12]}"
    seaweedfs.files.create_dir(name)
    return f"s3://{name}"
