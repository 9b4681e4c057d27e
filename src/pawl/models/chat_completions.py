"""OpenAI's Chat Completions format, and the ways in which other servers bend it."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field

from pawl.core.messages import Finish, Json, Message, Reply, ToolMessage, images_in
from pawl.core.usage import Usage
from pawl.models.exchange import Answer, Request, count_in, read_call
from pawl.models.failures import ModelError, refusal
from pawl.models.route import Route
from pawl.models.wire import RESPONSE_ITEMS, Growing, Transcript, as_text, data_url, read_event

_FINISHES: dict[str, Finish] = {"length": "cut", "content_filter": "refused"}
_REASONING_TEXTS = ("reasoning_content", "reasoning")
_CALL_FIELDS = ("index", "id", "type", "function")


class ChatCompletions:
    path = "/chat/completions"

    def __init__(self, route: Route) -> None:
        self.headers = {"authorization": f"Bearer {route.key}"} if route.key else {}
        self._route = route
        self._transcript = Transcript(route, self._encode_turn)
        # Other models cache a stable prefix by themselves.
        self._marks_cache = route.provider == "openrouter" and route.model.startswith("anthropic/")

    def body(self, request: Request) -> bytes:
        route = self._route
        fields = {"model": route.model, "stream": True, "stream_options": {"include_usage": True}}
        if route.max_output_tokens:
            name = "max_completion_tokens" if route.vendor == "openai" else "max_tokens"
            fields[name] = route.max_output_tokens
        if request.tools:
            fields["tools"] = [
                {
                    "type": "function",
                    "function": {
                        "name": tool.name,
                        "description": tool.description,
                        "parameters": tool.parameters,
                    },
                }
                for tool in request.tools
            ]
        system = self._marked({"role": "system", "content": request.system})
        return self._transcript.body({**fields, **route.params}, [system], request.messages)

    def reader(self) -> "ChatReader":
        return ChatReader()

    def _encode_turn(self, turn: Sequence[Message], last: bool) -> list[Json]:
        encoded: list[Json] = []
        # Only a user's message can hold an image, and many chat templates reject two in a row.
        parts: list[Json] = []
        for message in turn:
            if isinstance(message, Reply):
                encoded.append(self._encode_reply(message))
            elif isinstance(message, ToolMessage) and (call_id := message.call_id) is not None:
                encoded.append({"role": "tool", "tool_call_id": call_id, "content": message.text})
                if message.images:
                    parts += _parts(f"What call {call_id} gave, as data:", message)
            else:
                parts += _parts(message.text, message)
        if any(part["type"] != "text" for part in parts):
            encoded.append({"role": "user", "content": parts})
        elif parts:
            encoded.append({"role": "user", "content": "\n\n".join(one["text"] for one in parts)})
        return [*encoded[:-1], self._marked(encoded[-1])] if last else encoded

    def _encode_reply(self, message: Reply) -> Json:
        ours = message.provider == self._route.provider and RESPONSE_ITEMS not in message.opaque
        encoded: Json = {"role": "assistant", **(message.opaque if ours else {})}
        encoded["content"] = message.text or (None if message.calls else "(no reply)")
        if message.calls:
            encoded["tool_calls"] = [
                {
                    **(call.opaque if ours else {}),
                    "id": call.id,
                    "type": "function",
                    "function": {"name": call.name, "arguments": json.dumps(call.arguments)},
                }
                for call in message.calls
            ]
        return encoded

    def _marked(self, message: Json) -> Json:
        if not self._marks_cache or not message["content"]:
            return message
        content = message["content"]
        *parts, end = [{"type": "text", "text": content}] if isinstance(content, str) else content
        return {**message, "content": [*parts, {**end, "cache_control": {"type": "ephemeral"}}]}


def _parts(text: str, message: Message) -> list[Json]:
    images = ({"type": "image_url", "image_url": {"url": data_url(i)}} for i in images_in(message))
    return [{"type": "text", "text": text}, *images]


@dataclass
class _Draft:
    """A tool call on its way."""

    index: object
    id: str = ""
    name: str = ""
    pieces: list[str] = field(default_factory=list)
    opaque: Json = field(default_factory=dict)

    @property
    def arguments(self) -> str:
        return "".join(self.pieces)

    def is_whole(self) -> bool:
        last = next((piece for piece in reversed(self.pieces) if piece.strip()), "")
        closed = last.rstrip().endswith(("}", '"'))
        return closed and read_call("", "", self.arguments).malformed is None


class ChatReader:
    def __init__(self) -> None:
        self.ended = False
        self._text: list[str] = []
        self._drafts: list[_Draft] = []
        #: The latest draft with an index and an id. None and "" stand for any.
        self._latest: dict[tuple[object, str], _Draft] = {}
        self._opaque: Json = {}
        self._growing = Growing()
        self._finish: str | None = None
        self._usage: Json = {}
        self._served_by = ""

    def feed(self, data: str) -> str:
        if data.strip() == "[DONE]":
            self.ended = True
            return ""
        return self._take(read_event(data))

    def feed_whole(self, body: Json) -> str:
        text = self._take(body)
        self.ended = bool(body["choices"])
        return text

    def answer(self) -> Answer:
        self._growing.settle()
        given = {(draft.index, draft.id, draft.name) for draft in self._drafts if draft.pieces}
        calls = {
            # Some servers send a finished call again, or its name once more with no arguments.
            (draft.id or number, draft.name, draft.arguments): read_call(
                draft.id, draft.name, draft.arguments, draft.opaque
            )
            for number, draft in enumerate(self._drafts)
            if draft.pieces or (draft.index, draft.id, draft.name) not in given
        }.values()
        unfinished = any(not draft.is_whole() for draft in self._drafts)
        if self._finish is None and (not self.ended or unfinished or not (self._text or calls)):
            raise ModelError("The stream ended before the reply did.", "passing")
        finish = _FINISHES.get(self._finish or "", "complete")
        text = "".join(self._text)
        return Answer(text, tuple(calls), finish, self._opaque, self._read_usage(), self._served_by)

    def _take(self, chunk: Json) -> str:
        if chunk.get("error") or chunk.get("object") == "error":
            raise refusal(None, json.dumps(chunk), {})
        self._usage = chunk.get("usage") or self._usage
        self._served_by = chunk.get("model") or self._served_by
        if not chunk.get("choices"):
            return ""
        choice = chunk["choices"][0]
        self._finish = choice.get("finish_reason") or self._finish
        if self._finish in ("error", "abort", "insufficient_system_resource"):
            raise refusal(
                None, json.dumps(choice.get("error") or f"It ended in {self._finish}."), {}
            )
        delta = choice.get("delta") or choice.get("message") or {}
        self._take_reasoning(delta)
        for part in delta.get("tool_calls") or ():
            self._take_call(part)
        text = delta.get("content") or delta.get("refusal") or ""
        if not isinstance(text, str):
            text = "".join(part["text"] for part in text if part.get("type") == "text")
        if text:
            self._text.append(text)
        return text

    def _take_reasoning(self, delta: Json) -> None:
        for kind in _REASONING_TEXTS:
            if isinstance(delta.get(kind), str):
                self._growing.add(self._opaque, kind, delta[kind])
        if delta.get("extra_content"):
            self._opaque["extra_content"] = delta["extra_content"]
        for part in delta.get("reasoning_details") or ():
            details = self._opaque.setdefault("reasoning_details", [])
            key = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(part.get("type"))
            last = details[-1] if details else {}
            if key and all(last.get(name) == part.get(name) for name in ("type", "index")):
                self._growing.add(last, key, part.get(key) or "")
                last |= {name: value for name, value in part.items() if value}
            else:
                details.append(part)

    def _take_call(self, part: Json) -> None:
        function = part.get("function") or {}
        call_id, name = str(part.get("id") or ""), as_text(function.get("name") or "")
        arguments = function.get("arguments")
        if not isinstance(arguments, str):
            arguments = "" if arguments is None else json.dumps(arguments)
        draft = self._draft_for(part.get("index"), call_id, name, arguments)
        if call_id and not draft.id:
            draft.id = call_id
            self._latest[draft.index, call_id] = self._latest[None, call_id] = draft
        if name != draft.name:
            draft.name += name
        if arguments:
            draft.pieces.append(arguments)
        draft.opaque |= {
            key: value for key, value in part.items() if value and key not in _CALL_FIELDS
        }

    def _draft_for(self, index: object, call_id: str, name: str, arguments: str) -> _Draft:
        """Neither the index nor the id can be relied on alone. A new call always has a name."""
        if draft := self._latest.get((index, call_id)) or self._latest.get((index, "")):
            other = call_id and draft.id and call_id != draft.id
            renamed = index is None and draft.name and name != draft.name
            # Some servers name the call in every piece, and reading it each time would be slow.
            opens = not arguments or arguments.lstrip().startswith(("{", '"'))
            if not name or not (other or renamed or (opens and draft.is_whole())):
                return draft
        self._drafts.append(draft := _Draft(index))
        self._latest[index, ""] = self._latest[None, ""] = draft
        return draft

    def _read_usage(self) -> Usage:
        usage = self._usage if isinstance(self._usage, dict) else {}
        details = usage.get("prompt_tokens_details") or {}
        cost = usage.get("cost")
        return Usage(
            count_in(usage, "prompt_tokens"),
            count_in(usage, "completion_tokens"),
            count_in(details, "cached_tokens") or count_in(usage, "prompt_cache_hit_tokens"),
            count_in(details, "cache_write_tokens"),
            float(cost) if isinstance(cost, int | float) and 0 <= cost < 1e6 else None,
        )
