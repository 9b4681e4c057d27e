"""`tools`: the API's own tool calls."""

import re
from collections.abc import Sequence

from pawl.agent.strategies.base import Move, Strategy
from pawl.core.messages import Reply, ToolSchema

_CALL_AS_TEXT = re.compile(r"\s*(?:<tool_call>|<function[=_]|\[TOOL_CALLS\])")
_NOT_A_CALL = (
    "That tool call came as text, so nothing ran. Make a real tool call. "
    "(A model or server that cannot needs --strategy react.)"
)


class Native(Strategy):
    native = True
    how_to_confirm = "reply with your final answer for the user, and call no tool"

    def system(self, tools: Sequence[ToolSchema]) -> str:
        return (
            "You may call several tools in one reply. "
            "A reply with no tool call says that the task is complete."
        )

    def read(self, reply: Reply) -> Move:
        if not reply.calls and _CALL_AS_TEXT.match(reply.text):
            return Move(fault=_NOT_A_CALL)
        return Move(reply.calls) if reply.calls else Move(done=True, answer=reply.text)
