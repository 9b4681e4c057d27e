"""Getting pawl into a task's container, without touching the task's own Python."""

import base64
import hashlib
import zipfile
from importlib.metadata import distribution
from pathlib import Path

import pawl

HOME = "/installed-agent/pawl"
#: With -I, neither the task's folder nor its PYTHONPATH can stand in for a module of pawl's.
PYTHON = f"{HOME}/venv/bin/python -I"

#: Succeeds if uv is there, or the container's own pip can fetch it.
FIND_UV = (
    f"cd {HOME} && {{ command -v uv || "
    "python3 -m pip install --quiet --only-binary :all: --target uv uv; }"
)
DOWNLOAD_UV = f"curl -LsSf https://astral.sh/uv/install.sh | UV_UNMANAGED_INSTALL={HOME}/uv/bin sh"
#: uv downloads a Python if the container has none that fits. It goes where every user can run it.
INSTALL = (
    f'cd {HOME} && export PATH="$PWD/uv/bin:$PATH" UV_PYTHON_INSTALL_DIR="$PWD/python" && '
    "uv venv --quiet --no-project --python '>=3.11,<3.14' venv && "
    "uv pip install --quiet --python venv/bin/python"
)

_WHEEL = "Wheel-Version: 1.0\nGenerator: pawl\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


def pack_wheel(folder: Path) -> Path:
    """A wheel of the pawl that is running. An installed one has no project left to build from."""
    installed, package = distribution("pawl-agent"), Path(pawl.__file__).parent
    name = f"pawl_agent-{installed.version}"
    files = {
        path.relative_to(package.parent).as_posix(): path.read_bytes()
        for path in sorted(package.rglob("*"))
        if path.is_file() and "__pycache__" not in path.parts
    }
    for part in ("METADATA", "entry_points.txt"):
        files[f"{name}.dist-info/{part}"] = (installed.read_text(part) or "").encode()
    files[f"{name}.dist-info/WHEEL"] = _WHEEL.encode()
    record = f"{name}.dist-info/RECORD"
    rows = [f"{path},sha256={_digest(data)},{len(data)}\n" for path, data in files.items()]
    files[record] = "".join([*rows, f"{record},,\n"]).encode()
    wheel = folder / f"{name}-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w", zipfile.ZIP_DEFLATED) as archive:
        for path, data in files.items():
            archive.writestr(path, data)
    return wheel


def _digest(data: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
