"""One step's transaction, its time, and what it has yet to write."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import Connection

from orchestrator.executors.base import Dispatch
from orchestrator.model.events import Event
from orchestrator.model.states import RunState, TaskState
from orchestrator.scheduler.active import ActiveRun
from orchestrator.store import runs, transitions
from orchestrator.store.inbox import Note
from orchestrator.store.runs import RunStatus


@dataclass
class Effects:
    """What is to be done once the step has been committed."""

    dispatches: list[Dispatch] = field(default_factory=list)
    files_to_parse: set[str | None] = field(default_factory=set)
    """None stands for whichever files have read a Variable or a Connection that has changed."""
    has_new_jobs: bool = False
    has_new_alerts: bool = False
    standbys: set[str | None] = field(default_factory=set)
    """The DAGs whose backfills wait for a scheduler. None stands for a full scheduler that waits to lead."""
    events: list[Event] = field(default_factory=list)


class Results(NamedTuple):
    """The step's own transaction has stored these, so they need not pass through the inbox."""

    notes: Sequence[Note] = ()
    locked_runs: Collection[tuple[int, int]] = ()
    """Each is a key with its revision."""


class Step:
    def __init__(self, tx: Connection, now: datetime, locked_runs: Collection[tuple[int, int]] = ()) -> None:
        self.tx = tx
        self.now = now
        self.effects = Effects()
        self.must_recount_slots = False
        self.failed_tasks: dict[int, bool] | None = None
        """For alert rules: each instance that has failed, and whether this step has failed it."""
        self._unsaved: dict[ActiveRun, None] = {}
        self._succeeded: list[RunStatus] = []
        self._locked = set(locked_runs)

    def update(self, statuses: Collection[RunStatus], **values: Any) -> None:
        """Raises `Conflict` if an action has touched one of the runs since it was read. None can until the commit."""
        runs.update(self.tx, statuses, values)
        self._locked.update((status.id, status.revision) for status in statuses)

    def lock(self, statuses: Collection[RunStatus]) -> None:
        self.update([status for status in statuses if (status.id, status.revision) not in self._locked])

    def note_success(self, status: RunStatus) -> None:
        """Runs that succeed together are written together, by `save_successes` or `save`."""
        self._succeeded.append(status)

    def save_successes(self) -> None:
        succeeded, self._succeeded = self._succeeded, []
        self.update(succeeded, state=RunState.SUCCESS, end_date=self.now)

    def note_moves(self, run: ActiveRun) -> None:
        """New instances are stored at once, since everything else knows them by their keys."""
        if run.graph.moved:
            self._unsaved[run] = None
        if new := run.graph.take_created():
            self.lock([run.status])
            transitions.insert(self.tx, run.status.id, new)

    def note_ended_deferrals(self) -> None:
        """A deferred task may hold slots of its pool, and no worker reports it when an edit or a time-out ends it."""
        moves = (move for run in self._unsaved for move in run.graph.moved.items())
        goes_on = (TaskState.DEFERRED, TaskState.SCHEDULED, TaskState.QUEUED)
        self.must_recount_slots |= any(was is TaskState.DEFERRED and each.state not in goes_on for each, was in moves)

    def save(self) -> None:
        """However often an instance has moved, it is written once."""
        self.save_successes()
        self.note_ended_deferrals()
        unsaved, self._unsaved = self._unsaved, {}
        self.lock([run.status for run in unsaved])
        moves = ((*move, run.status.start_date) for run in unsaved for move in run.graph.moved.items())
        transitions.save(self.tx, moves, self.now)
        for run in unsaved:
            if self.failed_tasks is not None:
                self.failed_tasks |= {each.pk: True for each in run.graph.moved if each.state is TaskState.FAILED}
            run.graph.moved.clear()
