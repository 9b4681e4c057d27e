"""An environment of Harbor's that is only a local folder. It isolates nothing."""

import asyncio
import os
import re
import shutil
import subprocess
from pathlib import Path

from harbor.environments.base import BaseEnvironment, ExecResult

_CONTAINER_PATH = re.compile(r"(?<![\w./-])/(?=(logs|tests|installed-agent)\b)")
#: What it takes to reach a package index. No other variable of the host's gets in.
_INHERITED = ("PATH", "HOME", "UV_", "PIP_", "SSL_")


class Folder(BaseEnvironment):
    """`root` stands for the container's /, and `root`/app is the task's folder."""

    def __init__(self, *arguments, root, **options):
        self.root = Path(root)
        super().__init__(*arguments, **options)

    @staticmethod
    def type():
        return "folder"

    def _validate_definition(self):
        pass

    def _here(self, text):
        return _CONTAINER_PATH.sub(f"{self.root}/", str(text))

    async def start(self, force_build):
        for name in ("app", "logs/agent", "logs/verifier", "logs/artifacts"):
            (self.root / name).mkdir(parents=True, exist_ok=True)

    async def stop(self, delete):
        pass

    async def upload_file(self, source_path, target_path):
        shutil.copy(source_path, self._here(target_path))

    async def upload_dir(self, source_dir, target_dir):
        shutil.copytree(source_dir, self._here(target_dir), dirs_exist_ok=True)

    async def download_file(self, source_path, target_path):
        shutil.copy(self._here(source_path), target_path)

    async def download_dir(self, source_dir, target_dir):
        shutil.copytree(self._here(source_dir), target_dir, dirs_exist_ok=True)

    async def exec(self, command, cwd=None, env=None, timeout_sec=None, user=None):
        """As with Docker, a command goes on when its caller stops waiting."""
        assert not re.search(r"apt-get|astral\.sh", command), "That is for a real container."
        inherited = {
            name: value
            for name, value in os.environ.items()
            if name.startswith(_INHERITED) or name.upper().endswith("_PROXY")
        }
        ended = await asyncio.to_thread(
            subprocess.run,
            ["bash", "-c", self._here(command)],
            cwd=self._here(cwd) if cwd else self.root / "app",
            env=inherited | (self._merge_env(env) or {}),
            timeout=timeout_sec,
            capture_output=True,
            text=True,
        )
        return ExecResult(stdout=ended.stdout, stderr=ended.stderr, return_code=ended.returncode)
