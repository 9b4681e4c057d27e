"""AGENTS.md files and skills."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.processes import both_shells, commit_all, needs_sandbox, write_files
from tests.support.server import Say, call, done, shell


def skill(name, description="Does a thing.", body="The body."):
    return f"---\nname: {name}\ndescription: {description}\n---\n{body}\n"


def warnings(agent):
    return [event.message for event in agent.of("warning")]


@pytest.fixture
def users_skills():
    return Path.home().resolve() / ".agents/skills"


@pytest.mark.parametrize("in_git", [True, False])
def test_instructions_run_from_the_root_to_the_users_folder(agent, server, monkeypatch, in_git):
    write_files({"AGENTS.md": "Root rule.", "a/b/AGENTS.md": "Near rule.\r\n".encode("utf-16")})
    write_files({"c/AGENTS.md": "Far rule.", "node_modules/x/AGENTS.md": "Vendor rule."})
    if in_git:
        commit_all()
    monkeypatch.chdir("a/b")
    agent(done())
    sent = server.sent()
    assert sent.index("Root rule.") < sent.index("Near rule.")
    assert "The user is in the folder a/b " in sent
    assert "read: c/AGENTS.md\n" in sent
    assert "Far rule." not in sent


@pytest.mark.parametrize("strategy", ["tools", "react", "batch", "epe", "hierarchical", "combined"])
def test_every_strategy_is_told(agent, server, strategy):
    write_files({"AGENTS.md": "Root rule.", ".agents/skills/pdf/SKILL.md": skill("pdf")})
    agent(Say("Hm."), strategy=strategy, max_steps=1)
    assert "Root rule." in server.sent(0)
    assert "- pdf (.agents/skills/pdf/SKILL.md): Does a thing." in server.sent(0)
    assert "The body." not in server.sent(0)


def test_a_small_window_cuts_the_long_file_and_compaction_keeps_the_rest(
    agent, server, monkeypatch
):
    write_files({"AGENTS.md": "Root rule.\n" * 9000, "a/AGENTS.md": "Near rule."})
    monkeypatch.chdir("a")
    server.window = 8000
    chatter = [Say(f"{n} " * 900, [("search_files", {"pattern": f"q{n}"})]) for n in range(20)]
    assert agent(chatter, done(), context_limit=8000).status == "completed"
    assert agent.of("context.summarised")
    assert "Root rule." in server.sent()
    assert "Near rule." in server.sent()
    assert [text.split(" for ")[0] for text in warnings(agent)] == ["AGENTS.md is too long"]


def test_many_skills_in_a_small_window_are_cut_with_a_warning(agent, server):
    write_files({f".agents/skills/s{n}/SKILL.md": skill(f"s{n}", "Word " * 200) for n in range(40)})
    server.window = 4000
    assert agent(done(), context_limit=4000).status == "completed"
    assert "- s0 " in server.sent()
    assert "these are left out" in warnings(agent)[0]


@pytest.mark.parametrize("name", ["AGENTS.md", ".agents/skills/x/SKILL.md", ".agents/skills"])
def test_a_link_brings_in_no_file_of_the_hosts(agent, server, project, name):
    write_files({"../host/x/SKILL.md": skill("x", "Private words.")})
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).symlink_to(project.parent / ("host/x/SKILL.md" if ".md" in name else "host"))
    assert agent(done()).status == "completed"
    assert "Private words." not in server.sent()
    assert name in warnings(agent)[0]


def test_a_resumed_run_has_todays_text_once(agent, server, model):
    def system():
        return json.dumps(server.requests[-1])

    agent(done())
    for text in ("First rule.", "Second rule.", "Second rule."):
        write_files({"AGENTS.md": text, ".agents/skills/pdf/SKILL.md": skill("pdf")})
        agent(done(), resume="last")
        assert (system().count(" rule."), text in system(), "- pdf " in system()) == (1, True, True)
    assert len(agent.of("guidance.changed")) == 2
    Path("AGENTS.md").unlink()
    agent(done(), resume="last")
    assert " rule." not in system()


@both_shells
def test_a_users_skill_can_be_read_and_run_even_through_a_link(agent, users_skills, sandbox):
    kept = Path.home() / "dotfiles"
    write_files({"pdf/SKILL.md": skill("pdf"), "pdf/run.sh": "echo ran", "diary": "Dear"}, kept)
    users_skills.mkdir(parents=True)
    (folder := users_skills / "pdf").symlink_to(kept / "pdf")
    agent(
        call("read_file", path=f"{folder}/SKILL.md"),
        shell(f"sh {folder}/run.sh"),
        call("write_file", path=f"{folder}/run.sh", content=""),
        call("read_file", path=f"{folder}/../diary"),
        done(),
        sandbox=sandbox,
    )
    read, ran, written, beside = agent.outputs
    assert f"- pdf ({folder}/SKILL.md)" in agent.server.sent(0)
    assert ("The body." in read, ran) == (True, "ran\n[exit code 0]")
    assert "read-only" in written
    assert "outside the workspace" in beside


@needs_sandbox
def test_a_command_cannot_change_a_users_skill(agent, users_skills):
    write_files({"pdf/SKILL.md": skill("pdf")}, users_skills)
    agent(shell(f"echo x > {users_skills}/pdf/SKILL.md"), done(), sandbox="bubblewrap")
    assert "Read-only file system" in agent.outputs[0]


@pytest.mark.parametrize(
    "text",
    ["No top.", "---\nname: bad\n---\n", "---\nname: [\n---\n", "---\n- a\n---\n", b"\xc3\x28"],
)
def test_a_broken_skill_is_named_and_left_out(agent, server, text):
    good = "\ufeff" + skill("good", "Use when: asked").replace("\n", "\r\n")
    write_files({"bad/SKILL.md": text, "good/SKILL.md": good}, Path(".agents/skills"))
    assert agent(done()).status == "completed"
    (warning,) = warnings(agent)
    assert ".agents/skills/bad/SKILL.md" in warning
    assert "- bad" not in server.sent()
    assert "Use when: asked" in server.sent()


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("disable-model-invocation: true", False),
        ("Disable_Model_Invocation: Yes", False),
        ("disable-model-invocation: no", True),
    ],
)
def test_a_skill_can_ask_not_to_be_offered(agent, server, line, offered):
    write_files({".agents/skills/deploy/SKILL.md": skill("deploy", f"Ships it.\n{line}")})
    agent(done())
    assert ("Ships it." in server.sent()) == offered


def test_a_projects_skill_takes_the_place_of_the_users(agent, server, users_skills):
    write_files({"pdf/SKILL.md": skill("pdf", "The user's.")}, users_skills)
    write_files({".agents/skills/pdf/SKILL.md": skill("pdf", ">\n  The\n  project's.")})
    agent(done())
    assert "The project's." in server.sent()
    assert "The user's." not in server.sent()


def test_a_child_has_the_instructions_and_its_parents_skills(agent, server, users_skills):
    write_files({"AGENTS.md": "Root rule.", f"{users_skills}/pdf/SKILL.md": skill("pdf")})
    server.otherwise = lambda said: Say("Done.")
    agent(call("delegate", tasks=[{"goal": "Look"}]))
    assert "Do the task." not in server.sent(1)
    assert "Root rule." in server.sent(1)
    assert "- pdf " in server.sent(1)


def test_with_no_conventions_nothing_is_added_or_imported(server, flags):
    server.play(done())
    code = (
        "import pawl, sys\n"
        f"pawl.open().run('Go.', model='vllm/scripted', base_url='{server.url}', read_only=True)\n"
        "print({'mcp', 'ruamel.yaml'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
    assert not any(word in json.dumps(server.requests) for word in ("AGENTS", "SKILL", "mcp"))
