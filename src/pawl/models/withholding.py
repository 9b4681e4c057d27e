"""Doing without the images or the reasoning that a server turns down.

They stay in the history, so otherwise every later request would fail in the same way.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from pawl.core.messages import Message, Reply, ToolMessage, images_in
from pawl.models.exchange import Request
from pawl.models.failures import ModelError
from pawl.models.route import Route
from pawl.models.wire import RESPONSE_ITEMS


@dataclass(frozen=True)
class Withheld:
    #: By a message's identity: the message, which keeps that from being reused, and its stand-in.
    swaps: Mapping[int, tuple[Message, Message]] = field(default_factory=dict)
    #: What to tell the user.
    warning: str = ""

    def applied(self, request: Request) -> Request:
        if not self.swaps:
            return request
        sent = [self.swaps.get(id(one), (one, one))[1] for one in request.messages]
        return replace(request, messages=sent)

    def options(self, route: Route, request: Request, error: ModelError) -> Iterator["Withheld"]:
        """What else could be left out after this error, the smallest loss first."""
        messages = [one for one in request.messages if id(one) not in self.swaps]
        if error.kind == "lasting" and "encrypted" in str(error).lower():
            thinkers: list[Message] = [
                one for one in messages if isinstance(one, Reply) and RESPONSE_ITEMS in one.opaque
            ]
            warning = f"{route.name} cannot read its earlier reasoning, so that is left out."
            if thinkers:
                yield self._and(thinkers, request, warning)
        elif error.may_be_image and route.images:
            warning = (
                f"{route.name} turned down an image, and got a note in its place. If the model "
                f'takes none, set images = false under [models."{route.name}"] in pawl.toml.'
            )
            turn = max((at for at, one in enumerate(messages) if isinstance(one, Reply)), default=0)
            old, new = (
                list(filter(images_in, part)) for part in (messages[:turn], messages[turn:])
            )
            # There may be too many images, or a new one that is broken, or no use for any.
            for suspects in (old, new, old + new) if old and new else (old + new,):
                if suspects:
                    yield self._and(suspects, request, warning)

    def _and(self, more: list[Message], request: Request, warning: str) -> "Withheld":
        present = set(map(id, request.messages))
        swaps = {key: swap for key, swap in self.swaps.items() if key in present}
        return Withheld(swaps | {id(one): (one, _stand_in(one)) for one in more}, warning)


def _stand_in(message: Message) -> Message:
    if isinstance(message, ToolMessage):
        return message.without_images("the model's server turned it down")
    return replace(message, opaque={}) if isinstance(message, Reply) else message
