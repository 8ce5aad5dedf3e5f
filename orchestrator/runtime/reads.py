"""Watches an import: what it reads, which libraries it loads, and whether it could be shared.

What a library does during its own import is not the file's doing, and is forgotten when that import returns.
"""

import builtins
import contextlib
import functools
import os
import posix
import random
import sys
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, cast

from orchestrator.config import settings
from orchestrator.freshness import A_FOLDER, digest, digest_of_settings, stamp, unlisted
from orchestrator.model.orders import Reads
from orchestrator.model.protocol import Server
from orchestrator.runtime import dice
from orchestrator.runtime.imports import INSTALLED, OURS, SEARCH_EVENT, THIRD_PARTY
from orchestrator.sdk import link

MOST_PATHS = 2000
UNSAFE_TO_FORK = ("duckdb", "eventlet", "gevent", "jax", "polars", "ray", "tensorflow")
IDS_MAY_BE_SHARED = ("opentelemetry",)
"""Libraries whose import draws UUIDs that never leave the process."""
CONNECT_IN_C = ("MySQLdb", "cx_Oracle", "duckdb", "oracledb", "psycopg", "psycopg2", "pymssql", "pyodbc")

_VOLATILE_EVENTS = {
    **dict.fromkeys(("socket.connect", "socket.sendto", "socket.getaddrinfo"), "uses the network"),
    **dict.fromkeys(("subprocess.Popen", "os.system", "os.fork", "os.posix_spawn"), "starts a process"),
    **dict.fromkeys(("os.mkdir", "os.remove", "os.rename", "os.rmdir", "os.symlink"), "writes files"),
    "sqlite3.connect": "uses a database",
    "mmap.__new__": "maps memory",
}
_LOOKS = ("stat", "lstat", "access", "readlink")
"""Functions of `os` that raise no audit event."""
_RANDOMNESS = "draws random numbers"
_INSTALLED = (*INSTALLED, "/proc/", "/sys/", "/dev/", "/usr/share/")

always_loaded: set[str] = set()
"""The modules of the first keeper, which no file needs warmed."""


