"""What a child and its own children print, on its way through the masker into the log."""

import contextlib
import os
import signal
from collections.abc import Iterable

from orchestrator.config import settings
from orchestrator.files import logs
from orchestrator.forkserver import processes
from orchestrator.model.masking import Masker

PIPE_CAPACITY, LARGEST_PIPE = 1 << 16, 1 << 20
TAIL = 8192


class Output:
    def __init__(self, pipe: int, masker: Masker) -> None:
        os.set_blocking(pipe, False)
        self.pipe = pipe
        self.is_open = True
        self.masker = masker
        self._log: int | None = None
        self._room = 0
        self._tail = b""
        """This holds the end of the output that found no room in a log."""

    def begin(self, path: str | None, opened: int | None, banner: str) -> None:
        """A keeper that may not open the log is given it as `opened`."""
        if path is None:
            return
        # A full disk costs the log, but not the try.
        with contextlib.suppress(OSError):
            self._log = logs.open_for_append(path) if opened is None else opened
            self._room = (settings().logging.max_log_megabytes << 20) - os.fstat(self._log).st_size
        if banner:
            self.note(banner)

    def read(self) -> bytes:
        try:
            printed = os.read(self.pipe, PIPE_CAPACITY)
        except BlockingIOError:
            return b""
        self.is_open = bool(printed)
        return printed

    def drain(self) -> bytes:
        """Read all that a pipe can hold, even if a task has enlarged it."""
        printed = last = self.read()
        while len(last) == PIPE_CAPACITY and len(printed) < LARGEST_PIPE:
            printed += (last := self.read())
        return printed

    def write(self, printed: bytes) -> None:
        if printed:
            self._store(self.masker.feed(printed))

    def note(self, text: str) -> None:
        if self._log is not None:
            self._append(logs.note_line(text))

    def relay(self, closing: Iterable[int]) -> None:
        """Leave the rest to a released fork. A background process would die of printing to a pipe that nobody reads."""
        with contextlib.suppress(OSError):
            if pid := os.fork():
                processes.release(pid)
                self.masker, self._tail = Masker(), b""  # The fork has what these held.
                return
            try:
                os.setsid()
                signal.set_wakeup_fd(-1)
                signal.signal(signal.SIGTERM, signal.SIG_DFL)
                for descriptor in {0, 1, 2, *closing}:
                    os.close(descriptor)
                os.set_blocking(self.pipe, True)
                while self.is_open:
                    self.write(self.read())
                self.close()
            finally:
                os._exit(0)

    def close(self) -> str:
        """Close the pipe and the log. Return the end of the output if there is no log that has it."""
        os.close(self.pipe)
        return self.close_log()

    def close_log(self) -> str:
        self._store(self.masker.flush())
        if self._log is not None and self._tail:
            self._append(b"\n")
            self.note("The log has reached [logging] max_log_megabytes, so a part is missing. Its end follows.")
            self._append(self._tail)
        if self._log is not None:
            os.close(self._log)
        return self._tail.decode(errors="replace") if self._log is None else ""

    @property
    def descriptors(self) -> list[int]:
        return [self.pipe] if self._log is None else [self.pipe, self._log]

    def _store(self, data: bytes) -> None:
        if len(data) <= self._room:
            self._append(data)
        else:
            self._tail = (self._tail + data)[-TAIL:]
        self._room -= len(data)

    def _append(self, data: bytes) -> None:
        if data and self._log is not None:
            with contextlib.suppress(OSError):
                os.write(self._log, data)
