"""Images, from a tool to the model."""

import base64
import json
import shutil

import pytest

import pawl
from tests.support.documents import png
from tests.support.processes import write_files
from tests.support.server import Fail, Say, call, done, shell

A, B, C = (png(seed=seed) for seed in range(3))


@pytest.fixture(params=["openai", "openai-responses", "anthropic"])
def model(request):
    return f"{request.param}/scripted"


@pytest.fixture(autouse=True)
def _pictures(project):
    write_files({"a": A, "b": B, "c": C})


def look(*paths):
    return Say(calls=[("read_file", {"path": path}) for path in paths])


def test_images_reach_the_model_in_order_and_survive_resume(agent, server, model):
    agent(look("a", "b"), shell("rm a b"), max_steps=2)
    result = agent(done(), instruction=None, resume="last", max_steps=9)
    assert result.status == "completed"
    assert [server.images(number) for number in (1, 2, 3)] == [[A, B]] * 3


def test_a_model_that_asks_in_text_sees_them_too(agent, server, model):
    action = {"action": {"tool": "read_file", "arguments": {"path": "a"}}}
    agent(Say(json.dumps(action)), Say("Hm."), strategy="react", max_steps=2)
    assert server.images() == [A]


def test_a_route_that_takes_none_gets_a_line_of_text(agent, server, model):
    write_files({"large": png(2000, 2000)})
    agent(look("large", "large"), done(), models={model: {"images": False}})
    assert server.images() == []
    assert "2000x2000" in server.told(1)
    assert "You cannot see the image" in server.told(1)
    assert not agent.of("warning")


@pytest.mark.parametrize(
    ("status", "message"),
    [
        (400, "Failed to deserialize the JSON body"),
        (404, "No endpoints found that support image input"),
        (413, "Request Entity Too Large"),
        (500, "image input is not supported"),
    ],
)
def test_a_server_that_takes_none_does_not_end_the_run(agent, server, status, message):
    server.judge_images = lambda images: Fail(status, {"error": {"message": message}})
    assert agent(look("a"), shell("true"), look("b"), done()).status == "completed"
    assert server.sent().count("You cannot see the image") == 2
    assert len(agent.of("model.failed")) == 2
    assert ["images = false" in event.message for event in agent.of("warning")] == [True]


def test_one_broken_image_costs_no_other(agent, server):
    server.judge_images = lambda images: B in images and Fail(400, "Could not process image")
    agent(look("a"), look("b"), look("c"), done())
    assert server.images() == [A, C]


def test_a_server_that_takes_one_gets_the_newest(agent, server):
    server.judge_images = lambda images: images[1:] and Fail(400, "At most 1 image(s)")
    agent(look("a"), look("b"), look("c"), done())
    assert [server.images(number) for number in (1, 2, 3)] == [[A], [B], [C]]


def test_an_error_that_is_not_about_the_image_still_ends_the_run(agent):
    result = agent(look("a"), [Fail(400, "Your credit is spent.")] * 2, done())
    assert "Your credit is spent." in result.detail
    assert not agent.of("warning")


def test_no_event_carries_the_bytes_and_no_mask_touches_them(agent, server, workspace, monkeypatch):
    monkeypatch.setenv("SOME_TOKEN", base64.b64encode(A).decode()[4:30])
    result = agent(look("a"), done())
    assert server.images() == [A]
    for events in (agent.events, list(workspace.runs.events(result.run_id))):
        (image,) = next(event.images for event in events if event.type == "tool.finished")
        assert (image.width, image.height, image.data) == (40, 30, b"")
        assert "iVBOR" not in json.dumps([event.to_dict() for event in events])
    kept = workspace.runs.files.find(result.run_id, image.file)
    assert b"".join(workspace.runs.files.read(kept)) == A


@pytest.mark.folder_store
def test_a_run_resumes_without_an_image_that_the_store_has_lost(agent, server):
    agent(look("a"), max_steps=1)
    shutil.rmtree(".pawl/blobs")
    assert agent(done(), instruction=None, resume="last", max_steps=9).status == "completed"
    assert "no longer has it" in server.sent()


def test_images_fill_the_context_and_go_with_old_output(agent, server):
    pictures = [png(1200, 1200, seed) for seed in range(8)]
    write_files({str(number): picture for number, picture in enumerate(pictures)})
    replies = [Say(calls=look(str(number)).calls, usage=False) for number in range(8)]
    agent(replies, done(), context_limit=10_000)
    assert agent.of("context.pruned")
    assert pictures[0] not in server.images()
    assert pictures[-1] in server.images()


@pytest.mark.parametrize(("number", "padding"), [(25, 0), (6, 3_000_000)])
def test_a_request_holds_no_more_than_providers_take(agent, server, number, padding):
    pictures = [png(seed=seed, padding=bytes(padding)) for seed in range(number)]
    write_files({str(at): picture for at, picture in enumerate(pictures)})
    agent(look(*map(str, range(number - 1))), look(str(number - 1)), Say("Hm."), max_steps=3)
    for images in (server.images(1), server.images(2)):
        assert len(images) <= 20
        assert sum(map(len, images)) <= 15_000_000
    assert server.images()[-1] == pictures[-1]


def test_any_tool_may_return_images(agent, server):
    @pawl.tool
    def screenshots() -> list:
        return ["Before and after:", A, B, png(9000, 1)]

    agent(call("screenshots"), done(), tools=[screenshots])
    assert server.images() == [A, B]
    assert agent.outputs[0].startswith("Before and after:\n[image/png, 40x30, ")
    assert "An image cannot be shown: it is 9000x1" in agent.outputs[0]
