"""The end of the system prompt: what AGENTS.md files, skills and servers have to say.

Unlike the rest, it is read anew for each sitting. A new text takes the place of the last, so a long
conversation holds one copy, which no compaction touches.
"""

from dataclasses import dataclass

from pawl.agent.history import History
from pawl.core.budget import Budget
from pawl.core.events import Event, RunStarted


@dataclass(frozen=True, kw_only=True)
class GuidanceChanged(Event):
    type = "guidance.changed"
    text: str


class GuidedHistory(History):
    def __init__(self, budget: Budget) -> None:
        super().__init__(budget)
        #: The system prompt that the run began with, and what follows it now.
        self.opening = self.guidance = ""

    def apply(self, event: Event) -> None:
        super().apply(event)
        if isinstance(event, RunStarted):
            self.opening = event.system
        elif isinstance(event, GuidanceChanged):
            self.guidance = event.text
            self.system = f"{self.opening}\n\n{event.text}" if event.text else self.opening
