"""A model server on loopback that plays scripted replies, in either wire format.

Like a real server, it turns down a request whose history is not well formed.
"""

import json
import socket
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Say:
    """A reply. Each call is a name and its arguments, which may be raw text."""

    text: str = ""
    calls: list = field(default_factory=list)
    cut: bool = False
    #: Prompt and completion tokens. By default they are counted; False leaves them out.
    usage: tuple | bool = True
    call_id: str | None = None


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
        self.times = []
        self.rejected = []
        #: The prompt and completion tokens of each reply that reported them.
        self.billed = []
        self.window = None
        self.overflow = "This model's maximum context length is {limit} tokens."
        self.overflows = 0
        self.bytes_per_token = 4
        self.close_after_reply = False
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
        messages = self.requests[number]["messages"]
        replies = [at for at, message in enumerate(messages) if message["role"] == "assistant"]
        return "\n".join(map(_text, messages[replies[-1] + 1 if replies else 0 :]))

    def sent(self, number=-1):
        """All the text of a request's messages."""
        return "\n".join(map(_text, self.requests[number]["messages"]))

    def respond(self, path, body, size):
        anthropic = path.endswith("/messages")
        tokens = size // self.bytes_per_token
        if fault := (_anthropic_fault if anthropic else _chat_fault)(body["messages"]):
            self.rejected.append(fault)
            return Fail(400, {"error": {"message": fault}})
        if self.window and tokens > self.window:
            self.overflows += 1
            message = self.overflow.format(limit=self.window, size=tokens)
            return Fail(400, {"error": {"message": message}})
        system = body["system"][0]["text"] if anthropic else _text(body["messages"][0])
        if system.startswith("Summarise"):
            self.summary_requests.append(body)
            reply = self.summaries.pop(0) if self.summaries else Say("A scripted summary.")
        else:
            self.requests.append(body)
            self.times.append(time.monotonic())
            said = [_text(message) for message in body["messages"] if message["role"] != "system"]
            said = Conversation(said)
            said.system, said.model = system, body["model"]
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
        return Raw(list((_anthropic_events if anthropic else _chat_events)(reply, calls, usage)))


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        server = self.server.scripted
        data = self.rfile.read(int(self.headers["content-length"]))
        server.headers.append(self.headers)
        reply = server.respond(self.path, json.loads(data), len(data))
        with suppress(ConnectionError):
            (self._fail if isinstance(reply, Fail) else self._stream)(reply)
        self.close_connection |= server.close_after_reply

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


def _text(message):
    content = message.get("content") or ""
    if isinstance(content, str):
        return content
    return "\n".join(block.get("text") or block.get("content") or "" for block in content)


def _chat_fault(messages):
    waiting, before = [], None
    for message in messages:
        role = message["role"]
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
