"""Simulated runs."""

import random

from pawl.guard import Trace


def runs(many, seed, success=0.92, factor=1, stalls=0, **fields):
    chance = random.Random(seed)
    return [
        Trace(
            agent_id="agent",
            task=f"task {number}",
            success=chance.random() < success,
            latency_ms=chance.lognormvariate(6, 0.4) * factor * (1, 5)[chance.random() < stalls],
            **fields,
        )
        for number in range(many)
    ]


def feed(guard, *arms):
    """Records the arms' runs in turn."""
    for traces in zip(*arms, strict=True):
        for trace in traces:
            guard.record(trace)
