"""Watches an import: what it reads, and whether a second one could come out differently all the same.

What a listed library does during its own import is not the file's doing, and is forgotten when that import returns.
"""

import contextlib
import functools
import os
import posix
import sys
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from types import FrameType
from typing import Any

from orchestrator.config import settings
from orchestrator.files.freshness import A_FOLDER, ABSENT, digest, digest_of_settings, installation, stamp, unlisted
from orchestrator.files.modules import SEARCH_EVENT
from orchestrator.forkserver.warm import libraries
from orchestrator.forkserver.warm.import_log import ImportLog
from orchestrator.model.parsed import Reads

MOST_PATHS = 10_000
CONNECT_IN_C = ("MySQLdb", "cx_Oracle", "duckdb", "oracledb", "psycopg", "psycopg2", "pymssql", "pyodbc")

_VOLATILE_EVENTS = {
    **dict.fromkeys(("socket.connect", "socket.sendto", "socket.getaddrinfo"), "uses the network"),
    **dict.fromkeys(("subprocess.Popen", "os.system", "os.fork", "os.posix_spawn"), "starts a process"),
    "sqlite3.connect": "uses a database",
    "mmap.__new__": "maps memory",
}
_LOOKS = ("stat", "lstat", "access", "readlink")
"""These functions of `os` raise no audit event."""
_WRITES = ("os.mkdir", "os.remove", "os.rename", "os.rmdir", "os.symlink")
_MACHINE = ("/proc/", "/sys/", "/dev/")
_IMPORT_SYSTEM = ("importlib", "_frozen_importlib")


class Watch(ImportLog):
    def __init__(self, ahead: tuple[str, ...], *, minds_random: bool) -> None:
        super().__init__(ahead, minds_random=minds_random, is_thorough=True)
        self.paths: list[tuple[str, str]] = []
        self.environ: list[tuple[str, str]] = []
        self.variables: dict[str, str] = {}
        self.connections: dict[str, str] = {}
        self.volatile: str | None = None
        self.written: set[str] = set()
        self.library_seconds = 0.0
        self.forgets_libraries = True
        self.is_on = False
        self.reads = Reads()

    def audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if not self.is_on:
            return
        if event == "open":
            self._saw_open(arguments[0], arguments[2])
        elif event in ("os.listdir", "os.scandir"):
            # The import system lists the dags folder too, and one new file there must not outdate all others.
            if not sys._getframe(1).f_globals.get("__name__", "").startswith(_IMPORT_SYSTEM):
                self.saw_path(arguments[0] or ".")
        elif event == SEARCH_EVENT:
            candidate = os.path.join(arguments[0], arguments[1].rpartition(".")[2])
            self.saw_path(candidate, is_listed=False)
            self.saw_path(f"{candidate}.py")
        elif event in ("os.putenv", "os.unsetenv"):
            self.written.add(os.fsdecode(arguments[0]))
        elif event in _WRITES and not _is_bytecode(arguments):
            self._saw_write(arguments[0])
        elif event in _VOLATILE_EVENTS:
            self.volatile = _VOLATILE_EVENTS[event]

    def saw_path(self, path: Any, *, is_listed: bool = True) -> None:
        if isinstance(path, int):
            return
        path = os.path.abspath(os.fsdecode(path))
        if path.startswith(_MACHINE) or not path.isprintable():
            self.volatile = self.volatile or "reads what cannot be watched"
        elif "__pycache__" not in path and not libraries.owns(path):
            is_whole = is_listed or not _is_folder(path)
            self.paths.append((path, stamp(path) if is_whole else unlisted(stamp(path))))

    def _saw_open(self, path: Any, flags: int) -> None:
        if isinstance(path, int) or path == os.devnull or _is_bytecode((path,)):
            return
        if flags & (os.O_WRONLY | os.O_RDWR):
            self._saw_write(path)
        else:
            self.saw_path(path)

    def _saw_write(self, path: Any) -> None:
        self.volatile = "writes files"
        self.written.add(os.path.abspath(os.fsdecode(path)))

    def look(self, real: Callable[..., Any], path: Any, *arguments: Any, **named: Any) -> Any:
        if self.is_on and isinstance(path, str | bytes | os.PathLike):
            self.saw_path(path, is_listed=False)
        return real(path, *arguments, **named)

    def expand(self, real: Callable[[Any], Any], path: Any) -> Any:
        """pyarrow and polars open files in compiled code, and this is the last that Python sees of the path."""
        expanded = real(path)
        if self.is_on and stamp(expanded) != ABSENT and not _is_folder(os.fsdecode(expanded)):
            self.saw_path(expanded)
        return expanded

    def getenv(self, real: Callable[[Any, Any], Any], environ: Any, name: Any) -> Any:
        value = None
        try:
            value = real(environ, name)
            return value
        finally:
            if isinstance(name, str) and name not in self.written:
                self.environ.append((name, digest(value)))

    def connect(self, real: Callable[..., Any], *arguments: Any, **named: Any) -> Any:
        self.volatile = "uses a database"
        return real(*arguments, **named)

    def load(self, name: str, members: Any, load: Callable[[], Any], importer: FrameType) -> Any:
        try:
            return super().load(name, members, load, importer)
        finally:
            self.watch_drivers()

    def load_library(self, load: Callable[[], Any]) -> Any:
        paths, environ, volatile, started = len(self.paths), len(self.environ), self.volatile, time.perf_counter()
        module = super().load_library(load)
        self.library_seconds += time.perf_counter() - started
        if self.forgets_libraries:
            del self.paths[paths:], self.environ[environ:]
            self.volatile = volatile
        return module

    def watch_drivers(self) -> None:
        for driver in filter(None, map(sys.modules.get, CONNECT_IN_C)):
            connect = vars(driver).get("connect")
            if callable(connect) and not isinstance(connect, functools.partial):
                vars(driver)["connect"] = functools.partial(self.connect, connect)