class Watch:
    def __init__(self) -> None:
        self.paths: list[tuple[str, str]] = []
        self.environ: list[tuple[str, str]] = []
        self.libraries: list[str] = []
        self.variables: dict[str, str] = {}
        self.connections: dict[str, str] = {}
        self.volatile: str | None = None
        self.written: set[str] = set()
        self.has_set_environ = False
        self.has_library_id = False
        """A library has drawn a UUID, which no other try may have."""
        self.library_seconds = 0.0
        self.is_on = False
        self.reads = Reads()

    def audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if not self.is_on:
            return
        if event == "open":
            self._saw_open(arguments[0], arguments[2])
        elif event in ("os.listdir", "os.scandir"):
            # The import system lists the dags folder too, and one new file there must not outdate all others.
            if not sys._getframe(1).f_code.co_filename.startswith("<frozen importlib"):
                self.saw_path(arguments[0] or ".")
        elif event == SEARCH_EVENT:
            candidate = os.path.join(arguments[0], arguments[1].rpartition(".")[2])
            self.saw_path(candidate, is_listed=False)
            self.saw_path(f"{candidate}.py")
        elif event in ("os.putenv", "os.unsetenv"):
            self.has_set_environ = True
            self.written.add(os.fsdecode(arguments[0]))
        elif event in _VOLATILE_EVENTS and not _is_bytecode(arguments):
            self.volatile = _VOLATILE_EVENTS[event]

    def saw_path(self, path: Any, *, is_listed: bool = True) -> None:
        if not isinstance(path, int):
            path = os.path.abspath(os.fsdecode(path))
            if not path.startswith(_INSTALLED) and "__pycache__" not in path:
                is_whole = is_listed or not _is_folder(path)
                self.paths.append((path, stamp(path) if is_whole else unlisted(stamp(path))))

    def _saw_open(self, path: Any, flags: int) -> None:
        if isinstance(path, int) or path == os.devnull or _is_bytecode((path,)):
            return
        if flags & (os.O_WRONLY | os.O_RDWR):
            self.volatile = "writes files"
            self.written.add(os.path.abspath(os.fsdecode(path)))
        else:
            self.saw_path(path)

    def look(self, real: Callable[..., Any], path: Any, *arguments: Any, **named: Any) -> Any:
        if self.is_on and isinstance(path, str | bytes | os.PathLike):
            self.saw_path(path, is_listed=False)
        return real(path, *arguments, **named)

    def getenv(self, real: Callable[[Any, Any], Any], environ: Any, name: Any) -> Any:
        value = None
        try:
            value = real(environ, name)
            return value
        finally:
            if isinstance(name, str) and name not in self.written:
                self.environ.append((name, digest(value)))

    def draw(self, reason: str, real: Callable[..., Any], *arguments: Any, **named: Any) -> Any:
        self.volatile = reason
        return real(*arguments, **named)

    def seed(self, real: Callable[..., None], generator: Any, a: Any = None, version: int = 2) -> None:
        if a is None:
            self.volatile = _RANDOMNESS
        real(generator, a, version)

    def make_uuid(self, real: Callable[..., None], *arguments: Any, **named: Any) -> None:
        maker = sys._getframe(2)
        if maker.f_code.co_name in ("uuid1", "uuid4", "uuid6", "uuid7") and maker.f_back:
            self.volatile = _RANDOMNESS
            module = maker.f_back.f_globals.get("__name__", "")
            if maker.f_back.f_code.co_filename.startswith(THIRD_PARTY) and not module.startswith(IDS_MAY_BE_SHARED):
                self.has_library_id = True
        real(*arguments, **named)

    def load(self, real: Callable[..., Any], name: str, *arguments: Any, **named: Any) -> Any:
        counts = len(self.paths), len(self.environ), len(self.libraries), len(sys.modules)
        before = self.volatile, self.has_set_environ, self.library_seconds
        started = time.perf_counter()
        result = real(name, *arguments, **named)
        is_relative = (arguments[3] if len(arguments) > 3 else named.get("level", 0)) > 0
        origin = "" if is_relative else _file_of(sys.modules.get(name))
        if origin.startswith(_INSTALLED):
            del self.paths[counts[0] :], self.environ[counts[1] :]
            self.volatile, self.has_set_environ = before[:2]
        if origin.startswith(THIRD_PARTY) and not origin.startswith(OURS):
            del self.libraries[counts[2] :]
            if not self.has_set_environ and not self.has_library_id:
                members = (f"{name}.{member}" for member in (arguments[2] if len(arguments) > 2 else None) or ())
                self.libraries += (each for each in (name, *members) if _needs_warming(each))
                self.library_seconds = before[2] + time.perf_counter() - started
        if len(sys.modules) != counts[3]:
            self.watch_drivers()
        return result

    def watch_drivers(self) -> None:
        for driver in filter(None, map(sys.modules.get, CONNECT_IN_C)):
            connect = vars(driver).get("connect")
            if callable(connect) and not isinstance(connect, functools.partial):
                vars(driver)["connect"] = functools.partial(self.draw, "uses a database", connect)


class _WatchedServer:
    def __init__(self, server: Server, watch: Watch) -> None:
        self._server, self._watch = server, watch

    def get_variable(self, key: str) -> str | None:
        value = self._server.get_variable(key)
        self._watch.variables.setdefault(key, digest(value))
        return value

    def get_connection(self, conn_id: str) -> Any:
        value = self._server.get_connection(conn_id)
        self._watch.connections.setdefault(conn_id, digest(value))
        return value

    def set_variable(self, key: str, value: str, description: str | None) -> None:
        self._watch.written.add(key)
        self.__getattr__("set_variable")(key, value, description)

    def __getattr__(self, method: str) -> Any:
        self._watch.volatile = "reads or writes orch's database"
        return getattr(self._server, method)


