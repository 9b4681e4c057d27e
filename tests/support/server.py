"""A model server on loopback that plays scripted replies, in each wire format.

Like a real server, it turns down a request whose history is not well formed.
"""

import base64
import json
import re
import socket
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

_IMAGE_TOKENS = 1000


@dataclass
class Say:
    """A reply. Each call is a name and its arguments, which may be raw text."""

    text: str = ""
    calls: list = field(default_factory=list)
    cut: bool = False
    #: Prompt and completion tokens. By default they are counted; False leaves them out.
    usage: tuple | bool = True
    call_id: str | None = None
    #: Reasoning that comes first. Only the Responses format and `providers.py` carry it.
    thought: str = ""


@dataclass
class Raw:
    """Stream events exactly as given. With `drop`, the connection is then cut."""

    events: list
    drop: bool = False
    pause: float = 0


@dataclass
class Fail:
    status: int
    body: object = ""
    headers: dict = field(default_factory=dict)


class Conversation(list):
    """The texts of a request's messages. It also has the `system` prompt and the `model`."""


def call(name, /, **arguments):
    return Say(calls=[(name, arguments)])


def shell(command, **arguments):
    return call("run_command", command=command, **arguments)


def done(answer="Done."):
    """A claim of completion, and its confirmation."""
    return [Say("I am done."), Say(answer)]


def chunk(finish=None, **delta):
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}


