"""A keeper's reused processes while they have no try. Each waits for an order with its own key, or leaves."""

import math
import time
from collections.abc import Iterable
from dataclasses import dataclass

from orchestrator.forkserver import processes
from orchestrator.forkserver.spares import Spare
from orchestrator.forkserver.wire import Frame, Op, wait
from orchestrator.model.masking import Masker

MOST_IDLE = 64
IDLE_SECONDS = 10.0
LEAVING_SECONDS = 5.0
"""A process has this long for its exit handlers."""


@dataclass
class Idle:
    process: Spare
    key: str
    masker: Masker
    """A process announces each secret only once, and may print it in any later try."""
    is_brief: bool = False
    due: float = math.inf


class IdleProcesses:
    def __init__(self, private: set[int]) -> None:
        """`private` holds the descriptors that the keeper's forks close."""
        self._private = private
        self._waiting: dict[int, Idle] = {}
        """The process that has waited longest comes first."""
        self._leaving: dict[int, Idle] = {}

    @property
    def pids(self) -> set[int]:
        return {*self._waiting, *self._leaving}

    @property
    def next_chore(self) -> float:
        due = next(iter(self._waiting.values())).due if self._waiting else math.inf
        return min(due, *(each.due for each in self._leaving.values())) if self._leaving else due

    def take(self, key: str) -> Idle | None:
        """Take the process that has worked last, so that those which are not needed run out of time."""
        for pid, idle in reversed(self._waiting.items()):
            if idle.key == key:
                return self._waiting.pop(pid)
        return None

    def keep(self, idle: Idle) -> None:
        """A process without a key is not wanted again."""
        idle.due = time.monotonic() + IDLE_SECONDS
        self._waiting[idle.process.pid] = idle
        if not idle.key:
            self._dismiss([idle.process.pid])
        elif len(self._waiting) > MOST_IDLE:
            self._dismiss([next(iter(self._waiting))])

    def dismiss_all_of(self, key: str) -> None:
        self._dismiss(pid for pid, idle in self._waiting.items() if idle.key == key)

    def tend(self, now: float) -> None:
        if self.next_chore > now:
            return
        self._dismiss(pid for pid, idle in self._waiting.items() if idle.due <= now)
        for pid, idle in self._leaving.items():
            if idle.due <= now:
                idle.due = math.inf
                processes.kill_tree(pid)

    def forget(self, pid: int) -> bool:
        """Close the descriptors of a process that has been reaped, and return whether it was one of these."""
        if idle := self._waiting.pop(pid, None) or self._leaving.pop(pid, None):
            idle.process.close(self._private)
        return idle is not None

    def close(self, patience: float = 1.0) -> None:
        """Give every process a moment for its exit handlers, before the keeper kills what is left."""
        self._dismiss(self._waiting)
        give_up, channels = time.monotonic() + patience, [idle.process.channel for idle in self._leaving.values()]
        while (channels := [each for each in channels if not each.is_closed]) and time.monotonic() < give_up:
            wait(channels, (), give_up - time.monotonic())
            for channel in channels:
                channel.receive()

    def _dismiss(self, pids: Iterable[int]) -> None:
        for pid in list(pids):
            idle = self._leaving[pid] = self._waiting.pop(pid)
            idle.due = time.monotonic() + LEAVING_SECONDS
            idle.process.channel.send(Frame(Op.LEAVE, 0))
