"""PawlStore, under LangGraph itself and beside its InMemoryStore."""

import asyncio
import itertools
import re
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.store.base import GetOp, PutOp
from langgraph.store.memory import InMemoryStore

import pawl
from pawl.integrations.langgraph import PawlStore
from tests.support.suites import report_of

DOCS = Path(__file__).parents[2] / "docs" / "integrations.md"
ANA, BO = ("users", "ana"), ("users", "bo")
ALL = 1000


@pytest.fixture(autouse=True)
def no_tracing(monkeypatch):
    for name in ("LANGSMITH", "LANGCHAIN"):
        monkeypatch.setenv(f"{name}_TRACING", "false")
        monkeypatch.setenv(f"{name}_TRACING_V2", "false")


@pytest.fixture
def items(store, workspace):
    """On both databases, by keyword."""
    return PawlStore(workspace)


@pytest.fixture
def ranked(memory, workspace):
    """Without the encoder and with it."""
    return PawlStore(workspace)


def keys(found):
    return [item.key for item in found]


def fill(store, namespace, **texts):
    store.batch([PutOp(namespace, key, {"text": text}) for key, text in texts.items()])


def node(state, runtime):
    namespace = ("users", state["user"])
    found = runtime.store.search(namespace, query=state["said"], limit=1)
    runtime.store.put(namespace, state["said"], {"text": state["said"]})
    return {"recalled": keys(found)}


async def async_node(state, runtime):
    namespace = ("users", state["user"])
    found = await runtime.store.asearch(namespace, query=state["said"], limit=1)
    await runtime.store.aput(namespace, state["said"], {"text": state["said"]})
    return {"recalled": keys(found)}


@pytest.mark.parametrize("step", [node, async_node])
def test_a_graph_recalls_in_one_thread_what_it_was_told_in_another(store, step):
    threads = itertools.count()

    def say(user, said):
        with pawl.open() as workspace:
            graph = StateGraph(dict).add_node("step", step).add_edge(START, "step")
            graph = graph.compile(InMemorySaver(), store=PawlStore(workspace))
            given = {"user": user, "said": said}, {"configurable": {"thread_id": next(threads)}}
            state = graph.invoke(*given) if step is node else asyncio.run(graph.ainvoke(*given))
            return state["recalled"]

    say("ana", "My dog is a beagle.")
    say("ana", "I work in Lisbon.")
    assert say("ana", "Which breed is my dog?") == ["My dog is a beagle."]
    assert say("bo", "Which breed is my dog?") == []


def test_the_example_in_the_manual_runs(capsys):
    exec(re.search(r"```python\n(.*?)```", DOCS.read_text(), re.DOTALL)[1], {"__name__": "manual"})
    assert "beagle" in capsys.readouterr().out


labels = st.sampled_from(["a", "ab", 'a","b', "%", "é~"])
namespaces = st.lists(labels, min_size=1, max_size=3).map(tuple)
patterns = st.none() | st.lists(labels | st.just("*"), max_size=2).map(tuple)
addresses = st.tuples(st.sampled_from([("a",), ("a", "ab")]) | namespaces, st.sampled_from("jk\0"))
numbers = st.sampled_from([-1, 0, 1, 1.0, 2.5, "10", True])
tags = st.sampled_from([None, "x", 1, [], ["x", 1], {}, {"p": "x"}, {"p": "x", "q": [{"r": 1}]}])
values = st.fixed_dictionaries({"n": numbers}, optional={"tag": tags})
orders = st.dictionaries(st.sampled_from(["$gt", "$gte", "$lt", "$lte"]), numbers, min_size=1)
equalities = st.dictionaries(st.sampled_from(["$eq", "$ne"]), tags, min_size=1)
filters = st.fixed_dictionaries({}, optional={"n": numbers | orders, "tag": tags | equalities})
pages = st.fixed_dictionaries({"offset": st.integers(0, 2), "limit": st.integers(0, 4)})
steps = st.tuples(
    st.lists(st.tuples(addresses, st.none() | values | values), min_size=1, max_size=4),
    addresses,
    filters,
    pages,
    st.fixed_dictionaries(
        {"prefix": patterns, "suffix": patterns, "max_depth": st.none() | st.integers(1, 3)}
    ),
)


