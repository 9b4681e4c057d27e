"""A large memory on PostgreSQL, which is searched in the server."""

import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime, timedelta
from zlib import crc32

import psycopg
import pytest

import pawl
from pawl.core.memory_policy import NO_ENCODER, MemoryPolicy
from pawl.db.stores import open_database
from pawl.memory.memory import Memory
from pawl.memory.remote.blocks import BLOCK
from pawl.memory.store import MemoryStore
from tests.support.postgres import PASSWORD

NOUNS = """
    garden violin invoice harbour ladder pepper engine museum winter pillow rocket candle
    bridge lemon tiger wallet camera forest ticket mirror doctor island coffee pencil
"""
WORDS = NOUNS.split()
SPEAKERS = ["Ann Lee", "Bob", "user", "assistant", None, "O'Neil\0"]
FORMS = [
    "{} {}",
    "What did Bob say about the {} {}?",
    "Which {} did Ann and Bob buy in March with a {}?",
    "What did you say about {} and {}?",
    "Was there a {} on 3 February 2024, or a zeppelin {}?",
]


def phrase(chance, least, most):
    return " ".join(chance.choices(WORDS, range(len(WORDS), 0, -1), k=chance.randint(least, most)))


def turns(chance, many, first=0):
    """Sessions are interleaved, and a few turns have several passages, or no time or session."""
    start = datetime(2023, 12, 1, tzinfo=UTC)
    for at in range(first, first + many):
        session = chance.choice([None, "x" * 4000, *(f"s{at // 90}-{n}" for n in range(4))])
        yield pawl.Turn(
            id=str(at),
            session=session,
            speaker=chance.choice(SPEAKERS),
            text=phrase(chance, 150, 200) if at % 400 == 7 else phrase(chance, 2, 7),
            time=start + timedelta(hours=at * 2) if at % 50 else None,
        )


@pytest.fixture
def database(postgres):
    with closing(open_database(postgres.new_store())) as opened:
        yield opened


def opened(database, limit, tenant="default", **policy):
    policy = MemoryPolicy(**{"encoder": NO_ENCODER, "max_in_process": limit} | policy)
    return Memory(MemoryStore(database, tenant), policy)


def assert_alike(remote, whole, chance, rounds=2):
    for form in FORMS * rounds:
        question, archived = form.format(*chance.sample(WORDS, 2)), chance.random() < 0.3
        got, wanted = (one.rank(question, 10, archived=archived) for one in (remote, whole))
        assert [hit.id for hit in got.hits] == [hit.id for hit in wanted.hits] != [], question
        scores = [hit.score for hit in wanted.hits]
        assert [hit.score for hit in got.hits] == pytest.approx(scores, rel=1e-3), question
        assert got.presence == pytest.approx(wanted.presence, abs=1e-3)
        assert got.warnings == wanted.warnings


def change(memory, chance):
    """Adds notes, and hides and erases some of what is there."""
    for _ in range(6):
        memory.remember(f"Bob keeps the {phrase(chance, 2, 5)}.")
    for at, hit in enumerate(memory.search(phrase(chance, 2, 2), 12)):
        (memory.invalidate, memory.invalidate, memory.forget)[at % 3](hit.id)
        if at % 6 == 0:
            memory.restore(hit.id)


def indexed(database, table="postings"):
    return database.execute(f"SELECT count(*) FROM memory_index_{table}")[0][0]


def test_it_ranks_as_an_index_in_the_process_does_while_the_store_changes(database):
    chance = random.Random(1)
    remote, whole = opened(database, 100), opened(database, 10**6)
    remote.ingest(turns(chance, 4300))
    assert indexed(database, "blocks") == 2
    assert_alike(remote, whole, chance)
    change(whole, chance)
    # Most are archived, so a shortlist has to go deep for those that are not.
    opened(database, 100, max_memories=900).ingest(turns(chance, 50, 4300))
    assert_alike(remote, whole, chance, 3)


@pytest.mark.parametrize("pgvector", [False, True])
def test_it_ranks_alike_by_meaning(postgres, encoder, pgvector):
    location = postgres.new_store(own_database=True)
    with closing(open_database(location)) as database:
        if pgvector:
            if not database.execute("SELECT 1 FROM pg_available_extensions WHERE name = 'vector'"):
                pytest.skip("This PostgreSQL has no pgvector.")
            database.execute("CREATE EXTENSION vector SCHEMA public")
        chance = random.Random(2)
        remote, whole = (opened(database, limit, encoder="auto") for limit in (100, 10**6))
        remote.ingest(turns(chance, 1400))
        assert indexed(database, "signs") > 1400
        change(remote, chance)
        opened(database, 100).ingest(turns(chance, 20, 1400))  # A search gives these vectors.
        assert_alike(remote, whole, chance)


