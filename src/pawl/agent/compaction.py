"""Keeping the context within the model's window. The stored events stay whole."""

from collections.abc import Callable, Sequence

from pawl.agent.history import is_pinned, pruned
from pawl.agent.journal import Journal
from pawl.agent.summary import summarise
from pawl.core.events import ContextLimited, ContextPruned, ContextSummarised
from pawl.core.messages import Message, Reply, ToolMessage, ToolSchema
from pawl.core.status import Stop
from pawl.core.text import BYTES_PER_TOKEN
from pawl.models.exchange import Request
from pawl.models.failures import ModelError
from pawl.models.metering import could_be, seems_cut
from pawl.models.prices import context_window
from pawl.models.roles import MAIN, SUMMARY, Models

DEFAULT_LIMIT = 200_000

_THRESHOLD = 0.85
# These hold at the default limit and above. For a smaller window they shrink in proportion.
_PROTECTED_TOKENS = 40_000
_WORTHWHILE_TOKENS = 20_000
#: The share of the window that one tool's output, or a summary, may fill.
_ROOM_SHARE = 0.12
_MIN_ROOM, _MAX_ROOM = 600, 30_000


class Compactor:
    """`progress` gives what the strategy needs the model to remember through a summary."""

    def __init__(
        self, journal: Journal, models: Models, limit: int | None, progress: Callable[[], str]
    ) -> None:
        self.tools: tuple[ToolSchema, ...] = ()
        self._journal = journal
        self._history = journal.history
        self._models = models
        self._given_limit = limit
        self._progress = progress
        self._windows: dict[str, int] = {}

    def limit(self, role: str = MAIN) -> int:
        route = self._models.chain(role)[0]
        if route.name not in self._windows:
            given = self._given_limit if route in self._models.chain(MAIN) else None
            self._windows[route.name] = given or context_window(route) or DEFAULT_LIMIT
        window = self._windows[route.name]
        return min(window, self._history.limits.get(route.name, window))

    def room(self) -> int:
        """How many characters one tool's output may take."""
        return max(_MIN_ROOM, min(_MAX_ROOM, int(self.limit() * _ROOM_SHARE * BYTES_PER_TOKEN)))

    def least_prompt(self) -> int:
        """A low guess at the next prompt's size, so that a budget stops no call that would fit."""
        if not self._history.measured:
            return self._request().tokens // 2
        reported, tokens_then = self._history.measured
        return min(reported, self._size()) if self._history.tokens >= tokens_then else 0

    async def request(self) -> Request:
        """The next request, compacted if it would come near the limit."""
        size, limit = self._size(), self.limit()
        if size >= limit * _THRESHOLD:
            await self._shrink(size, limit)
        return self._request()

    async def recover(self, error: ModelError) -> None:
        """Learns the limit from a request that was turned down, and makes the next one smaller."""
        size = error.prompt_tokens or self._size()
        limit = error.limit or size
        self._journal.emit(ContextLimited(route=error.route, limit=limit))
        before = self._history.tokens
        await self._shrink(max(size, limit), limit)
        if self._history.tokens >= before:
            raise Stop(
                "context_overflow",
                f"{error.route} finds the request too long, and nothing more can be left out. "
                f"Use a model with a larger context. {error}",
            )

    async def squeeze(self) -> None:
        """Summarises all that is not pinned, because the user asks for it."""
        messages = self._history.messages
        if freed := sum(message.tokens for message in messages if not is_pinned(message)):
            length = min(self.room(), max(freed * BYTES_PER_TOKEN // 2, _MIN_ROOM))
            await self._summarise(len(messages), length)

    def _request(self) -> Request:
        history = self._history
        return Request(history.system, history.messages, self.tools, history.tokens)

    def _size(self) -> int:
        """The server's last count, if it is believable, brought up to date by estimate."""
        estimate = self._request().tokens
        if not self._history.measured:
            return estimate
        reported, tokens_then = self._history.measured
        then = estimate - self._history.tokens + tokens_then
        if seems_cut(reported, then) or not could_be(reported, then):
            return estimate
        return reported + estimate - then if estimate >= then else reported * estimate // then

    async def _shrink(self, size: int, limit: int) -> None:
        messages = self._history.messages
        estimate = self._request().tokens
        # From here on, all is in estimated tokens, of which the window holds this many.
        window = limit * estimate / size
        scale = window / max(limit, DEFAULT_LIMIT)
        fixed = estimate - sum(message.tokens for message in messages if not is_pinned(message))
        if fixed >= min(window, limit) and (fixed == estimate or fixed >= limit):
            raise Stop(
                "context_overflow",
                f"The system prompt, the tools and the instruction alone take about "
                f"{fixed * size // estimate:,} tokens, and the context limit is {limit:,}. "
                "Shorten the instruction, or use a model with a larger context.",
            )
        protected, worthwhile = _PROTECTED_TOKENS * scale, _WORTHWHILE_TOKENS * scale
        if upto := prune_point(messages, protected, worthwhile):
            self._journal.emit(ContextPruned(upto=upto))
        left = self._request().tokens
        if left < window * _THRESHOLD:
            return
        upto = summary_point(messages, protected, window - fixed)
        freed = sum(message.tokens for message in messages[:upto] if not is_pinned(message))
        if freed >= worthwhile or (freed and left >= window):
            length = min(window * _ROOM_SHARE, freed / 2) * BYTES_PER_TOKEN
            await self._summarise(upto, min(int(length), _MAX_ROOM))

    async def _summarise(self, upto: int, length: int) -> None:
        head = self._history.messages[:upto]
        summary = await summarise(head, length, self.limit(SUMMARY), self._models, self._journal)
        text = f"Summary of the work so far:\n{summary.text}\n\n{self._progress()}".strip()
        self._journal.emit(ContextSummarised(upto=upto, summary=text, by_model=summary.by_model))


def prune_point(messages: Sequence[Message], protected: float, worthwhile: float) -> int:
    """How many leading messages should lose their tool output: 0 if that would free too little."""
    unseen = _turn_starts(messages)[-1]
    upto = len(messages)
    for message in reversed(messages):
        if upto <= unseen and protected <= 0:
            break
        upto -= 1
        protected -= message.tokens if isinstance(message, ToolMessage) else 0
    freed = sum(message.tokens - pruned(message).tokens for message in messages[:upto])
    return upto if freed and freed >= worthwhile else 0


def summary_point(messages: Sequence[Message], protected: float, space: float) -> int:
    """How many leading messages a summary should stand for. No result is parted from its call."""
    upto, kept = len(messages), 0
    for start in reversed(_turn_starts(messages)[1:]):
        kept += sum(message.tokens for message in messages[start:upto])
        # The newest turn holds results that the model has yet to see, so it may take more room.
        if kept > (max(protected, space * _THRESHOLD) if upto == len(messages) else protected):
            break
        upto = start
    return upto


def _turn_starts(messages: Sequence[Message]) -> list[int]:
    return [0, *(index for index, message in enumerate(messages) if isinstance(message, Reply))]