def seen(found):
    return [item and (item.namespace, item.key, repr(item.value)) for item in found]


def test_it_behaves_as_langgraphs_own_store_does(store, workspace):
    tenants = itertools.count()

    @settings(max_examples=35)
    @given(st.lists(steps, min_size=2, max_size=6))
    def compare(steps):
        ours, theirs = PawlStore(workspace.for_tenant(str(next(tenants)))), InMemoryStore()
        for writes, address, wanted, page, listing in steps:
            for at, value in writes:
                for one in (ours, theirs):
                    one.put(*at, value) if value else one.delete(*at)
            assert seen([ours.get(*address)]) == seen([theirs.get(*address)])
            for prefix in (address[0][:depth] for depth in range(4)):
                mine, its = (one.search(prefix, filter=wanted, limit=ALL) for one in (ours, theirs))
                assert sorted(seen(mine)) == sorted(seen(its))
                # Only within one namespace is the order the same.
                if len({item.namespace for item in its}) == 1:
                    expected = theirs.search(prefix, filter=wanted, **page)
                else:
                    expected = mine[page["offset"] :][: page["limit"]]
                assert seen(ours.search(prefix, filter=wanted, **page)) == seen(expected)
            # InMemoryStore goes on listing a namespace that is empty, or was only read.
            live = InMemoryStore()
            live.batch([PutOp(item.namespace, "k", {}) for item in theirs.search((), limit=ALL)])
            for asked in (listing, page, listing | page):
                assert ours.list_namespaces(**asked) == live.list_namespaces(**asked)

    compare()


def test_a_value_comes_back_exactly_from_a_copy_of_the_store(items, store, postgres):
    value = {
        "z": "  A NUL \0, \ufdd00, a lone \ud800 and 日本.\r\n",
        "password": "sk-" + "a1" * 20,
        "a": [10**30, 1.0, -0.0, float("inf"), True, None, {"": []}],
    }
    key = "\0\ud800 ?1"
    items.put(ANA, key, {})
    first = items.get(ANA, key)
    items.put(ANA, key, value)
    report_of("store", "copy", store, there := postgres.new_store())
    with pawl.open(there) as copy:
        (found,) = PawlStore(copy).search(ANA, query="lone")
    assert (found.key, repr(found.value), first.value) == (key, repr(value), {})
    assert found.created_at == first.created_at < found.updated_at


def test_an_overwrite_or_a_delete_takes_the_old_text_out_of_every_readers_search(items):
    with pawl.open() as elsewhere:
        reader = PawlStore(elsewhere)
        fill(items, ANA, home="I live in Lisbon.", pet="I have a beagle.")
        assert keys(reader.search(ANA, query="Lisbon")) == ["home"]
        fill(items, ANA, home="I live in Oslo.")
        assert reader.search(ANA, query="Lisbon") == []
        assert keys(reader.search(ANA, query="Oslo")) == ["home"]
        items.delete(ANA, "home")
        assert reader.search(ANA, query="Oslo") == []
        fill(items, ANA, again="I live in Oslo.")
        assert keys(reader.search(ANA, query="Oslo")) == ["again"]


def test_nothing_outside_a_namespace_changes_its_ranking(ranked, workspace):
    def ask():
        return [(one.key, one.score) for one in ranked.search(ANA, query="Which tea do I drink?")]

    fill(ranked, ANA, tea="On slow Sundays I like some green tea.", coffee="I never drink coffee.")
    alone = ask()
    crowd = {f"k{number}": f"Which tea do I drink? Tea {number}." for number in range(120)}
    fill(ranked, ("users", "anab"), **crowd)
    fill(PawlStore(workspace.for_tenant("other")), ANA, tea="I drink tea.")
    workspace.memory.remember("I drink black tea.")
    assert ask() == alone
    assert sorted(dict(alone)) == ["coffee", "tea"]
    assert [hit.text for hit in workspace.memory.search("tea")] == ["I drink black tea."]
    assert PawlStore(workspace.for_tenant("third")).list_namespaces() == []


