"""The scoring of the side-by-side benchmarks. No peer is installed here."""

import json
import subprocess
import sys

import numpy as np
import pytest

from benchmarks.peers.chunks import Chunking
from benchmarks.peers.contestants import Found, Result, fused, run_pawl
from benchmarks.peers.environments import ROOT
from benchmarks.peers.guards import first_below
from benchmarks.peers.memories import haystacks_of, top_ten, within
from pawl.memory.records import Turn


def conversations(path, many):
    turns = [
        {"id": "a", "speaker": "Ada", "text": "The kiln cracked."},
        {"id": "b", "speaker": "Bo", "text": "I bought a canoe."},
    ]
    questions = [
        {"text": "What cracked?", "evidence": ["a"]},
        {"text": "What about the canoe?", "evidence": ["b", "elsewhere"]},
        {"text": "Who won?", "evidence": []},
    ]
    lines = (json.dumps({"id": n, "turns": turns, "questions": questions}) for n in range(many))
    path.write_text("\n".join(lines))
    return path


def test_without_data_it_says_where_to_get_some_and_succeeds():
    command = [sys.executable, "-m", "benchmarks.peers.memories"]
    assert "snap-research/LoCoMo" in subprocess.check_output(command, cwd=ROOT, text=True)


def test_the_haystacks_that_were_fitted_on_are_not_scored(tmp_path):
    path = conversations(tmp_path / "locomo.jsonl", 6)
    assert [one.name for one in haystacks_of(path, fitting=False)] == ["4", "5"]
    assert [one.name for one in haystacks_of(path, fitting=True)] == ["0", "1", "2", "3"]
    with pytest.raises(SystemExit, match="after the first 4"):
        haystacks_of(conversations(path, 4), fitting=False)


def test_recall_is_the_share_of_evidence_over_questions_that_have_some(tmp_path):
    haystacks = haystacks_of(conversations(tmp_path / "mine.jsonl", 1), fitting=False)
    assert top_ten(haystacks, run_pawl(haystacks, None)) == [100, 50]


def test_a_peer_keeps_the_hit_that_passes_the_budget():
    ranking = [Found("a", 900), Found("b", 300), Found("c", 300), Found("d", 10)]
    assert within(ranking, 1000) == [Found("a", 500), Found("b", 300), Found("c", 300)]


def test_fusion_puts_first_what_both_found_and_costs_what_both_cost():
    a, b, c = (Found(name, 1) for name in "abc")
    both = fused(Result([[a, b]], search=1), Result([[c, b]], search=2))
    assert (both.rankings, both.search) == ([[b, a, c]], 3)


def test_a_label_and_the_previous_turn_are_indexed_but_take_none_of_the_budget():
    turns = [
        Turn(id="a", text="Where?"),
        Turn(id="b", text="Oslo.", speaker="Bo", time="2023-05-08"),
    ]
    _, chunk = Chunking("dated", with_previous=True).chunks(turns)
    assert (chunk.indexed, chunk.passage) == ("8 May 2023, Bo: Oslo.\nWhere?", "Oslo.")


def test_a_t_test_acts_at_its_first_reading_below_alpha():
    caught, missed = first_below(np.array([[0.5, 0.01, 0.5], [0.5, 0.06, 0.5]]), 0.05)
    assert (caught, missed[0]) == (("regression", 2), "open")
