import random
import subprocess
import sys
from io import BytesIO

from pawl.blobs.cache import BLOCK_BYTES
from pawl.blobs.store import BlobStore
from pawl.core.errors import StoreError
from tests.support.processes import bytes_below

BLOCKS = 12
DATA = random.Random(0).randbytes(BLOCKS * BLOCK_BYTES)
#: Room for four blocks.
LIMIT = 5 * BLOCK_BYTES

READER = """
import pathlib, random, sys
from concurrent.futures import ThreadPoolExecutor
from pawl.blobs.store import Blob, BlobStore
bucket, cache, digest, size, limit = sys.argv[1:]
data = random.Random(0).randbytes(int(size))
store = BlobStore(bucket, "ann", pathlib.Path(cache), cache_bytes=int(limit))
def check(seed):
    start, end = sorted(random.Random(seed).sample(range(len(data)), 2))
    assert b"".join(store.read(Blob(digest, len(data)), start, end)) == data[start:end]
with ThreadPoolExecutor(4) as pool:
    list(pool.map(check, range(24)))
"""


def peek(store, blob, block):
    """Whether a few bytes of that block can be read."""
    at = block * BLOCK_BYTES + 5
    try:
        assert b"".join(store.read(blob, at, at + 9)) == DATA[at : at + 9]
    except StoreError:
        return False
    return True


def test_the_most_recently_used_blocks_are_read_without_the_server(bucket, cache, tamper):
    store = BlobStore(bucket, "ann", cache, cache_bytes=LIMIT)
    blob = store.put(BytesIO(DATA))
    assert all(peek(store, blob, block) for block in (0, 2, 4, 6, 0, 8))
    tamper(bucket, None)
    later = BlobStore(bucket, "ann", cache, cache_bytes=LIMIT)
    assert [block for block in range(BLOCKS) if peek(later, blob, block)] == [0, 4, 6, 8]


def test_a_damaged_cache_is_filled_again(bucket, cache):
    store = BlobStore(bucket, "ann", cache)
    blob = store.put(BytesIO(DATA))
    assert peek(store, blob, 1)
    for path in filter(lambda path: path.is_file(), cache.rglob("*")):
        path.write_bytes(bytes(path.stat().st_size))
    assert peek(store, blob, 1)
    assert DATA[BLOCK_BYTES : 2 * BLOCK_BYTES] in bytes_below(cache)
    assert b"".join(store.read(blob)) == DATA


def test_a_cache_that_cannot_be_written_fails_no_read(bucket, cache):
    cache.touch()
    store = BlobStore(bucket, "ann", cache)
    assert b"".join(store.read(store.put(BytesIO(DATA)))) == DATA


def test_threads_and_processes_share_a_small_cache_and_keep_its_bound(bucket, cache):
    blob = BlobStore(bucket, "ann", cache).put(BytesIO(DATA))
    command = [sys.executable, "-c", READER, *map(str, (bucket, cache, *blob, LIMIT))]
    readers = [subprocess.Popen(command) for _ in range(2)]
    assert [reader.wait() for reader in readers] == [0, 0]
    assert BLOCK_BYTES < len(bytes_below(cache)) <= LIMIT
