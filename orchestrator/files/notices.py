"""Has Linux tell of changes to many paths, so that they need not be looked at again and again.

The notice of a change is queued before the call that makes it returns. A library would deliver it later, in a thread.
"""

import contextlib
import ctypes
import math
import os
import stat
import time
from collections.abc import Iterable

from orchestrator.files.freshness import A_FOLDER, ABSENT, Stamps

FEWEST_PATHS = 50
"""Fewer are as quick to look at."""
_TRUSTED_SECONDS = 1.0
_MODIFY, _ATTRIB, _CLOSE_WRITE, _MOVE, _CREATE, _DELETE = 0x2, 0x4, 0x8, 0xC0, 0x100, 0x200
_GONE = 0x400 | 0x800
_CONTENT = _MODIFY | _ATTRIB | _CLOSE_WRITE | _MOVE | _CREATE | _DELETE
_DONT_FOLLOW, _MASK_ADD = 0x2000000, 0x20000000
_LOCAL_SYSTEMS = {0xEF53, 0x58465342, 0x9123683E, 0x01021994, 0x794C7630, 0x2FC12FC1}
"""These are ext4, XFS, Btrfs, tmpfs, OverlayFS and ZFS. A network's file system tells nothing of other machines."""
_MOST_LINKS = 40


class Notices:
    def __init__(self) -> None:
        self._libc = ctypes.CDLL(None, use_errno=True)
        self.descriptor: int = self._checked(self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC))
        self._folders: dict[str, str | None] = {}
        self._devices: set[int] = set()

    def watch(self, paths: Iterable[tuple[str, bool]]) -> None:
        """Each path comes with whether its content counts. Raise OSError unless every change will be noticed."""
        self._folders.clear()
        for path, has_content in paths:
            if (real := self._resolve(path)) and has_content:
                self._add(real, _CONTENT)

    def have_come(self) -> bool:
        """Return whether anything may have changed since the last call."""
        found = False
        with contextlib.suppress(BlockingIOError):
            while os.read(self.descriptor, 1 << 16):
                found = True
        return found

    def _resolve(self, path: str, links: int = 0) -> str | None:
        """Watch each folder and link on the way to a path, and return its real form if it exists."""
        parent, name = os.path.split(path)
        if parent == path:
            return path
        if parent not in self._folders:
            self._folders[parent] = self._resolve(parent, links)
        if (folder := self._folders[parent]) is None:
            return None
        real = os.path.normpath(os.path.join(folder, name))
        try:
            status = os.lstat(real)
        except (FileNotFoundError, NotADirectoryError):
            self._add(folder, _CREATE | _MOVE)
            return None
        if not stat.S_ISLNK(status.st_mode):
            self._require_local(real, status.st_dev)
            self._add(real, _GONE if stat.S_ISDIR(status.st_mode) else _GONE | _ATTRIB)
            return real
        if links > _MOST_LINKS:
            raise OSError(f"{path} is a loop of links.")
        self._add(real, _GONE | _ATTRIB)
        return self._resolve(os.path.join(folder, os.readlink(real)), links + 1)

    def _require_local(self, path: str, device: int) -> None:
        if device not in self._devices:
            status = (ctypes.c_long * 32)()
            self._checked(self._libc.statfs(os.fsencode(path), status))
            if status[0] & 0xFFFFFFFF not in _LOCAL_SYSTEMS:
                raise OSError(f"{path} is not on a local disk.")
            self._devices.add(device)

    def _add(self, path: str, events: int) -> None:
        self._checked(
            self._libc.inotify_add_watch(self.descriptor, os.fsencode(path), events | _DONT_FOLLOW | _MASK_ADD)
        )

    @staticmethod
    def _checked(result: int) -> int:
        if result < 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        return result


class NoticedStamps(Stamps):
    """These paths are looked at only after a notice, and once in a while for what gives none, such as a mount."""

    def __init__(self, paths: dict[str, str], notices: Notices) -> None:
        # A folder from which something is absent may be a busy one, and a few of those are cheap to look at.
        absent = {path: stamped for path, stamped in paths.items() if stamped == ABSENT}
        unwatched = absent if len(set(map(os.path.dirname, absent))) < FEWEST_PATHS else {}
        super().__init__(unwatched)
        self._paths = {path: stamped for path, stamped in paths.items() if path not in unwatched}
        self._watched, self._notices = Stamps(self._paths), notices
        self._is_watching = self._watch()
        self._trusted_until = -math.inf

    def are_unchanged(self) -> bool:
        if self._is_watching and self._notices.have_come():
            self._is_watching, self._trusted_until = self._watched.are_unchanged() and self._watch(), -math.inf
        if not self._is_watching or time.monotonic() > self._trusted_until:
            if not self._watched.are_unchanged():
                return False
            self._trusted_until = time.monotonic() + _TRUSTED_SECONDS
        return super().are_unchanged()

    def _watch(self) -> bool:
        try:
            self._notices.watch((path, not stamped.startswith(A_FOLDER)) for path, stamped in self._paths.items())
        except OSError:
            return False
        return True
