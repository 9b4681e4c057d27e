"""Killing one piece of work many times, and holding each outcome against that of no kill."""

import os
import random
import shutil
import signal
import sys
import tempfile
import time
from collections import Counter
from contextlib import chdir, closing, suppress
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

import apsw

from tests.faults.forks import Fork, isolate, warmed_by, working_in

STORE = Path("../store")
_TEMPORARY = tempfile.gettempdir()


class Scenario:
    """Each method is called in the project's folder. A check that fails raises."""

    def prepare(self):
        """Makes the files and the store that every trial starts from."""

    def work(self):
        """The victim. Its first line says that the work has begun, and its last that it is done."""
        raise NotImplementedError

    def inspect(self, lines):
        """Checks that what the victim printed is stored, and says where the kill fell."""
        raise NotImplementedError

    def finish(self):
        """What a user would do after the kill."""
        self.work()

    def end_state(self, lines):
        """Checks that nothing was done twice, and gives what no kill may change."""
        raise NotImplementedError

    def close(self):
        pass


@dataclass
class Tally:
    tries: int = 0
    #: The kills that came after the victim's first line and before its last, by where they fell.
    places: Counter = field(default_factory=Counter)
    failures: int = 0


def campaign(scenario, kills, seed):
    """Goes on until so many kills have fallen in the midst of the work, or until Ctrl-C."""
    with (
        tempfile.TemporaryDirectory(prefix="pawl-kills-", dir=_TEMPORARY) as name,
        closing(scenario),
    ):
        top = Path(name).resolve()
        isolate(top)
        trials = _Trials(scenario, top)
        tally = Tally()
        with suppress(KeyboardInterrupt):
            while tally.places.total() < kills and tally.tries < 5 * kills + 20:
                tally.tries += 1
                trials.kill(random.Random(f"{seed} {tally.tries}"), tally)
        return tally


class _Trials:
    def __init__(self, scenario, top):
        self._scenario = scenario
        # The store names its project, so every trial stands in the same place.
        self._stage, self._start = top / "stage", top / "start"
        os.environ["PAWL_STORE"] = str(self._stage / STORE.name)
        os.environ["XDG_STATE_HOME"] = str(self._stage / "state")
        os.environ["TMPDIR"] = tempfile.tempdir = str(top)
        (self._stage / "project").mkdir(parents=True)
        with chdir(self._stage / "project"):
            scenario.prepare()
        shutil.copytree(self._stage, self._start)
        with self._afresh():
            _succeeded(warmed_by(scenario.work))
        with self._afresh():
            whole = _succeeded(Fork(scenario.work).wait())
            self._expected = scenario.end_state(whole.lines)
        self._gaps = [later - earlier for earlier, later in pairwise(whole.times)]

    def kill(self, chance, tally):
        """After a line, and a part of the time that the next one took when nothing was killed.

        Half of the points are even over time, and half over the lines, so short steps get some.
        """
        weights = self._gaps if chance.random() < 0.5 else None
        (line,) = chance.choices(range(len(self._gaps)), weights)
        delay, family = chance.random() * self._gaps[line], chance.random() < 0.5
        with self._afresh():
            victim = Fork(self._scenario.work)
            while len(victim.lines) <= line and victim.hear():
                pass
            time.sleep(delay)
            victim.kill(family=family)
            place = "unknown"
            try:
                assert victim.code in (0, -signal.SIGKILL), victim.lines[-9:]
                _wait_for_orphans(self._stage)
                place = self._scenario.inspect(victim.lines)
                _succeeded(Fork(self._scenario.finish).wait())
                self._compare(self._scenario.end_state(victim.lines))
            except Exception as error:  # noqa: BLE001 - the campaign goes on, and reports it
                point = f"{delay * 1000:.1f} ms after line {line + 1}{', with its family' * family}"
                tally.failures += 1
                print(f"Try {tally.tries}, {point}: {error!r}", file=sys.stderr, flush=True)
            if victim.code and place:
                tally.places[place] += 1

    def _compare(self, state):
        with closing(apsw.Connection(str(STORE / "pawl.db"))) as database:
            assert database.pragma("integrity_check") == "ok", "The store is damaged."
        for key, wanted in self._expected.items():
            assert state[key] == wanted, f"The {key} differs: {str(state[key])[:300]}"

    def _afresh(self):
        shutil.rmtree(self._stage)
        shutil.copytree(self._start, self._stage)
        return chdir(self._stage / "project")


def _succeeded(fork):
    assert fork.code == 0, f"It exits {fork.code}: {' '.join(fork.lines[-3:])[-1500:]}"
    return fork


def _wait_for_orphans(stage):
    deadline = time.monotonic() + 20
    while working_in(stage):
        assert time.monotonic() < deadline, "A process outlives the kill."
        time.sleep(0.005)
