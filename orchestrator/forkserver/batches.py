"""Hands a reused process several orders at once, if its tries have been brief.

A process that wakes for each try finds the processor's caches cold, which more than doubles the cost of a brief one. So
it runs a batch without a pause, and the keeper reads what has happened afterwards. No try waits long behind a slow one,
since an order is good only until the batch's time is up, and then the keeper gives it to another process.

No order runs twice, as the process says NEXT before it looks at the clock, and the keeper looks before it reads.
"""

import math
import os
import time
from collections import deque
from dataclasses import dataclass, field

import msgspec

from orchestrator.forkserver.wire import Channel, Frame, Op, Orders, Start

SECONDS = 0.05
LARGEST = 16 // (os.cpu_count() or 1)
"""The more cores there are, the more a batch loses by running on only one."""
SHORTEST_LIMIT = 1.0
"""A time limit that struck within a batch might hit a later try."""


@dataclass(eq=False)
class Batch:
    channel: Channel
    first: Frame
    followers: deque[tuple[Frame, Start]] = field(default_factory=deque)
    """The process has not yet said that it begins these."""
    until: float = math.inf
    boundary: bytes = b""
    """The process prints this between two tries."""
    ids: set[int] = field(default_factory=set)
    stops: list[Frame] = field(default_factory=list)
    """These wait until the time is up, since a signal might hit a later try."""
    _printed: bytes = b""

    @property
    def is_unattended(self) -> bool:
        """The process signals when it is done, so until then the keeper need not wake for it."""
        return self.until < math.inf and not self.channel.has_unsent

    def part_of_this_try(self, printed: bytes) -> bytes:
        """Take output, and return as much as the current try has printed."""
        own, boundary, rest = (self._printed + printed).partition(self.boundary)
        self._printed = boundary + rest
        return own

    def advance(self) -> tuple[Frame, Start]:
        self._printed = self._printed.removeprefix(self.boundary)
        return self.followers.popleft()


class Batches:
    def __init__(self) -> None:
        self._gathering: dict[str, Batch] = {}
        self._full: list[Batch] = []
        self.open: list[Batch] = []
        self._returned: list[Frame] = []

    @property
    def next_chore(self) -> float:
        return self.open[0].until if self.open else math.inf

    def begin(self, channel: Channel, frame: Frame, start: Start) -> Batch | None:
        """Hold an order for a process, so that those which have arrived with it can join."""
        if LARGEST < 2 or not _fits(start):
            return None
        batch = self._gathering[start.reuse_key] = Batch(channel, frame, ids={frame.child})
        return batch

    def join(self, frame: Frame, start: Start) -> bool:
        if not (batch := self._gathering.get(start.reuse_key)) or not _fits(start):
            return False
        batch.followers.append((frame, start))
        batch.ids.add(frame.child)
        if len(batch.ids) == LARGEST:
            self._full.append(self._gathering.pop(start.reuse_key))
        return True

    def holds_back(self, stop: Frame) -> bool:
        for batch in (*self.open, *self._full, *self._gathering.values()):
            if stop.child in batch.ids:
                batch.stops.append(stop)
                return True
        return False

    def send(self) -> None:
        while self._full or self._gathering:
            batch = self._full.pop() if self._full else self._gathering.popitem()[1]
            batch.until, batch.boundary = time.monotonic() + SECONDS, os.urandom(16)
            followers = [(frame.child, start.order) for frame, start in batch.followers]
            orders = Orders(msgspec.Raw(batch.first.payload), followers, batch.until, batch.boundary)
            batch.channel.send(Frame(Op.BATCH, batch.first.child, msgspec.json.encode(orders)))
            self.open.append(batch)

    def close(self, batch: Batch) -> None:
        """The process will begin no further order of the batch."""
        if batch in self.open:
            self.open.remove(batch)
            self._returned += (*(frame for frame, _ in batch.followers), *batch.stops)
            batch.followers.clear()
            batch.until = math.inf

    def take_returned(self, read_at: float) -> list[Frame]:
        """Return the host's frames that must be handled again. Each overdue process has been read since `read_at`."""
        while self.next_chore <= read_at:
            self.close(self.open[0])
        returned, self._returned = self._returned, []
        return returned


def _fits(start: Start) -> bool:
    return start.time_limit is None or start.time_limit >= SHORTEST_LIMIT
