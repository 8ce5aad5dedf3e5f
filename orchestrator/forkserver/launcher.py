"""Starts one of orch's modules as a process: the worker, the web server, a first keeper."""

import contextlib
import gc
import logging
import os
import runpy
import signal
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from typing import NoReturn

from orchestrator.config import IS_LINUX, Settings

_close_connections: Callable[[], None] | None = None


def command(module: str, *arguments: object) -> list[str]:
    """The command keeps the current folder off the path, where a stray `json.py` would break the module."""
    return [sys.executable, "-P", "-m", module, *map(str, arguments)]


def start_afresh(settings: Settings, module: str, *arguments: object, keep: Sequence[int]) -> subprocess.Popen[bytes]:
    """Start a new interpreter that inherits the descriptors `keep`. It gets its own session, to be spared Ctrl-C."""
    return subprocess.Popen(
        command(module, *arguments),
        pass_fds=keep,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        env=os.environ | _environment(settings),
        start_new_session=True,
    )


@contextlib.contextmanager
def sharing_memory(close_connections: Callable[[], None]) -> Iterator[None]:
    """Let `start` fork, which spares each child the 25 MB and the quarter second of its own SQLAlchemy.

    The caller must know of every connection, since SQLite breaks if one is open across a fork.
    """
    global _close_connections
    _close_connections = close_connections
    try:
        yield
    finally:
        _close_connections = None


def start(settings: Settings, module: str, *arguments: object, keep: Sequence[int]) -> "Process":
    """Run a module in a fork of this process if that is safe, and otherwise in a new interpreter."""
    if not IS_LINUX or _close_connections is None or threading.active_count() > 1:
        return start_afresh(settings, module, *arguments, keep=keep)
    _close_connections()
    gc.freeze()  # A collection on either side would copy every page that holds an object.
    if not (pid := os.fork()):
        _run_in_fork(settings, module, arguments, keep)
    return _Fork(pid)


class _Fork:
    def __init__(self, pid: int) -> None:
        self.pid = pid
        self._code: int | None = None

    def poll(self) -> int | None:
        if self._code is None and (ended := os.waitpid(self.pid, os.WNOHANG))[0]:
            self._code = os.waitstatus_to_exitcode(ended[1])
        return self._code

    def wait(self, timeout: float | None = None) -> int:
        started = time.monotonic()
        while (code := self.poll()) is None:
            if timeout is not None and time.monotonic() > started + timeout:
                raise subprocess.TimeoutExpired(str(self.pid), timeout)
            time.sleep(0.005)
        return code

    def terminate(self) -> None:
        if self.poll() is None:
            os.kill(self.pid, signal.SIGTERM)


Process = subprocess.Popen[bytes] | _Fork


def _environment(settings: Settings) -> dict[str, str]:
    return {"ORCH_HOME": str(settings.home)}


def _run_in_fork(settings: Settings, module: str, arguments: Sequence[object], keep: Sequence[int]) -> NoReturn:
    """The fork never returns, so the objects that own the parent's descriptors never close their numbers again."""
    code = 1
    try:
        os.setsid()
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        nothing = os.open(os.devnull, os.O_RDWR)
        for stream in (0, 1):
            os.dup2(nothing, stream)
        for descriptor in {*map(int, os.listdir("/dev/fd"))} - {0, 1, 2, *keep}:
            with contextlib.suppress(OSError):
                os.close(descriptor)
        os.environ.update(_environment(settings))
        logging.getLogger().handlers.clear()
        rename(module)
        sys.argv = [module, *map(str, arguments)]
        runpy.run_module(module, run_name="__main__")
        code = 0
    except SystemExit as end:
        code = 1 if isinstance(end.code, str) else end.code or 0
        if isinstance(end.code, str):
            print(end.code, file=sys.stderr)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(code)


def rename(title: str) -> None:
    """Set the title that `ps` shows. Otherwise `pkill -f "orch scheduler"` would kill the worker and its tries too."""
    if not IS_LINUX:  # No process there is a fork, so each has its own name.
        return
    os.environ["SPT_NOENV"] = "1"  # This leaves /proc/PID/environ as it is, in later calls too.
    from setproctitle import setproctitle

    setproctitle(title)
    del os.environ["SPT_NOENV"]
