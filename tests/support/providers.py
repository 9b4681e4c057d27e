"""Scripted servers that refuse what each provider's documentation says that it refuses.

None of the rules here is read from pawl's own table of quirks.
"""

import hashlib
import json
import re
from itertools import pairwise

from tests.support.server import Fail, ScriptedServer, anthropic_block, chunk, is_messages

BOUND = (
    "messages.{}.content.0: Invalid `signature` in `thinking` block. The block is bound to a "
    "different conversation. Remove the block."
)
SKIP_SIGNATURE = "skip_thought_signature_validator"
_NOT_AT_TOP = {"anyOf", "oneOf", "allOf"}
_PLAIN_MESSAGE = {"role", "content", "tool_calls", "tool_call_id"}
_CHAT_FIELDS = {"model", "messages", "stream", "stream_options", "tools"}


class Strict(ScriptedServer):
    """`path` and `header` are where it takes a request and its key."""

    path, header, key = "/v1/chat/completions", "authorization", "Bearer the-key-0123456789"

    def __init__(self):
        super().__init__()
        #: How many pieces of its own reasoning each request brought back.
        self.returned = []

    def respond(self, path, body, size):
        sent = self.headers[-1]
        keys = [sent[name] for name in ("authorization", "x-api-key", "api-key") if name in sent]
        if path != self.path:
            return self.reject(404, f"No route for {path}.")
        if sent[self.header] != self.key or len(keys) > 1:
            return self.reject(401, "Incorrect API key.")
        if fault := next(self.faults(body), None):
            return self.reject(400, fault)
        return super().respond(path, body, size)

    def reject(self, status, fault):
        self.rejected.append(fault)
        return Fail(status, {"error": {"message": fault}})

    def faults(self, body):
        for at, tool in enumerate(body.get("tools", ())):
            schema = tool.get("input_schema") or tool.get("function", tool)["parameters"]
            if _NOT_AT_TOP & set(schema) or schema.get("type") != "object":
                yield f"tools.{at}.input_schema: oneOf, allOf or anyOf at the top level."


class Anthropic(Strict):
    path, header, key = "/v1/messages", "x-api-key", "the-key-0123456789"
    fields = frozenset(("model", "stream", "max_tokens", "system", "tools", "messages"))

    def faults(self, body):
        yield from super().faults(body)
        if odd := (set(body) - {"thinking", "output_config", "tools"}) ^ (self.fields - {"tools"}):
            yield f"{odd}: Extra inputs are not permitted, and required ones are required."
        if body["max_tokens"] > 128_000:
            yield f"max_tokens: {body['max_tokens']} > 128000, which is the maximum."
        if body.get("thinking", {}).get("type", "adaptive") != "adaptive":
            yield "This model takes only adaptive thinking."
        returned = 0
        for at, message in enumerate(body["messages"]):
            for block in message["content"]:
                returned += block["type"] == "thinking"
                if block["type"] == "thinking" and block["signature"] != _signature(body, at):
                    yield BOUND.format(at)
                if not re.fullmatch(r"[\w-]+", block.get("id", "none")):
                    yield "tool_use.id: String should match pattern."
        self.returned.append(returned)

    def events(self, path, body, reply, calls, usage):
        events = super().events(path, body, reply, calls, usage)
        deltas = [
            {"type": "thinking_delta", "thinking": reply.thought},
            {"type": "signature_delta", "signature": _signature(body, len(body["messages"]))},
        ]
        thinking = anthropic_block("t", {"type": "thinking", "thinking": ""}, *deltas)
        return [events[0], *(thinking if reply.thought else ()), *events[1:]]


class Bedrock(Anthropic):
    path = "/anthropic/v1/messages"


class VertexClaude(Anthropic):
    header, key = Strict.header, Strict.key
    path = "/v1/projects/p/locations/global/publishers/anthropic/models/claude-opus-5-5"
    path += ":streamRawPredict"
    fields = Anthropic.fields - {"model"} | {"anthropic_version"}


class OpenAI(Strict):
    path = "/v1/responses"

    def faults(self, body):
        yield from super().faults(body)
        if (
            "reasoning_effort" in body
            or len(body["prompt_cache_key"] if "tools" in body else "") > 64
        ):
            yield "Unsupported parameter."
        self.returned.append(sum(item["type"] == "reasoning" for item in body["input"]))


class Azure(OpenAI):
    path, header, key = "/openai/v1/responses", "api-key", Anthropic.key


class Chat(Strict):
    """It sends its reasoning as `reasoning`, and takes it back as it came."""

    fields, message_fields = frozenset(("reasoning_effort",)), frozenset(("reasoning",))

    def faults(self, body):
        yield from super().faults(body)
        if odd := set(body) - _CHAT_FIELDS - self.fields:
            yield f"Unknown field: {odd}"
        for message in body["messages"]:
            if odd := set(message) - _PLAIN_MESSAGE - self.message_fields:
                yield f"Unknown field in a message: {odd}"
        self.returned.append(json.dumps(body["messages"]).count("THOUGHT"))

    def events(self, path, body, reply, calls, usage):
        assert not is_messages(path)
        events = super().events(path, body, reply, calls, usage)
        return [chunk(**self.thinking(body, reply.thought)), *events] if reply.thought else events

    def thinking(self, body, thought):
        return dict.fromkeys(self.message_fields, thought)


