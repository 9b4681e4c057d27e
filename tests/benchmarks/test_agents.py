"""The comparison of agents, without its peers: a judge must fail a run that deserves it."""

from dataclasses import replace

from benchmarks.peers.agents.contenders import PAWL
from benchmarks.peers.agents.mishaps import MISHAPS, run
from benchmarks.peers.environments import quiet


def test_an_outcome_follows_what_the_agent_did():
    cut = next(mishap for mishap in MISHAPS if "cuts a command" in mishap.title)
    assert cut.outcome(PAWL, usual_mb=0) == "yes"
    assert replace(cut, replies=[run("touch data")]).outcome(PAWL, usual_mb=0) == "no: it runs"


def test_a_peer_inherits_no_key_and_no_tracing(monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "not-for-a-peer")
    monkeypatch.setenv("LANGSMITH_TRACING", "true")
    assert "not-for-a-peer" not in quiet().values()
    assert quiet()["LANGSMITH_TRACING"] == "false"
