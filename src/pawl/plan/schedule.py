"""Putting lanes in waves."""

from collections.abc import Mapping, Sequence
from graphlib import CycleError, TopologicalSorter

from pawl.core.errors import UsageError
from pawl.plan.scopes import overlap, reach


def in_waves(before: Mapping[str, Sequence[str]], cap: int) -> list[list[str]]:
    """A lane comes after all that it depends on, and never beside one whose scope it overlaps.

    Those with the longest chain behind them go first, and else the order given holds.
    """
    chain = dict.fromkeys(before, 0)
    for name in reversed(in_order(before)):
        for earlier in before[name]:
            chain[earlier] = max(chain[earlier], chain[name] + 1)
    rank = {name: (-chain[name], place) for place, name in enumerate(before)}
    reaches = {name: reach(name) for name in before}
    sorter = TopologicalSorter(before)
    sorter.prepare()
    waves: list[list[str]] = []
    ready: list[str] = []
    while sorter.is_active():
        if freed := sorter.get_ready():
            ready = sorted([*ready, *freed], key=rank.__getitem__)
        wave: list[str] = []
        for name in ready:
            if len(wave) == cap:
                break
            if not any(overlap(reaches[name], reaches[other]) for other in wave):
                wave.append(name)
        for name in wave:
            ready.remove(name)
        sorter.done(*wave)
        waves.append(wave)
    return waves


def in_order(before: Mapping[str, Sequence[str]]) -> list[str]:
    try:
        return list(TopologicalSorter(before).static_order())
    except CycleError as error:
        cycle = " -> ".join(error.args[1])
        raise UsageError(
            f"The dependencies have a cycle: {cycle}. Take one of them out."
        ) from error
