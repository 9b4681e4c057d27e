"""A damaged input gives a sound result or the proper error, and never any other."""

import asyncio
import json
import math
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from pawl import Turn, UsageError
from pawl.agent.strategies import make_strategy
from pawl.core.messages import Reply, UserMessage
from pawl.formats.front_matter import front_matter
from pawl.formats.headings import markdown_headings
from pawl.formats.images import MAX_SIDE, ImageError, read_image
from pawl.formats.times import to_datetime, to_seconds
from pawl.guard import Trace
from pawl.guard.importing import read_traces
from pawl.models.exchange import Request
from pawl.models.failures import ModelError
from pawl.models.http import HttpModel
from pawl.models.route import Route
from tests.support import server as wire
from tests.support.documents import png
from tests.support.mutations import mutated, spliced

CALL = {"index": 0, "id": "c", "function": {"name": "ls", "arguments": '{"a": '}}
DETAIL = {"type": "reasoning.text", "index": 0, "text": "Hm"}
STREAMS = {
    "chat": [
        wire.chunk(reasoning="Hm", reasoning_details=[DETAIL, DETAIL]),
        wire.chunk(content="Hi", tool_calls=[CALL]),
        wire.chunk("tool_calls", tool_calls=[{"index": 0, "function": {"arguments": "1}"}}]),
        {"choices": [], "model": "m", "usage": {"prompt_tokens": 5, "cost": 0.1}},
    ],
    "messages": list(
        wire.anthropic_message(
            [
                *wire.anthropic_block(0, {"type": "thinking", "thinking": "Hm"}),
                *wire.anthropic_block(1, {"type": "text"}, {"type": "text_delta", "text": "Hi"}),
                *wire.anthropic_block(
                    2,
                    {"type": "tool_use", "id": "c", "name": "ls"},
                    {"type": "input_json_delta", "partial_json": '{"a": 1}'},
                ),
            ],
            "tool_use",
            {"input_tokens": 5},
        )
    ),
    "responses": wire.response_events(
        [
            {"type": "reasoning", "id": "r", "encrypted_content": "Hm"},
            wire.message_item("Hi"),
            wire.call_item("c", "ls", {"a": 1}),
        ],
        usage=(5, 1),
    ),
}


@pytest.mark.parametrize("api", STREAMS)
def test_a_damaged_stream_is_an_answer_or_a_model_error(server, api):
    model = HttpModel(Route("vllm", "scripted", server.url, api=api))

    def ask(events):
        body = "".join(f"data: {json.dumps(event)}\r\n\r\n" for event in events)
        server.replies = [wire.Fail(200, f"\ufeff{body}", {"content-type": "text/plain"})]
        shown = []
        answer = runner.run(
            model.answer("main", Request("Go.", [UserMessage("Go.")]), shown.append)
        )
        return answer, "".join(shown)

    @given(mutated(STREAMS[api]))
    def check(events):
        with suppress(ModelError):
            answer, _ = ask(events)
            assert isinstance(answer.text, str)
            for call in answer.calls:
                assert (type(call.id), type(call.name), type(call.arguments)) == (str, str, dict)
            assert 0 <= answer.usage.input_tokens < 1e16

    with asyncio.Runner() as runner:
        answer, shown = ask(STREAMS[api])
        assert (answer.text, shown, answer.calls[0].arguments) == ("Hi", "Hi", {"a": 1})
        check()
        runner.run(model.close())


REPLY = {
    "steps": ["Look", {"goal": "Mend"}, "Test"],
    "action": {"tool": "read_file", "arguments": {"path": "a"}},
    "commands": [{"keystrokes": "ls", "duration": 1}],
    "task_complete": True,
    "answer": "Done",
}
FENCED = f"I think so.\n```json\n{json.dumps(REPLY)}\n```"


@given(mutated(REPLY).map(json.dumps) | spliced(FENCED))
def test_a_damaged_reply_is_a_move_or_gets_feedback(text):
    for name in ("react", "batch", "epe", "hierarchical", "combined"):
        strategy = make_strategy(name)
        for move in (strategy.read(Reply(text)), strategy.read(Reply(text))):
            assert bool(move.fault) != bool(move.calls or move.done or move.next)
            assert isinstance(move.answer, str)
            json.dumps([call.arguments for call in move.calls], allow_nan=False)


ROWS = [
    {"id": 1, "task": "a", "success": True, "latency_ms": 1.5, "time": "2024-03-15 09:30"},
    {"task_id": 7, "reward": 1.0, "trial": 0, "duration": "2 s", "scored_at": 1710495000},
]
TABLE = 'Runs\nTask;Success;Latency (ms);Time\n"a;b";yes;1.500,5;15/03/2024 09:30\nb;0;2 s;\n'


