"""The first keepers of a host. Each tenant has its own, whose channel is all that it can speak for."""

import contextlib
import itertools
import math
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from typing import Generic, Protocol, TypeVar

from orchestrator.config import Settings
from orchestrator.errors import UserError
from orchestrator.files.freshness import stamp
from orchestrator.forkserver import launcher, processes
from orchestrator.forkserver.isolation.tenants import PLAIN, Tenant
from orchestrator.forkserver.service import Every
from orchestrator.forkserver.wire import ROOT, Channel, Exit, Frame

BOOT_SECONDS = 120
LARGEST_FRAME = 1 << 29
IDLE_SECONDS, MOST_IDLE = 60.0, 8
"""A confined keeper leaves after this long without a child, or sooner if so many others have been used since."""
FAILURE_SECONDS = 2.0
"""After a failed start, children get the same answer for this long, so a thousand files cost no thousand starts."""
_LOST = "was lost with its parent, which "
_numbers = itertools.count()


class _Timed(Protocol):
    due: float


Child = TypeVar("Child", bound=_Timed)


def lost_with_parent(cause: str) -> Exit:
    return Exit(1, _LOST + cause.removeprefix(_LOST))


def is_lost_with_parent(ending: Exit) -> bool:
    return ending.cause.startswith(_LOST)


class Root(Generic[Child]):
    """This keeper has the host's own user, Python and environment, and stays for as long as the host wants it."""

    tenant = PLAIN
    process: subprocess.Popen[bytes] | None = None

    def __init__(self, settings: Settings, hold: Sequence[int]) -> None:
        self.children: set[Child] = set()
        """This holds all that are below it, at any depth."""
        self.number = next(_numbers)
        self.is_stale = False
        self.successor: Child | None = None
        self.is_ready = False
        self.last_used = time.monotonic()
        ours, theirs = socket.socketpair()
        with theirs:
            self._start(settings, theirs.fileno(), hold)
        self.channel = Channel(ours.detach())

    def is_outdated(self) -> bool:
        return False

    def end(self, patience: float) -> Exit:
        """Wait until the keeper has gone, and return what that means for its children."""
        assert self.process
        self.channel.close()
        try:
            self.process.wait(patience)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()
        return lost_with_parent(processes.describe_exit(self.process.returncode))

    def _start(self, settings: Settings, end: int, hold: Sequence[int]) -> None:
        self.process = launcher.start_afresh(settings, "orchestrator.runtime", ROOT, end, *hold, keep=(end, *hold))


class ConfinedRoot(Root[Child]):
    """This keeper is as little trusted as its children, since they have its user and may have written its Python.

    If it cannot be started, its channel is closed from the first, so its children end as they would after a crash.
    """

    def __init__(self, settings: Settings, tenant: Tenant, failed: "ConfinedRoot[Child] | None") -> None:
        """`failed` is the tenant's last keeper that could not be started."""
        from orchestrator.forkserver.isolation import inheritance  # Only teams need it.

        self.tenant = tenant
        self._env_file = inheritance.env_file_of(settings, tenant.team)
        self._stamps: dict[str, str] = inheritance.stamps_of(settings, tenant.team)
        is_hopeless = (
            failed and time.monotonic() < failed.last_used + FAILURE_SECONDS and failed._stamps == self._stamps
        )
        self.failure: str = failed.failure if failed and is_hopeless else ""
        """This clause says why the keeper never became ready."""
        self._fault = ""
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        super().__init__(settings, ())
        self._ready_by = time.monotonic() + BOOT_SECONDS
        self.channel.largest_frame = LARGEST_FRAME

    @property
    def is_idle(self) -> bool:
        return not self.children

    def is_outdated(self) -> bool:
        """A new keeper checks the team's orch again, which a successor would not."""
        return self.is_stale or (bool(self._env_file) and stamp(self._env_file) != self._stamps[self._env_file])

    def has_stalled(self, now: float) -> bool:
        """A keeper enforces its children's limits, so the host must notice when one has stopped doing that."""
        due = min((child.due for child in self.children), default=math.inf) if self.is_ready else self._ready_by
        if now > due:
            self._fault = "had stopped answering"
        return now > due

    def end(self, patience: float) -> Exit:
        from orchestrator.forkserver.isolation.launch import why_not_started

        with contextlib.closing(self._errors):
            self.channel.close()
            lost = super().end(patience) if self.process else Exit(1)
            if self.is_ready:
                return lost_with_parent(self._fault) if self._fault else lost
            if self.process:
                ending = self._fault or processes.describe_exit(self.process.returncode)
                self.failure = why_not_started(self.tenant, self._errors, ending)
        return Exit(1, f"could not be started: {self.failure}", has_started=False)

    def _start(self, settings: Settings, end: int, hold: Sequence[int]) -> None:
        from orchestrator.forkserver.isolation import launch

        try:
            self.process = None if self.failure else launch.start_keeper(settings, self.tenant, end, self._errors)
        except (UserError, OSError) as error:
            self.failure = str(error).rstrip(".")


class Roots(Generic[Child]):
    def __init__(self, settings: Settings, hold: Sequence[int], *, owns_process: bool) -> None:
        self._settings, self._hold, self._owns_process = settings, hold, owns_process
        self._current: dict[Tenant, Root[Child]] = {}
        self._all: list[Root[Child]] = []
        """A keeper that has been replaced stays here until its children have ended."""
        self._failed: dict[Tenant, ConfinedRoot[Child]] = {}
        self._lease: Frame | None = None
        self._chores = Every(0.25)

    def __iter__(self) -> Iterator[Root[Child]]:
        return iter(tuple(self._all))

    def current(self, tenant: Tenant) -> Root[Child]:
        """Start the keeper if need be."""
        if (root := self._current.get(tenant)) and not root.is_outdated():
            return root
        if tenant == PLAIN:
            root = Root(self._settings, self._hold)
        else:
            root = ConfinedRoot(self._settings, tenant, self._failed.get(tenant))
        self._current[tenant] = root
        self._all.append(root)
        if self._lease:
            root.channel.send(self._lease)
        return root

    def set_lease(self, lease: Frame) -> None:
        self._lease = lease
        for root in self._all:
            root.channel.send(lease)
        self.current(PLAIN)

    def unwanted(self) -> list[ConfinedRoot[Child]]:
        if not self._chores.is_due():
            return []
        now, confined = time.monotonic(), [root for root in self._all if isinstance(root, ConfinedRoot)]
        idle = sorted((root for root in confined if root.is_idle), key=lambda root: -root.last_used)
        kept = [
            root
            for root in idle[:MOST_IDLE]
            if now < root.last_used + IDLE_SECONDS and self._current.get(root.tenant) is root
        ]
        return [root for root in confined if root.has_stalled(now) or (root in idle and root not in kept)]

    def end(self, root: Root[Child], patience: float) -> Exit:
        self._all.remove(root)
        if self._current.get(root.tenant) is root:
            del self._current[root.tenant]
        lost = root.end(patience)
        if isinstance(root, ConfinedRoot) and root.failure and root.process and not root.is_idle:
            self._failed[root.tenant] = root
        if self._owns_process:
            processes.kill_strays(spare={other.process.pid for other in self._all if other.process})
        return lost
