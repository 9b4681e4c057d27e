"""The "always allow" rules that a user has given in a project.

They lie in the user's own folder, which neither a clone nor the agent can write.
"""

import hashlib
import json
import os
from collections.abc import Iterable
from pathlib import Path

from pawl.core.errors import UsageError
from pawl.core.project import user_config_folder


class Allowed:
    def __init__(self, project: Path) -> None:
        name = hashlib.sha256(os.fsencode(project)).hexdigest()[:32]
        self.path = user_config_folder() / "allowed" / f"{name}.json"
        self._project = project

    def rules(self) -> list[str]:
        """A damaged file allows nothing."""
        try:
            return [str(rule) for rule in json.loads(self.path.read_bytes())["rules"]]
        except (OSError, ValueError, LookupError, TypeError):
            return []

    def add(self, rules: Iterable[str]) -> None:
        saved = {"project": str(self._project), "rules": [*dict.fromkeys([*self.rules(), *rules])]}
        draft = self.path.with_suffix(f".{os.getpid()}")
        try:
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            draft.write_text(json.dumps(saved, indent=2))
            draft.replace(self.path)
        except OSError as error:
            raise UsageError(f"Cannot write to {self.path.parent}: {error.strerror}.") from error

    def clear(self) -> None:
        self.path.unlink(missing_ok=True)
