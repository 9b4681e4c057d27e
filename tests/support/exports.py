"""Exporting runs, and finding Harbor."""

import os
from importlib.util import find_spec

import pytest

from pawl.cli import main

os.environ["HARBOR_TELEMETRY"] = "0"
os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"


def need_harbor():
    """Skips a whole file."""
    if not (os.environ.get("REQUIRE_HARBOR") or find_spec("harbor")):
        reason = "Harbor is not installed. `make test-harbor` installs it and runs these tests."
        pytest.skip(reason, allow_module_level=True)


def runs(capture, *arguments, code=0):
    """What `pawl runs` prints: on stdout, or on stderr if it is to fail."""
    capture.readouterr()
    with pytest.raises(SystemExit) as ended:
        main(["runs", *arguments])
    printed = capture.readouterr()
    assert ended.value.code == code, printed.err
    return printed.err if code else printed.out
