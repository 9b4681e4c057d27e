"""What the wire formats have in common."""

import base64
import json
from collections.abc import Callable, Sequence
from typing import Any, Protocol

from pawl.core.messages import Image, Json, Message, Reply, ToolMessage
from pawl.formats.bounds import check_bounds, could_be_too_deep
from pawl.models.exchange import Answer, Request
from pawl.models.route import Route

#: The key in `Reply.opaque` that belongs to the Responses API. One provider may speak two APIs.
RESPONSE_ITEMS = "response_items"

#: Encodes a reply and what follows it. The flag is set for the conversation's last turn.
TurnEncoder = Callable[[Sequence[Message], bool], list[Json]]


class Reader(Protocol):
    """Puts one answer together."""

    #: Set once the server has said that nothing follows.
    ended: bool

    def feed(self, data: str) -> str:
        """Takes one event of a stream, and returns any text that it adds."""

    def feed_whole(self, body: Json) -> str:
        """The same, for a server that does not stream."""

    def answer(self) -> Answer:
        """Raises `ModelError` if the stream broke off."""


class Wire(Protocol):
    path: str
    headers: dict[str, str]

    def body(self, request: Request) -> bytes: ...

    def reader(self) -> Reader: ...


class Transcript:
    """Encodes a growing conversation. Old turns are not encoded again, so a step's cost is flat."""

    def __init__(self, route: Route, encode_turn: TurnEncoder, key: str = "messages") -> None:
        self._route = route
        self._encode_turn = encode_turn
        self._key = f',"{key}":['.encode()
        self._settled: list[Message] = []
        self._encoded = bytearray()

    def body(self, fields: Json, first: list[Json], messages: Sequence[Message]) -> bytes:
        """A JSON object of `fields`, and of `messages` after those given as `first`."""
        if list(messages[: len(self._settled)]) != self._settled:
            self._settled, self._encoded = [], bytearray()
        turn: list[Message] = []
        for message in messages[len(self._settled) :]:
            if isinstance(message, Reply) and turn:
                self._encoded += self._encode(turn, False)
                self._settled += turn
                turn = []
            turn.append(message)
        last = self._encode(turn, True)[:-1]
        opening = json.dumps(fields).encode()[:-1]
        return b"".join((opening, self._key, _items(first), self._encoded, last, b"]}"))

    def _encode(self, turn: list[Message], last: bool) -> bytes:
        return _items(
            self._encode_turn(turn if self._route.images else _without_images(turn), last)
        )


def read_event(data: str) -> Any:
    """Raises `ValueError` or `RecursionError`."""
    event = json.loads(data)
    if could_be_too_deep(data):
        check_bounds(event)
    return event


def as_text(value: object) -> str:
    """Raises `TypeError` for anything else, which would only fail later and further away."""
    if not isinstance(value, str):
        raise TypeError(f"{type(value).__name__} where text belongs")
    return value


class Growing:
    """Texts that come in pieces, each for a key of a dict. Adding to a string would copy it."""

    def __init__(self) -> None:
        self._texts: dict[tuple[int, str], tuple[Json, list[str]]] = {}

    def add(self, holder: Json, key: str, piece: object) -> None:
        if (place := (id(holder), key)) not in self._texts:
            self._texts[place] = holder, [as_text(holder.get(key) or "")]
        self._texts[place][1].append(as_text(piece))

    def settle(self) -> None:
        """Puts each text in its place."""
        for (_, key), (holder, pieces) in self._texts.items():
            holder[key] = "".join(pieces)


def in_base64(image: Image) -> str:
    return base64.b64encode(image.data).decode()


def data_url(image: Image) -> str:
    return f"data:{image.media_type};base64,{in_base64(image)}"


def _without_images(turn: list[Message]) -> list[Message]:
    return [
        message.without_images("this model takes none")
        if isinstance(message, ToolMessage) and message.images
        else message
        for message in turn
    ]


def _items(messages: list[Json]) -> bytes:
    return "".join(f"{json.dumps(message)}," for message in messages).encode()
