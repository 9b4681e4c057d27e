"""An install for a Python that onnxruntime has no build for."""

import os
import subprocess
import sys

WITHOUT = "import sys; sys.modules['onnxruntime'] = None; from pawl.cli import main; main()"


def without_runtime(*words):
    variables = {name: value for name, value in os.environ.items() if name != "PAWL_ENCODER"}
    command = [sys.executable, "-c", WITHOUT, *words]
    return subprocess.run(command, env=variables, capture_output=True, text=True, check=True)


def test_memory_searches_by_keyword_and_says_why():
    without_runtime("remember", "We deploy on Tuesdays.")
    recalled = without_runtime("recall", "When do we deploy?")
    assert "Tuesdays" in recalled.stdout
    assert "without onnxruntime" in recalled.stderr
