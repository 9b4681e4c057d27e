"""Reading the evidence, and acting on it as the routing says."""

import time
from collections.abc import Mapping

from pawl.core.messages import Json
from pawl.guard.checks import DRIFT, STALE, drifted, named_routes
from pawl.guard.keeper import Keeper, proof_of
from pawl.guard.observations import at_equal_age, observe
from pawl.guard.packet import PATCH, Packet, assess
from pawl.guard.rules import (
    LATENCY,
    LEAST_FOR_THRESHOLDS,
    STREAK,
    STREAK_LENGTH,
    SUCCESS,
    Rule,
    decide,
    harm,
)
from pawl.guard.state import Canary, State
from pawl.guard.windows import LEAST_REFERENCE, RECENT, Arms, CanaryWindow, WatchWindow, draws

#: `block` keeps a canary from being promoted. `review` also stops it until a person decides.
ACTIONS = ("rollback", "review", "block", "strategy", "ignore")
ROUTING = {
    SUCCESS: "rollback",
    PATCH: "rollback",
    LATENCY: "rollback",
    STREAK: "strategy",
    DRIFT: "block",
}

#: A watch never ends, so it needs far more evidence than a canary does.
WATCH = Rule(alpha=1 / 3000)
#: A decline within this many runs and days of a promotion is blamed on it.
_PROBATION_RUNS, _PROBATION_SECONDS = 300, 7 * 86_400
_CLEARED_BY_THRESHOLDS = 100
#: A canary is read again when it has grown by a share, a larger one while nothing points to harm.
_GROWTH, _CALM_GROWTH, _LEAST_RUNS = 0.15, 0.5, 60
#: A baseline is read after this many runs. For either, a failure counts as several.
_WATCH_STRIDE, _FAILURE_WEIGHT = 40, 4


