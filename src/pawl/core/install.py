"""The command that adds an extra to pawl, in the way that pawl itself was installed."""

import json
import re
import shlex
import sys
from pathlib import Path
from urllib.parse import unquote, urlsplit

DISTRIBUTION = "pawl-agent"


def how_to_install(extra: str) -> str:
    """A sentence for an error message. pawl is on no index, so the command names its source."""
    from importlib.metadata import distribution

    installed = distribution(DISTRIBUTION)
    tool = _tool_installer()
    if tool:  # It builds the environment anew, with only the extras that it is given.
        extra = ",".join(sorted({extra, *_present_extras(installed.requires or [])}))
    origin = json.loads(installed.read_text("direct_url.json") or "{}")
    url = origin.get("url", "file:.")
    if vcs := origin.get("vcs_info"):
        target = f"{DISTRIBUTION}[{extra}] @ {vcs['vcs']}+{url}@{vcs['commit_id']}"
    elif url.startswith("file:"):
        target = f"{unquote(urlsplit(url).path)}[{extra}]"
    else:
        target = f"{DISTRIBUTION}[{extra}] @ {url}"
    if tool:
        command = [*tool, "install", "--force"]
    elif (installed.read_text("INSTALLER") or "").strip() == "uv":
        command = ["uv", "pip", "install", "--python", sys.executable]
    else:
        command = [sys.executable, "-m", "pip", "install"]
    editable = ["-e"] if origin.get("dir_info", {}).get("editable") else []
    where = "" if origin else "in pawl's source folder, "
    return f"To install it, {where}run: {shlex.join([*command, *editable, target])}"


def _tool_installer() -> list[str]:
    if Path(sys.prefix, "uv-receipt.toml").exists():
        return ["uv", "tool"]
    return ["pipx"] if Path(sys.prefix, "pipx_metadata.json").exists() else []


def _present_extras(requirements: list[str]) -> set[str]:
    """The extras that have all their packages installed."""
    from importlib.metadata import distributions

    found = filter(
        None, (re.match(r"""([\w.-]+).*extra == ['"](.+?)['"]""", one) for one in requirements)
    )
    present = [(one[2], any(distributions(name=one[1]))) for one in found]
    return {extra for extra, _ in present} - {extra for extra, there in present if not there}
