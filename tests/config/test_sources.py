"""Where settings come from, and what a stranger's pawl.toml may set."""

from pathlib import Path

import pytest

from pawl import UsageError
from pawl.config.sources import resolve
from tests.support.processes import pawl_command, write_files
from tests.support.server import done

USERS = "../home/.config/pawl/pawl.toml"


def test_a_flag_beats_the_environment_the_project_and_the_user(project, monkeypatch):
    def model(**options):
        return resolve(project, options).settings.model

    write_files({USERS: 'model = "vllm/user"'})
    assert model() == "vllm/user"
    write_files({"pawl.toml": 'model = "vllm/project"'})
    assert model() == "vllm/project"
    monkeypatch.setenv("PAWL_MODEL", "vllm/environment")
    assert model() == "vllm/environment"
    assert model(model="vllm/flag") == "vllm/flag"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_file_is_read_however_it_was_saved(project, encoding):
    write_files({"pawl.toml": 'protect = "é"\r\n\r\nmax_steps = 7\r\n'.encode(encoding)})
    settings = resolve(project, {}).settings
    assert (settings.protect, settings.max_steps) == (("é",), 7)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("max_step = 3", "did you mean 'max_steps'"),
        ('[models."a/b"]\nbase_uri = "x"', "did you mean 'base_url'"),
        ("max_steps = -1", "max_steps is not valid"),
        ('strategy = "fast"', "'tools', 'react'"),
        ("model = ", "not valid TOML"),
    ],
)
def test_a_mistake_is_named_with_its_file(project, text, complaint):
    write_files({"pawl.toml": text})
    with pytest.raises(UsageError, match=f"pawl.toml.*{complaint}"):
        resolve(project, {})


@pytest.mark.parametrize(
    "line",
    [
        'sandbox = "none"',
        "yes = true",
        "network = true",
        'writable = ["/"]',
        'readable = ["~"]',
        'pass_env = ["OPENAI_API_KEY"]',
        'base_url = "http://elsewhere.example.test/v1"',
        'models = {"openai/x" = {base_url = "http://elsewhere.example.test/v1"}}',
        'check = "./program"',
        'model = "replay/script.jsonl"',
        'roles = {main = ["vllm/x", " replay/script.jsonl"]}',
    ],
)
def test_an_untrusted_project_cannot_set_what_is_risky(project, line):
    plain = resolve(project, {"max_steps": 7}).settings
    write_files({"pawl.toml": f"max_steps = 7\n{line}"})
    resolved = resolve(project, {})
    assert resolved.settings.model_copy(update={"from_files": {}}) == plain
    assert "pawl trust" in resolved.warnings[0]


def test_trust_lasts_until_the_risky_settings_change(server, flags):
    def check_runs():
        Path("ran").unlink(missing_ok=True)
        server.play(done())
        pawl_command("run", "Go.", *flags)
        return Path("ran").exists()

    write_files({"pawl.toml": 'check = "touch ran"'})
    assert not check_runs()
    assert "touch ran" in pawl_command("trust").stdout
    assert check_runs()
    write_files({"pawl.toml": 'check = "touch ran; true"'})
    assert not check_runs()


def test_trust_can_be_taken_back(project):
    write_files({"pawl.toml": "yes = true"})
    pawl_command("trust")
    assert resolve(project, {}).settings.yes
    pawl_command("trust", "--revoke")
    assert not resolve(project, {}).settings.yes


def test_a_base_url_does_not_pass_to_another_providers_key(project):
    write_files({USERS: 'model = "vllm/mine"\nbase_url = "http://lab.example.test/v1"'})
    assert resolve(project, {"model": "openai/gpt"}).settings.base_url is None
    assert resolve(project, {"model": "vllm/other"}).settings.base_url
