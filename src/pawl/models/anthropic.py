"""Anthropic's Messages format."""

import json
import re
from collections.abc import Sequence

from pawl.core.messages import Finish, Image, Json, Message, Reply, ToolMessage, images_in
from pawl.core.usage import Usage
from pawl.models.exchange import Answer, Request, count_in, read_call
from pawl.models.failures import ModelError, refusal
from pawl.models.route import Route
from pawl.models.wire import Growing, Transcript, as_text, in_base64, read_event

DEFAULT_MAX_OUTPUT_TOKENS = 16_384

_CACHED = {"cache_control": {"type": "ephemeral"}}
_THINKING = ("thinking", "redacted_thinking")
_FINISHES: dict[str, Finish] = {
    "max_tokens": "cut",
    "model_context_window_exceeded": "cut",
    "pause_turn": "cut",
    "refusal": "refused",
}
#: The field that each kind of delta adds to. It has the same name in the delta and the block.
_DELTAS = {
    "text_delta": "text",
    "thinking_delta": "thinking",
    "signature_delta": "signature",
    "input_json_delta": "partial_json",
}


class AnthropicMessages:
    path = "/messages"

    def __init__(self, route: Route) -> None:
        self.headers = {"anthropic-version": "2023-06-01"}
        if route.key:
            self.headers["x-api-key"] = route.key
        self._route = route
        self._transcript = Transcript(route, self._encode_turn)

    def body(self, request: Request) -> bytes:
        route = self._route
        fields = {
            "model": route.model,
            "stream": True,
            "max_tokens": route.max_output_tokens or DEFAULT_MAX_OUTPUT_TOKENS,
            # Tools come before the system prompt in the cache, so this marker covers them too.
            "system": [{**_text(request.system), **_CACHED}],
        }
        if request.tools:
            fields["tools"] = [
                {
                    "name": tool.name,
                    "description": tool.description,
                    "input_schema": tool.parameters,
                }
                for tool in request.tools
            ]
        return self._transcript.body({**fields, **route.params}, [], request.messages)

    def reader(self) -> "AnthropicReader":
        return AnthropicReader()

    def _encode_turn(self, turn: Sequence[Message], last: bool) -> list[Json]:
        encoded = [
            {"role": "assistant", "content": self._reply_blocks(message)}
            for message in turn
            if isinstance(message, Reply)
        ]
        said = (message for message in turn if not isinstance(message, Reply))
        if blocks := [block for message in said for block in _user_blocks(message)]:
            if last:
                blocks[-1] |= _CACHED
            encoded.append({"role": "user", "content": blocks})
        return encoded

    def _reply_blocks(self, reply: Reply) -> list[Json]:
        uses = [
            {"type": "tool_use", "id": _id(call.id), "name": call.name, "input": call.arguments}
            for call in reply.calls
        ]
        if reply.provider == self._route.provider and "blocks" in reply.opaque:
            # Thinking must go back in its place among the other blocks.
            return [
                uses.pop(0) if block["type"] == "tool_use" else block
                for block in reply.opaque["blocks"]
            ]
        return uses if uses and not reply.text.strip() else [_text(reply.text), *uses]


def _id(call_id: str) -> str:
    """A call that another provider made may have characters in its id that this one rejects."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", call_id)


def _text(text: str) -> Json:
    return {"type": "text", "text": text if text.strip() else "(empty)"}


def _image(image: Image) -> Json:
    source = {"type": "base64", "media_type": image.media_type, "data": in_base64(image)}
    return {"type": "image", "source": source}


def _user_blocks(message: Message) -> list[Json]:
    blocks = [_text(message.text), *map(_image, images_in(message))]
    if not isinstance(message, ToolMessage) or message.call_id is None:
        return blocks
    result = {
        "type": "tool_result",
        "tool_use_id": _id(message.call_id),
        "content": blocks if message.images else blocks[0]["text"],
        "is_error": message.is_error,
    }
    return [result]


class AnthropicReader:
    def __init__(self) -> None:
        self.ended = False
        self._blocks: list[Json] = []
        self._open: dict[object, Json] = {}
        self._growing = Growing()
        self._stop_reason: str | None = None
        self._usage: Json = {}
        self._served_by = ""

    def feed(self, data: str) -> str:
        if data.strip() == "[DONE]":  # Gateways that translate from Chat Completions add this.
            return ""
        event = read_event(data)
        match event.get("type"):
            case "message_start":
                self._take_message(event["message"])
            case "content_block_start":
                block = self._open[event.get("index")] = event["content_block"]
                self._blocks.append(block)
                return as_text(block.get("text") or "")
            case "content_block_delta" if key := _DELTAS.get(event["delta"].get("type")):
                self._growing.add(self._open[event.get("index")], key, event["delta"][key])
                return as_text(event["delta"].get("text") or "")
            case "message_delta":
                self._take_message({**event["delta"], "usage": event.get("usage")})
            case "message_stop":
                self.ended = True
            case _ if "error" in event:
                raise refusal(None, data, {})
        return ""

    def feed_whole(self, body: Json) -> str:
        if "error" in body:
            raise refusal(None, json.dumps(body), {})
        self._take_message(body)
        self._blocks = body["content"]
        return self._text()

    def answer(self) -> Answer:
        if self._stop_reason is None:
            raise ModelError("The stream ended before the reply did.", "passing")
        self._growing.settle()
        calls = tuple(
            read_call(
                str(block.get("id") or ""),
                as_text(block["name"]),
                block.get("partial_json") or json.dumps(block.get("input") or {}),
            )
            for block in self._blocks
            if block["type"] == "tool_use"
        )
        read = count_in(self._usage, "cache_read_input_tokens")
        written = count_in(self._usage, "cache_creation_input_tokens")
        whole_prompt = count_in(self._usage, "input_tokens") + read + written
        usage = Usage(whole_prompt, count_in(self._usage, "output_tokens"), read, written)
        finish = _FINISHES.get(self._stop_reason, "complete")
        return Answer(self._text(), calls, finish, self._layout(), usage, self._served_by)

    def _take_message(self, message: Json) -> None:
        self._served_by = message.get("model") or self._served_by
        self._stop_reason = message.get("stop_reason") or self._stop_reason
        # Later counts are totals so far, so they replace earlier ones.
        self._usage |= {key: value for key, value in (message.get("usage") or {}).items() if value}

    def _text(self) -> str:
        return "".join(block.get("text") or "" for block in self._blocks if block["type"] == "text")

    def _layout(self) -> Json:
        kept = [
            {"type": "tool_use"} if block["type"] == "tool_use" else block
            for block in self._blocks
            if block["type"] in ("tool_use", *_THINKING) or (block.get("text") or "").strip()
        ]
        thinking = [block["type"] in _THINKING for block in kept]
        return {"blocks": kept} if any(thinking) and not all(thinking) else {}
