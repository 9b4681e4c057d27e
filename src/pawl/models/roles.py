"""Asking a role: its routes in order, each with retries."""

import asyncio
import random
import time
from collections.abc import Mapping, Sequence

from pawl.core.budget import Budget
from pawl.core.events import Emit, ModelFailed, ModelFinished, ModelStarted, TextDelta, Warned
from pawl.core.messages import images_in
from pawl.core.text import well_formed
from pawl.core.usage import Usage
from pawl.models.exchange import Answer, Model, Request
from pawl.models.failures import ModelError
from pawl.models.metering import meter, seems_cut
from pawl.models.prices import cost_of
from pawl.models.replay import ReplayModel
from pawl.models.route import REPLAY, Route
from pawl.models.thinking import ThinkingFilter, without_thinking
from pawl.models.withholding import Withheld

MAIN = "main"
SUMMARY = "summary"

_RETRIES = 7
_RETRIES_WHEN_TOLD = 10
_RETRIES_UNREACHABLE = 3
_RETRIES_WITH_WAY_OUT = 2
_MAX_BACKOFF_SECONDS = 30.0
#: The longest Retry-After that is waited out, and the longest if there is another way.
_PATIENCE_SECONDS = 900.0
_PATIENCE_WITH_WAY_OUT = 30.0
_REST_SECONDS = 60.0


class Models:
    """A role with no routes of its own uses those of `main`."""

    def __init__(self, roles: Mapping[str, Sequence[Route]]) -> None:
        self._roles = roles
        routes = {route.name: route for chain in roles.values() for route in chain}
        self._models = {name: _connect(route) for name, route in routes.items()}
        #: A route that has just failed goes to the back of its chain until this time.
        self._resting: dict[str, float] = {}
        self._answered_before: set[str] = set()
        self._warned: set[str] = set()
        self._withheld = {name: Withheld() for name in routes}

    def chain(self, role: str) -> list[Route]:
        """The role's routes, in the order in which they would be tried now."""
        now = time.monotonic()
        routes = self._roles.get(role) or self._roles[MAIN]
        return sorted(routes, key=lambda route: self._resting.get(route.name, 0) > now)

    def quote(self, role: str, tokens: int, budget: Budget) -> Usage:
        """A prompt of this size. Pricing is slow, so it is done only if the budget has a use."""
        priced = budget.max_cost is not None
        return Usage(
            tokens, cost_usd=cost_of(self.chain(role)[0], Usage(tokens)) if priced else None
        )

    async def ask(
        self, role: str, request: Request, emit: Emit, *, optional: bool = False
    ) -> ModelFinished:
        """Emits each attempt, and returns the answer for the caller to emit.

        An `optional` call, which the caller can do without, gives up sooner.
        Raises `ModelError` for an overflow, or when every route has failed.
        """
        chain = self.chain(role)
        failures = []
        for route in chain:
            way_out = optional or route is not chain[-1]
            try:
                answer = await self._insist(role, route, request, emit, way_out)
            except ModelError as error:
                if error.kind == "overflow":
                    error.route = route.name
                    raise
                if not optional:
                    rest = max(_REST_SECONDS, error.retry_after or 0)
                    self._resting[route.name] = time.monotonic() + rest
                failures.append(f"{route.name}: {error}")
            else:
                return self._finished(role, route, request, answer, emit)
        raise ModelError(" ".join(failures), "lasting")

    def skip(self, played: Mapping[tuple[str, str], int]) -> None:
        """Moves each script past the replies that a resumed run has had, by route and role."""
        for (name, role), number in played.items():
            if isinstance(model := self._models.get(name), ReplayModel):
                model.played[role] = number

    async def close(self) -> None:
        for model in self._models.values():
            await model.close()

    async def _insist(
        self, role: str, route: Route, request: Request, emit: Emit, way_out: bool
    ) -> Answer:
        retries = 0
        while True:
            emit(ModelStarted(role=role, route=route.name))
            try:
                return await self._negotiate(role, route, request, emit)
            except ModelError as error:
                wait = _wait_after(error, retries, way_out, route.name in self._answered_before)
                emit(ModelFailed(role=role, route=route.name, error=str(error), retry_in=wait))
                if wait is None:
                    raise
            await asyncio.sleep(wait)
            retries += 1

    async def _negotiate(self, role: str, route: Route, request: Request, emit: Emit) -> Answer:
        """One attempt, and more without what the server may have objected to."""
        withheld = self._withheld[route.name]
        try:
            return await self._attempt(role, route, withheld.applied(request), emit)
        except ModelError as error:
            first = latest = error
        for option in withheld.options(route, request, first):
            emit(ModelFailed(role=role, route=route.name, error=str(latest), retry_in=0))
            emit(ModelStarted(role=role, route=route.name))
            try:
                answer = await self._attempt(role, route, option.applied(request), emit)
            except ModelError as error:
                latest = error
                if not error.may_be_image:
                    break
            else:
                self._withheld[route.name] = option
                if option.warning != withheld.warning:
                    emit(Warned(message=option.warning))
                return answer
        raise latest

    async def _attempt(self, role: str, route: Route, request: Request, emit: Emit) -> Answer:
        thinking = ThinkingFilter()

        def on_text(piece: str) -> None:
            if piece and role == MAIN and (visible := thinking.feed(piece)):
                emit(TextDelta(text=visible))

        return await self._models[route.name].answer(role, request, on_text)

    def _finished(
        self, role: str, route: Route, request: Request, answer: Answer, emit: Emit
    ) -> ModelFinished:
        self._answered_before.add(route.name)
        reported, sent = answer.usage.input_tokens, request.tokens
        if route.name not in self._warned and _prompt_was_cut(reported, request):
            self._warned.add(route.name)
            message = (
                f"{route.name} reports {reported:,} prompt tokens, but about {sent:,} were sent. "
                "The server seems to be cutting the prompt. Raise its context size, or give its "
                "real one with --context-limit."
            )
            emit(Warned(message=message))
        whole = answer.finish == "complete"
        return ModelFinished(
            role=role,
            route=route.name,
            served_by=str(answer.served_by),
            text=well_formed(without_thinking(answer.text)),
            tool_calls=answer.calls if whole else (),
            finish=answer.finish,
            opaque=answer.opaque if whole else {},
            usage=meter(route, answer, sent),
        )


