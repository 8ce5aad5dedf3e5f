"""The states of task instances and runs, and every legal move between them."""

from enum import StrEnum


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


_S = TaskState

FINISHED = frozenset({_S.SUCCESS, _S.FAILED, _S.SKIPPED, _S.UPSTREAM_FAILED, _S.REMOVED})
FAILURES = frozenset({_S.FAILED, _S.UPSTREAM_FAILED})
STOPPING = frozenset({_S.SHUTDOWN, _S.RESTARTING})
LIVE = STOPPING | {_S.RUNNING}
"""A process may exist, so only its worker, or proof that the worker is gone, ends these states."""
OCCUPYING = LIVE | {_S.QUEUED}
"""Counted against pools and the other limits."""
SLEEPING = frozenset({_S.UP_FOR_RETRY, _S.UP_FOR_RESCHEDULE, _S.DEFERRED})
UNFINISHED_RUN = frozenset({RunState.QUEUED, RunState.RUNNING})

_MARKS = frozenset({_S.SUCCESS, _S.FAILED, _S.SKIPPED})
_WITHOUT_A_PROCESS = _MARKS | {_S.NONE, _S.REMOVED}
"""Where a clear, a mark or an edit of the DAG may take an instance that has no process."""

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


class IllegalMove(AssertionError):
    pass


def check_move(before: TaskState, after: TaskState) -> None:
    if after not in MOVES[before]:
        raise IllegalMove(f"a task instance cannot go from {before} to {after}")
