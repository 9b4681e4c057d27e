"""`tools`: the API's own tool calls."""

from collections.abc import Sequence

from pawl.agent.strategies.base import CONDUCT, Move, Strategy
from pawl.core.messages import Reply, ToolSchema


class Native(Strategy):
    native = True
    how_to_confirm = "reply with your final answer for the user, and call no tool"

    def system(self, tools: Sequence[ToolSchema]) -> str:
        return (
            f"{CONDUCT}\n\nYou may call several tools in one reply. "
            "A reply with no tool call says that the task is complete."
        )

    def read(self, reply: Reply) -> Move:
        return Move(reply.calls) if reply.calls else Move(done=True, answer=reply.text)
