"""Task instances, as the scheduler and authors' code read them."""

from collections.abc import Collection
from datetime import datetime
from typing import Any, NamedTuple

import sqlalchemy as sa
from sqlalchemy import Connection

from orchestrator.model.graph import Instance
from orchestrator.model.records import InstanceRecord
from orchestrator.model.states import FAILURES, FINISHED, TaskState
from orchestrator.store import dags, prepared
from orchestrator.store.batches import chunks
from orchestrator.store.schema import dag_run, is_latest_try, task_instance, task_try

ti = task_instance
SCHEDULING_COLUMNS = [ti.c.id, *(ti.c[name] for name in Instance.__struct_fields__[1:])]

RECORD_COLUMNS = [ti.c[name] for name in InstanceRecord.__struct_fields__ if name in ti.c]
_RECORD_NAMES = [str(column.name) for column in RECORD_COLUMNS]
_OF_RUNS = (
    sa.select(ti.c.run_pk, *SCHEDULING_COLUMNS)
    .where(ti.c.run_pk.in_(sa.bindparam("run_pks", expanding=True)))
    .order_by(ti.c.id)
)
_RECORDS = (
    sa.select(ti, dag_run.c.dag_id, dag_run.c.run_id, dag_run.c.version_id, task_try.c.hostname)
    .join(dag_run)
    .outerjoin(task_try, is_latest_try)
)


class Conflict(Exception):
    """Another writer has changed what a decision rested on."""


class Placed(NamedTuple):
    """An instance, with what is needed to find its task's spec."""

    run_pk: int
    version_id: int
    instance: Instance


def of_run(tx: Connection, run_pk: int) -> list[Instance]:
    return of_runs(tx, [run_pk])[run_pk]


def of_runs(tx: Connection, run_pks: Collection[int]) -> dict[int, list[Instance]]:
    found: dict[int, list[Instance]] = {run_pk: [] for run_pk in run_pks}
    for chunk in chunks(run_pks, prepared.LONGEST_LIST):
        for run_pk, *instance in prepared.read(tx, _OF_RUNS, {"run_pks": chunk}):
            found[run_pk].append(Instance(*instance))
    return found


def get(tx: Connection, pk: int) -> Instance:
    return Instance(*tx.execute(sa.select(*SCHEDULING_COLUMNS).where(ti.c.id == pk)).one())


def in_states(tx: Connection, states: Collection[TaskState], *, as_queued: bool = False) -> list[Placed]:
    query = sa.select(ti.c.run_pk, dag_run.c.version_id, *SCHEDULING_COLUMNS).join(dag_run)
    query = query.order_by(ti.c.queued_at, ti.c.id) if as_queued else query
    rows = tx.execute(query.where(ti.c.state.in_(states), ~dag_run.c.is_test))
    return [Placed(run_pk, version_id, Instance(*instance)) for run_pk, version_id, *instance in rows]


def records(tx: Connection, *conditions: sa.ColumnElement[bool]) -> list[InstanceRecord]:
    """`conditions` may name the columns of `task_instance` and `dag_run`."""
    rows = tx.execute(_RECORDS.where(*conditions).order_by(dag_run.c.sort_date, ti.c.task_id, ti.c.map_index))
    return [record_of(tx, row, row.hostname) for row in rows.all()]


def records_of_run(tx: Connection, run_pk: int) -> list[InstanceRecord]:
    return records(tx, ti.c.run_pk == run_pk)


def record_of(tx: Connection, row: Any, hostname: str | None) -> InstanceRecord:
    task = dags.plan(tx, row.version_id).tasks.get(row.task_id)
    stored = {name: getattr(row, name) for name in _RECORD_NAMES}
    max_tries = row.tries_before_clear + (task.retries if task else 0)
    return InstanceRecord(dag_id=row.dag_id, run_id=row.run_id, max_tries=max_tries, hostname=hostname, **stored)


def next_sla(tx: Connection) -> datetime | None:
    earliest: datetime | None = tx.scalar(sa.select(sa.func.min(ti.c.sla_at)).where(ti.c.sla_at.is_not(None)))
    return earliest


def take_sla_misses(tx: Connection, now: datetime) -> dict[int, set[str]]:
    """Return, by run, the tasks whose deadlines have passed unmet. Each deadline is given once."""
    is_due = (ti.c.sla_at.is_not(None), ti.c.sla_at <= now)
    in_time = ti.c.state.in_(FINISHED - FAILURES) & (ti.c.end_date <= ti.c.sla_at)
    missed: dict[int, set[str]] = {}
    for run_pk, task_id in tx.execute(sa.select(ti.c.run_pk, ti.c.task_id).where(*is_due, ~in_time)):
        missed.setdefault(run_pk, set()).add(task_id)
    tx.execute(sa.update(ti).where(*is_due).values(sla_at=None))
    return missed


def share_deadlines(tx: Connection, run_pk: int, mapped_task_ids: Collection[str]) -> None:
    """The instance that stood for a whole mapped task passes its SLA deadline on to the others."""
    first = sa.select(ti.c.task_id, ti.c.sla_at).where(ti.c.run_pk == run_pk, ti.c.sla_at.is_not(None)).distinct()
    for task_id, sla_at in tx.execute(first.where(ti.c.task_id.in_(mapped_task_ids))).all() if mapped_task_ids else ():
        others = ti.c.run_pk == run_pk, ti.c.task_id == task_id, ti.c.sla_at.is_distinct_from(sla_at)
        tx.execute(sa.update(ti).where(*others).values(sla_at=sla_at))
