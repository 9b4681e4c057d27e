"""What is erased is gone from all that pawl keeps."""

from pathlib import Path

import pytest

import pawl
from pawl.db.input_history import InputHistory
from tests.support.processes import bytes_below
from tests.support.server import Say, call, done
from tests.support.terminal import CTRL_D, Terminal

pytestmark = pytest.mark.folder_store


def test_typed_words_go_with_their_note_and_their_run(server, flags, workspace):
    server.play(Say("One."), Say("Two."), Say("Three."))
    with Terminal("chat", *flags) as terminal:
        terminal.say("/remember The  walrus sleeps at noon.", until="Saved")
        terminal.say("Keep this ocelot", until="One.")
        terminal.say("/clear", until="The last one stays")
        terminal.say("First the narwhal", until="Two.")
        terminal.say("/undo axolotl", until="Write /undo")
        terminal.say("Then the quokka", until="Three.")
        terminal.wait_for_prompt()
        terminal.press(CTRL_D)
        assert terminal.status() == 0
    workspace.runs.delete("last")
    workspace.memory.forget(workspace.memory.recall("When does it sleep?").evidence[0].id)
    kept = bytes_below(workspace.store)
    assert [word for word in (b"walrus", b"narwhal", b"axolotl", b"quokka") if word in kept] == []
    assert InputHistory(workspace.store, "default").read() == ["Keep this ocelot", "/clear"]


def test_a_note_that_was_redacted_is_matched_to_what_was_typed(workspace):
    typed = "The staging password is Xk29!mqp7Zr and\nit changes weekly."
    note = workspace.memory.remember(typed)
    history = InputHistory(workspace.store, "default")
    for text in ("Two\n+lines", f"/remember {typed}"):
        history.add(text, None)
    workspace.memory.forget(note.id)
    assert history.read() == ["Two\n+lines"]


def test_blobs_go_from_where_they_were_put_without_the_variable(agent, monkeypatch):
    monkeypatch.setenv("PAWL_BLOBS", "../blobs")
    agent(call("write_file", path="out", content="narwhal"), done(), artifacts="out")
    assert b"narwhal" in bytes_below("../blobs")
    monkeypatch.delenv("PAWL_BLOBS")
    agent.workspace.runs.delete("last")
    assert b"narwhal" not in bytes_below("../blobs") + bytes_below(".pawl")


def test_what_could_not_be_cleared_is_cleared_at_the_next_opening(workspace):
    workspace.database.open()
    workspace.database.execute("PRAGMA secure_delete = OFF")
    workspace.database.execute("INSERT INTO cancellations VALUES ('t', ?)", "narwhal" * 9999)
    workspace.database.execute("DELETE FROM cancellations")
    workspace.database.execute("PRAGMA busy_timeout = 0")
    with pawl.open() as reader, reader.database.snapshot():
        with pytest.raises(pawl.StoreError, match="It is deleted, but"):
            workspace.database.erase_deleted()
        assert b"narwhal" in bytes_below(".pawl")
    with pawl.open() as later:
        later.runs.list()
    assert b"narwhal" not in bytes_below(".pawl")
    assert not Path(".pawl/erase-pending").exists()
