"""Memory over HTTP. It answers as the commands do with `--json`."""

from dataclasses import asdict
from typing import Annotated

from fastapi import APIRouter
from pydantic import Field

from pawl.core.messages import Json
from pawl.memory.records import Recalled, Turn
from pawl.server.access import Principal, needing, needing_in_turn
from pawl.server.forms import Body, Name

router = APIRouter(prefix="/v1/memory", tags=["memory"])

_AUTHOR = "HTTP client"

Reader = Annotated[Principal, needing("memory:read")]
Writer = Annotated[Principal, needing("memory:write")]
ReaderInTurn = Annotated[Principal, needing_in_turn("memory:read")]
WriterInTurn = Annotated[Principal, needing_in_turn("memory:write")]


class NoteBody(Body):
    """A note to save. It may replace an older one."""

    text: str
    kind: str | None = None
    replaces: str | None = None


class QuestionBody(Body):
    """A question for memory."""

    text: str
    explain: bool = False


class TurnBody(Body):
    """One message of a conversation."""

    id: Name
    text: str
    session: Name | None = None
    speaker: Name | None = None
    time: Name | float | None = None


class TurnsBody(Body):
    """A batch of messages."""

    turns: Annotated[list[TurnBody], Field(max_length=1000)]


@router.post("/remember")
def remember(note: NoteBody, caller: WriterInTurn) -> Json:
    """Saves a note."""
    caller.need_room(1)
    return asdict(caller.memory.remember(note.text, note.kind, replaces=note.replaces, by=_AUTHOR))


@router.post("/recall")
def recall(question: QuestionBody, caller: ReaderInTurn) -> Json:
    """Answers a question from memory."""
    result = metered_recall(caller, question.text)
    return result.to_dict() | ({} if question.explain else {"explanation": None})


@router.post("/ingest")
def ingest(batch: TurnsBody, caller: Writer) -> Json:
    """Stores the messages of conversations."""
    caller.need_room(len(batch.turns))
    return asdict(caller.workspace.memory.ingest(Turn(**dict(turn)) for turn in batch.turns))


@router.delete("/{memory_id}")
def forget(memory_id: str, caller: Writer) -> Json:
    """Erases a memory."""
    return asdict(caller.workspace.memory.forget(memory_id, by=_AUTHOR))


def metered_recall(caller: Principal, text: str) -> Recalled:
    """A recall, which is refused if it needs a reader and the tenant's quota is spent."""
    if caller.settings.chain("reader"):
        caller.need_quota()
    return caller.memory.recall(text)