class ScriptedServer:
    def __init__(self):
        self.replies = []
        #: Replies to requests that offer no tools and ask for a summary.
        self.summaries = []
        #: Replies once `replies` has run out. It is given the `Conversation`.
        self.otherwise = lambda said: Fail(400, "The script has ended.")
        self.requests = []
        self.summary_requests = []
        self.headers = []
        self.paths = []
        #: What a GET of each path gives, as JSON.
        self.pages = {}
        self.times = []
        self.rejected = []
        #: The prompt and completion tokens of each reply that reported them.
        self.billed = []
        self.window = None
        self.overflow = "This model's maximum context length is {limit} tokens."
        self.overflows = 0
        self.bytes_per_token = 4
        self.close_after_reply = False
        #: Given the bytes of a request's images, it may turn the request down with a `Fail`.
        self.judge_images = lambda images: None
        #: The encrypted content of each reasoning item, and the id of the item that followed it.
        self.thoughts = {}
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._http.scripted = self
        self._http.handle_error = lambda *_: None
        self.url = f"http://127.0.0.1:{self._http.server_port}/v1"
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self._http.shutdown()
        self._http.server_close()

    def play(self, *replies):
        for reply in replies:
            self.replies += reply if isinstance(reply, list) else [reply]

    def told(self, number=-1):
        """What a request said after the model's last reply."""
        messages = _messages(self.requests[number])
        replies = [at for at, message in enumerate(messages) if message["role"] == "assistant"]
        return "\n".join(map(_text, messages[replies[-1] + 1 if replies else 0 :]))

    def sent(self, number=-1):
        """All the text of a request's messages."""
        return "\n".join(map(_text, _messages(self.requests[number])))

    def images(self, number=-1):
        """The bytes of each image in a request."""
        return _images(self.requests[number])

    def respond(self, path, body, size):
        anthropic, responses = is_messages(path), path.endswith("/responses")
        images = _images(body)
        size -= sum(len(image) * 4 // 3 for image in images)
        tokens = size // self.bytes_per_token + _IMAGE_TOKENS * len(images)
        if responses:
            fault = _responses_fault(body, self.thoughts)
        else:
            fault = (_anthropic_fault if anthropic else _chat_fault)(body["messages"])
        if fault:
            self.rejected.append(fault)
            return Fail(400, {"error": {"message": fault}})
        if images and (verdict := self.judge_images(images)):
            return verdict
        if self.window and tokens > self.window:
            self.overflows += 1
            message = self.overflow.format(limit=self.window, size=tokens)
            return Fail(400, {"error": {"message": message}})
        messages = _messages(body)
        system = body["system"][0]["text"] if anthropic else _text(messages[0])
        if system.startswith("Summarise"):
            self.summary_requests.append(body)
            reply = self.summaries.pop(0) if self.summaries else Say("A scripted summary.")
        else:
            self.requests.append(body)
            self.times.append(time.monotonic())
            said = [_text(message) for message in messages if message["role"] != "system"]
            said = Conversation(said)
            said.system, said.model = system, body.get("model")
            reply = self.replies.pop(0) if self.replies else self.otherwise(said)
        reply = reply() if callable(reply) else reply
        if not isinstance(reply, Say):
            return reply
        usage = (tokens, 7) if reply.usage is True else reply.usage
        self.billed += [usage] if usage else []
        calls = [
            (reply.call_id or f"id{len(self.requests)}_{at}", name, _as_text(arguments))
            for at, (name, arguments) in enumerate(reply.calls)
        ]
        return Raw(self.events(path, body, reply, calls, usage))

    def events(self, path, body, reply, calls, usage):
        if path.endswith("/responses"):
            return self._response(reply, calls, usage, body)
        return list((_anthropic_events if is_messages(path) else _chat_events)(reply, calls, usage))

    def _response(self, reply, calls, usage, body):
        number = len(self.headers)
        items = [message_item(reply.text, f"msg_{number}")] if reply.text else []
        items += [call_item(*one, f"fc_{number}_{at}") for at, one in enumerate(calls)]
        if reply.thought:
            thought = {"type": "reasoning", "id": f"rs_{number}", "summary": []}
            if "reasoning.encrypted_content" in body.get("include", ()):
                thought["encrypted_content"] = reply.thought
            self.thoughts[thought["id"]] = reply.thought, items[0]["id"] if items else None
            items.insert(0, thought)
        return response_events(items, "max_output_tokens" if reply.cut else None, usage)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        server = self.server.scripted
        data = self.rfile.read(int(self.headers["content-length"]))
        server.headers.append(self.headers)
        server.paths.append(self.path)
        server.last_body = data
        reply = server.respond(self.path.partition("?")[0], json.loads(data), len(data))
        with suppress(ConnectionError):
            (self._fail if isinstance(reply, Fail) else self._stream)(reply)
        self.close_connection |= server.close_after_reply

    def do_GET(self):
        page = self.server.scripted.pages.get(self.path.partition("?")[0])
        self._fail(Fail(404) if page is None else Fail(200, page))

    def _fail(self, reply):
        body = _as_text(reply.body).encode()
        self.send_response(reply.status)
        headers = {"content-type": "application/json", "content-length": len(body)}
        for name, value in (headers | reply.headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def _stream(self, reply):
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.send_header("transfer-encoding", "chunked")
        self.end_headers()
        for event in reply.events:
            if callable(event):
                event()
                continue
            name = f"event: {event['type']}\n" if "type" in event else ""
            data = f"{name}data: {_as_text(event)}\n\n".encode()
            self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
        time.sleep(reply.pause)
        if reply.drop:
            self.close_connection = True
            self.connection.shutdown(socket.SHUT_RDWR)
        else:
            self.wfile.write(b"0\r\n\r\n")

    def log_message(self, *arguments):
        pass


def is_messages(path):
    return path.endswith(("/messages", ":streamRawPredict"))


def _as_text(value):
    return value if isinstance(value, str) else json.dumps(value)


def _halves(text):
    return [part for part in (text[: len(text) // 2], text[len(text) // 2 :]) if part]


def _chat_events(reply, calls, usage):
    yield chunk(role="assistant", content=None) | {"model": "scripted-1"}
    yield from (chunk(content=part) for part in _halves(reply.text))
    for index, (call_id, name, arguments) in enumerate(calls):
        function = {"name": name, "arguments": ""}
        yield chunk(tool_calls=[{"index": index, "id": call_id, "function": function}])
        for part in _halves(arguments):
            yield chunk(tool_calls=[{"index": index, "function": {"arguments": part}}])
    yield chunk("length" if reply.cut else "tool_calls" if calls else "stop")
    if usage:
        yield {"choices": [], "usage": {"prompt_tokens": usage[0], "completion_tokens": usage[1]}}
    yield "[DONE]"


def anthropic_block(index, block, *deltas):
    yield {"type": "content_block_start", "index": index, "content_block": block}
    for delta in deltas:
        yield {"type": "content_block_delta", "index": index, "delta": delta}
    yield {"type": "content_block_stop", "index": index}


def anthropic_message(blocks, stop_reason, usage=None, output_tokens=7):
    yield {"type": "message_start", "message": {"model": "scripted-1", "usage": usage}}
    yield {"type": "ping"}
    yield from blocks
    final = {"output_tokens": output_tokens} if usage else None
    yield {"type": "message_delta", "delta": {"stop_reason": stop_reason}, "usage": final}
    yield {"type": "message_stop"}


def _anthropic_events(reply, calls, usage):
    texts = ({"type": "text_delta", "text": part} for part in _halves(reply.text))
    blocks = list(anthropic_block(0, {"type": "text", "text": ""}, *texts)) if reply.text else []
    for index, (call_id, name, arguments) in enumerate(calls, 1):
        use = {"type": "tool_use", "id": call_id, "name": name, "input": {}}
        parts = ({"type": "input_json_delta", "partial_json": part} for part in _halves(arguments))
        blocks += anthropic_block(index, use, *parts)
    reason = "max_tokens" if reply.cut else "tool_use" if calls else "end_turn"
    prompt, completion = usage or (0, 0)
    return anthropic_message(blocks, reason, usage and {"input_tokens": prompt}, completion)


def message_item(text, item_id="msg", **fields):
    content = [{"type": "output_text", "text": text, "annotations": []}]
    whole = {"id": item_id, "role": "assistant", "status": "completed", "content": content}
    return {"type": "message", **whole, **fields}


def call_item(call_id, name, arguments, item_id="fc"):
    asked = {"call_id": call_id, "name": name, "arguments": _as_text(arguments)}
    return {"type": "function_call", "id": item_id, "status": "completed", **asked}


def response_events(items, incomplete=None, usage=None, error=None):
    """`usage` is the input and output tokens, and perhaps how many were cached."""
    response = {"id": "resp", "object": "response", "created_at": 0, "model": "scripted-1"}
    response |= {"output": [], "tools": [], "tool_choice": "auto", "parallel_tool_calls": True}
    events = [{"type": "response.created", "response": response | {"status": "in_progress"}}]
    for index, item in enumerate(items):
        events += [event | {"output_index": index} for event in _item_events(item)]
    status = "failed" if error else "incomplete" if incomplete else "completed"
    response |= {"status": status, "output": items, "error": error}
    response["incomplete_details"] = incomplete and {"reason": incomplete}
    if usage:
        prompt, completion, cached = (*usage, 0)[:3]
        response["usage"] = {
            "input_tokens": prompt,
            "input_tokens_details": {"cached_tokens": cached, "cache_write_tokens": 0},
            "output_tokens": completion,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": prompt + completion,
        }
    events.append({"type": f"response.{status}", "response": response})
    return [event | {"sequence_number": at} for at, event in enumerate(events)]


def _item_events(item):
    blanks = {"content": [], "arguments": "", "encrypted_content": "", "status": "in_progress"}
    opening = {key: blanks.get(key, value) for key, value in item.items()}
    yield {"type": "response.output_item.added", "item": opening}
    for part in _halves(item.get("arguments", "")):
        kind = "response.function_call_arguments.delta"
        yield {"type": kind, "item_id": item["id"], "delta": part}
    for index, content in enumerate(item.get("content", ())):
        place = {"item_id": item["id"], "content_index": index, "logprobs": []}
        for part in _halves(content.get("text") or content["refusal"]):
            yield {"type": f"response.{content['type']}.delta", "delta": part, **place}
    yield {"type": "response.output_item.done", "item": item}


def _messages(body):
    """A request's messages. Those of the Responses format are given the shape of the others."""
    if "input" not in body:
        return body["messages"]
    messages = [{"role": "system", "content": body["instructions"]}]
    for item in body["input"]:
        if item["type"] == "function_call_output":
            messages.append({"role": "tool", "content": item["output"]})
        elif item["type"] == "message":
            messages.append(item)
        elif item["type"] == "function_call" and messages[-1]["role"] != "assistant":
            messages.append({"role": "assistant"})
    return messages


def _images(body):
    return [image for message in _messages(body) for image in _images_in(message)]


def _images_in(message):
    content = message.get("content")
    for block in content if isinstance(content, list) else ():
        if block["type"] == "image":
            yield base64.b64decode(block["source"]["data"], validate=True)
        elif block["type"] in ("image_url", "input_image"):
            url = block["image_url"]["url"] if block["type"] == "image_url" else block["image_url"]
            data = re.fullmatch(r"data:image/(?:png|jpeg|gif|webp);base64,(.+)", url)[1]
            yield base64.b64decode(data, validate=True)
        yield from _images_in(block)


def _text(message):
    content = message.get("content") or ""
    if isinstance(content, str):
        return content
    return "\n".join(block.get("text") or _text(block) for block in content)


def _responses_fault(body, thoughts):
    if unknown := {"messages", "max_tokens", "max_completion_tokens"} & set(body):
        return f"Unsupported parameter: {unknown}."
    if any("name" not in tool for tool in body.get("tools", ())):
        return "Missing required parameter: 'tools[0].name'."
    items = body["input"]
    calls = [item["call_id"] for item in items if item["type"] == "function_call"]
    outputs = [item["call_id"] for item in items if item["type"] == "function_call_output"]
    if calls != outputs or len(set(calls)) < len(calls):
        return "Each function call needs an id of its own, and one output."
    if any(not 0 < len(call_id) <= 64 for call_id in calls):
        return "A call_id has 1 to 64 characters."
    needs = {follower: thought for thought, (_, follower) in thoughts.items() if follower}
    for before, item, after in zip([{}, *items], items, [*items[1:], {}], strict=False):
        if item.get("id") in needs and before.get("id") != needs[item["id"]]:
            return "An item was provided without its required 'reasoning' item."
        if item["type"] == "reasoning":
            content, follower = thoughts.get(item["id"], (None, None))
            if not content or item.get("encrypted_content") != content:
                return "Item not found. Items are not persisted when `store` is set to false."
            if not follower or after.get("id") != follower:
                return "A 'reasoning' item was provided without its required following item."
    return None


def _chat_fault(messages):
    waiting, before = [], None
    for message in messages:
        role = message["role"]
        if role != "user" and any(_images_in(message)):
            return "Image URLs are only allowed for messages with role 'user'."
        if role == "tool":
            if not waiting or message["tool_call_id"] != waiting.pop(0):
                return "A tool message answers no call, or is out of order."
        elif waiting:
            return "A tool call has no result."
        elif role == before:
            return "Roles must alternate."
        for one in message.get("tool_calls", []):
            waiting.append(one["id"])
            try:
                json.loads(one["function"]["arguments"]).keys()
            except (ValueError, AttributeError):
                return "Arguments must be a JSON object."
        before = role
    return "The last message must not be the assistant's." if before == "assistant" else None


def _anthropic_fault(messages):
    waiting, seen, markers = [], set(), 0
    for number, message in enumerate(messages):
        blocks = message["content"]
        if message["role"] != ("user", "assistant")[number % 2] or not blocks:
            return "Roles must alternate, and no message may be empty."
        if any(block["type"] == "text" and not block["text"].strip() for block in blocks):
            return "Text blocks must not be blank."
        results = [block.get("tool_use_id") for block in blocks]
        if results[: len(waiting)] != waiting or any(results[len(waiting) :]):
            return "Each tool_use needs its tool_result, first in the next message."
        waiting = [block["id"] for block in blocks if block["type"] == "tool_use"]
        if seen.intersection(waiting) or len(set(waiting)) < len(waiting):
            return "tool_use ids must be unique."
        seen.update(waiting)
        markers += sum("cache_control" in block for block in blocks)
    if markers > 3:
        return "Too many cache_control blocks."
    return None if len(messages) % 2 else "The last message must be the user's."
