"""Measures a child's process tree against its memory limit."""

import time
from collections.abc import Callable

from orchestrator.forkserver import processes
from orchestrator.model.sizes import show_size

FASTEST_GROWTH = 2 << 30
"""A process fills about this many bytes in a second, so a tree that is far from its limit is seldom looked at."""
SOONEST, LATEST = 0.02, 0.5


class MemoryWatch:
    def __init__(self, tree: Callable[[], set[int]], limit: int) -> None:
        self._tree, self._limit = tree, limit
        self._plan(0, 0)

    def verdict(self) -> str | None:
        """Return the cause for which the tree must be killed, if it has passed its limit."""
        started = time.monotonic()
        rough = {pid: processes.rough_size(pid) for pid in self._tree()}
        if (used := sum(rough.values())) > self._limit:
            used = sum(processes.exact_size(pid, size) for pid, size in rough.items())
        self._plan(used, time.monotonic() - started)
        if used <= self._limit:
            return None
        return f"was killed, as it passed its memory_limit of {show_size(self._limit)} (it held {show_size(used)})"

    def _plan(self, used: int, cost: float) -> None:
        """Measuring takes at most a tenth of the keeper's time."""
        pause = max(SOONEST, 10 * cost, (self._limit - used) / FASTEST_GROWTH)
        self.due = time.monotonic() + min(pause, LATEST)
