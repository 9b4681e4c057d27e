"""Tokens and cost."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Usage:
    """`input_tokens` is the whole prompt. The two cache counts are parts of it."""

    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    #: None if a price is unknown.
    cost_usd: float | None = None
    #: True if pawl counted some of the tokens itself, for want of a believable figure.
    estimated: bool = False

    @property
    def total_tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def __add__(self, other: "Usage") -> "Usage":
        costs = [part.cost_usd for part in (self, other) if part.total_tokens or part.cost_usd]
        known = [cost for cost in costs if cost is not None]
        return Usage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.cache_read_tokens + other.cache_read_tokens,
            self.cache_write_tokens + other.cache_write_tokens,
            round(sum(known), 10) if known and len(known) == len(costs) else None,
            self.estimated or other.estimated,
        )
