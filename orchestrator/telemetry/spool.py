"""StatsD's packets wait in a file until they are sent, so that the next exporter can finish for one that is killed.

A batch's file is written before its commit, and is named by the number that this commit stores. It holds how many of
its packets have been sent, then how many measurements they carry, and the packets.
"""

import contextlib
import fcntl
import mmap
import struct
import time
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import msgspec

from orchestrator.model.telemetry import Measurement
from orchestrator.telemetry.statsd import StatsD

UNCOMMITTED_SECONDS = 3600
_SENT = struct.Struct("I")


class Spool:
    def __init__(self, folder: Path, statsd: StatsD) -> None:
        self._folder, self._statsd = folder, statsd
        folder.mkdir(0o700, exist_ok=True)
        # After a power cut, a file may not show all that has been sent.
        self._remove("*", older_than=time.monotonic())

    def stage(self, number: int, measurements: list[Measurement]) -> None:
        body = msgspec.msgpack.encode((len(measurements), self._statsd.packets(measurements)))
        (self._folder / f"{number}.staged").write_bytes(_SENT.pack(0) + body)

    def send(self, last_committed: int) -> int:
        """Send all that is known to be committed. Return how many measurements the batches that are now done had."""
        with contextlib.suppress(FileNotFoundError):
            staged = self._folder / f"{last_committed}.staged"
            staged.rename(staged.with_suffix(".committed"))
        done = 0
        for path in self._folder.glob("*.committed"):
            # The exporter of the last leader may have it in hand, or have just finished it.
            with contextlib.suppress(FileNotFoundError, BlockingIOError), path.open("r+b") as file:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                count = self._send_rest(file)
                path.unlink()
                done += count
        return done

    def expire(self) -> None:
        self._remove("*.staged", older_than=UNCOMMITTED_SECONDS)

    def _send_rest(self, file: BinaryIO) -> int:
        with mmap.mmap(file.fileno(), 0) as mapped:
            count, packets = msgspec.msgpack.decode(mapped[_SENT.size :], type=tuple[int, list[bytes]])
            (sent,) = _SENT.unpack_from(mapped)

            def crossed_off() -> Iterator[bytes]:
                """This takes no system call, during which a kill would cost the packet."""
                for number, packet in enumerate(packets[sent:], sent + 1):
                    mapped[: _SENT.size] = _SENT.pack(number)
                    yield packet

            return count if self._statsd.send(crossed_off()) else 0

    def _remove(self, pattern: str, older_than: float) -> None:
        for path in self._folder.glob(pattern):
            with contextlib.suppress(FileNotFoundError):
                if path.stat().st_mtime < time.time() - older_than:
                    path.unlink()