class Gemini(Chat):
    path, message_fields = "/v1beta/openai/chat/completions", frozenset()

    def faults(self, body):
        yield from super().faults(body)
        if body.get("reasoning_effort", "low") not in ("low", "medium", "high"):
            yield "Invalid reasoning_effort."
        yield from _too_rich(body)
        for first, *_ in (one["tool_calls"] for one in body["messages"] if "tool_calls" in one):
            signature = first.get("extra_content", {}).get("google", {}).get("thought_signature")
            if not signature:
                yield "Function call is missing a thought_signature in functionCall parts."
            elif signature not in (SKIP_SIGNATURE, "THOUGHT"):
                yield "Corrupted thought signature."

    def events(self, path, body, reply, calls, usage):
        events = super().events(path, body, reply, calls, usage)
        deltas = (choice["delta"] for event in events[:-1] for choice in event["choices"])
        if first := next((one["tool_calls"][0] for one in deltas if "tool_calls" in one), None):
            first["extra_content"] = {"google": {"thought_signature": "THOUGHT"}}
        return events


class VertexGemini(Gemini):
    path = "/v1/projects/p/locations/global/endpoints/openapi/chat/completions"

    def faults(self, body):
        yield from super().faults(body)
        if not body["model"].startswith("google/"):
            yield "The model must be of the form PUBLISHER/MODEL."


class DeepSeek(Chat):
    message_fields = frozenset(("reasoning_content",))

    def faults(self, body):
        yield from super().faults(body)
        replies = (one for one in body["messages"] if one["role"] == "assistant")
        if not all(one.get("reasoning_content") for one in replies):
            yield "The reasoning_content in the thinking mode must be passed back to the API."


class Moonshot(DeepSeek):
    def faults(self, body):
        yield from super().faults(body)
        yield from _too_rich(body)


class Mistral(Chat):
    message_fields = frozenset()

    def faults(self, body):
        yield from super().faults(body)
        if "stream_options" in body:
            yield "stream_options: Extra inputs are not permitted."
        roles = [message["role"] for message in body["messages"]]
        if ("tool", "user") in pairwise(roles):
            yield "Unexpected role 'user' after role 'tool'."
        for message in body["messages"]:
            if not re.fullmatch("[A-Za-z0-9]{9}", message.get("tool_call_id", "123456789")):
                yield "Tool call id must be a-z, A-Z, 0-9, with a length of 9."

    def thinking(self, body, thought):
        return {"content": [{"type": "thinking", "thinking": [{"type": "text", "text": thought}]}]}


class OpenRouterClaude(Chat):
    """It passes thinking on to Anthropic, which checks it as ever."""

    path = "/api/v1/chat/completions"
    fields, message_fields = frozenset(("reasoning",)), frozenset(("reasoning_details",))

    def faults(self, body):
        yield from super().faults(body)
        if not 0 < json.dumps(body).count("cache_control") <= 4:
            yield "It takes up to four cache markers, and without any it caches nothing."
        for at, message in enumerate(body["messages"]):
            for detail in message.get("reasoning_details", ()):
                if detail["signature"] != _signature(body, at):
                    yield BOUND.format(at)

    def thinking(self, body, thought):
        signed = {"text": thought, "signature": _signature(body, len(body["messages"]))}
        return {"reasoning_details": [{"type": "reasoning.text", "index": 0, **signed}]}


class Keyless(Chat):
    key = None


class Ollama(Keyless):
    """It drops the oldest messages that do not fit, and says nothing."""

    def __init__(self, size=100_000, *, tells=True):
        super().__init__()
        self.size, self.tells, self.dropped = size, tells, []
        if tells:
            self.pages["/api/ps"] = {"models": []}

    def respond(self, path, body, size):
        if path == "/api/generate":
            loaded = {"name": f"{body['model']}:latest", "context_length": self.size}
            self.pages["/api/ps"] = {"models": [loaded]}
            return Fail(200, {"done": True, "done_reason": "load"})
        system, *kept = body["messages"]
        while len(kept) > 1 and size // self.bytes_per_token > self.size:
            size -= len(json.dumps(kept.pop(0)))
        if "tools" in body:
            self.dropped.append(len(body["messages"]) - len([system, *kept]))
        return super().respond(path, body, min(size, self.size * self.bytes_per_token))


def _too_rich(body):
    if found := re.search(r'"(\$ref|\$schema|const|oneOf|allOf)"', json.dumps(body.get("tools"))):
        yield f"function_declarations: Unknown name {found[0]} in a json schema."


def _signature(body, upto):
    """Of all that stands before a message. Cache markers do not count."""
    shown = json.dumps([body.get("system"), body.get("tools"), body["messages"][:upto]])
    unmarked = shown.replace(', "cache_control": {"type": "ephemeral"}', "")
    return hashlib.sha256(unmarked.encode()).hexdigest()[:16]
