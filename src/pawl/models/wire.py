"""What the wire formats have in common."""

import json
from collections.abc import Callable, Sequence
from typing import Protocol

from pawl.core.messages import Json, Message, Reply
from pawl.models.exchange import Answer, Request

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

    def __init__(self, encode_turn: TurnEncoder) -> None:
        self._encode_turn = encode_turn
        self._settled: list[Message] = []
        self._encoded = bytearray()

    def body(self, fields: Json, first: list[Json], messages: Sequence[Message]) -> bytes:
        """A JSON object of `fields`, and of `messages` after those given as `first`."""
        if list(messages[: len(self._settled)]) != self._settled:
            self._settled, self._encoded = [], bytearray()
        turn: list[Message] = []
        for message in messages[len(self._settled) :]:
            if isinstance(message, Reply) and turn:
                self._encoded += _items(self._encode_turn(turn, False))
                self._settled += turn
                turn = []
            turn.append(message)
        last = _items(self._encode_turn(turn, True))[:-1]
        opening = json.dumps(fields).encode()[:-1]
        return b"".join((opening, b',"messages":[', _items(first), self._encoded, last, b"]}"))


def _items(messages: list[Json]) -> bytes:
    return "".join(f"{json.dumps(message)}," for message in messages).encode()