@contextlib.contextmanager
def watching(file: Path | None, ahead: tuple[str, ...] = (), *, minds_random: bool = False) -> Iterator[Watch]:
    """The result is `Watch.reads`, once the block has ended. An audit hook stays for the life of the process.

    Without a file, the block imports libraries, and it is their reads that count.
    """
    watch, installed = Watch(ahead, minds_random=minds_random), installation()
    watch.forgets_libraries = file is not None
    if file:
        watch.saw_path(settings().plugins_folder)
        watch.paths.append((str(file), stamp(str(file))))
    modules, descriptors, real_getenv = set(sys.modules), open_files(), type(os.environ).__getitem__
    replacements: list[tuple[Any, str, Any]] = [
        *((os, name, functools.partial(watch.look, getattr(os, name))) for name in _LOOKS),
        (os.path, "expanduser", functools.partial(watch.expand, os.path.expanduser)),
        (type(os.environ), "__getitem__", lambda environ, name: watch.getenv(real_getenv, environ, name)),
    ]
    watch.watch_drivers()
    sys.addaudithook(watch.audit)
    started = time.perf_counter()
    with contextlib.ExitStack() as undo:
        for owner, name, replacement in replacements:
            undo.callback(setattr, owner, name, getattr(owner, name))
            setattr(owner, name, replacement)
        undo.enter_context(watch)
        watch.is_on = True
        undo.callback(setattr, watch, "is_on", False)
        yield watch
    seconds = time.perf_counter() - started - watch.library_seconds
    for origin in libraries.files_of(sys.modules.keys() - modules).values():
        watch.saw_path(origin)
    if threading.active_count() > 1 or open_files() - descriptors:
        watch.volatile = "leaves a thread or a connection open"
    watch.reads = _summarise(watch, seconds, installed)


def open_files() -> set[str]:
    """Return what this process's descriptors lead to, except for devices that keep no state."""
    paths = (f"/dev/fd/{descriptor}" for descriptor in os.listdir("/dev/fd"))
    return {os.path.realpath(path) for path in paths if os.path.exists(path)} - {os.devnull, "/dev/urandom"}


def _summarise(watch: Watch, seconds: float, installed: dict[str, str]) -> Reads:
    def first_seen(pairs: list[tuple[str, str]]) -> dict[str, str]:
        return dict(reversed(pairs))

    # What the import itself writes would outdate it at once, and for ever.
    listed = first_seen([pair for pair in watch.paths if not pair[1].startswith(A_FOLDER)])
    paths = {path: stamped for path, stamped in (dict(watch.paths) | listed).items() if path not in watch.written}
    if len(paths) > MOST_PATHS and watch.forgets_libraries:
        paths, watch.volatile = dict(watch.paths[:2]), f"reads more than {MOST_PATHS:,} files"
    return Reads(
        paths=paths | installed,
        variables={key: seen for key, seen in watch.variables.items() if key not in watch.written},
        connections=watch.connections,
        environ=first_seen(watch.environ),
        settings=digest_of_settings(settings()),
        volatile=watch.volatile,
        libraries=watch.libraries,
        seconds=round(seconds, 4),
    )


def _is_bytecode(arguments: tuple[Any, ...]) -> bool:
    return bool(arguments) and isinstance(arguments[0], str) and "__pycache__" in arguments[0]


def _is_folder(path: str) -> bool:
    """This goes through `posix`, since `os` is being watched."""
    return "\0" not in path and posix.access(path + os.sep, os.F_OK)
