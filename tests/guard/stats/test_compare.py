"""Comparing two arms."""

import json
import os
import random
from dataclasses import replace
from importlib.resources import files

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pawl.guard import Trace, compare
from pawl.guard.packet import runs_to_clear
from tests.support.processes import write_files
from tests.support.traces import runs

SCHEMA = json.loads(files("pawl.guard").joinpath("packet.schema.json").read_text())


@pytest.mark.parametrize(
    ("change", "verdict", "labels"),
    [
        ({}, "no_regression", []),
        ({"success": 0.75}, "regression_detected", ["success_rate_regression"]),
        ({"factor": 1.5}, "regression_detected", ["latency_regression"]),
        ({"stalls": 0.2}, "regression_detected", ["latency_regression"]),
        (
            {"success": 0},
            "regression_detected",
            ["success_rate_regression", "consecutive_failures"],
        ),
    ],
)
def test_a_change_is_named_and_the_runs_that_it_needed(change, verdict, labels):
    baseline, candidate = runs(600, 1), runs(600, 3, **change)
    packet = compare(baseline, candidate)
    assert (packet.verdict, packet["failure_labels"], packet.improved) == (verdict, labels, False)
    assert compare(baseline, candidate[: packet.decided_at]).verdict == verdict
    assert compare(baseline, candidate[: packet.decided_at - 1]).verdict != verdict


def test_a_gain_is_shown_but_speed_bought_with_failures_is_none():
    assert compare(runs(300, 1, success=0.6), runs(300, 2)).improved
    assert compare(runs(300, 1, success=1), runs(300, 2, success=1, factor=0.5)).improved
    assert not compare(runs(300, 1), runs(60, 2, success=0.85, factor=0.5)).improved


def test_a_baseline_with_no_failure_is_no_obstacle():
    assert compare(runs(50, 1, success=1), runs(20, 2, success=0.5)).rollback_expected


def test_too_little_is_inconclusive_and_says_how_much_more():
    unscored = [
        one if at % 10 == 0 else replace(one, success=None) for at, one in enumerate(runs(3000, 2))
    ]
    for arms in [([], []), (runs(99, 1), []), ([], runs(99, 2)), (runs(300, 1), unscored)]:
        packet = compare(*arms)
        assert (packet.verdict, packet.decided_at) == ("inconclusive", None)
    assert 200 < compare(runs(300, 1), runs(10, 2)).runs_needed.candidate < 800


@pytest.mark.parametrize(("factor", "latency"), [(1, "open"), (1.5, "worse")])
def test_no_number_of_runs_is_said_to_clear_what_is_worse(factor, latency):
    packet = compare(runs(300, 1, success=0.5), runs(20, 2, success=0.8, factor=factor))
    assert (packet.measures.latency_ms.status, bool(packet.runs_needed)) == (latency, True)
    assert bool(runs_to_clear(packet)) == (latency == "open")


@pytest.mark.parametrize("paired", [False, True])
def test_flaky_cases_raise_few_false_alarms(paired):
    chance = random.Random(0)

    def arm():
        return [
            replace(
                one,
                success=chance.random() < (0.5, 1, 0)[at % 3],
                case_id=str(at % 30) if paired else None,
            )
            for at, one in enumerate(runs(90, chance.random()))
        ]

    assert sum(compare(arm(), arm()).rollback_expected for _ in range(100)) <= 5


def test_pairing_sees_a_loss_that_the_cases_differences_hide():
    old = [
        replace(one, success=at % 2 == 0, case_id=str(at)) for at, one in enumerate(runs(100, 1))
    ]
    new = [replace(one, success=one.success and at >= 20) for at, one in enumerate(old)]
    assert compare(old, new).verdict == "regression_detected"
    unpaired = ([replace(one, case_id=None) for one in arm] for arm in (old, new))
    assert compare(*unpaired).verdict == "inconclusive"


def test_an_outage_in_both_arms_is_not_blamed_on_the_candidate():
    arms = (runs(40, seed, success=0, factor=9) + runs(260, seed) for seed in (1, 2))
    assert not compare(*arms).rollback_expected


def test_a_trace_sent_five_times_and_a_conversation_each_count_once():
    failure = Trace(agent_id="a", task="t", success=False, latency_ms=1, trace_id="x")
    turns = [replace(failure, trace_id=None, unit="chat")] * 9
    for candidate in ([failure] * 5, turns):
        packet = compare(runs(300, 1), candidate)
        assert (packet.verdict, packet.candidate_window.scored) == ("inconclusive", 1)


def test_arms_are_compared_at_equal_age():
    def rated(traces, start, now):
        """Complaints come in a minute, and praise in a day."""
        delays = [86_400 if one.success else 60 for one in traces]
        return [
            replace(one, timestamp=start + at, **known)
            for at, (one, delay) in enumerate(zip(traces, delays, strict=True))
            for known in [
                {"scored_at": start + at + delay} if start + at + delay < now else {"success": None}
            ]
        ]

    now = 1_700_000_000
    packet = compare(rated(runs(300, 1), now - 500_000, now), rated(runs(300, 2), now - 1000, now))
    assert packet.verdict == "inconclusive"


@pytest.mark.parametrize(
    ("age", "verdict"), [(0, "no_regression"), (600, "untrusted"), (None, "untrusted")]
)
def test_a_missing_or_old_artifact_blocks_trust(age, verdict):
    if age is not None:
        write_files({"report": ""})
        os.utime("report", (1.7e9 - age, 1.7e9 - age))
    candidate = [replace(one, artifact_ref="report", timestamp=1.7e9) for one in runs(600, 3)]
    assert compare(runs(600, 1), candidate).verdict == verdict


@pytest.mark.parametrize(
    ("results", "latency", "labels"),
    [
        ([1] * 19 + [0], 115, []),
        ([1, 1, 1, 0] * 5, 100, ["success_rate_regression"]),
        ([1] * 20, 125, ["latency_regression"]),
        ([1] * 95 + [0] * 5, 100, ["consecutive_failures"]),
    ],
)
def test_the_thresholds_are_exactly_those(results, latency, labels):
    old = [Trace(agent_id="a", task="t", success=True, latency_ms=100)] * 20
    new = [replace(old[0], success=result, latency_ms=latency) for result in results]
    assert compare(old, new, rule="thresholds").failure_labels == labels


any_arm = st.lists(
    st.builds(
        Trace,
        agent_id=st.just("a"),
        task=st.sampled_from("tu"),
        success=st.none() | st.booleans(),
        latency_ms=st.none() | st.floats(0, 1e12),
        score=st.none() | st.floats(0, 1),
        cost_usd=st.none() | st.floats(0, 1e12),
        metrics=st.dictionaries(st.just("m"), st.floats(-1e12, 1e12)),
        interrupted=st.sampled_from([False] * 5 + [True]),
        case_id=st.none() | st.sampled_from("abcdefg"),
        unit=st.none() | st.sampled_from("uv"),
    ),
    max_size=20,
)


@given(any_arm, any_arm, st.sampled_from(["sequential", "fixed", "thresholds"]))
def test_any_arms_give_a_packet_that_fits_the_schema(old, new, rule):
    jsonschema.validate(json.loads(json.dumps(compare(old, new, rule), allow_nan=False)), SCHEMA)
