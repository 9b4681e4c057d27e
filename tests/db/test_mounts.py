"""A store on a network file system. The commands see a table of mounts that the test wrote."""

import subprocess
from pathlib import Path

import pytest

from pawl.db.mounts import Mount
from tests.support.processes import PAWL, needs_sandbox

pytestmark = pytest.mark.folder_store


@pytest.mark.parametrize(
    ("kind", "options", "network", "locks"),
    [
        ("ext4", "rw", False, True),
        ("fuse.fuse-overlayfs", "rw", False, True),
        ("fuseblk", "rw", False, True),
        ("nfs4", "rw,local_lock=none", True, True),
        ("smbfs", "nodev", True, True),
        ("9p", "rw", True, True),
        ("nfs", "rw,nolock", True, False),
        ("cifs", "nobrl", True, False),
        ("fuse.sshfs", "rw", True, False),
    ],
)
def test_file_systems_are_told_apart(kind, options, network, locks):
    mount = Mount("/", kind, frozenset(options.split(",")))
    assert (mount.is_network, mount.shares_locks) == (network, locks)


@needs_sandbox
def test_a_network_store_has_no_shared_log_or_is_refused(project, workspace):
    def on(kind, *words):
        table = Path("../mounts").resolve()
        table.write_text(f"/dev/a / ext4 rw 0 0\nhost:/a {project} {kind} rw 0 0\n")
        walls = ["--dev-bind", "/", "/", "--tmpfs", "/proc", "--bind", table, "/proc/self/mounts"]
        return subprocess.run(["bwrap", *walls, *PAWL, *words], capture_output=True, text=True)

    def is_wal():
        return Path(".pawl/pawl.db").read_bytes()[18] == 2

    workspace.memory.remember("We deploy on Tuesdays.")
    workspace.close()
    assert is_wal()
    assert (on("nfs4", "remember", "The office is in Leeds.").returncode, is_wal()) == (0, False)
    refused = on("fuse.sshfs", "remember", "Anything.")
    assert (refused.returncode, "--store" in refused.stderr) == (1, True)
    assert on("fuse.sshfs", "store", "copy", ".pawl", "../local").returncode == 0
    assert len(on("fuse.sshfs", "memory", "list", "--store", "../local").stdout.splitlines()) == 2