def test_what_is_forgotten_leaves_the_index_at_once(database, encoder):
    memory = opened(database, 0, encoder="auto")
    memory.remember("The lemon is in the wallet.")
    memory.ingest([pawl.Turn(id="1", session="s", speaker="Zelda", text="zanzibar")])
    (hit,) = memory.search("zanzibar", 1)
    traces = (
        f"SELECT 1 FROM memory_index_postings WHERE term = {crc32(b'zanzibar')} UNION ALL "
        "SELECT 2 FROM memory_index_signs WHERE speaker = 'Zelda' UNION ALL "
        "SELECT 3 FROM memory_index_blocks WHERE position('Zelda' IN summary) > 0"
    )
    assert sorted(database.execute(traces)) == [(1,), (2,), (3,)]
    opened(database, 10**6).forget(hit.id)
    assert database.execute(traces) == []
    assert [one.text for one in memory.search("lemon")] == ["The lemon is in the wallet."]


def test_a_small_memory_makes_no_tables_and_moves_to_the_server_as_it_grows(database):
    chance = random.Random(3)
    memory = opened(database, 100)
    memory.ingest(turns(chance, 100))
    assert memory.search("garden")
    assert not [name for name in database.sizes() if "index" in name]
    memory.ingest(turns(chance, 5, 100))
    assert indexed(database)
    assert_alike(memory, opened(database, 10**6), chance, 1)


def test_tenants_that_write_and_search_at_once_each_find_their_own(database):
    def work(number):
        memory = opened(database, 0, f"tenant{number % 2}")
        for at in range(8):
            word = f"w{number}x{at}"
            memory.ingest([pawl.Turn(id=word, session="s", speaker="Bob", text=f"garden {word}")])
            assert memory.search(word)[0].source_id == word
        return memory

    with ThreadPoolExecutor(4) as pool:
        memories = list(pool.map(work, range(4)))
    found = {hit.source_id for hit in memories[0].search("garden", 100)}
    assert found == {f"w{number}x{at}" for number in (0, 2) for at in range(8)}


def test_a_role_that_may_only_read_is_answered_whether_or_not_the_index_is_current(database):
    opened(database, 0).remember("The lemon is in the wallet.")
    role = f"reader_{database.schema}"
    with psycopg.connect(database.url, autocommit=True) as connection:
        connection.execute(f"CREATE ROLE {role} LOGIN PASSWORD '{PASSWORD}'")
        connection.execute(f"GRANT pg_read_all_data TO {role}")
    with closing(open_database(database.location.replace("//pawl:", f"//{role}:"))) as limited:
        reader = opened(limited, 0)
        assert reader.search("lemon")
        opened(database, 10**6).remember("The tiger is on the bridge.")
        assert [hit.text for hit in reader.search("tiger")] == ["The tiger is on the bridge."]


def test_a_hidden_best_match_changes_no_score(database):
    chance = random.Random(4)
    remote, whole = opened(database, 0), opened(database, 10**6)
    remote.ingest(turns(chance, 150))
    for _ in range(10):
        question = phrase(chance, 3, 3)
        whole.invalidate(whole.remember(f"{question} {question}").id)
        got, wanted = ([hit.score for hit in one.search(question)] for one in (remote, whole))
        assert got == pytest.approx(wanted, rel=1e-3)


def test_a_search_with_nothing_to_file_waits_for_no_writer(database):
    memory = opened(database, 0)
    note = memory.remember("The lemon is in the wallet.")
    memory.restore(memory.invalidate(note.id).id)
    with ThreadPoolExecutor(1) as other, MemoryStore(database, "default").transaction():
        assert other.submit(memory.search, "lemon").result(30)


def test_the_rows_of_single_writes_are_merged_once_their_block_is_full(database):
    chance, memory = random.Random(5), opened(database, 0)
    for at in range(5):
        memory.ingest([pawl.Turn(id=f"z{at}", session="s", text=f"zanzibar {at}")])
    rows = f"SELECT passages FROM memory_index_postings WHERE term = {crc32(b'zanzibar')}"
    assert database.execute(rows) == [(1,)] * 5
    database.execute("UPDATE memory_clocks SET tick = ?", BLOCK - 10)
    memory.ingest(turns(chance, 60))
    assert database.execute(rows) == [(5,)]
    assert_alike(memory, opened(database, 10**6), chance, 1)
