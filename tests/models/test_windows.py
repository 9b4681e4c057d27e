"""Servers whose context is small, or that drop what does not fit."""

import pytest

from tests.support.providers import Ollama
from tests.support.server import Say, done, shell

TASK = {"instruction": "Count the lines of each output.", "model": "ollama/scripted"}


@pytest.fixture
def server(serve):
    return serve(Ollama, 4096)


@pytest.mark.parametrize("bytes_per_token", [2, 3, 4])
@pytest.mark.parametrize("limit", [None, 100_000])
def test_ollamas_window_is_learnt_and_nothing_is_dropped(agent, server, bytes_per_token, limit):
    server.bytes_per_token = bytes_per_token
    both = [("run_command", {"command": f"seq {start} 9000"}) for start in (1, 2)]
    steps = [shell(f"seq {number} 400") for number in range(12)]
    result = agent(steps, Say(calls=both), done(), **TASK, context_limit=limit)
    assert result.status == "completed"
    assert not any(server.dropped)
    assert agent.of("context.limited")[0].limit == 4096
    assert "OLLAMA_CONTEXT_LENGTH" in agent.of("warning")[0].message


def test_a_task_that_cannot_fit_is_not_sent(agent, server):
    result = agent(done(), **TASK | {"instruction": "Do this. " * 3000})
    assert (result.stop_reason, server.requests) == ("context_overflow", [])
    assert "OLLAMA_CONTEXT_LENGTH" in result.detail


def test_a_fallback_is_asked_only_when_its_turn_comes(agent, server):
    roles = {"main": ["vllm/scripted", "ollama/spare"]}
    agent(done(), roles=roles, models={"ollama/spare": {"base_url": server.url}})
    assert "/api/generate" not in server.paths


@pytest.mark.parametrize("lines", [150, 400, 1500, 6000])
@pytest.mark.parametrize("size", [3000, 4096])
def test_a_server_whose_counts_show_a_cut_never_ends_a_run_without_its_task(
    agent, serve, lines, size
):
    server = serve(Ollama, size, tells=False)
    steps = iter([shell(f"seq -f 'line %g' {number} {lines}") for number in range(14)])
    server.otherwise = lambda said: (
        Say("Lost.") if server.dropped[-1] else next(steps, Say("Done."))
    )
    result = agent(**TASK | {"model": "openai/scripted", "base_url": server.url})
    assert (result.status, result.answer) == ("completed", "Done.")
    assert any("cuts the prompt" in event.error for event in agent.of("model.failed"))
    assert next(steps, None) is None


def test_a_first_prompt_that_is_cut_stops_the_run(agent, serve):
    server = serve(Ollama, 2048, tells=False)
    server.otherwise = lambda said: Say("Done.")
    result = agent(instruction="word " * 8000, model="openai/scripted", base_url=server.url)
    assert result.stop_reason == "context_overflow"
    assert "2,048" in result.detail


@pytest.mark.parametrize("usage", [(10, 5), (1000, 5), (2000, 5), (90_000, 5)])
def test_a_count_that_is_made_up_is_no_sign_of_a_cut(agent, usage):
    replies = [Say(calls=[("run_command", {"command": f"seq {n}"})], usage=usage) for n in (9, 99)]
    result = agent(replies, Say("a", usage=usage), Say("b", usage=usage))
    assert (result.status, agent.of("model.failed")) == ("completed", [])


@pytest.mark.parametrize(
    ("model", "path", "page"),
    [
        ("llamacpp/x", "/props", {"default_generation_settings": {"n_ctx": 20_000}}),
        ("vllm/x", "/v1/models", {"data": [{"id": "x", "max_model_len": 20_000}]}),
    ],
)
def test_other_servers_are_asked_too(agent, server, model, path, page):
    server.pages[path] = page
    agent(done(), model=model)
    assert agent.of("context.limited")[0].limit == 20_000
