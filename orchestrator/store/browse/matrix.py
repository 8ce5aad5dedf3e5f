"""Many tasks of many runs at once. The database does the folding, since a tree may have 25,000 cells."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence

import sqlalchemy as sa
from sqlalchemy import Connection

from orchestrator.model.states import TaskState
from orchestrator.store.browse.common import Row, unindexed
from orchestrator.store.schema import task_instance, task_try
from orchestrator.store.vendors import SecondsBetween

ti = task_instance.c
_SECONDS = SecondsBetween(ti.start_date, ti.end_date)
_STATE = unindexed(ti.state)


def tasks_by_state(tx: Connection, run_pks: Collection[int]) -> dict[int, dict[TaskState, list[str]]]:
    """By run. A mapped task is named once for each of its instances."""
    select = sa.select(ti.run_pk, _STATE, sa.func.aggregate_strings(ti.task_id, "\n"))
    found: dict[int, dict[TaskState, list[str]]] = {run_pk: {} for run_pk in run_pks}
    for run_pk, state, names in tx.execute(select.where(ti.run_pk.in_(run_pks)).group_by(ti.run_pk, _STATE)):
        found[run_pk][TaskState(state)] = names.split("\n")
    return found


def state_counts(tx: Connection, run_pk: int, task_ids: Collection[str] | None) -> Counter[TaskState]:
    select = sa.select(_STATE, sa.func.count()).where(ti.run_pk == run_pk).group_by(_STATE)
    rows = tx.execute(select if task_ids is None else select.where(ti.task_id.in_(task_ids)))
    return Counter({TaskState(state): count for state, count in rows})


def task_spans(tx: Connection, run_pk: int) -> Sequence[Row]:
    """When each task that has run began and ended, over all of its instances."""
    times = (sa.func.min(ti.start_date).label("start_date"), sa.func.max(ti.end_date).label("end_date"))
    select = sa.select(ti.task_id, *times).where(ti.run_pk == run_pk, ti.try_number > 0).group_by(ti.task_id)
    return tx.execute(select).all()


def tries_of_run(tx: Connection, run_pk: int) -> Sequence[Row]:
    """As they started."""
    attempt = task_try.c
    columns = (attempt.try_number, attempt.state, attempt.queued_at, attempt.start_date, attempt.end_date)
    select = sa.select(ti.task_id, ti.map_index, *columns).join_from(task_instance, task_try)
    return tx.execute(select.where(ti.run_pk == run_pk).order_by(attempt.start_date, ti.id)).all()


def still_queued(tx: Connection, run_pk: int) -> Sequence[Row]:
    select = sa.select(ti.task_id, ti.map_index, ti.try_number, ti.queued_at)
    return tx.execute(select.where(ti.run_pk == run_pk, _STATE == TaskState.QUEUED).order_by(ti.id)).all()


def slowest_tasks(tx: Connection, run_pks: Collection[int]) -> list[str]:
    """Every task that has run to an end, by its mean duration."""
    select = sa.select(ti.task_id).where(*_has_run(run_pks)).group_by(ti.task_id)
    return list(tx.scalars(select.order_by(sa.func.avg(_SECONDS).desc(), ti.task_id)))


def durations(
    tx: Connection, run_pks: Collection[int], task_ids: Collection[str]
) -> dict[str, dict[int, tuple[float, TaskState]]]:
    """By task and run. A mapped task counts as its slowest instance, and as failed if any is."""
    state = sa.func.min(ti.state)  # `failed` sorts before `success`.
    select = sa.select(ti.task_id, ti.run_pk, sa.func.max(_SECONDS), state)
    select = select.where(*_has_run(run_pks), ti.task_id.in_(task_ids)).group_by(ti.run_pk, ti.task_id)
    found: dict[str, dict[int, tuple[float, TaskState]]] = defaultdict(dict)
    for task_id, run_pk, seconds, worst in tx.execute(select).all():
        found[task_id][run_pk] = (float(seconds), worst)
    return found


def _has_run(run_pks: Collection[int]) -> tuple[sa.ColumnElement[bool], ...]:
    has_ended = _STATE.in_((TaskState.SUCCESS, TaskState.FAILED))
    return ti.run_pk.in_(run_pks), has_ended, ti.try_number > 0, ti.end_date >= ti.start_date
