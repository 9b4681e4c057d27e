import os
import uuid

import pytest

from pawl.blobs.store import BlobStore
from tests.support.s3 import BUCKET, find_weed, s3_server


@pytest.fixture(scope="session")
def s3_variables(tmp_path_factory):
    if not (weed := find_weed()):
        give_up = pytest.fail if os.environ.get("REQUIRE_SERVICES") == "1" else pytest.skip
        give_up("SeaweedFS's weed is neither on PATH nor in SERVICES_BIN")
    with s3_server(weed, tmp_path_factory.mktemp("s3")) as variables:
        yield variables


@pytest.fixture
def bucket(s3_variables, monkeypatch):
    """An empty prefix on the S3 server."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name, value in s3_variables.items():
        monkeypatch.setenv(name, value)
    return f"s3://{BUCKET}/{uuid.uuid4().hex}"


@pytest.fixture(params=["folder", "s3"])
def location(request, tmp_path):
    """Makes a test run on a folder and on S3."""
    return request.getfixturevalue("bucket") if request.param == "s3" else str(tmp_path / "blobs")


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "cache"


@pytest.fixture
def store(location, cache):
    return BlobStore(location, "ann", cache)


@pytest.fixture
def tamper():
    """Replaces or removes every stored file behind the store's back."""

    def change(location, content):
        import fsspec

        files, root = fsspec.url_to_fs(location, skip_instance_cache=True)
        for path in files.find(root):
            files.rm_file(path) if content is None else files.pipe_file(path, content)

    return change
