"""A receiver of OTLP over HTTP on loopback, which decodes with the protocol's own messages."""

import os
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1 import trace_pb2

from pawl.telemetry.tracing import Tracing


@dataclass
class Span:
    raw: trace_pb2.Span
    attributes: dict
    resource: dict

    def __getitem__(self, name):
        return self.attributes[name]

    @property
    def error(self):
        failed = self.raw.status.code == trace_pb2.Status.STATUS_CODE_ERROR
        assert failed == ("error.type" in self.attributes)
        return self.attributes.get("error.type")


class Receiver(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.bodies = []
        self.headers = []

    @property
    def spans(self):
        """In the order in which they began."""
        spans = [
            Span(span, _plain(span.attributes), _plain(group.resource.attributes))
            for body in self.bodies
            for group in ExportTraceServiceRequest.FromString(body).resource_spans
            for scope in group.scope_spans
            for span in scope.spans
        ]
        return sorted(spans, key=lambda span: span.raw.start_time_unix_nano)

    def named(self, beginning):
        return [span for span in self.spans if span.raw.name.startswith(beginning)]

    def parent(self, span):
        ids = span.raw.trace_id, span.raw.parent_span_id
        return next((one for one in self.spans if (one.raw.trace_id, one.raw.span_id) == ids), None)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        proper = (self.path, self.headers["Content-Type"]) == ("/v1/traces", _PROTOBUF)
        if proper:
            self.server.bodies.append(body)
            self.server.headers.append(self.headers)
        self.send_response(200 if proper else 400)
        self.send_header("Content-Type", _PROTOBUF)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_):
        """Keeps the tests' output clean."""


_PROTOBUF = "application/x-protobuf"


def _plain(attributes):
    return {pair.key: _value(pair.value) for pair in attributes}


def _value(value):
    kind = value.WhichOneof("value")
    held = getattr(value, kind)
    return list(map(_value, held.values)) if kind == "array_value" else held


@pytest.fixture(autouse=True)
def receiver(monkeypatch):
    for name in [name for name in os.environ if name.startswith("OTEL_")]:
        monkeypatch.delenv(name)
    with Receiver() as receiver:
        monkeypatch.setenv(
            "OTEL_EXPORTER_OTLP_ENDPOINT", f"http://127.0.0.1:{receiver.server_port}"
        )
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=receiver.serve_forever, args=(0.01,), daemon=True).start()
        yield receiver
        receiver.shutdown()


@pytest.fixture
def traced(agent, caplog):
    """Like `agent`, and the run's spans have arrived by the time that it returns."""

    def run(*replies, content=False, **options):
        tracing = Tracing(content=content)
        listen = tracing.listener()

        def on_event(event):
            agent.events.append(event)
            listen(event)

        try:
            return agent(*replies, on_event=on_event, **options)
        finally:
            tracing.close()
            assert not caplog.records

    return run
