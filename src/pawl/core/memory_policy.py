"""The settings of memory: the `[memory]` table of pawl.toml."""

from dataclasses import dataclass, field
from typing import Literal

Arm = Literal["keyword", "vector", "hybrid", "rerank", "llm"]
Depth = Literal["elbow", "plateau", "top5"]
Diversity = Literal["none", "jaccard", "mmr"]
Operator = Literal["current", "timeline", "count", "preference", "lookup", "assistant"]
Mode = Literal["off", "shadow", "canary", "active"]

NO_ENCODER = "none"
#: The encoder follows the store's languages, and is one of the next two.
AUTO = "auto"
ENGLISH_ENCODER = "Xenova/all-MiniLM-L6-v2"
MULTILINGUAL_ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


@dataclass(frozen=True)
class MemoryPolicy:
    """How memory is searched, and how large it may grow."""

    #: Whether the agent gets memory.
    enabled: bool = True
    encoder: str = AUTO
    reranker: str = "cross-encoder/ms-marco-MiniLM-L6-v2"
    arm: Arm = "hybrid"
    #: Other arms for some types of question.
    routes: dict[Operator, Arm] = field(default_factory=dict)
    depth: Depth = "elbow"
    diversity: Diversity = "none"
    #: The size budget. Past it, the coldest memories are archived.
    max_memories: int | None = None
    #: A tenant with more memories is searched in PostgreSQL, and its index stays there.
    max_in_process: int = 50_000
    trace: bool = True
    #: These two each cost a call to the `extract` model.
    ask_presence: bool = False
    atomise: bool = False
    #: It is no setting: only the guard changes it.
    librarian: Mode = "off"
