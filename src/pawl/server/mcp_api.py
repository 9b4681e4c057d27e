"""MCP over HTTP for a team: memory's tools, on the memory of the token's tenant."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from fastapi import HTTPException, Request
from fastapi.concurrency import run_in_threadpool
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.types import Receive, Scope, Send

from pawl.core.errors import StoreError, UsageError
from pawl.server.access import Authenticator, Principal
from pawl.server.mcp import client_name, tool_server
from pawl.server.memory_api import metered_recall
from pawl.server.memory_calls import MemoryCalls
from pawl.server.request_checks import bearer_token

if TYPE_CHECKING:
    from pawl.memory.memory import Memory


class McpEndpoint:
    """The ASGI app at /mcp. It works while `sessions.run()` is entered."""

    def __init__(self, authenticator: Authenticator) -> None:
        self._authenticator = authenticator
        self.sessions = StreamableHTTPSessionManager(
            tool_server(_admit), json_response=True, stateless=True
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        given = bearer_token(Request(scope))
        scope["caller"] = await run_in_threadpool(self._authenticator.admit, given)
        await self.sessions.handle_request(scope, receive, send)


@contextmanager
def _admit(context: Any) -> Iterator[MemoryCalls]:
    caller: Principal = context.request.scope["caller"]

    def writable(room: int) -> "Memory":
        caller.need("memory:write")
        if room:
            caller.need_room(room)
        return caller.memory

    try:
        yield MemoryCalls(
            lambda: caller.need("memory:read").memory,
            writable,
            lambda text: metered_recall(caller.need("memory:read"), text),
            client_name(context),
        )
    except HTTPException as refusal:
        raise UsageError(refusal.detail) from refusal
    except StoreError as error:
        raise StoreError("The store cannot be used now.") from error
