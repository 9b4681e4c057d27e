"""The scripted model: Chat Completions on loopback, streamed or whole, as each request asks."""

import json
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from benchmarks.peers.agents.contenders import Contender, Job

Json = dict[str, Any]


@dataclass(frozen=True)
class Call:
    """A command, an edit (path, old, new), or arguments to be sent as they stand."""

    command: str = ""
    edit: tuple[str, ...] = ()
    raw: str = ""
    tool: str = ""
    id: str = ""


@dataclass(frozen=True)
class Reply:
    calls: Sequence[Call] = ()
    text: str | None = None
    finish: str = ""
    status: int = 200
    error: Json = field(default_factory=dict)
    retry_after: int = 0
    # The connection closes half-way through the body.
    dropped: bool = False
    # These two show only in a stream: it ends with no finish_reason, or its calls have no index.
    unfinished: bool = False
    unindexed: bool = False


@dataclass(frozen=True)
class Script:
    """After the last of `replies`, the model ends the run in the way that the agent expects."""

    replies: Sequence[Reply]
    # Longer requests are refused. A token is four bytes.
    window: int = Job.window
    failed_summary: Reply | None = None


@dataclass(frozen=True)
class Request:
    time: float
    body: bytes

    @property
    def json(self) -> Json:
        return dict(json.loads(self.body))


def refusal(status: int, code: str, message: str, retry_after: int = 0) -> Reply:
    error = {"message": message, "type": "invalid_request_error", "code": code}
    return Reply(status=status, error=error, retry_after=retry_after)


class Model(ThreadingHTTPServer):
    def __init__(self, script: Script, agent: Contender, job: Job) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.script, self.agent, self.job = script, agent, job
        self.requests: list[Request] = []
        self.played = 0
        # Called with each request's number, while the agent waits for the reply.
        self.probe: Callable[[int], None] = lambda request: None

    def choose(self, request: Json, tokens: int) -> Reply:
        if tokens > self.script.window:
            return refusal(
                400,
                "context_length_exceeded",
                f"This model's maximum context length is {self.script.window} tokens. "
                f"However, your messages resulted in {tokens} tokens.",
            )
        if not request.get("tools"):
            # Like a good model, it repeats the task in a summary, if it is shown the task.
            task = self.job.task if self.job.task in str(request) else ""
            return self.script.failed_summary or Reply(text=f"{task} Some commands were run.")
        self.played += 1
        if self.played <= len(self.script.replies):
            return self.script.replies[self.played - 1]
        return Reply([Call(self.agent.submit)] if self.agent.submit else [], "Done.")

    def message(self, reply: Reply) -> Json:
        calls = [
            {"id": call.id or f"call{self.played}_{n}", "type": "function", **self.function(call)}
            for n, call in enumerate(reply.calls)
        ]
        spoken = {"role": "assistant", "content": reply.text}
        return {**spoken, "tool_calls": calls} if calls else spoken

    def function(self, call: Call) -> Json:
        if call.edit:
            name, arguments = (
                "edit_file",
                dict[str, object](zip(self.agent.edit, call.edit, strict=True)),
            )
        else:
            name, arguments = self.agent.shell, self.agent.shell_arguments(call.command, self.job)
        text = call.raw or json.dumps(arguments)
        return {"function": {"name": call.tool or name, "arguments": text}}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Model

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["content-length"]))
        self.server.probe(len(self.server.requests))
        self.server.requests.append(Request(time.monotonic(), body))
        request, tokens = json.loads(body), len(body) // 4
        reply = self.server.choose(request, tokens)
        if reply.error:
            return self.send(reply, "application/json", json.dumps({"error": reply.error}))
        message = self.server.message(reply)
        finish = reply.finish or ("tool_calls" if reply.calls else "stop")
        head = {"id": f"reply{len(self.server.requests)}", "created": 1, "model": "scripted"}
        usage = {"prompt_tokens": tokens, "completion_tokens": 9, "total_tokens": tokens + 9}
        if not request.get("stream"):
            choice = {"index": 0, "message": message, "finish_reason": finish}
            whole = {**head, "object": "chat.completion", "choices": [choice], "usage": usage}
            return self.send(reply, "application/json", json.dumps(whole))
        for index, call in enumerate([] if reply.unindexed else message.get("tool_calls", [])):
            call["index"] = index
        chunks: list[Json] = [
            {"choices": [{"index": 0, "delta": message}]},
            {"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]},
            {"choices": [], "usage": usage},
        ]
        lines = [json.dumps({**head, "object": "chat.completion.chunk", **c}) for c in chunks]
        lines = lines[:1] if reply.unfinished else [*lines, "[DONE]"]
        return self.send(reply, "text/event-stream", "".join(f"data: {x}\n\n" for x in lines))

    def send(self, reply: Reply, kind: str, text: str) -> None:
        body = text.encode()
        self.send_response(reply.status)
        self.send_header("content-type", kind)
        self.send_header("content-length", str(len(body)))
        if reply.retry_after:
            self.send_header("retry-after", str(reply.retry_after))
        self.end_headers()
        self.wfile.write(body[: len(body) // 2] if reply.dropped else body)
        self.close_connection |= reply.dropped

    def log_message(self, format: str, *args: object) -> None:
        pass
