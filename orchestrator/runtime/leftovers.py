"""What a try may leave behind in a reused process: settings that are put back, and things that end the process."""

import contextlib
import logging
import os
import resource
import sys
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from orchestrator.files.freshness import ABSENT, stamp
from orchestrator.files.modules import INSTALLED
from orchestrator.forkserver import processes
from orchestrator.forkserver.signals import bare_signal
from orchestrator.forkserver.warm import libraries
from orchestrator.model.sizes import show_size
from orchestrator.sdk.masking import masker

MOST_GROWTH = 256 << 20
MOST_FILES = 64
MOST_SECRETS = 200
"""These three count from the end of the first try, which fills the caches that later tries are there to share."""
PART_OF_LIMIT = 4
"""Under a memory limit, earlier tries may take up one part in this many."""
_COARSE_NANOSECONDS = 20_000_000
"""A file's time may lag the clock by this much."""


class _Setting(NamedTuple):
    read: Callable[[], Any]
    write: Callable[[Any], object]


def _attribute(owner: object, name: str) -> _Setting:
    return _Setting(partial(getattr, owner, name), partial(setattr, owner, name))


def _list(owner: object, name: str) -> _Setting:
    return _Setting(lambda: getattr(owner, name)[:], lambda items: setattr(owner, name, items[:]))


def _handler(number: int) -> _Setting:
    return _Setting(partial(bare_signal.getsignal, number), partial(bare_signal.signal, number))


def _of_logger(logger: logging.Logger) -> tuple[_Setting, ...]:
    level = _Setting(lambda: logger.level, logger.setLevel)
    flags = _attribute(logger, "disabled"), _attribute(logger, "propagate")
    return level, _list(logger, "handlers"), _list(logger, "filters"), *flags


def _umask() -> int:
    os.umask(mask := os.umask(0o077))
    return mask


def _set_environment(wanted: dict[bytes, bytes]) -> None:
    for name in os.environb.keys() - wanted.keys():
        del os.environb[name]
    os.environb.update(wanted)
    time.tzset()


_SETTINGS = (
    _Setting(lambda: os.environ._data.copy(), _set_environment),  # type: ignore[attr-defined]
    _Setting(os.getcwd, os.chdir),
    _Setting(_umask, os.umask),
    _list(sys, "path"),
    _list(sys, "argv"),
    *(_attribute(sys, name) for name in ("stdin", "stdout", "stderr")),
    *map(_handler, (bare_signal.SIGALRM, bare_signal.SIGTERM, bare_signal.SIGINT)),
    _Setting(lambda: logging.root.manager.disable, logging.disable),
    *_of_logger(logging.root),
    *_of_logger(logging.getLogger("airflow.task")),
)


class _Holdings(NamedTuple):
    memory: int
    files: int
    secrets: int

    @classmethod
    def now(cls) -> "_Holdings":
        return cls(processes.rough_size(os.getpid()), len(os.listdir("/dev/fd")), len(masker))


class Leftovers:
    def __init__(self, memory_limit: int | None) -> None:
        """Note how the process is now, with its file imported and before its first try."""
        self._settings = [(setting, setting.read()) for setting in _SETTINGS]
        self._threads = set(threading.enumerate())
        self._identity = _identity()
        self._memory_limit = memory_limit
        self._at_start = _Holdings.now()
        self._after_first: _Holdings | None = None
        self._modules, self._modules_at = set(sys.modules), time.time_ns()

    def clear(self) -> str | None:
        """Put the settings back, or return a clause that says why the process must end instead."""
        if threads := [thread.name for thread in threading.enumerate() if thread not in self._threads]:
            return f"the task has left threads running: {', '.join(threads)}"
        if processes.has_live_children():
            return "it has child processes"
        bare_signal.setitimer(bare_signal.ITIMER_REAL, 0)
        for setting, value in self._settings:
            if setting.read() != value:
                setting.write(value)
        if sys.stdout.closed or sys.stderr.closed or _identity() != self._identity:
            return "the task has changed its user or its output"
        return None

    def new_modules(self) -> dict[str, str]:
        """Return the stamps of the author's modules that have been imported since the last call."""
        since, self._modules_at = self._modules_at - _COARSE_NANOSECONDS, time.time_ns()
        if len(sys.modules) == len(self._modules):
            return {}
        files = libraries.files_of(sys.modules.keys() - self._modules).values()
        self._modules = set(sys.modules)
        return {file: _stamp_as_of(file, since) for file in files if not file.startswith(INSTALLED)}

    def excess(self) -> str | None:
        """Return a clause that says what the process holds too much of, if anything."""
        held = _Holdings.now()
        first = self._after_first = self._after_first or held
        if self._memory_limit and held.memory - self._at_start.memory > self._memory_limit // PART_OF_LIMIT:
            return f"it still holds {show_size(held.memory)} of its memory_limit"
        if held.memory - first.memory > MOST_GROWTH:
            return f"it has grown to {show_size(held.memory)}"
        if held.files - first.files > MOST_FILES:
            return f"it has {held.files} files open"
        if held.secrets - first.secrets > MOST_SECRETS:
            return f"it has {held.secrets} secrets to mask"
        peak = processes.usage_of(resource.getrusage(resource.RUSAGE_SELF)).peak_memory
        if peak and peak > held.memory + (1 << 20):
            processes.forget_peak_size()
        return None


def _identity() -> tuple[int, ...]:
    return os.geteuid(), os.getegid(), os.fstat(1).st_ino, os.fstat(2).st_ino


def _stamp_as_of(file: str, nanoseconds: int) -> str:
    """A file that has changed since then gets a stamp that does not fit, as it may be newer than its module."""
    stamped = stamp(file)
    with contextlib.suppress(OSError):
        return stamped if os.stat(file).st_ctime_ns < nanoseconds else ABSENT
    return stamped
