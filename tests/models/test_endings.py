"""Replies that end in a way that is no answer."""

import json

import pytest

from tests.support.processes import pawl_command
from tests.support.server import (
    Fail,
    Raw,
    anthropic_message,
    chunk,
    done,
    message_item,
    response_events,
    shell,
)

USAGE = {"choices": [], "usage": {"prompt_tokens": 1000, "completion_tokens": 50}}
COUNTS = {"input_tokens": 1000}
MALFORMED = "function_call_filter: MALFORMED_FUNCTION_CALL"
NATIVE = {"choices": [{"finish_reason": "stop", "native_finish_reason": "MALFORMED_FUNCTION_CALL"}]}
FAILED = {
    MALFORMED: ("gemini/x", [chunk(MALFORMED), USAGE]),
    "new_reason": ("vllm/x", [chunk("new_reason", content="Done."), chunk("stop"), USAGE]),
    "tool_calls": ("vllm/x", [chunk("tool_calls", content="I will look."), USAGE]),
    "MALFORMED_FUNCTION_CALL": ("openrouter/google/x", [NATIVE, USAGE]),
    **{
        reason: ("anthropic/x", list(anthropic_message([], reason, COUNTS, 50)))
        for reason in ("schema_enforcement_failed", "server_timeout", "tool_use")
    },
    "other": ("openai-responses/x", response_events([message_item("Do")], "other", (1000, 50))),
}
REFUSED = [
    ("vllm/x", [chunk(refusal="I can"), chunk(refusal="not."), chunk("stop"), USAGE]),
    ("gemini/x", [chunk("content_filter: PROHIBITED_CONTENT"), USAGE]),
    ("anthropic/x", list(anthropic_message([], "refusal", COUNTS, 50))),
]


@pytest.mark.parametrize("reason", FAILED)
def test_a_failed_generation_is_asked_for_again_and_paid_for(agent, server, reason):
    model, events = FAILED[reason]
    result = agent(Raw(events), done(), model=model)
    assert (result.status, result.steps) == ("completed", 2)
    assert server.requests[1] == server.requests[0]
    assert reason in agent.of("model.failed")[0].error
    assert result.usage.total_tokens == 1050 + sum(map(sum, server.billed))


def test_one_that_goes_on_failing_ends_the_run_with_the_cause(server, flags):
    server.otherwise = lambda said: Raw(FAILED[MALFORMED][1])
    ended = pawl_command("run", "Go.", *flags)
    assert (ended.returncode, len(server.requests)) == (1, 4)
    assert MALFORMED in ended.stderr.splitlines()[-2]
    totals = json.loads(pawl_command("runs", "export", "last", "--format", "atif").stdout)
    assert totals["final_metrics"]["total_prompt_tokens"] == 4000


def test_retries_stop_at_the_cost_limit(agent, server):
    server.otherwise = lambda said: Raw(FAILED[MALFORMED][1])
    price = {"vllm/scripted": {"price": {"input": 1000, "output": 0}}}
    result = agent(models=price, max_cost=1.5)
    assert (result.stop_reason, result.usage.cost_usd) == ("max_cost", 2)


@pytest.mark.parametrize(("model", "events"), REFUSED)
def test_a_refusal_is_no_claim(agent, server, model, events):
    assert agent(Raw(events), done(), model=model).stop_reason == "refused"
    assert len(server.requests) == 1


@pytest.mark.parametrize(("model", "events"), REFUSED)
def test_a_refusal_goes_to_the_fallback(agent, server, model, events):
    spare = {"models": {"llamacpp/spare": {"base_url": server.url}}}
    result = agent(
        Raw(events), done(), model=model, roles={"main": ["vllm/y", *spare["models"]]}, **spare
    )
    assert result.status == "completed"
    assert {event.route for event in agent.of("model.finished")} == {"llamacpp/spare"}
    assert result.usage.total_tokens == 1050 + sum(map(sum, server.billed))


def test_a_reply_that_the_context_cut_short_leads_to_compaction(agent):
    full = anthropic_message([], "model_context_window_exceeded", {"input_tokens": 15_000}, 50)
    steps = [shell(f"seq {number} 3000") for number in range(4)]
    assert agent(steps, Raw(list(full)), done(), model="anthropic/x").status == "completed"
    assert agent.of("context.pruned")


def test_openrouter_gives_the_upstreams_own_words(agent):
    raw = json.dumps({"type": "error", "error": {"message": "Your organisation is disabled."}})
    error = {
        "message": "Provider returned error",
        "metadata": {"raw": raw, "provider_name": "Acme"},
    }
    result = agent(Fail(400, {"error": error}), model="openrouter/x/y")
    assert "Acme: Your organisation is disabled." in result.detail


@pytest.mark.parametrize(
    ("status", "message", "cause"),
    [
        (401, "Incorrect key", "key"),
        (400, "Please pass a valid API key", "key"),
        (404, "Not found", "model"),
        (400, "x/y is not a valid model ID", "model"),
        (400, "Model Not Exist", "model"),
        (429, "Slow down", "rate_limit"),
        (429, "insufficient_quota", "quota"),
        (400, "Your credit balance is too low", "quota"),
        (400, "Something else", None),
    ],
)
def test_a_failure_names_its_cause(agent, status, message, cause):
    agent(Fail(status, {"error": {"message": message}}, {"retry-after": "9999"}))
    assert agent.of("model.failed")[0].cause == cause
