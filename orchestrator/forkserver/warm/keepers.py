"""Chooses a child's keeper: the first one, one that has loaded libraries, or one that has imported the file."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass

from orchestrator.config import IS_LINUX
from orchestrator.forkserver.isolation.tenants import Tenant
from orchestrator.forkserver.roots import is_lost_with_parent
from orchestrator.forkserver.tree import Child, ProcessTree
from orchestrator.forkserver.wire import REFUSED, Exit
from orchestrator.model.code import CodeRef
from orchestrator.model.orders import KeepWarm
from orchestrator.model.parsed import Reads

log = logging.getLogger(__name__)

MOST_KEEPERS = 24
WORTH_SHARING = 0.05
"""Sharing must save this many seconds. Otherwise each try imports the file again."""
WORTH_GUESSING = 0.25
"""A quick file's recent tries must have cost this much. A keeper for only its last few would be a loss."""
LIBRARY_IDLE, LIBRARY_AGE = 300.0, 1800.0
FILE_IDLE, FILE_AGE = 10.0, 300.0
IDLE_PER_SECOND, PROOF_PER_SECOND = 200, 10
"""For each second that a file takes to import, its keeper may be idle this long, and take this much longer to start."""

_Key = tuple[KeepWarm, Tenant]


@dataclass
class _Warm:
    keeper: Child
    idle_limit: float
    expires: float
    last_used: float


class WarmKeepers:
    def __init__(self, tree: ProcessTree, server_of: Callable[[str], object], import_timeout: float) -> None:
        """`server_of` gives what answers the calls of a team's keepers."""
        self._tree = tree
        self._server_of = server_of
        self._import_timeout = import_timeout
        self._warm: dict[_Key, _Warm] = {}
        self._leaving: list[Child] = []
        self._recent: dict[_Key, tuple[int, float]] = {}
        """Each file has its number of tries, and the time at which the count starts again."""

    def with_libraries(self, libraries: tuple[str, ...], tenant: Tenant) -> Child | None:
        if not libraries:
            return None
        order = KeepWarm(code=CodeRef(tenant.team), libraries=libraries)
        return self._keeper((order, tenant), None, LIBRARY_IDLE, LIBRARY_AGE)

    def with_file(self, code: CodeRef, reads: Reads, tries: int, tenant: Tenant, *, is_steady: bool) -> Child | None:
        """The file's keeper proves that its import can be shared, and its children wait until it has.

        `tries` are expected of the run. The file's recent tries count too, since it may have a thousand small DAGs.
        A try that `is_steady` is not moved by those, as it would leave behind the processes that it can reuse.
        """
        base = self.with_libraries(reads.libraries, tenant)
        if reads.volatile:
            return base
        key, idle = (KeepWarm(code=code), tenant), min(max(FILE_IDLE, IDLE_PER_SECOND * reads.seconds), FILE_AGE)
        recent = 2 if is_steady else self._count_try(key, idle)
        expected = max(tries, recent if reads.seconds * recent >= WORTH_GUESSING else min(recent, 2))
        if reads.seconds * (expected - 1) < WORTH_SHARING and (is_steady or key not in self._warm):
            return base
        return self._keeper(key, base, idle, FILE_AGE, PROOF_PER_SECOND * reads.seconds) or base

    def tend(self) -> None:
        now = time.monotonic()
        for key, warm in list(self._warm.items()):
            if now > min(warm.expires, warm.last_used + warm.idle_limit):
                self._retire(key)
        self._recent = {key: counted for key, counted in self._recent.items() if counted[1] > now}
        for keeper in [keeper for keeper in self._leaving if not keeper.children]:
            self._leaving.remove(keeper)
            self._tree.stop(keeper, "")

    def _count_try(self, key: _Key, seconds: float) -> int:
        count, until = self._recent.get(key) or (0, time.monotonic() + seconds)
        self._recent[key] = count + 1, until
        return count + 1

    def _keeper(self, key: _Key, base: Child | None, idle: float, age: float, extra: float = 0) -> Child | None:
        if not IS_LINUX:  # A fork of a process that has loaded libraries may crash on macOS.
            return None
        now = time.monotonic()
        known = self._warm.get(key)
        # A keeper that had become ready is worth replacing. One that never did would only fail again.
        if known and known.keeper.is_retired and known.keeper.is_ready:
            self._retire(key)
        if key not in self._warm:
            if not self._make_room(base):
                return None
            self._warm[key] = _Warm(self._start(key, base, self._import_timeout + extra), idle, now + age, now)
        warm = self._warm[key]
        warm.last_used = now
        return None if warm.keeper.is_retired else warm.keeper

    def _start(self, key: _Key, base: Child | None, limit: float) -> Child:
        def on_exit(ending: Exit) -> None:
            is_wanted = key in self._warm and self._warm[key].keeper is keeper
            _tell_end(order, ending, was_ready=keeper.is_ready, is_wanted=is_wanted)

        order, tenant = key
        server = self._server_of(tenant.team)
        keeper = self._tree.start(order, on_exit, server=server, keeper=base, tenant=tenant, time_limit=limit)
        return keeper

    def _make_room(self, needed: Child | None) -> bool:
        if len(live := self._live()) + len(self._leaving) >= MOST_KEEPERS:
            idle = [key for key, warm in live.items() if not warm.keeper.children and warm.keeper is not needed]
            if idle:
                self._retire(min(idle, key=lambda key: live[key].last_used))
            self.tend()
        return len(self._live()) + len(self._leaving) < MOST_KEEPERS

    def _live(self) -> dict[_Key, _Warm]:
        """Keepers that were refused are only remembered, and take no room."""
        return {key: warm for key, warm in self._warm.items() if warm.keeper.is_ready or not warm.keeper.is_retired}

    def _retire(self, key: _Key) -> None:
        keeper = self._warm.pop(key).keeper
        keeper.is_retired = True
        self._leaving.append(keeper)


def _tell_end(order: KeepWarm, ending: Exit, *, was_ready: bool, is_wanted: bool) -> None:
    """A keeper that was stopped, or has gone with its parent as at each shutdown, has not crashed."""
    what = order.code.path or ", ".join(order.libraries)
    if ending.code == REFUSED:
        reason = ending.output.strip().rpartition("\n")[2]
        log.log(logging.DEBUG if order.code.path else logging.INFO, "Each try imports %s for itself: %s", what, reason)
    elif is_wanted and ending.has_started and not is_lost_with_parent(ending):
        if not was_ready:
            log.warning("Each try imports %s for itself: its keeper %s.", what, ending.cause)
        elif ending.code:
            log.warning("The keeper of %s %s. A later try starts a new one.", what, ending.cause)
