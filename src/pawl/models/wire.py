"""What the wire formats have in common."""

import base64
import json
from collections.abc import Callable, Sequence
from typing import Protocol

from pawl.core.messages import Image, Json, Message, Reply, ToolMessage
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
        return _items(self._encode_turn(turn if self._route.images else _as_text(turn), last))


def in_base64(image: Image) -> str:
    return base64.b64encode(image.data).decode()


def data_url(image: Image) -> str:
    return f"data:{image.media_type};base64,{in_base64(image)}"


def _as_text(turn: list[Message]) -> list[Message]:
    return [
        message.without_images("this model takes none")
        if isinstance(message, ToolMessage) and message.images
        else message
        for message in turn
    ]


def _items(messages: list[Json]) -> bytes:
    return "".join(f"{json.dumps(message)}," for message in messages).encode()
