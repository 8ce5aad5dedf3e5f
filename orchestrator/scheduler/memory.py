"""What the scheduler keeps in memory. All of it is a cache that can be rebuilt from the database."""

import heapq
import itertools
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Generic, TypeVar

from orchestrator.model.graph import RunGraph
from orchestrator.model.plan import Plan
from orchestrator.model.runs import DagStatus
from orchestrator.model.ticks import Tick
from orchestrator.store.runs import RunStatus

Key = TypeVar("Key", bound=Hashable)


@dataclass(eq=False)
class ActiveDag:
    status: DagStatus
    runs: dict[int, "ActiveRun"] = field(default_factory=dict)
    """Those that are running."""
    may_have_queued_runs: bool = True
    doubted_tick: Tick | None = None
    """A tick of an author's own timetable that is so late that the file is asked again before it runs."""


@dataclass(eq=False)
class ActiveRun:
    dag: ActiveDag
    status: RunStatus
    graph: RunGraph
    is_held: bool
    """Its DAG is paused or gone: tries that have started finish, and nothing else moves."""
    is_dropped: bool = False

    @property
    def plan(self) -> Plan:
        return self.graph.plan


class Timers(Generic[Key]):
    """At most one time for each key."""

    def __init__(self) -> None:
        self._times: dict[Key, datetime] = {}
        self._heap: list[tuple[datetime, int, Key]] = []
        self._order = itertools.count()

    def set(self, key: Key, time: datetime | None) -> None:
        if time is None:
            self._times.pop(key, None)
        elif self._times.get(key) != time:
            self._times[key] = time
            heapq.heappush(self._heap, (time, next(self._order), key))
        if len(self._heap) > 2 * len(self._times) + 100:
            self._heap = sorted((time, next(self._order), key) for key, time in self._times.items())

    def set_if_sooner(self, key: Key, time: datetime) -> None:
        self.set(key, min(time, self._times.get(key, time)))

    @property
    def next(self) -> datetime | None:
        while self._heap and self._times.get(self._heap[0][2]) != self._heap[0][0]:
            heapq.heappop(self._heap)
        return self._heap[0][0] if self._heap else None

    def take_due(self, now: datetime) -> Iterator[Key]:
        while (time := self.next) and time <= now:
            key = heapq.heappop(self._heap)[2]
            del self._times[key]
            yield key
