"""Errors from a server: which are waited out, which fall back and which end the run."""

import json
import socket
import time
from email.utils import formatdate
from itertools import pairwise

import pytest

from pawl.models.failures import refusal
from tests.support.processes import pawl_command
from tests.support.server import Fail, Say, done, shell


@pytest.mark.parametrize("status", [429, 503])
def test_it_waits_as_told_and_goes_on(agent, server, model, status):
    result = agent([Fail(status, "Busy", {"retry-after": "0.2"})] * 4, done())
    assert result.status == "completed"
    assert [event.retry_in for event in agent.of("model.failed")] == [0.2] * 4
    assert all(later - earlier >= 0.2 for earlier, later in pairwise(server.times[:5]))


def test_retry_after_may_be_a_date():
    error = refusal(429, "", {"retry-after": formatdate(time.time() + 100, usegmt=True)})
    assert error.retry_after == pytest.approx(100, abs=20)


@pytest.mark.parametrize(
    ("status", "message"),
    [
        (401, "Incorrect API key provided"),
        (400, "Unknown parameter: 'max_context_tokens'."),
        (429, "insufficient_quota"),
    ],
)
def test_a_lasting_error_ends_the_run_at_once(server, flags, status, message):
    server.play(Fail(status, {"error": {"message": message}}), done())
    finished = pawl_command("run", "Go.", *flags, "--json")
    assert finished.returncode == 1
    assert message in finished.stderr
    assert len(server.requests) == 1
    assert '"context.' not in finished.stdout


def test_a_server_that_is_not_there_is_named(agent):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unused.getsockname()[1]}/v1"
        result = agent(base_url=url)
    assert (result.status, result.stop_reason) == ("failed", "model_error")
    assert url in result.detail


def test_a_fallback_answers_and_is_recorded(agent, server):
    result = agent(
        Fail(404, "No such model"),
        shell("true"),
        done(),
        roles={"main": ["vllm/scripted", "anthropic/spare"]},
        models={"anthropic/spare": {"base_url": server.url}},
    )
    assert result.status == "completed"
    assert [event.route for event in agent.of("model.finished")] == ["anthropic/spare"] * 3


def test_a_long_wait_is_not_sat_out_when_there_is_a_fallback(agent):
    busy = Fail(429, "Busy", {"retry-after": "600"})
    agent(busy, Say("a"), Say("b"), roles={"main": ["vllm/scripted", "vllm/spare"]})
    assert agent.of("model.finished")[0].route == "vllm/spare"


def test_a_key_goes_only_to_its_own_provider(agent, server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "openai-key-12345")
    monkeypatch.setenv("ANTHROPIC_API_KEY", "anthropic-key-12345")
    for provider in ("openai", "anthropic", "ollama"):
        agent(Say("a"), model=f"{provider}/scripted", max_steps=1)
    assert [(one["authorization"], one["x-api-key"]) for one in server.headers] == [
        ("Bearer openai-key-12345", None),
        (None, "anthropic-key-12345"),
        (None, None),
    ]


@pytest.mark.parametrize(
    ("message", "limit"),
    [
        ("prompt is too long: 213462 tokens > 200000 maximum", 200000),
        ("This model's maximum context length is 128000 tokens. However, you sent 130000.", 128000),
        ("Your input exceeds the context window of this model.", None),
        (
            "The input token count (1196265) exceeds the maximum number of tokens allowed "
            "(1048575)",
            1048575,
        ),
        ("This model's maximum prompt length is 131072 but the request has 537812 tokens.", 131072),
        ("Please reduce the length of the messages or completion.", None),
        ("Input is too long for requested model.", None),
        ("The number of tokens to keep is greater than the context length", None),
        ("prompt token count of 70000 exceeds the limit of 64000", 64000),
        ("invalid params, context window exceeds limit", None),
        ("Your request exceeded model token limit: 262144", 262144),
        ("context_length_exceeded", None),
        ("input length and `max_tokens` exceed context limit: 190000 + 16384 > 200000", 200000),
        ("request (3031 tokens) exceeds the available context size (2048 tokens)", 2048),
        ("request_too_large", None),
    ],
)
def test_each_wording_of_an_overflow_is_known(message, limit):
    error = refusal(400, json.dumps({"error": {"message": message}}), {})
    assert (error.kind, error.limit) == ("overflow", limit)


@pytest.mark.parametrize(
    ("status", "message"),
    [
        (400, "max_tokens: 16384 > 8192, which is the maximum allowed number of output tokens"),
        (400, "Unrecognized request argument supplied: context_length"),
        (504, "context deadline exceeded (Client.Timeout or context cancellation while reading)"),
        (503, "Server overloaded: context canceled"),
        (
            400,
            "'max_tokens' is too large: 16384. This model's maximum context length is 16384 "
            "tokens and your request has 600 input tokens",
        ),
        (429, "Request too large for this model on tokens per min: Limit 30000"),
    ],
)
def test_other_errors_about_size_are_no_overflow(status, message):
    assert refusal(status, json.dumps({"error": {"message": message}}), {}).kind != "overflow"
