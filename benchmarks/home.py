"""A scratch folder, the processes that run in it, and what can be seen of them from outside."""

import contextlib
import os
import shutil
import subprocess
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import psutil
import sqlalchemy as sa

from orchestrator.forkserver.processes import kill_strays

SOURCES = Path(__file__).with_name("dags")
PATIENCE = 300
"""Seconds without a task starting, after which a wait is given up."""

_NOT_INHERITED = ("ORCH", "AIRFLOW", "LUIGI", "DBOS", "PYTHON")
_NO_TELEMETRY = {"DO_NOT_TRACK": "1", "SCARF_ANALYTICS": "false", "AIRFLOW__USAGE_DATA_COLLECTION__ENABLED": "False"}


class Invalid(Exception):
    """The engine did not do the work, so there is no figure."""


class Mark(NamedTuple):
    """What a task writes as it starts."""

    key: str
    time: float
    process: str


class Home:
    """Only one may be in use at a time: it takes every descendant of this process for its own."""

    def __init__(self, path: Path, programs: Path, size: int) -> None:
        self.path = path
        self.dags = path / "dags"
        self.dags.mkdir()
        self.database_url: str | None = None
        self.shares_processes = False
        """Unless this is set, a process that runs two tasks spoils the measurement."""
        self.env = {name: value for name, value in os.environ.items() if not name.startswith(_NOT_INHERITED)}
        self.env |= _NO_TELEMETRY | {"BENCHMARK_SIZE": str(size), "BENCHMARK_FOLDER": str(path), "LC_NUMERIC": "C"}
        self.use_programs(programs)
        self._services: list[subprocess.Popen[bytes]] = []
        self._log = path / "output.log"
        self._marks = path / "marks"
        self._marks.touch()
        self._read_marks: list[Mark] = []
        self._read_bytes = 0
        self._readers: dict[str, sa.Engine] = {}
        self.add("probe")

    def use_programs(self, folder: Path) -> None:
        self.env["PATH"] = f"{folder}{os.pathsep}{self.env['PATH']}"

    def add(self, *names: str) -> None:
        for name in names:
            shutil.copy(SOURCES / f"{name}.py", self.dags)

    def add_copies(self, name: str, count: int, folder: str = "dags") -> None:
        (self.path / folder).mkdir(exist_ok=True)
        for number in range(count):
            shutil.copy(SOURCES / f"{name}.py", self.path / folder / f"{name}_{number}.py")

    # Processes

    def start(self, *command: str) -> None:
        self._services.append(self._spawn(command))

    def run(self, *command: str) -> float:
        """The seconds that the command took."""
        began = time.perf_counter()
        if code := self._spawn(command).wait():
            raise self.invalid(f"`{' '.join(command)}` exited with {code}")
        return time.perf_counter() - began

    def _spawn(self, command: tuple[str, ...]) -> subprocess.Popen[bytes]:
        if not shutil.which(command[0], path=self.env["PATH"]):
            raise Invalid(f"{command[0]} is not installed")
        with self._log.open("ab") as log:
            streams: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            return subprocess.Popen(command, env=self.env, cwd=self.path, start_new_session=True, **streams)

    def stop(self) -> None:
        kill_strays(patience=PATIENCE)
        while self._services:
            self._services.pop().wait()
        while self._readers:
            self._readers.popitem()[1].dispose()

    def megabytes(self) -> float:
        """PSS, which counts a shared page once."""
        return _total(lambda process: process.memory_full_info().pss) / 1e6

    def cpu_seconds(self) -> float:
        """Also of the children that have been and gone."""
        return _total(lambda process: sum(process.cpu_times()[:4]))

    # Observations

    def marks(self) -> list[Mark]:
        """Oldest first, but for tasks that start together."""
        with self._marks.open("rb") as file:
            file.seek(self._read_bytes)
            for line in file:
                if line.endswith(b"\n"):
                    key, started, process = line.decode().split()
                    self._read_marks.append(Mark(key, float(started), process))
                    self._read_bytes += len(line)
        return self._read_marks

    def checked_marks(self, expected: int | None = None) -> list[Mark]:
        marks = sorted(self.marks(), key=lambda mark: mark.time)
        if expected is not None and len(marks) != expected:
            raise self.invalid(f"{len(marks)} tasks started, not {expected}")
        faults = {"key": "task {} started {} times"}
        faults |= {} if self.shares_processes else {"process": "process {} ran {} tasks"}
        for field, fault in faults.items():
            for value, times in Counter(getattr(mark, field) for mark in marks).most_common(1):
                if times > 1:
                    raise self.invalid(fault.format(value, times))
        return marks

    def count(self, table: str, condition: str = "true") -> int:
        """orch and Airflow have the same names for the few tables and columns that are asked about."""
        assert self.database_url
        if self.database_url not in self._readers:
            self._readers[self.database_url] = sa.create_engine(self.database_url)
        with self._readers[self.database_url].connect() as connection:
            return int(connection.exec_driver_sql(f"select count(*) from {table} where {condition}").scalar_one())

    def wait_for(self, what: str, condition: Callable[[], object], pause: float = 0.1) -> None:
        give_up, seen = time.monotonic() + PATIENCE, 0
        while not condition():
            for service in self._services:
                if service.poll() is not None:
                    raise self.invalid(f"{service.args!r} exited with {service.returncode}")
            if len(self.marks()) > seen:
                give_up, seen = time.monotonic() + PATIENCE, len(self.marks())
            if time.monotonic() > give_up:
                raise self.invalid(f"gave up waiting for {what}")
            time.sleep(pause)

    def invalid(self, reason: str) -> Invalid:
        error = Invalid(reason)
        error.add_note(self._log.read_text(errors="replace")[-2000:] if self._log.exists() else "")
        return error


def _total(measure: Callable[[psutil.Process], float]) -> float:
    total = 0.0
    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.NoSuchProcess):
            total += measure(process)
    return total
