"""Reads what a team may have planted. orch can read more than the team, so it follows no link out of its code."""

import errno
import os
import stat
from pathlib import Path

from orchestrator.config import IS_LINUX

LARGEST_FILE = 16 << 20


def check_inside(path: str, root: Path) -> None:
    if not Path(os.path.realpath(path)).is_relative_to(os.path.realpath(root)):
        raise PermissionError(errno.EACCES, "It is a link that leads out of the team's code")


def read_inside(path: str | Path, root: Path | None) -> bytes:
    """Without a root, the file is trusted. Otherwise it is judged once it is held, so it cannot be swapped."""
    if root is None:
        with open(path, "rb", buffering=0) as file:
            return file.read()
    handle = os.open(path, os.O_PATH if IS_LINUX else os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
    try:
        # Elsewhere all teams have orch's own user, so a swap would gain them nothing.
        held, status = f"/proc/self/fd/{handle}" if IS_LINUX else str(path), os.fstat(handle)
        check_inside(held, root)
        if not stat.S_ISREG(status.st_mode) or status.st_size > LARGEST_FILE:
            raise OSError(errno.EINVAL, f"It is not a plain file of at most {LARGEST_FILE >> 20} MB", str(path))
        with open(held, "rb") as reader:
            return reader.read(LARGEST_FILE)
    finally:
        os.close(handle)