def _prompt_was_cut(reported: int, request: Request) -> bool:
    """Only text is held against a server: an image may have cost little, or not been sent."""
    return seems_cut(reported, request.tokens) and seems_cut(
        reported,
        request.tokens - sum(one.tokens for said in request.messages for one in images_in(said)),
    )


def _wait_after(error: ModelError, retries: int, way_out: bool, seen_up: bool) -> float | None:
    """Seconds until the next attempt, or None to give up."""
    if error.kind in ("lasting", "overflow"):
        return None
    if error.retry_after is not None:
        patience = _PATIENCE_WITH_WAY_OUT if way_out else _PATIENCE_SECONDS
        allowed = _RETRIES_WHEN_TOLD // 2 if way_out else _RETRIES_WHEN_TOLD
        return error.retry_after if retries < allowed and error.retry_after <= patience else None
    allowed = _RETRIES_UNREACHABLE if error.kind == "unreachable" and not seen_up else _RETRIES
    if retries >= (_RETRIES_WITH_WAY_OUT if way_out else allowed):
        return None
    return round(min(0.5 * 2.0**retries, _MAX_BACKOFF_SECONDS) * random.uniform(0.5, 1), 2)


def _connect(route: Route) -> Model:
    if route.provider == REPLAY:
        return ReplayModel(route)
    from pawl.models.http import HttpModel

    return HttpModel(route)
