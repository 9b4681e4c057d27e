import hashlib
import os
import random
import re
import socket
import subprocess
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor
from io import BytesIO

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pawl.blobs.cache import BLOCK_BYTES
from pawl.blobs.store import Blob, BlobStore
from pawl.core.errors import StoreError, UsageError
from tests.support.processes import bytes_below
from tests.support.s3 import KEY, SECRET

DATA = random.Random(0).randbytes(3 * BLOCK_BYTES + 17)
ABSENT = Blob("0" * 64, 5)


def read(store, *arguments):
    return b"".join(store.read(*arguments))


def operations(store):
    return [
        lambda: store.put(BytesIO(b"x")),
        lambda: read(store, ABSENT),
        lambda: store.delete(ABSENT.digest),
        lambda: list(store.digests()),
    ]


@pytest.mark.parametrize("size", [0, 1, BLOCK_BYTES, 17 * 2**20 + 1])
def test_what_is_put_comes_back_in_chunks_under_its_sha256(store, size):
    data = random.Random(size).randbytes(size)
    blob = store.put(BytesIO(data))
    assert blob == (hashlib.sha256(data).hexdigest(), size)
    chunks = list(store.read(blob))
    assert b"".join(chunks) == data
    assert all(0 < len(chunk) <= 8 * 2**20 for chunk in chunks)
    assert read(store, blob, 3, size + 9) == data[3:]


def test_a_range_is_a_slice(store):
    blob = store.put(BytesIO(DATA))
    edges = st.builds(lambda n, off: n * BLOCK_BYTES + off, st.integers(1, 4), st.integers(-1, 1))
    places = edges | st.integers(0, len(DATA) + 2)

    @settings(max_examples=60)
    @given(places, st.none() | places)
    def check(start, end):
        assert read(store, blob, start, end) == DATA[start:end]

    check()
    with pytest.raises(UsageError, match="negative"):
        store.read(blob, -1)


def test_the_same_content_is_kept_once_however_many_put_it(store):
    with ThreadPoolExecutor(4) as pool:
        (blob,) = set(pool.map(lambda _: store.put(BytesIO(DATA)), range(8)))
    assert (list(store.digests()), read(store, blob)) == ([blob.digest], DATA)


def test_nothing_is_created_before_a_put(store, tmp_path):
    before = set(tmp_path.rglob("*"))
    store.delete(ABSENT.digest)
    with pytest.raises(StoreError, match=r"is not in .* check PAWL_BLOBS"):
        read(store, ABSENT)
    assert (list(store.digests()), set(tmp_path.rglob("*"))) == ([], before)


def test_a_put_that_fails_midway_is_never_seen(store, tmp_path):
    class Failing(BytesIO):
        def read(self, size):
            if self.tell():
                assert not list(store.digests())
                raise OSError("Input/output error")
            return super().read(size)

    with pytest.raises(StoreError, match="Cannot read what is to be stored"):
        store.put(Failing(DATA))
    assert (list(store.digests()), bytes_below(tmp_path)) == ([], b"")


def test_a_deleted_blob_is_gone_from_the_cache_too(store, tmp_path):
    blob, kept = store.put(BytesIO(b"to be erased")), store.put(BytesIO(b"kept"))
    read(store, blob)
    store.delete(blob.digest)
    assert list(store.digests()) == [kept.digest]
    assert b"to be erased" not in bytes_below(tmp_path)
    with pytest.raises(StoreError, match="is not in"):
        read(store, blob)


@pytest.mark.parametrize("tenant", ["Ann", "../ann"])
def test_a_tenant_cannot_see_or_delete_the_blobs_of_another(store, location, cache, tenant):
    blob = store.put(BytesIO(DATA))
    read(store, blob)
    other = BlobStore(location, tenant, cache)
    with pytest.raises(StoreError, match="is not in"):
        read(other, blob)
    other.delete(blob.digest)
    assert (list(other.digests()), list(store.digests())) == ([], [blob.digest])


def test_only_a_digest_names_a_blob(store):
    for digest in ("", "..", "../" + "a" * 61, "A" * 64, "a" * 64 + "\n", "*"):
        with pytest.raises(StoreError, match="64 lower-case hex digits"):
            store.read(Blob(digest, 1))
        with pytest.raises(StoreError, match="64 lower-case hex digits"):
            store.delete(digest)


@pytest.mark.parametrize("damage", [b"rotten", b"rot"])
def test_damage_is_reported_and_a_put_mends_it(store, location, tamper, damage):
    blob = store.put(BytesIO(b"sound!"))
    tamper(location, damage)
    with pytest.raises(StoreError, match="is damaged"):
        next(store.read(blob))
    store.put(BytesIO(b"sound!"))
    assert read(store, blob) == b"sound!"


def test_a_folder_is_private_has_no_cache_and_loses_its_abandoned_drafts(tmp_path, cache):
    store = BlobStore(str(tmp_path / "blobs"), "ann", cache)
    read(store, store.put(BytesIO(b"one")))
    (own,) = (tmp_path / "blobs").iterdir()
    for name in ("old", "new"):
        (own / "drafts" / name).touch()
    os.utime(own / "drafts/old", (0, 0))
    store.put(BytesIO(b"two"))
    assert os.listdir(own / "drafts") == ["new"]
    assert (own.stat().st_mode & 0o077, cache.exists()) == (0, False)


def test_a_folder_that_cannot_be_made_names_the_fix(tmp_path, cache):
    (tmp_path / "file").touch()
    with pytest.raises(StoreError, match="Name a folder that you can write to"):
        BlobStore(str(tmp_path / "file"), "ann", cache).put(BytesIO(b"x"))


@pytest.mark.parametrize("url", ["", "s3://", "s3://me:hunter2@bucket", "ftp://me:hunter2@host"])
def test_a_bad_location_is_refused_without_being_quoted(url, cache):
    with pytest.raises(StoreError, match="neither a folder nor s3://") as caught:
        BlobStore(url, "ann", cache)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize("variable", ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"])
def test_a_wrong_key_is_named_as_the_cause_but_not_shown(bucket, cache, monkeypatch, variable):
    monkeypatch.setenv(variable, wrong := "mistaken-3")
    for operation in operations(BlobStore(bucket, "ann", cache)):
        with pytest.raises(StoreError, match="Check AWS_ACCESS_KEY_ID") as caught:
            operation()
        shown = "".join(traceback.format_exception(caught.value))
        assert not [key for key in (KEY, SECRET, wrong) if key in shown]


def test_a_missing_bucket_is_not_taken_for_an_empty_one(bucket, cache):
    # SeaweedFS creates a bucket on an administrator's first put.
    for operation in operations(BlobStore("s3://absent", "ann", cache))[1:]:
        with pytest.raises(StoreError, match=r"NoSuchBucket\. Create the bucket"):
            operation()


def test_a_server_that_is_down_names_the_fix(bucket, cache, monkeypatch):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{deaf.getsockname()[1]}")
        for operation in operations(BlobStore(bucket, "ann", cache)):
            with pytest.raises(StoreError, match="Check AWS_ENDPOINT_URL"):
                operation()


def test_fsspec_loads_late_and_a_missing_s3fs_names_the_extra():
    program = """
import pathlib, sys
sys.modules["s3fs"] = None
from pawl.blobs.store import BlobStore
store = BlobStore("s3://bucket", "ann", pathlib.Path("cache"))
assert "fsspec" not in sys.modules
store.digests()
"""
    ended = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert re.search(r"s3fs is missing. To install it, .*install .*\[server\]", ended.stderr)
