"""Tokens, cost and prompt caching."""

import json
from itertools import pairwise

import pytest

from pawl import UsageError
from tests.support.server import Raw, Say, anthropic_message, call, chunk, done, shell

PRICED = {"vllm/scripted": {"price": {"input": 2, "output": 10, "cache_read": 0.2}}}


def with_usage(**usage):
    return Raw([chunk("stop", content="Done."), {"choices": [], "usage": usage}, "[DONE]"])


def test_totals_are_what_the_server_reported(agent, server, model):
    usage = agent(shell("true"), done()).usage
    assert [usage.input_tokens, usage.output_tokens] == [
        *map(sum, zip(*server.billed, strict=True))
    ]
    assert usage.cost_usd is None
    assert not usage.estimated


@pytest.mark.parametrize("usage", [False, (0, 0), (10**12, 10**12), (-5, -5)])
def test_a_missing_or_absurd_count_is_estimated(agent, model, usage):
    result = agent(Say("a", usage=usage), Say("b", usage=usage))
    assert result.status == "completed"
    assert result.usage.estimated
    assert 500 < result.usage.input_tokens < 5000
    assert not agent.of("context.summarised")


def test_cached_tokens_count_once_and_cost_less(agent):
    details = {"cached_tokens": 800}
    reply = with_usage(prompt_tokens=1000, completion_tokens=10, prompt_tokens_details=details)
    usage = agent(reply, reply, models=PRICED).usage
    assert (usage.input_tokens, usage.cache_read_tokens) == (2000, 1600)
    assert usage.cost_usd == pytest.approx(2 * (200 * 2 + 800 * 0.2 + 10 * 10) / 1e6)


def test_anthropic_cache_counts_are_part_of_the_prompt(agent):
    counts = {"input_tokens": 5, "cache_read_input_tokens": 900, "cache_creation_input_tokens": 95}
    reply = Raw(list(anthropic_message([], "end_turn", counts)))
    usage = agent(reply, reply, model="anthropic/scripted").usage
    assert (usage.input_tokens, usage.output_tokens, usage.cache_write_tokens) == (2000, 14, 190)


def test_a_known_model_is_priced_from_the_offline_table(agent):
    reply = with_usage(prompt_tokens=1000, completion_tokens=100)
    cost = agent(reply, reply, model="openai/gpt-4o").usage.cost_usd
    assert cost == pytest.approx(2 * (1000 * 2.5 + 100 * 10) / 1e6)


def test_a_cost_limit_needs_a_price(agent, server):
    with pytest.raises(UsageError, match="price of vllm/scripted is unknown"):
        agent(done(), max_cost=1)
    assert not server.requests


def test_a_server_that_cuts_the_prompt_is_warned_of_once(agent):
    agent(Say("a", usage=(2048, 5)), Say("b", usage=(2048, 5)), instruction="word " * 8000)
    (warning,) = agent.of("warning")
    assert "cutting the prompt" in warning.message


def test_each_request_begins_with_the_one_before(agent, server, model):
    agent(shell("echo a"), call("search_files", pattern="x"), done())
    marker = ', "cache_control": {"type": "ephemeral"}'
    texts = [json.dumps(request).replace(marker, "") for request in server.requests]
    for earlier, later in pairwise(texts):
        assert later.startswith(earlier.removesuffix("]}"))


@pytest.mark.parametrize("name", ["anthropic/scripted", "openrouter/anthropic/scripted"])
def test_the_prefix_and_the_last_message_are_marked_for_the_cache(agent, server, name):
    agent(shell("true"), done(), model=name)
    for request in server.requests:
        assert json.dumps(request).count("cache_control") == 2
        assert "cache_control" in request["messages"][-1]["content"][-1]
