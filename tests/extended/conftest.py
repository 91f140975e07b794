"""The slower tests, which .ci/extended runs. They borrow their helpers from tests/interop."""

import os

import pytest

from driver import Ziplake
from servers.seaweedfs import bucket, seaweedfs  # noqa: F401
from source import Source
from test_s3 import OnS3
from test_types import typed  # noqa: F401

# The AWS SDK inside each engine would otherwise ask the cloud's metadata service.
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"


@pytest.fixture
def ziplake(tmp_path):
    return Ziplake(tmp_path)


@pytest.fixture
def on_s3(tmp_path, seaweedfs, bucket):  # noqa: F811
    """A ziplake with its warehouse in SeaweedFS, and no proxy between them."""
    return OnS3(tmp_path, seaweedfs, bucket, proxy=seaweedfs)


@pytest.fixture
def source():
    return Source()
