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


@pytest.mark.parametrize(
    ("fields", "dollars"),
    [
        ({"is_byok": True, "cost": 0.05, "cost_details": {"upstream_inference_cost": 1}}, 1.05),
        ({"is_byok": True, "cost": 0, "cost_details": {"upstream_inference_cost": 1}}, 1),
        ({"is_byok": False, "cost": 1, "cost_details": {"upstream_inference_cost": 1}}, 1),
        ({"cost": 1, "cost_details": {"upstream_inference_cost": 1}}, 1),
        ({"is_byok": True, "cost": 0.05}, (1000 * 2.5 + 100 * 10) / 1e6),
    ],
)
def test_openrouters_fee_and_the_bill_behind_it_each_count_once(agent, fields, dollars):
    reply = with_usage(prompt_tokens=1000, completion_tokens=100, **fields)
    result = agent(reply, model="openrouter/openai/gpt-4o", max_steps=1)
    assert result.usage.cost_usd == pytest.approx(dollars)


@pytest.mark.parametrize(("total", "output"), [(6100, 5100), (1100, 100), (0, 100)])
def test_thinking_that_shows_only_in_the_total_is_output(agent, total, output):
    reply = with_usage(prompt_tokens=1000, completion_tokens=100, total_tokens=total)
    usage = agent(reply, model="gemini/gemini-3.1-pro-preview", max_steps=1).usage
    assert usage.output_tokens == output
    assert usage.cost_usd == pytest.approx((1000 * 2 + output * 12) / 1e6)


def test_a_context_is_compacted_before_its_price_rises(agent, server):
    steps = [shell(f"seq {number} 5000") for number in range(25)]
    assert agent(steps, done(), model="anthropic/claude-haiku-5-5").status == "completed"
    assert 75_000 < max(prompt for prompt, _ in server.billed) < 100_000
    assert len(agent.of("context.pruned")) <= 2
    assert not agent.of("context.summarised")


def test_a_limit_that_the_user_gave_beats_the_step_in_price(agent):
    steps = [shell(f"seq {number} 5000") for number in range(25)]
    agent(steps, done(), model="anthropic/claude-haiku-5-5", context_limit=500_000)
    assert not agent.of("context.pruned")


def test_each_request_begins_with_the_one_before(agent, server, model):
    agent(shell("echo a"), call("search_files", pattern="x"), done())
    marker = ', "cache_control": {"type": "ephemeral"}'
    texts = [json.dumps(request).replace(marker, "") for request in server.requests]
    for earlier, later in pairwise(texts):
        assert later.startswith(earlier.removesuffix("]}"))


@pytest.mark.parametrize(
    "name",
    ["anthropic/x", "openrouter/anthropic/x", "openrouter/~anthropic/x", "openrouter/qwen/x"],
)
def test_the_prefix_and_the_last_message_are_marked_for_the_cache(agent, server, name):
    agent(shell("true"), done(), model=name)
    for request in server.requests:
        assert json.dumps(request).count("cache_control") == 2
        assert "cache_control" in request["messages"][-1]["content"][-1]
