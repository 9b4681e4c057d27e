"""Memory at scale, beside a bare scan of its vectors and the encoder alone, in one run.

The turns of DATA are repeated until there are enough, each with a word of its own. The repeats get
their original's vector with a little noise, which spares an hour of encoding.
"""

import argparse
import random
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import count, islice
from pathlib import Path

import numpy as np

from pawl.core.memory_policy import ENGLISH_ENCODER, NO_ENCODER, MemoryPolicy
from pawl.db.database import Database
from pawl.db.sqlite import SQLite
from pawl.db.stores import open_database
from pawl.encoders.encoder import Encoder
from pawl.evals.memory.haystacks import Haystack, read_haystacks
from pawl.memory.index.embedding import space_of
from pawl.memory.index.vectors import packed
from pawl.memory.memory import Memory
from pawl.memory.store import MemoryStore
from pawl.memory.text.passages import passage_spans
from pawl.workspace.backups import copy_whole

_PROBES = 200


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def peak_megabytes() -> float:
    per_megabyte = 1e6 if sys.platform == "darwin" else 977
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / per_megabyte


def passages(text: str) -> list[str]:
    return [text[start:end] for start, end in passage_spans(text)]


def measure_ingest(
    haystacks: list[Haystack], folder: Path, encoder: Encoder
) -> dict[str, np.ndarray]:
    vectors: dict[str, np.ndarray] = {}
    alone = whole = 0.0
    database = SQLite(folder / "ingest")
    Memory(MemoryStore(database, "warm"), MemoryPolicy()).remember("Loads the encoder.")
    for haystack in haystacks:
        texts = [passage for turn in haystack.turns for passage in passages(turn.text)]
        started = time.perf_counter()
        vectors |= dict(zip(texts, encoder.passages(texts), strict=True))
        alone += time.perf_counter() - started
        memory = Memory(MemoryStore(database, haystack.name), MemoryPolicy())
        whole += seconds(partial(memory.ingest, haystack.turns))
    print(f"Ingest: {whole:.1f} s against {alone:.1f} s for the encoder, ratio {whole / alone:.2f}")
    return vectors


def build(haystacks: list[Haystack], folder: Path, size: int) -> None:
    encoder = Encoder(ENGLISH_ENCODER)
    vectors = measure_ingest(haystacks, folder, encoder)
    repeats = ((n, one.name, turn) for n in count() for one in haystacks for turn in one.turns)
    chosen = list(islice(repeats, size))
    store = MemoryStore(SQLite(folder / "large"), "default")
    Memory(store, MemoryPolicy(encoder=NO_ENCODER)).ingest(
        replace(
            turn, id=str(row), session=f"{n}/{name}/{turn.session}", text=f"{turn.text} w{row}x"
        )
        for row, (n, name, turn) in enumerate(chosen)
    )
    noise = np.random.default_rng(0)
    with store.transaction():
        for record, (_, _, turn) in zip(store.records(), chosen, strict=True):
            own = np.array([vectors[passage] for passage in passages(turn.text)])
            own = np.resize(own, (len(passages(record.text)), own.shape[1]))
            store.put_vectors(
                space_of(encoder), record.seq, packed(own + noise.normal(0, 0.01, own.shape))
            )


def measure_search(questions: list[str], memory: Memory, size: int) -> None:
    chance = random.Random(0)
    first = seconds(partial(memory.search, questions[0]))
    print(f"First search, with loading: {first:.1f} s and {peak_megabytes():.0f} MB", flush=True)
    rows = [0, size - 1, *chance.sample(range(size), _PROBES - 2)]
    found = sum(str(row) in {hit.source_id for hit in memory.search(f"w{row}x")} for row in rows)
    for question in questions:
        memory.search(question)
    peak = peak_megabytes()
    matrix = np.random.default_rng(0).standard_normal((size, 384), np.float32)
    search, scans = [], []
    for question in questions:  # In turn, so that both meet the same load on the machine.
        stage = memory.rank(question, 10).stages["ranking"]
        search.append(stage["ms"] - stage["encoding_ms"])
        scans.append(1000 * seconds(lambda: np.argpartition(matrix @ matrix[7], -10)))
        time.sleep(0.1)  # The scan's threads spin for a while, and would slow the search.
    typical, scan = statistics.median(search), statistics.median(scans)
    print(
        f"Warm search: {typical:.1f} ms against {scan:.1f} for a scan, ratio {typical / scan:.2f}"
    )
    print(f"Slowest 5% from {np.percentile(search, 95):.1f} ms. Peak memory: {peak:.0f} MB")
    print(f"Rows found by their own word: {found} of {len(rows)}")


def measure_agreement(questions: list[str], memory: Memory, exact: Memory) -> None:
    def top(one: Memory) -> set[tuple[int, str]]:
        return {(at, hit.id) for at, text in enumerate(questions) for hit in one.search(text)}

    found, wanted = top(memory), top(exact)
    print(f"Kept of the top 10 of an index in the process: {len(found & wanted) / len(wanted):.2%}")


def opened(database: Database) -> Memory:
    return Memory(MemoryStore(database, "default"), MemoryPolicy())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "data", type=Path, metavar="DATA", help="haystacks, as for `pawl eval memory`"
    )
    parser.add_argument("--turns", type=int, default=100_000)
    parser.add_argument("--build", type=Path, metavar="DIR", help="only build the store, there")
    parser.add_argument("--built", type=Path, metavar="DIR", help="only search the store there")
    parser.add_argument("--postgres", metavar="URL", help="search a copy in this empty store")
    options = parser.parse_args()
    haystacks = read_haystacks(options.data)[:4]
    if options.build:
        build(haystacks, options.build, options.turns)
        if options.postgres:
            copy = partial(copy_whole, options.build / "large", options.postgres, lambda *_: None)
            print(f"The copy, with its index: {seconds(copy):.0f} s")
    elif options.built:
        asked = [query.text for haystack in haystacks for query in haystack.queries]
        questions, built = (
            random.Random(0).choices(asked, k=_PROBES),
            SQLite(options.built / "large"),
        )
        memory = opened(open_database(options.postgres) if options.postgres else built)
        measure_search(questions, memory, options.turns)
        if options.postgres:
            measure_agreement(questions, memory, opened(built))
    else:
        with tempfile.TemporaryDirectory() as folder:
            for stage in ("--build", "--built"):  # Apart, so that the peak is that of searching.
                subprocess.run([sys.executable, *sys.argv, stage, folder], check=True)


if __name__ == "__main__":
    main()
