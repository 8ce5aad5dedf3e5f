"""A worker's children write their logs into files, or into a spool that is sent to the database."""

import contextlib
import itertools
import os
import secrets
import time
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path

from orchestrator.files import logs
from orchestrator.model.records import TryKey
from orchestrator.worker.backend.base import Backend
from orchestrator.worker.backend.values import Chunk

CHUNK_BYTES = 1 << 18
SOONEST, LATEST = 0.5, 5.0
"""Output waits longer to be sent as its log grows, so that a day of slow output is not a million rows."""
END_BYTES = 8192


class LogFiles:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._folder = str(backend.settings.logs_folder)

    @property
    def has_unsent(self) -> bool:
        return False

    def begin(self, run_pk: int, key: TryKey, permit: str = "") -> str:
        """Returns the file that a child's output goes to."""
        return f"{self._folder}/{logs.relative_path(key)}"

    def end(self, path: str) -> None:
        """The child is gone, so its log is complete."""

    def sending(self, paths: Iterable[str]) -> AbstractContextManager[Iterable[Chunk]]:
        """Gives the rest of these logs, to be committed with their results. They count as sent if the block ends."""
        return contextlib.nullcontext(())

    def tend(self) -> None:
        pass


@dataclass(eq=False)
class _Spooled:
    run_pk: int
    key: TryKey
    permit: str
    path: str
    due: float
    sent: int = 0
    sendings: int = 0
    offered: list[int] = field(default_factory=list)
    """The log has been offered up to each of these sizes, with no answer. It is cut there again, as it was."""
    name: str = field(default_factory=lambda: secrets.token_hex(12))


class LogSpool(LogFiles):
    """Output is masked on its way into the spool, and waits there while the database is away."""

    def __init__(self, backend: Backend) -> None:
        super().__init__(backend)
        self._paths = (f"{backend.spool}/{number}" for number in itertools.count())
        self._limit = backend.settings.logging.max_remote_log_megabytes << 20
        self._logs: dict[str, _Spooled] = {}
        self._ended: set[_Spooled] = set()

    @property
    def has_unsent(self) -> bool:
        return bool(self._logs)

    def begin(self, run_pk: int, key: TryKey, permit: str = "") -> str:
        path = next(self._paths)
        self._logs[path] = _Spooled(run_pk, key, permit, path, time.monotonic() + SOONEST)
        return path

    def end(self, path: str) -> None:
        log = self._logs[path]
        self._ended.add(log)
        log.due = 0
        self._discard_if_done(log)

    def sending(self, paths: Iterable[str]) -> AbstractContextManager[Iterable[Chunk]]:
        return self._sending([self._logs[path] for path in paths if path in self._logs], is_last=True)

    def tend(self) -> None:
        now = time.monotonic()
        due = [log for log in self._logs.values() if log.due <= now and self._has_news(log)]
        if due:
            with self._sending(due, is_last=False) as chunks:
                self._backend.send_logs(chunks)

    def _has_news(self, log: _Spooled) -> bool:
        return logs.size_of(log.path) > log.sent and (log.sent < self._limit or log in self._ended)

    @contextlib.contextmanager
    def _sending(self, chosen: list[_Spooled], *, is_last: bool) -> Iterator[Iterable[Chunk]]:
        sizes = {log: logs.size_of(log.path) for log in chosen}
        sizes |= {log: min(sizes[log], self._limit) for log in chosen if not is_last and log not in self._ended}
        for log, size in sizes.items():
            if size > max(log.offered, default=log.sent):
                log.offered.append(size)
        yield (chunk for log in chosen for chunk in self._unsent(log))
        for log in chosen:
            log.sent, log.offered, log.sendings = max(log.offered, default=log.sent), [], log.sendings + 1
            log.due = time.monotonic() + min(SOONEST + log.sendings / 100, LATEST)
            self._discard_if_done(log)

    def _unsent(self, log: _Spooled) -> Iterator[Chunk]:
        """Only chunks that go over HTTP get receipts, which cost a look-up."""
        for sent, size in itertools.pairwise((log.sent, *log.offered)):
            for number, data in enumerate(self._pieces(log, sent, size)):
                receipt = f"{log.name}.{sent:x}.{number:x}" if log.permit else None
                yield Chunk(log.run_pk, log.key, data, receipt, log.permit)

    def _pieces(self, log: _Spooled, sent: int, size: int) -> Iterator[bytes]:
        within = max(sent, min(size, self._limit))
        end = max(within, size - END_BYTES)
        with open(log.path, "rb", buffering=0) as file:
            for start in range(sent, within, CHUNK_BYTES):
                yield os.pread(file.fileno(), min(CHUNK_BYTES, within - start), start)
            if end > within:
                cut = "The log has reached [logging] max_remote_log_megabytes, so a part is missing. Its end follows."
                yield b"\n" + logs.note_line(cut)
            if size > end:
                yield os.pread(file.fileno(), size - end, end)

    def _discard_if_done(self, log: _Spooled) -> None:
        if log in self._ended and logs.size_of(log.path) <= log.sent:
            self._ended.remove(log)
            del self._logs[log.path]
            Path(log.path).unlink(missing_ok=True)
