"""A worker's backend: the table of what any worker asks of the installation, and what both carriers share."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Sequence
from typing import Protocol

from orchestrator.config import Settings
from orchestrator.files import presence
from orchestrator.forkserver import processes
from orchestrator.model.code import CodeRef
from orchestrator.model.records import InstanceRecord
from orchestrator.model.revisions import Page
from orchestrator.model.work import Chunk, Identity, LiveTry, Recorded, Ticket
from orchestrator.worker.backend.map_items import MapItems
from orchestrator.worker.backend.values import TryClaim, TryResult
from orchestrator.worker.process import WorkerOptions


class Work(ABC):
    """Each of these methods is also a request over HTTP, whose JSON follows from its annotations.

    `stored.StoredWork` does them, and `checked.CheckedWork` says first whether a caller over HTTP may ask.
    Any of them may fail for want of the database or the server, even after its commit, and is then safe to repeat.
    """

    @abstractmethod
    def announce(self, identity: Identity) -> bool:
        """Renew the worker's lease. Returns False the first time, and whenever a scheduler has given it up."""

    @abstractmethod
    def leave(self) -> None:
        """A try that is still claimed is handed back. It has no process: the answer to its claim never came."""

    @abstractmethod
    def report_dead(self, worker_id: str) -> bool:
        """Another worker on the caller's machine has died, and the processes of its tries are gone.

        Returns False if the caller may not speak for that worker.
        """

    @abstractmethod
    def send_logs(self, chunks: Iterable[Chunk]) -> None: ...

    @abstractmethod
    def record_and_claim(
        self, results: Sequence[TryResult], tickets: Collection[Ticket], chunks: Iterable[Chunk] = ()
    ) -> tuple[list[Recorded | None], list[TryClaim]]:
        """All of it shares one commit. A result that is refused gets None, and a worthless ticket gets no claim."""

    @abstractmethod
    def find_refusals(self, results: Sequence[TryResult]) -> list[str | None]:
        """Says for each result why the database cannot store it, if so. Nothing is changed."""

    @abstractmethod
    def tries_to_stop(self) -> set[int]: ...

    @abstractmethod
    def save_rendered(self, fields: Iterable[tuple[LiveTry, str | None, str | None]]) -> None: ...

    @abstractmethod
    def read_code(self, code: CodeRef, start: int) -> Page:
        """Return a page of a revision's files, so that a worker needs neither git nor its credentials."""

    @abstractmethod
    def release_jobs(self, but: Collection[int]) -> None:
        """Undo the claims of jobs whose answers never came."""


class CallsOfTry(Protocol):
    """It also has the methods of the `Server` protocol."""

    ended: InstanceRecord | None


class Backend(Work):
    unavailable: tuple[type[Exception], ...]
    """These errors mean that a call should be made again later."""
    other_end = "the database"
    lease_can_expire = True

    def __init__(self, settings: Settings, options: WorkerOptions) -> None:
        self.settings = settings
        self.is_remote = options.is_remote
        self.presence = presence.Presence(settings, options.worker_id, options.queues)
        self.spool = presence.spool_folder(settings, self.presence.id)
        self.map_items = MapItems()

    @abstractmethod
    def calls_of_team(self, team: str) -> object:
        """Return what answers the calls of a child that runs no try, such as a keeper that imports a file."""

    @abstractmethod
    def calls_of_try(self, live: LiveTry, log: str) -> CallsOfTry: ...

    def heartbeat(self) -> bool:
        return self.announce(self.presence.identity)

    def sign_off(self) -> None:
        self.leave()
        presence.remove_lock(self.settings, self.presence.id)

    def remove_dead_neighbours(self) -> None:
        """A scheduler on another machine cannot see their locks, and would wait for their leases to end."""
        for worker_id in presence.on_this_machine(self.settings):
            has_ended = presence.is_gone(self.settings, worker_id) and processes.kill_marked(worker_id)
            if has_ended and self.report_dead(worker_id):
                presence.remove_lock(self.settings, worker_id)
