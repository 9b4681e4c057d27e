"""The command that an error gives for a missing extra."""

import re
import sys

import pytest

from pawl.core.install import how_to_install


@pytest.mark.parametrize("mark", ["uv-receipt.toml", "pipx_metadata.json"])
def test_reinstalling_a_tool_keeps_the_extras_that_it_has(mark, tmp_path, monkeypatch):
    (tmp_path / mark).touch()
    monkeypatch.setattr(sys, "prefix", str(tmp_path))
    extras = re.search(r"install --force .*\[(.*)\]", how_to_install("cloud"))[1].split(",")
    assert {"cloud", "server", "postgres"} <= set(extras)
    assert "harbor" not in extras
