"""Task instances, as the scheduler and authors' code read them, and the scheduler's moves."""

from collections.abc import Collection, Iterable, Mapping
from datetime import datetime
from typing import Any, NamedTuple

import sqlalchemy as sa
from sqlalchemy import Connection

from orchestrator.model.graph import Instance
from orchestrator.model.records import InstanceRecord
from orchestrator.model.states import FINISHED, TaskState
from orchestrator.store import dags
from orchestrator.store.schema import dag_run, task_instance, task_try

ti = task_instance
SCHEDULING_COLUMNS = [ti.c.id, *(ti.c[name] for name in Instance.__struct_fields__[1:])]

_OF_RUN = sa.select(*SCHEDULING_COLUMNS).where(ti.c.run_pk == sa.bindparam("run_pk")).order_by(ti.c.id)
_KEYS_OF_RUN = sa.select(ti.c.task_id, ti.c.map_index, ti.c.id).where(ti.c.run_pk == sa.bindparam("run_pk"))
_MOVE = sa.update(ti).where(ti.c.id == sa.bindparam("pk"), ti.c.state == sa.bindparam("before"))
_RECORDS = (
    sa.select(ti, dag_run.c.dag_id, dag_run.c.run_id, dag_run.c.version_id, task_try.c.hostname)
    .join(dag_run)
    .outerjoin(task_try, (task_try.c.instance_pk == ti.c.id) & (task_try.c.try_number == ti.c.try_number))
)


class Conflict(Exception):
    """Another writer has changed what a decision rested on."""


class Placed(NamedTuple):
    """An instance, with what is needed to find its task's spec."""

    run_pk: int
    version_id: int
    instance: Instance


def of_run(tx: Connection, run_pk: int) -> list[Instance]:
    return [Instance(*row) for row in tx.execute(_OF_RUN, {"run_pk": run_pk})]


def in_states(tx: Connection, states: Collection[TaskState]) -> list[Placed]:
    query = sa.select(ti.c.run_pk, dag_run.c.version_id, *SCHEDULING_COLUMNS).join(dag_run)
    rows = tx.execute(query.where(ti.c.state.in_(states), ~dag_run.c.is_test))
    return [Placed(run_pk, version_id, Instance(*instance)) for run_pk, version_id, *instance in rows]


def records(tx: Connection, *conditions: sa.ColumnElement[bool]) -> list[InstanceRecord]:
    """`conditions` may name the columns of `task_instance` and `dag_run`."""
    rows = tx.execute(_RECORDS.where(*conditions).order_by(dag_run.c.sort_date, ti.c.task_id, ti.c.map_index))
    return [record_of(tx, row, row.hostname) for row in rows.all()]


def record_of(tx: Connection, row: sa.Row[Any], hostname: str | None) -> InstanceRecord:
    task = dags.plan(tx, row.version_id).tasks.get(row.task_id)
    return InstanceRecord(
        dag_id=row.dag_id,
        run_id=row.run_id,
        task_id=row.task_id,
        map_index=row.map_index,
        state=row.state,
        try_number=row.try_number,
        max_tries=row.tries_before_clear + (task.retries if task else 0),
        queued_at=row.queued_at,
        start_date=row.start_date,
        end_date=row.end_date,
        first_start_date=row.first_start_date,
        hostname=hostname,
    )


def insert(tx: Connection, run_pk: int, new: list[Instance]) -> None:
    """Store instances in `none`, and give each its key."""
    rows = [{"run_pk": run_pk, "task_id": i.task_id, "map_index": i.map_index, "state": TaskState.NONE} for i in new]
    tx.execute(sa.insert(ti), rows)
    keys = {(task_id, index): pk for task_id, index, pk in tx.execute(_KEYS_OF_RUN, {"run_pk": run_pk})}
    for instance in new:
        instance.pk = keys[instance.task_id, instance.map_index]


def save_moves(tx: Connection, moved: Iterable[tuple[Instance, TaskState]], now: datetime) -> None:
    """Each write names the state that it expects to replace."""
    batches: dict[TaskState, list[Mapping[str, Any]]] = {}
    for instance, before in moved:
        row = {"pk": instance.pk, "before": before, "state": instance.state, "map_index": instance.map_index}
        if instance.state is TaskState.QUEUED:
            row |= {"token": instance.token, "queued_at": now, "due_at": None}
        elif instance.state in FINISHED:
            row |= {"reason": instance.reason, "start_date": now, "end_date": now, "due_at": None}
        batches.setdefault(instance.state, []).append(row)
    for rows in batches.values():
        if tx.execute(_MOVE, rows).rowcount != len(rows):
            raise Conflict
