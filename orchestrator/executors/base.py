"""The executor interface. An executor only carries a ticket to a worker: the worker does all the rest."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

from orchestrator.model.spec import TaskSpec
from orchestrator.store.database import Database
from orchestrator.store.tries import Ticket
from orchestrator.worker.process import WorkerProcess


class Dispatch(NamedTuple):
    ticket: Ticket
    task: TaskSpec
    """For its `queue` and `executor_config`."""


class Executor(ABC):
    slots: int | None = None
    """The most tries that it can run at once, if that is fewer than `[core] parallelism` may be."""

    def __init__(self, db: Database, local_worker: WorkerProcess) -> None:
        """`local_worker` runs beside the scheduler under every executor, for callbacks, mails and triggers."""
        self.db = db
        self.local_worker = local_worker

    @abstractmethod
    def submit(self, dispatches: Sequence[Dispatch]) -> None:
        """Never wait. A ticket may be lost or delivered twice: unclaimed ones come again, and a second claim loses."""

    def tend(self) -> None:  # noqa: B027
        """Called about once a second."""

    def close(self) -> None:  # noqa: B027
        """The scheduler is leaving. Running tries go on."""
