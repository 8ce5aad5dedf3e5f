"""Imports libraries or a file ahead of a keeper's children, and checks that the result may be shared."""

import importlib
import os
import random
import sys
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import msgspec

from orchestrator.files.freshness import Checker, Secrets, Stamps, digest
from orchestrator.forkserver.warm import libraries
from orchestrator.forkserver.warm.import_log import ImportLog
from orchestrator.forkserver.warm.reads import Watch, open_files, watching
from orchestrator.model.parsed import Reads
from orchestrator.model.protocol import Server
from orchestrator.runtime import loader
from orchestrator.sdk import rpc

if TYPE_CHECKING:
    from orchestrator.forkserver.warm.clocks import ClockReading
    from orchestrator.runtime.import_output import ImportOutput

FORK_SAFE_THREADS = ("jemalloc_bg_thd",)
"""pyarrow's allocator takes its own locks around a fork, and does without this thread afterwards."""


class Unshareable(Exception):
    """This process is unfit to fork from. Its would-be children start from its parent."""


@dataclass
class SharedImport:
    reads: Reads
    libraries: tuple[str, ...] = ()
    minds_random: bool = False
    """The libraries drew from `random` as they loaded, which would change the numbers of a file that seeds it first."""
    loaded: loader.LoadedFile | None = None
    clock: "ClockReading | None" = None
    output: "ImportOutput | None" = None
    _stamps: Stamps = field(init=False)

    def __post_init__(self) -> None:
        self._stamps = Stamps(self.reads.paths)

    def with_libraries(self, names: tuple[str, ...]) -> "SharedImport":
        modules, files, state = set(sys.modules), open_files(), random.getstate()
        with _including_secrets(watching(None)) as watch:
            for name in names:
                if not libraries.is_library(name):
                    raise Unshareable(f"{name} is not a listed library.")
                importlib.import_module(name)
        for name, file in sorted(libraries.files_of(sys.modules.keys() - modules).items()):
            if not libraries.owns(file):
                raise Unshareable(f"they load {name}, which is neither tested nor in [core] warm_libraries.")
            if name in libraries.DRAW_NAMES:
                raise Unshareable(f"they load {name}, which draws a random name.")
        _refuse(hazards_of_forking(files))
        return replace(self, reads=self._and(watch.reads), libraries=names, minds_random=random.getstate() != state)

    def with_file(self, file: Path) -> "SharedImport":
        from orchestrator.forkserver.warm.purity import Proof  # Only the keeper of a file needs these.
        from orchestrator.runtime.import_output import ImportOutput

        files, output = open_files(), ImportOutput()
        with output.capturing(), self.watching(file) as watch:
            proof = Proof(str(file), watch)
            with proof.profiling():
                loaded = loader.load(file)
        if loaded.error or not watch.fits:
            raise Unshareable("it has changed since its parse.")
        if watch.reads.volatile:
            raise Unshareable(f"it {watch.reads.volatile}.")
        _refuse(proof.doubts())
        _refuse(output.doubts())
        _refuse(hazards_of_forking(files))
        return replace(self, reads=self._and(watch.reads), loaded=loaded, clock=proof.sites.clock, output=output)

    def follow_files(self) -> list[int]:
        """A keeper whose import has read many files has the system watch them. Return what its forks must close."""
        from orchestrator.files.notices import FEWEST_PATHS, NoticedStamps, Notices  # No other process needs it.

        if len(self.reads.paths) >= FEWEST_PATHS:
            with suppress(OSError):  # A user may have only so many.
                self._stamps = NoticedStamps(self.reads.paths, notices := Notices())
                return [notices.descriptor]
        return []

    def printed(self) -> bytes:
        return self.output.replayed() if self.output else b""

    def loaded_for(self, dag_id: str) -> loader.LoadedFile | None:
        """A try calls this for the shared import, if there is one."""
        if self.clock and self.loaded and dag_id in self.loaded.dags:
            self.clock.move_on(self.loaded.dags[dag_id], time.time())
        if printed := self.printed():
            sys.stdout.buffer.write(printed)
            sys.stdout.flush()
        self.clock = self.output = None  # A reused process asks again for each try.
        return self.loaded

    def having_read(self, more: Reads) -> "SharedImport":
        return replace(self, reads=self._and(more))

    def watching(self, file: Path) -> AbstractContextManager[Watch]:
        return _including_secrets(watching(file, self.libraries, minds_random=self.minds_random))

    def import_log(self) -> ImportLog:
        return ImportLog(self.libraries, minds_random=self.minds_random)

    def renew(self) -> None:
        """Reseed numpy in a new fork. Python reseeds `random` itself, and the tests find no other generator."""
        if self.libraries and "numpy.random" in sys.modules:
            sys.modules["numpy.random"].seed()

    def files_are_fresh(self) -> bool:
        """The keeper asks this as it hands out each order."""
        return (not self.clock or self.clock.is_current(time.time())) and self._stamps.are_unchanged()

    @property
    def has_read_secrets(self) -> bool:
        return bool(self.reads.variables or self.reads.connections)

    def secrets_are_fresh(self, secrets: Secrets) -> bool:
        """Each child asks this, since only a child can wait for the server."""
        if not self.has_read_secrets:
            return True
        return not Checker(secrets).data_has_changed(msgspec.structs.replace(self.reads, paths={}))

    def _and(self, more: Reads) -> Reads:
        return Reads(
            paths=more.paths | self.reads.paths,
            variables=more.variables | self.reads.variables,
            connections=more.connections | self.reads.connections,
        )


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


@contextmanager
def _including_secrets(watched: AbstractContextManager[Watch]) -> Iterator[Watch]:
    """Let the watch also see the Variables and Connections that the import asks for."""
    server = rpc.server()
    with watched as watch:
        rpc._server = cast(Server, _WatchedServer(server, watch))
        try:
            yield watch
        finally:
            rpc._server = server


def _refuse(reasons: Iterator[str]) -> None:
    if reason := next(reasons, None):
        raise Unshareable(f"{reason}.")


def hazards_of_forking(files_before: set[str]) -> Iterator[str]:
    yield from (f"{file} is left open" for file in open_files() - files_before)
    # A thread pool that is built for forks, such as that of OpenBLAS, shuts down for the first one.
    if not (pid := os.fork()):
        os._exit(0)
    os.waitpid(pid, 0)
    deadline = time.monotonic() + 0.25  # Linux lists a thread for a moment after it was joined.
    while _count_threads() > 1 and time.monotonic() < deadline:
        time.sleep(0.01)
    if _count_threads() > 1:
        yield "a thread is left running"


def _count_threads() -> int:
    """Ask the system, since Python knows nothing of the threads that compiled code starts."""
    count = 0
    for thread in Path("/proc/self/task").iterdir():
        with suppress(OSError):
            count += (thread / "comm").read_text().strip() not in FORK_SAFE_THREADS
    return count