class Reviewer:
    """Evidence may be read at any time, so it is read only as often as it can have moved."""

    def __init__(self, keeper: Keeper, routing: Mapping[str, str]) -> None:
        self.routing = ROUTING | dict(routing)
        self._keeper = keeper
        self._canary: CanaryWindow | None = None
        self._watch: WatchWindow | None = None
        self._due = 0.0
        self._seq = self._failures = 0
        self._late_outcomes = False
        self._streak_end: int | None = None

    def is_due(self, *, failed: bool, late: bool = False) -> bool:
        self._due -= _FAILURE_WEIGHT if failed else 1
        self._late_outcomes |= late
        self._failures = self._failures + 1 if failed else 0
        return (
            self._due <= 0 or self._failures == STREAK_LENGTH or self._seq != self._keeper.state.seq
        )

    def window(self, state: State, canary: Canary) -> CanaryWindow:
        if not self._canary or self._canary.canary != canary:
            store = self._keeper.store
            self._canary = CanaryWindow(store, canary, state.baseline or "", state.since)
        return self._canary

    def review(self) -> Packet | None:
        """Acts if there is cause. Returns a packet if the user's strategy is to be called."""
        keeper = self._keeper
        with keeper.lock:
            state = keeper.refresh()
            self._seq, self._due = state.seq, _WATCH_STRIDE
            if state.canary:
                verdict = self._review_canary(state, state.canary)
            else:
                verdict = self._review_baseline(state) if state.baseline else None
        keeper.settle()
        return verdict

    def present(self) -> Json:
        """The packet of the runs so far, with its basis."""
        state = self._keeper.state
        if state.canary:
            return self._proof(
                state, self.window(state, state.canary).arms(), Rule(**state.canary.rule)
            )
        return self._proof(state, self._watched(state), WATCH)

    def _review_canary(self, state: State, canary: Canary) -> Packet | None:
        old, new = arms = self.window(state, canary).arms()
        rule = Rule(**canary.rule)
        spent = len(new) >= canary.max_runs or time.time() >= canary.ends
        quick = decide(observe(at_equal_age(old, new)), observe(new), rule, latest_only=True)
        calm = rule.name == "sequential" and quick.logs.get("worse", 0) <= 0
        stride = max(len(new) / canary.share, _LEAST_RUNS) * (_CALM_GROWTH if calm else _GROWTH)
        self._due = min(stride, canary.max_runs - len(new))
        least = {"regression": LEAST_FOR_THRESHOLDS, "cleared": _CLEARED_BY_THRESHOLDS}
        early = rule.name == "thresholds" and len(new) < least.get(quick.outcome, 0)
        wanting = quick.outcome == "cleared" and canary.needs_gain and not quick.improved
        undecided = quick.outcome == "open" or wanting or (early and STREAK not in quick.labels)
        drifting = self.routing[DRIFT] in ("rollback", "review") and drifted(
            new, self._routes(state)
        )
        if not spent and (state.alarm or (undecided and not drifting)):
            return None
        proof = self._proof(state, arms, rule)
        packet = Packet(proof["packet"])
        actions = {self.routing.get(label) for label in packet["failure_labels"]}
        if rule.name == "thresholds" and packet["failure_labels"] == [STREAK]:
            actions.add("rollback")
        if "rollback" in actions and not state.alarm:
            return self._roll_back(canary.version, proof, "strategy" in actions)
        if "review" in actions and not state.alarm:
            self._commit(
                state.seq, ("detected", None, proof | {"labels": packet["failure_labels"]})
            )
        elif not (undecided or state.alarm) and _may_promote(packet, canary):
            self._commit(state.seq, ("promoted", canary.version, proof))
        elif spent:
            self._commit(
                state.seq, ("expired", canary.version, proof | {"reason": "It reached its limit."})
            )
        return None

    def _review_baseline(self, state: State) -> Packet | None:
        old, new = self._watched(state)
        harms = (
            harm(observe(old), observe(new), RECENT, WATCH)
            if len(old) >= LEAST_REFERENCE
            else [0.0]
        )
        declined = max(harms) >= 1 / WATCH.alpha
        strays = drifted(new, self._routes(state)) - {trace.provider_route for trace in old}
        if state.alarm and max(harms) < 1 and not strays:
            self._commit(state.seq, ("recovered", None, {}))
        elif (declined and not {SUCCESS, LATENCY} & set(state.alarm)) or (
            strays and not state.alarm
        ):
            window = new[-RECENT[harms.index(max(harms))] :] if declined else new
            proof = self._proof(state, (old, window), WATCH)
            labels = proof["packet"]["failure_labels"]
            actions = {self.routing.get(label) for label in labels}
            if "rollback" in actions and self._on_probation(state):
                return self._roll_back(state.baseline or "", proof, "strategy" in actions)
            if set(labels) - {STALE}:
                self._commit(state.seq, ("detected", None, proof | {"labels": labels}))
        return self._new_streak(state)

    def _new_streak(self, state: State) -> Packet | None:
        latest = (
            self._watch.latest(RECENT[-1])
            if self._watch and self.routing[STREAK] == "strategy"
            else []
        )
        length = 0
        for trace in latest:
            length = 0 if trace.success else length + 1
            if length == STREAK_LENGTH and (trace.number or 0) > (self._streak_end or 0):
                first, self._streak_end = self._streak_end is None, trace.number
                # A process that has just started heeds only a streak that is still going on.
                if not first or all(not one.success for one in latest[latest.index(trace) :]):
                    return Packet(self.present()["packet"], failure_labels=[STREAK])
        self._streak_end = self._streak_end or 0
        return None

    def _roll_back(self, version: str, proof: Json, call_strategy: bool) -> Packet | None:
        labels = [*proof["packet"]["failure_labels"], PATCH]
        packet = Packet(proof["packet"], failure_labels=labels, rollback_expected=True)
        detection = ("detected", None, proof | {"packet": dict(packet), "labels": labels})
        rollback: list[tuple[str, str, Json]] = (
            [("rolled_back", version, {})] if self.routing[PATCH] == "rollback" else []
        )
        done = self._commit(self._keeper.state.seq, detection, *rollback)
        return packet if done and call_strategy else None

    def _commit(self, seq: int, *events: tuple[str, str | None, Json]) -> bool:
        """Nothing happens if another process has changed the trail since it stood at `seq`."""
        with self._keeper.changing() as state:
            if state.seq != seq:
                return False
            for kind, version, fields in events:
                if version:
                    self._keeper.conclude(kind, version, **fields)
                else:
                    self._keeper.append(kind, **fields)
        return True

    def _watched(self, state: State) -> Arms:
        key = state.baseline or "", state.since
        if not self._watch or self._watch.key != key:
            self._watch = WatchWindow(self._keeper.store, *key, state.promotion)
        reread, self._late_outcomes = self._late_outcomes, False
        return self._watch.arms(reread=reread)

    def _on_probation(self, state: State) -> bool:
        if not state.promotion:
            return False
        _, at, after = state.promotion
        span = state.baseline or "", after, self._keeper.store.last_number()
        runs = self._keeper.store.scored(*span, _PROBATION_RUNS * 50, newest=False)
        return draws(runs) <= _PROBATION_RUNS and time.time() - at <= _PROBATION_SECONDS

    def _routes(self, state: State) -> list[str]:
        version = state.canary.version if state.canary else state.baseline
        named = (
            [] if self.routing[DRIFT] == "ignore" else named_routes(self._keeper.config(version))
        )
        return list(named)

    def _proof(self, state: State, arms: Arms, rule: Rule) -> Json:
        routes = self._routes(state)
        packet = assess(*arms, rule, routes, trail_whole=state.whole)
        return proof_of(Packet(packet, agent_id=self._keeper.store.agent), arms, routes)


def _may_promote(packet: Packet, canary: Canary) -> bool:
    gained = packet["improved"] or not canary.needs_gain
    return bool(packet["verdict"] == "no_regression" and gained)