@contextlib.contextmanager
def watching(file: Path) -> Iterator[Watch]:
    """The result is `Watch.reads`, once the block has ended. An audit hook stays for the life of the process."""
    watch = Watch()
    watch.saw_path(settings().plugins_folder)
    watch.paths.append((str(file), stamp(str(file))))
    modules, descriptors, throws = set(sys.modules), _descriptors(), dice.states()
    real_getenv, real_seed, real_uuid = type(os.environ).__getitem__, random.Random.seed, uuid.UUID.__init__
    replacements: list[tuple[Any, str, Any]] = [
        (builtins, "__import__", functools.partial(watch.load, builtins.__import__)),
        *((os, name, functools.partial(watch.look, getattr(os, name))) for name in _LOOKS),
        (os, "urandom", functools.partial(watch.draw, _RANDOMNESS, os.urandom)),
        (random, "_urandom", functools.partial(watch.draw, _RANDOMNESS, os.urandom)),
        (random.Random, "seed", lambda *arguments, **named: watch.seed(real_seed, *arguments, **named)),
        (uuid.UUID, "__init__", lambda *arguments, **named: watch.make_uuid(real_uuid, *arguments, **named)),
        (type(os.environ), "__getitem__", lambda environ, name: watch.getenv(real_getenv, environ, name)),
        (link, "_server", cast(Server, _WatchedServer(link.server(), watch))),
    ]
    watch.watch_drivers()
    sys.addaudithook(watch.audit)
    started = time.perf_counter()
    with contextlib.ExitStack() as undo:
        for owner, name, replacement in replacements:
            undo.callback(setattr, owner, name, getattr(owner, name))
            setattr(owner, name, replacement)
        watch.is_on = True
        undo.callback(setattr, watch, "is_on", False)
        yield watch
    seconds = time.perf_counter() - started - watch.library_seconds
    for name in sys.modules.keys() - modules:
        if origin := _file_of(sys.modules[name]):
            watch.saw_path(origin)
    if watch.has_library_id or dice.states()[: len(throws)] != throws:
        watch.volatile = _RANDOMNESS
    if lingers := threading.active_count() > 1 or _descriptors() > descriptors:
        watch.volatile = "leaves a thread or a connection open"
    watch.reads = _summarise(watch, seconds, can_fork=not lingers and not any(map(sys.modules.get, UNSAFE_TO_FORK)))


def _summarise(watch: Watch, seconds: float, *, can_fork: bool) -> Reads:
    def first_seen(pairs: list[tuple[str, str]]) -> dict[str, str]:
        return dict(reversed(pairs))

    # What the import itself writes would outdate it at once, and for ever.
    listed = first_seen([pair for pair in watch.paths if not pair[1].startswith(A_FOLDER)])
    paths = {path: stamped for path, stamped in (dict(watch.paths) | listed).items() if path not in watch.written}
    if len(paths) > MOST_PATHS:
        paths, watch.volatile = dict(watch.paths[:2]), f"reads more than {MOST_PATHS:,} files"
    return Reads(
        paths={path: stamped for path, stamped in paths.items() if path.isprintable()},
        variables={key: seen for key, seen in watch.variables.items() if key not in watch.written},
        connections=watch.connections,
        environ=first_seen(watch.environ),
        settings=digest_of_settings(settings()),
        volatile=watch.volatile,
        libraries=tuple(dict.fromkeys(watch.libraries)) if can_fork else (),
        seconds=round(seconds, 4) if can_fork else 0,
    )


def _file_of(module: Any) -> str:
    """From the module's own dict, since asking a lazy module for an attribute can import half a library."""
    origin = getattr(module, "__dict__", {}).get("__file__")
    return origin if isinstance(origin, str) else ""


def _is_bytecode(arguments: tuple[Any, ...]) -> bool:
    return bool(arguments) and isinstance(arguments[0], str) and "__pycache__" in arguments[0]


def _descriptors() -> int:
    return len(os.listdir("/dev/fd"))


def _is_folder(path: str) -> bool:
    """Through `posix`, as `os` is being watched."""
    return "\0" not in path and posix.access(path + os.sep, os.F_OK)


def _needs_warming(module: str) -> bool:
    return module in sys.modules and module not in always_loaded
