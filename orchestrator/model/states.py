"""The states of task instances and runs, every legal move between them, and what each move does."""

from enum import StrEnum
from typing import NamedTuple


class TaskState(StrEnum):
    NONE = "none"
    SCHEDULED = "scheduled"
    QUEUED = "queued"
    RUNNING = "running"
    SUCCESS = "success"
    SHUTDOWN = "shutdown"
    RESTARTING = "restarting"
    FAILED = "failed"
    SKIPPED = "skipped"
    UPSTREAM_FAILED = "upstream_failed"
    UP_FOR_RETRY = "up_for_retry"
    UP_FOR_RESCHEDULE = "up_for_reschedule"
    DEFERRED = "deferred"
    REMOVED = "removed"


class RunState(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    SUCCESS = "success"
    FAILED = "failed"


class RunType(StrEnum):
    SCHEDULED = "scheduled"
    MANUAL = "manual"
    BACKFILL = "backfill"
    DATASET_TRIGGERED = "dataset_triggered"
    ASSET_TRIGGERED = "asset_triggered"
    OPERATOR_TRIGGERED = "operator_triggered"
    ASSET_MATERIALIZATION = "asset_materialization"


TRIGGERED_RUNS = frozenset({RunType.MANUAL, RunType.OPERATOR_TRIGGERED, RunType.ASSET_MATERIALIZATION})
"""Someone has asked for these. Airflow 2 calls them all manual."""


class Reprocess(StrEnum):
    """Which of the runs that have ended a backfill runs again."""

    NONE = "none"
    FAILED = "failed"
    COMPLETED = "completed"


_S = TaskState

FINISHED = frozenset({_S.SUCCESS, _S.FAILED, _S.SKIPPED, _S.UPSTREAM_FAILED, _S.REMOVED})
FAILURES = frozenset({_S.FAILED, _S.UPSTREAM_FAILED})
STOPPING = frozenset({_S.SHUTDOWN, _S.RESTARTING})
LIVE = STOPPING | {_S.RUNNING}
"""A process may exist, so only its worker, or proof that the worker is gone, ends these states."""
IN_A_TRY = LIVE | {_S.DEFERRED, _S.UP_FOR_RESCHEDULE}
"""A try has begun and has not ended, although it may be asleep."""
OCCUPYING = LIVE | {_S.QUEUED}
"""These are counted against pools and the other limits."""
SLEEPING = frozenset({_S.UP_FOR_RETRY, _S.UP_FOR_RESCHEDULE, _S.DEFERRED})
UNDER_WAY = tuple(state for state in TaskState if state not in FINISHED and state is not _S.NONE)
UNFINISHED_RUN = frozenset({RunState.QUEUED, RunState.RUNNING})

_MARKS = frozenset({_S.SUCCESS, _S.FAILED, _S.SKIPPED})
_WITHOUT_A_PROCESS = _MARKS | {_S.NONE, _S.REMOVED}
"""This is where a clear, a mark or an edit of the DAG may take an instance that has no process."""

MOVES: dict[TaskState, frozenset[TaskState]] = {
    _S.NONE: _WITHOUT_A_PROCESS | {_S.SCHEDULED, _S.UPSTREAM_FAILED},
    _S.SCHEDULED: _WITHOUT_A_PROCESS | {_S.QUEUED},
    _S.QUEUED: _WITHOUT_A_PROCESS | {_S.RUNNING, _S.SCHEDULED, _S.UP_FOR_RETRY},
    _S.RUNNING: _MARKS | SLEEPING | STOPPING,
    _S.SHUTDOWN: _MARKS | STOPPING,
    _S.RESTARTING: STOPPING | {_S.NONE},
    _S.UP_FOR_RETRY: _WITHOUT_A_PROCESS | {_S.SCHEDULED},
    _S.UP_FOR_RESCHEDULE: _WITHOUT_A_PROCESS | {_S.SCHEDULED},
    _S.DEFERRED: _WITHOUT_A_PROCESS | {_S.SCHEDULED},
    _S.SUCCESS: _WITHOUT_A_PROCESS,
    _S.FAILED: _WITHOUT_A_PROCESS,
    _S.SKIPPED: _WITHOUT_A_PROCESS,
    _S.UPSTREAM_FAILED: _WITHOUT_A_PROCESS,
    _S.REMOVED: frozenset({_S.NONE}),
}


class Effect(NamedTuple):
    """What a move into a state does to an instance, whoever makes it. `store/transitions.py` carries it out."""

    forgets: tuple[str, ...] = ()
    """These columns become blank, unless the move brings a new value."""
    stamps: tuple[str, ...] = ()
    """These times become the present only if they are blank, so that what a try has recorded stays."""
    ends_try_as: TaskState | None = None
    """A try that is open between two processes ends in this state, and its trigger is cancelled."""
    drops_xcoms: bool = False
    renews_retries: bool = False


_PROCESS = ("token", "worker_id", "stop_as", "due_at", "resume", "handed_back_at")
_TRY = (*_PROCESS, "try_is_open", "reschedules")
_RESULT = ("output_length", "skips", "reason")
_TIMES = ("queued_at", "first_start_date", "start_date", "end_date")
_SPAN = ("start_date", "end_date")

EFFECTS: dict[TaskState, Effect] = {
    _S.NONE: Effect((*_TRY, *_RESULT, *_TIMES), ends_try_as=_S.RESTARTING, drops_xcoms=True, renews_retries=True),
    _S.SCHEDULED: Effect(),
    _S.QUEUED: Effect(("due_at",)),
    _S.RUNNING: Effect(),  # They depend on whether it resumes: see `transitions.start`.
    _S.SHUTDOWN: Effect(),
    _S.RESTARTING: Effect(drops_xcoms=True),
    _S.UP_FOR_RETRY: Effect(_TRY, _SPAN),
    _S.UP_FOR_RESCHEDULE: Effect(_PROCESS),
    _S.DEFERRED: Effect(_PROCESS),
    _S.SUCCESS: Effect(_TRY, _SPAN, ends_try_as=_S.SUCCESS),
    _S.FAILED: Effect(_TRY, _SPAN, ends_try_as=_S.FAILED),
    _S.SKIPPED: Effect(_TRY, _SPAN, ends_try_as=_S.SKIPPED),
    _S.UPSTREAM_FAILED: Effect(_TRY, _SPAN),
    _S.REMOVED: Effect((*_TRY, *_RESULT), _SPAN, ends_try_as=_S.REMOVED, drops_xcoms=True),
}


def check_move(before: TaskState, after: TaskState) -> None:
    if after not in MOVES[before]:
        raise AssertionError(f"a task instance cannot go from {before} to {after}")
