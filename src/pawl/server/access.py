"""From a token to its tenant's workspace. Nothing else in a request can name a tenant."""

import asyncio
import math
import threading
import time
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import TYPE_CHECKING, Annotated, Any

from fastapi import Depends, HTTPException, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from pawl.config.settings import Settings
from pawl.core.status import Stop
from pawl.db.tenants import Tenant, Tenants, id_of
from pawl.workspace import Workspace

if TYPE_CHECKING:
    from pawl.memory.memory import Memory

#: A tenant may send this many seconds' worth of requests at once.
_BURST_SECONDS = 10


@dataclass(frozen=True)
class Principal:
    """Whoever sent a request: the token's tenant, its permissions, and the tenant's workspace."""

    tenant: Tenant
    permissions: frozenset[str]
    workspace: Workspace
    tenants: Tenants
    token: str = field(repr=False)
    #: Held for one note or question.
    memory_turn: AbstractAsyncContextManager[object]

    @property
    def name(self) -> str:
        """As `pawl tenant list` shows the token."""
        return f"token {id_of(self.token)}"

    @cached_property
    def settings(self) -> Settings:
        """They are read once for a request, which takes a query for each of pawl's own guards."""
        return self.workspace.settings({})

    @property
    def memory(self) -> "Memory":
        return self.workspace.memories.following(lambda: self.settings)

    def is_revoked(self) -> bool:
        return not self.tenants.grant(self.token)

    def need(self, permission: str) -> "Principal":
        if permission not in self.permissions:
            raise HTTPException(403, f"This token lacks the permission {permission}.")
        return self

    def need_quota(self) -> None:
        try:
            self.tenants.quota(self.tenant).check_spend()
        except Stop as stop:
            raise HTTPException(429, "This tenant's quota for the month is spent.") from stop

    def need_room(self, memories: int) -> None:
        limit = self.tenant.max_memories
        if limit is not None and self.workspace.memories.store.count() + memories > limit:
            raise HTTPException(429, f"This tenant's quota of {limit:,} memories is spent.")


class Authenticator:
    """What admits tokens. `rate` is the requests a second that a tenant may make of one process."""

    def __init__(self, root: Workspace, rate: float) -> None:
        self._workspace_of = cache(root.for_tenant)
        # A tenant's searches run one at a time anyway. To queue for that takes no thread from other
        # tenants, but no queue must wait for a language model.
        asks_a_model = any(map(root.settings({}).chain, ("reader", "extract", "librarian")))
        queue = nullcontext if asks_a_model else asyncio.Lock
        self._turn_of = cache(lambda tenant: queue())
        self._rate = rate
        self._tenants = Tenants(root.database)
        #: When each tenant's bucket will be full again.
        self._full_at: dict[str, float] = {}
        self._lock = threading.Lock()

    def admit(self, token: str | None) -> Principal:
        if not token or not (grant := self._tenants.grant(token)):
            problem = "That token is unknown or revoked." if token else "Send a Bearer token."
            raise HTTPException(401, problem, {"WWW-Authenticate": "Bearer"})
        name, now = grant[0].name, time.monotonic()
        with self._lock:
            full_at = max(self._full_at.get(name, now), now) + 1 / self._rate
            if (wait := full_at - now - max(_BURST_SECONDS, 1 / self._rate)) > 0:
                problem = f"This tenant is over its {self._rate:g} requests a second."
                raise HTTPException(429, problem, {"Retry-After": str(math.ceil(wait))})
            self._full_at[name] = full_at
            workspace, turn = self._workspace_of(name), self._turn_of(name)
            return Principal(*grant, workspace, self._tenants, token, turn)


_Bearer = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]


def needing(permission: str) -> Any:
    """A route's dependency, which gives the `Principal`."""

    def caller(request: Request, bearer: _Bearer) -> Principal:
        authenticator: Authenticator = request.app.state.authenticator
        return authenticator.admit(bearer.credentials if bearer else None).need(permission)

    return Depends(caller)


def needing_in_turn(permission: str) -> Any:
    """`needing`, for a route that waits for its tenant's `memory_turn`, and holds it."""

    async def in_turn(
        caller: Annotated[Principal, needing(permission)],
    ) -> AsyncIterator[Principal]:
        async with caller.memory_turn:
            yield caller

    return Depends(in_turn, scope="function")
