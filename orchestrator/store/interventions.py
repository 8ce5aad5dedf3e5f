"""Changes from outside the normal course of a run: clears, marks and halts.

A live try is only ever asked to stop. Its worker completes the change once the processes are gone.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from datetime import datetime
from itertools import islice
from typing import Any

import sqlalchemy as sa
from sqlalchemy import Connection

from orchestrator.model.states import FINISHED, LIVE, UNFINISHED_RUN, RunState, TaskState, check_move
from orchestrator.store import inbox, jobs
from orchestrator.store.schema import dag_run, task_instance, task_try, xcom

ti = task_instance
AT_REST = dict.fromkeys(("token", "worker_id", "stop_as", "due_at", "resume", "handed_back_at")) | {
    "try_is_open": False,
    "reschedules": 0,
}
CLEARED = (
    AT_REST
    | dict.fromkeys(("output_length", "skips", "reason", "queued_at", "first_start_date", "start_date", "end_date"))
    | {"state": TaskState.NONE, "tries_before_clear": ti.c.try_number}
)
"""The columns of an instance that starts over, with all its retries."""


def chunks(pks: Iterable[int]) -> Iterator[list[int]]:
    """In key order, so that writers lock rows in one order, and few enough for any database's parameter limit."""
    remaining = iter(sorted(pks))
    while chunk := list(islice(remaining, 5000)):
        yield chunk


def touch(tx: Connection, run_pks: Collection[int], **columns: Any) -> None:
    """Every intervention starts here: it locks the runs, and voids what the scheduler has decided about them."""
    for chunk in chunks(run_pks):
        tx.execute(sa.update(dag_run).where(dag_run.c.id.in_(chunk)).values(revision=dag_run.c.revision + 1, **columns))
    inbox.post(tx, "run", run_pks)


def reopen(tx: Connection, run_pks: Collection[int], now: datetime, **columns: Any) -> None:
    """Touch the runs, and send those that have finished back to the gate."""
    touch(tx, run_pks, **columns)
    for chunk in chunks(run_pks):
        # Asked for the finished states by name, SQLite would walk every run that is in them.
        finished = sa.update(dag_run).where(dag_run.c.id.in_(chunk), dag_run.c.state.not_in(UNFINISHED_RUN))
        tx.execute(finished.values(state=RunState.QUEUED, queued_at=now, start_date=None, end_date=None, is_test=False))


def end(tx: Connection, run_pks: Collection[int], state: RunState, now: datetime) -> None:
    """Touch the runs, and give them a final state that their tasks have not earned."""
    started = sa.func.coalesce(dag_run.c.start_date, sa.literal(now, dag_run.c.start_date.type))
    touch(tx, run_pks, state=state, start_date=started, end_date=now)


def clear(tx: Connection, instance_pks: Collection[int], now: datetime) -> None:
    """Their runs must have been reopened in this transaction."""
    for live, idle in _lock(tx, instance_pks, TaskState.NONE, now):
        _update(tx, live, state=TaskState.RESTARTING, stop_as=None)
        _update(tx, idle, **CLEARED)
        forget_xcoms(tx, live + idle)


def mark(tx: Connection, instance_pks: Collection[int], state: TaskState, reason: str, now: datetime) -> None:
    """Set instances to success, failed or skipped. Their runs must have been touched in this transaction."""
    for live, idle in _lock(tx, instance_pks, state, now):
        _update(tx, live, state=TaskState.SHUTDOWN, stop_as=state, reason=reason)
        started = sa.func.coalesce(ti.c.start_date, sa.literal(now, ti.c.start_date.type))
        _update(tx, idle, state=state, reason=reason, start_date=started, end_date=now, **AT_REST)


def halt(
    tx: Connection,
    run_pk: int,
    reason: str,
    now: datetime,
    *,
    live_as: TaskState,
    spare: Collection[str] = (),
    spare_unreached: bool = False,
) -> None:
    """End a touched run's unfinished instances: those that run as `live_as`, the others as skipped."""
    unfinished = sa.select(ti.c.id, ti.c.task_id, ti.c.state).where(ti.c.run_pk == run_pk, ti.c.state.not_in(FINISHED))
    targets = defaultdict(list)
    for pk, task_id, state in tx.execute(unfinished):
        is_spared = task_id in spare or (spare_unreached and state is TaskState.NONE)
        if not is_spared and state is not TaskState.SHUTDOWN:
            targets[live_as if state in LIVE else TaskState.SKIPPED].append(pk)
    for state, pks in targets.items():
        mark(tx, pks, state, reason, now)


def forget_xcoms(tx: Connection, instance_pks: Collection[int]) -> None:
    if instance_pks:
        tx.execute(sa.delete(xcom).where(xcom.c.instance_pk.in_(instance_pks)))


def _lock(
    tx: Connection, instance_pks: Collection[int], target: TaskState, now: datetime
) -> Iterator[tuple[list[int], list[int]]]:
    """Yields the keys of the live instances and of the others, having ended the waits of those that sleep."""
    for chunk in chunks(instance_pks):
        query = sa.select(ti.c.id, ti.c.state, ti.c.try_is_open).where(ti.c.id.in_(chunk)).order_by(ti.c.id)
        live, idle, asleep = [], [], []
        for pk, state, try_is_open in tx.execute(query.with_for_update(key_share=True)).all():
            if state in LIVE:
                live.append(pk)
            elif state is not TaskState.REMOVED:
                check_move(state, target)
                idle.append(pk)
                if try_is_open:
                    asleep.append(pk)
        if asleep:
            jobs.cancel_triggers(tx, asleep)
            ended_as = TaskState.RESTARTING if target is TaskState.NONE else target
            unended = sa.update(task_try).where(task_try.c.instance_pk.in_(asleep), task_try.c.end_date.is_(None))
            tx.execute(unended.values(state=ended_as, end_date=now))
        yield live, idle


def _update(tx: Connection, instance_pks: list[int], **columns: Any) -> None:
    if instance_pks:
        tx.execute(sa.update(ti).where(ti.c.id.in_(instance_pks)).values(**columns))
