"""Changes from outside the normal course of a run: clears, marks and halts.

A live try is only ever asked to stop. Its worker completes the change once the processes are gone.
"""

from collections import defaultdict
from collections.abc import Collection
from datetime import datetime
from typing import Any

import sqlalchemy as sa
from sqlalchemy import Connection

from orchestrator.model.events import RunEnded
from orchestrator.model.states import FINISHED, LIVE, UNFINISHED_RUN, RunState, TaskState
from orchestrator.store import backfills, change_log, deadlines, exports, inbox, transitions
from orchestrator.store.batches import chunks
from orchestrator.store.schema import dag_run, task_instance
from orchestrator.store.vendors import SecondsBetween

ti = task_instance


def touch(tx: Connection, run_pks: Collection[int], **columns: Any) -> None:
    """Every intervention starts here: it locks the runs, and voids what the scheduler has decided about them."""
    if "backfill_id" in columns:
        backfills.record_departures(tx, run_pks)
    for chunk in chunks(run_pks):
        tx.execute(sa.update(dag_run).where(dag_run.c.id.in_(chunk)).values(revision=dag_run.c.revision + 1, **columns))
    change_log.note_runs(tx, run_pks)
    inbox.post(tx, "run", run_pks)


def reopen(tx: Connection, run_pks: Collection[int], now: datetime, **columns: Any) -> None:
    """Touch the runs, and send those that have finished back to the gate."""
    touch(tx, run_pks, ending=None, **columns)
    for chunk in chunks(run_pks):
        deadlines.keep_met(tx, chunk)
        # Asked for the finished states by name, SQLite would walk every run that is in them.
        finished = sa.update(dag_run).where(dag_run.c.id.in_(chunk), dag_run.c.state.not_in(UNFINISHED_RUN))
        took = SecondsBetween(dag_run.c.start_date, dag_run.c.end_date)
        tx.execute(finished.where(took > 0).values(earlier_seconds=dag_run.c.earlier_seconds + took))
        tx.execute(finished.values(state=RunState.QUEUED, queued_at=now, start_date=None, end_date=None, is_test=False))
        deadlines.follow_queued_at(tx, chunk)


def drop_revision(tx: Connection, run_pks: Collection[int]) -> None:
    for chunk in chunks(run_pks):
        tx.execute(sa.update(dag_run).where(dag_run.c.id.in_(chunk)).values(code_revision=None))


def count_clear(tx: Connection, run_pks: Collection[int]) -> None:
    for chunk in chunks(run_pks):
        tx.execute(sa.update(dag_run).where(dag_run.c.id.in_(chunk)).values(clear_number=dag_run.c.clear_number + 1))


def end(tx: Connection, run_pks: Collection[int], state: RunState, now: datetime) -> None:
    """Touch the runs, and give them a final state that their tasks have not earned. Their times stay."""
    moment = sa.literal(now, dag_run.c.end_date.type)
    times = {name: sa.func.coalesce(dag_run.c[name], moment) for name in ("start_date", "end_date")}
    ending = [names for chunk in chunks(run_pks) for names in exports.unfinished_among(tx, chunk)]
    for chunk in chunks(run_pks):
        (deadlines.meet if state is RunState.SUCCESS else deadlines.keep_met)(tx, chunk)
    touch(tx, run_pks, state=state, ending=None, **times)
    exports.add(tx, (RunEnded(*names, state, "marked") for names in ending))


def clear(tx: Connection, instance_pks: Collection[int], now: datetime) -> None:
    """Their runs must have been reopened in this transaction."""
    transitions.impose(tx, instance_pks, TaskState.NONE, None, now)
    for chunk in chunks(instance_pks):
        _forget_cleared_time(tx, sa.select(ti.c.run_pk).where(ti.c.id.in_(chunk)), now)


def _forget_cleared_time(tx: Connection, run_pks: sa.Select[Any], now: datetime) -> None:
    """A run's duration keeps what its standing results took. The cleared tasks add their time when they run again."""
    reopened = sa.select(dag_run.c.id, dag_run.c.earlier_seconds).where(dag_run.c.id.in_(run_pks))
    earlier = {pk: seconds for pk, seconds in tx.execute(reopened) if seconds}
    if not earlier:
        return
    moment, started = sa.literal(now, ti.c.end_date.type), sa.func.coalesce(ti.c.first_start_date, ti.c.start_date)
    began = SecondsBetween(moment, started) - ti.c.slot_seconds - ti.c.upstream_seconds
    spans = sa.select(ti.c.run_pk, sa.func.max(SecondsBetween(moment, ti.c.end_date)) - sa.func.min(began))
    spans = spans.where(ti.c.run_pk.in_(earlier), ti.c.end_date > started).group_by(ti.c.run_pk)
    kept = {pk: float(seconds) for pk, seconds in tx.execute(spans)}
    rows = [{"pk": pk, "earlier_seconds": min(seconds, kept.get(pk, 0.0))} for pk, seconds in earlier.items()]
    tx.execute(sa.update(dag_run).where(dag_run.c.id == sa.bindparam("pk")), rows)


def mark(tx: Connection, instance_pks: Collection[int], state: TaskState, reason: str, now: datetime) -> None:
    """Set instances to success, failed or skipped. Their runs must have been touched in this transaction."""
    transitions.impose(tx, instance_pks, state, reason, now)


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
