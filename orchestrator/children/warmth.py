"""Which keeper a child is forked from: the first one, one that has loaded libraries, or one that has run the file."""

import time
from collections.abc import Hashable
from dataclasses import dataclass

from orchestrator.children.tree import Child, Tree
from orchestrator.model.orders import KeepWarm, Reads

MOST_KEEPERS = 24
WORTH_SHARING = 0.05
"""The seconds that sharing must save a run. Otherwise each try runs the file again."""
LIBRARY_IDLE, LIBRARY_AGE = 300.0, 1800.0
FILE_IDLE = 10.0


@dataclass
class _Warm:
    keeper: Child
    idle_limit: float
    expires: float
    last_used: float


class Warmth:
    def __init__(self, tree: Tree, calls: object, import_timeout: float) -> None:
        self._tree = tree
        self._calls = calls
        self._import_timeout = import_timeout
        self._warm: dict[Hashable, _Warm] = {}
        self._leaving: list[Child] = []

    def with_libraries(self, libraries: tuple[str, ...]) -> Child | None:
        if not libraries:
            return None
        return self._keeper(libraries, KeepWarm(libraries=libraries), None, LIBRARY_IDLE, LIBRARY_AGE)

    def with_file(self, file: str, reads: Reads, run_pk: int, tries: int) -> Child | None:
        """For first tries. Each child checks for itself that the import still holds, and is moved if it does not."""
        base = self.with_libraries(reads.libraries)
        if reads.volatile or reads.seconds * (tries - 1) < WORTH_SHARING:
            return base
        minute, second = divmod(time.time(), 60)
        return self._keeper((file, run_pk, minute), KeepWarm(file=file), base, FILE_IDLE, 60 - second) or base

    def tend(self) -> None:
        now = time.monotonic()
        for key, warm in list(self._warm.items()):
            if now > min(warm.expires, warm.last_used + warm.idle_limit):
                self._retire(key)
        for keeper in [keeper for keeper in self._leaving if not keeper.children]:
            self._leaving.remove(keeper)
            self._tree.stop(keeper, "")

    def _keeper(self, key: Hashable, order: KeepWarm, base: Child | None, idle: float, age: float) -> Child | None:
        now = time.monotonic()
        known = self._warm.get(key)
        # One that had become ready is worth replacing. One that never did would only fail again.
        if known and known.keeper.is_retired and known.keeper.is_ready:
            self._retire(key)
        if key not in self._warm:
            if not self._make_room(base):
                return None
            keeper = self._tree.start(order, self._calls, lambda _: None, keeper=base, time_limit=self._import_timeout)
            self._warm[key] = _Warm(keeper, idle, now + age, now)
        self._warm[key].last_used = now
        return self._warm[key].keeper

    def _make_room(self, needed: Child | None) -> bool:
        if len(self._warm) + len(self._leaving) >= MOST_KEEPERS:
            idle = [key for key, warm in self._warm.items() if not warm.keeper.children and warm.keeper is not needed]
            if idle:
                self._retire(min(idle, key=lambda key: self._warm[key].last_used))
            self.tend()
        return len(self._warm) + len(self._leaving) < MOST_KEEPERS

    def _retire(self, key: Hashable) -> None:
        keeper = self._warm.pop(key).keeper
        keeper.is_retired = True
        self._leaving.append(keeper)