def test_a_filter_applies_before_the_ranking_and_pages_fit_together(items):
    fill(items, ANA, **{f"k{number}": "tea " * (number % 7 + 1) for number in range(130)})
    items.put(ANA, "rare", {"text": "A long story, with one cup of tea at its very end.", "n": 1})
    assert keys(items.search(ANA, query="tea", filter={"n": 1})) == ["rare"]
    paged = [
        item
        for offset in range(0, 140, 20)
        for item in items.search(ANA, query="tea", offset=offset, limit=20)
    ]
    assert sorted(keys(paged)) == sorted(keys(items.search(ANA, limit=ALL)))
    assert [one.score for one in paged] == sorted((one.score for one in paged), reverse=True)


def test_a_query_finds_by_meaning_what_was_put_without_the_encoder(store, encoder, monkeypatch):
    with monkeypatch.context() as without, pawl.open() as workspace:
        without.setenv("PAWL_ENCODER", "none")
        fill(PawlStore(workspace), ANA, job="I am a nurse.", pet="We adopted a beagle.")
    with pawl.open() as workspace:
        items = PawlStore(workspace)
        assert keys(items.search(ANA, query="dog")) == ["pet", "job"]
        fill(items, ANA, pet="The rent is due on Monday.", new="Our puppy barks.")
        assert keys(items.search(ANA, query="dog"))[0] == "new"


def test_only_what_is_indexed_is_found_by_a_query(workspace):
    items = PawlStore(workspace)
    value = {"title": "apple", "parts": [{"body": "one\nbanana"}], "top_secret": "cherry"}
    items.put(ANA, "whole", value)
    items.put(ANA, "none", value, index=False)
    items.put(ANA, "path", value, index=["parts[*].body"])
    PawlStore(workspace, index=["title"]).put(ANA, "default", value)
    PawlStore(workspace, index=False).put(ANA, "own", value, index=["parts"])

    def found(query):
        return sorted(keys(items.search(ANA, query=query)))

    assert found("apple") == ["default", "whole"]
    assert found("banana") == ["own", "path", "whole"]
    assert found("secret") == ["whole"]
    assert len(found(None)) == 5
    items.put(ANA, "whole", value, index=False)
    assert found("secret") == []


def test_an_order_leaves_out_what_it_cannot_compare(workspace):
    items = PawlStore(workspace)
    for key, day in enumerate(["2024-01-05", "2025-03-01", None, [], 7]):
        items.put(ANA, key, {"day": day})
    assert keys(items.search(ANA, filter={"day": {"$gt": "2024-06-01"}})) == ["1"]


def test_threads_write_and_search_at_once(items):
    def work(number):
        fill(items, ANA, **{f"own{number}": f"Parcel code{number}.", "shared": f"Turn {number}."})
        return keys(items.search(ANA, query=f"code{number}"))

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(work, range(24))) == [[f"own{number}"] for number in range(24)]
    assert len(items.search(ANA, limit=ALL)) == 25


def test_a_batch_reads_first_and_writes_all_or_nothing(items):
    assert items.batch([PutOp(ANA, "k", {"n": 1}), GetOp(ANA, "k")]) == [None, None]
    with pytest.raises(pawl.UsageError, match="Shorten"):
        items.batch([PutOp(ANA, "k", {"n": 2}), PutOp(BO, "long" * 500, {})])
    assert items.get(ANA, "k").value == {"n": 1}


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda items: items.put(ANA, "k", {"on": [date.min]}), "value of type date"),
        (lambda items: items.put(ANA, "k", {"by": {1: "a"}}), "key of type int"),
        (lambda items: items.put(ANA, "k", "text"), "must be a dict"),
        (lambda items: items.put(ANA, "k", {}, index="text"), "list of paths"),
        (lambda items: items.search(ANA, filter={"n": {"$in": [1]}}), "no operator"),
        (lambda items: items.search(ANA, limit=-1), "negative"),
        (lambda items: PawlStore("a/folder"), "takes a workspace"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(workspace, mistake, words):
    items = PawlStore(workspace)
    items.put(ANA, "k", {"n": 1})
    with pytest.raises(pawl.UsageError, match=words):
        mistake(items)
    assert items.get(ANA, "k").value == {"n": 1}