@given(mutated(ROWS).map(json.dumps) | spliced(json.dumps(ROWS)) | spliced(TABLE))
def test_a_damaged_trace_file_is_read_soundly_or_refused_by_name(text):
    Path("traces").write_text(text)
    try:
        traces, complaint = read_traces(Path("traces")), "traces"
    except UsageError as error:
        traces, complaint = [], str(error)
    assert complaint.startswith("traces")
    for trace in traces:
        assert 0 <= (trace.latency_ms or 0) < math.inf
        line = json.dumps(trace.to_dict(), ensure_ascii=False).encode()
        assert Trace(**json.loads(line)).to_dict() == trace.to_dict()


@given(
    st.sampled_from(
        ["2024-03-15T09:30:00+01:00", "Fri, 15 Mar 2024 4:30 PM GMT+1", "15.03.24"]
    ).flatmap(lambda valid: spliced(valid, [*"0129:+-./ eTZ", "99999", "nan", "\u0663", "\u00b2"]))
)
def test_a_damaged_time_is_a_time_or_a_value_error(text):
    try:
        seconds = to_seconds(text)
    except ValueError:
        return
    assert to_datetime(seconds).year <= 5138


CHAT = [
    {"id": "c", "system": "Be brief", "messages": [{"role": "user", "content": [{"text": "Hi"}]}]},
    {"mapping": {"a": {"children": ["b"]}, "b": {"parent": "a", "message": {"content": "Yo"}}}},
    {"text": "A note", "kind": "fact", "time": 1e9, "seq": 1, "source_id": "s", "times_said": 2},
]


@given(mutated(CHAT))
def test_a_damaged_import_is_stored_or_refused(workspace, records):
    Path("chat.json").write_text(json.dumps(records))
    with suppress(UsageError):
        workspace.memory.import_files("chat.json")
        assert workspace.memory.import_files("chat.json").added == 0


QUESTION_PARTS = [
    *("what did Ana say", "Ana and Bo's", "how many", "now", "first", "in our chats", "Zürich"),
    *("in May", "31 Feb 2024", "0000-00-00", "9999-12-31", "winter 2099", "999 years ago", "東京"),
    *("in \u017fep", "\u0662\u0660\u0662\u0664-03", "NEAR(", "AND", '"', "*", "^", "a:b", "'", "%"),
    *("\0", "\ud800", "\\", "(", "sk-abcdefghij0123456789abc"),
]


def test_any_query_finds_what_it_names(workspace):
    memory = workspace.memory
    said = [("Ana", "I moved to Zürich in May."), ("Bo", "I saw 東京."), ("A(na", "A walrus.")]
    memory.ingest(
        Turn(id=str(at), text=text, speaker=speaker, session="s", time=f"202{at}-05-01")
        for at, (speaker, text) in enumerate(said)
    )

    @given(st.lists(st.sampled_from(QUESTION_PARTS) | st.text(max_size=5), max_size=6))
    @example(["in \u017fep"])
    def check(parts):
        status = memory.recall("".join(parts)).status
        assert status in ("answered", "weak_match", "no_memory", "rejected")
        assert "A walrus." in [hit.text for hit in memory.search(" ".join([*parts, "walrus"]))]

    check()


SKILL = '---\nname: a\ndescription: Use when: "b"\nmeta: &a {c: [1, "\\u00e9"]}\nd: *a\n---\nText\n'


@given(spliced(SKILL))
def test_damaged_front_matter_is_a_table_or_a_usage_error(text):
    with suppress(UsageError):
        assert all(isinstance(key, str) for key in front_matter(text, Path("SKILL.md")))


PAGE = "---\na: b\n---\n# One\n\nTwo\n===\n```\n# no\n```\n> # no\n- a\n\n  # no\n## Three ##\n"


@given(spliced(PAGE))
def test_each_heading_of_a_damaged_page_is_on_the_line_given(text):
    lines = text.split("\n")
    for heading in markdown_headings(lines):
        assert 1 <= heading.depth <= 6
        first = heading.title.partition("\n")[0].strip()
        assert first in lines[heading.place - 1].replace("\0", "\ufffd")


IMAGES = [
    png(2, 2),
    b"GIF89a\2\0\3\0",
    b"\xff\xd8\xff\xe0\0\4ab\xff\xff\xc0\0\7\10\0\2\0\3",
    *(b"RIFF\0\0\0\0WEBPVP8" + kind + b"\0\0\0\0\0\0\0\0\1\0\1\0\1\0" for kind in (b" ", b"L")),
    b"RIFF\0\0\0\0WEBPVP8X\0\0\0\0\0\0\0\0\1\0\0\1\0\0",
]


@given(st.sampled_from(IMAGES).flatmap(spliced))
def test_a_damaged_image_has_a_size_that_models_take_or_is_refused(data):
    with suppress(ImageError):
        image = read_image(data)
        assert 0 < min(image.width, image.height) <= max(image.width, image.height) <= MAX_SIDE
