"""What kind of file system a folder is on, which decides how SQLite may write there."""

import os
import re
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

#: Other machines may open the same file, and they share no memory with this one.
_NETWORK = re.compile(
    r"nfs\d?|cifs|smb\w*|afpfs|9p|virtiofs|vboxsf|vmhgfs|prl_fs|drvfs|fakeowner|ceph|lustre|gpfs"
    r"|beegfs|panfs|wekafs|gfs2|ocfs2|afs|webdav|macfuse|fuse|fuse\.(?!fuse-overlayfs$).+"
)
#: On these, and with these options, a lock binds only the machine that took it.
_LOCAL_LOCKS = re.compile(
    r"afs|webdav|vboxsf|fuse\.(sshfs|rclone|s3fs|gcsfuse|blobfuse2?|goofys|mountpoint-s3)"
)
_LOCAL_LOCK_OPTIONS = frozenset(
    {"nolock", "nolocks", "locallocks", "nobrl", "localflock", "noflock"}
    | {"local_lock=all", "local_lock=posix", "local_lock=flock"}
)


class Mount(NamedTuple):
    """A mounted file system."""

    point: str
    kind: str
    options: frozenset[str] = frozenset()

    @property
    def is_network(self) -> bool:
        return bool(_NETWORK.fullmatch(self.kind))

    @property
    def shares_locks(self) -> bool:
        """Whether a lock on a file keeps out every machine that can open it."""
        return not self.is_network or not (
            _LOCAL_LOCKS.fullmatch(self.kind) or self.options & _LOCAL_LOCK_OPTIONS
        )


def mount_of(folder: Path) -> Mount:
    """The file system that holds `folder`, or would hold it."""
    path, found = os.path.realpath(folder) + "/", Mount("", "unknown")
    with suppress(OSError):
        for mount in _macos_mounts() if sys.platform == "darwin" else _linux_mounts():
            # Of two at one point, the later covers the earlier.
            if path.startswith(mount.point.rstrip("/") + "/") and mount.point >= found.point:
                found = mount
    return found


def _linux_mounts() -> Iterator[Mount]:
    for line in os.fsdecode(Path("/proc/self/mounts").read_bytes()).split("\n")[:-1]:
        _, point, kind, options, *_ = line.split(" ")
        point = re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), point)
        yield Mount(point, kind, frozenset(options.split(",")))


def _macos_mounts() -> Iterator[Mount]:
    listed = subprocess.run(["/sbin/mount"], capture_output=True, env={}, check=False).stdout
    for point, details in re.findall(r" on (/.*) \((.*)\)$", os.fsdecode(listed), re.MULTILINE):
        kind, *options = details.split(", ")
        yield Mount(point, kind, frozenset(options))
