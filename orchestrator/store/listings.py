"""What the command line lists. History is streamed, in an order that the indexes give."""

from collections.abc import Collection, Iterator
from typing import Any

import sqlalchemy as sa
from sqlalchemy import Connection

from orchestrator.model.protocol import RunQuery
from orchestrator.model.records import InstanceRecord
from orchestrator.model.states import TaskState
from orchestrator.store import instances, runs
from orchestrator.store.schema import (
    asset_event,
    dag,
    dag_asset,
    dag_file,
    dag_run,
    is_latest_try,
    task_instance,
    task_try,
)

Row = dict[str, Any]
run, ti = dag_run.c, task_instance.c


def dags(tx: Connection, dag_id: str | None = None) -> Iterator[Row]:
    """Those that a file defines, or else the one asked for."""
    columns = ("dag_id", "file", "owners", "is_paused", "dialect", "schedule", "tags", "description")
    query = sa.select(*(dag.c[name] for name in columns), dag.c.is_broken.label("has_import_errors"))
    return _stream(tx, query.where(dag.c.dag_id == dag_id if dag_id else dag.c.is_active).order_by(dag.c.dag_id))


def files(tx: Connection) -> list[str]:
    return list(tx.scalars(sa.select(dag_file.c.path)))


def dag_runs(tx: Connection, query: RunQuery) -> Iterator[Row]:
    """Newest first."""
    columns = (run.dag_id, run.run_id, run.state, run.run_type, run.logical_date, run.run_after)
    times = (run.data_interval_start, run.data_interval_end, run.start_date, run.end_date)
    select = sa.select(*columns, *times, run.conf, run.note).where(*runs.matching(query))
    return _stream(tx, select.order_by(run.sort_date.desc(), run.id.desc()).limit(query.limit))


def task_instances(
    tx: Connection, query: RunQuery, task_ids: Collection[str] = (), states: Collection[TaskState] = ()
) -> Iterator[Row]:
    """By run, newest first: by its date within one DAG, and otherwise by when it was made."""
    by_date = [run.sort_date.desc()] if query.dag_ids else []
    columns = (run.dag_id, run.run_id, ti.task_id, ti.map_index, ti.state, ti.try_number, run.logical_date)
    select = (
        sa.select(*columns, ti.start_date, ti.end_date, task_try.c.hostname, ti.reason)
        .select_from(dag_run.join(task_instance))
        .outerjoin(task_try, is_latest_try)
        .where(*runs.matching(query))
        .order_by(*by_date, run.id.desc(), ti.task_id, ti.map_index)
        .limit(query.limit)
    )
    if task_ids:
        select = select.where(ti.task_id.in_(task_ids))
    if states:
        select = select.where(ti.state.in_(states))
    return _stream(tx, select)


def instance(tx: Connection, run_pk: int, task_id: str, map_index: int) -> InstanceRecord | None:
    found = instances.records(tx, ti.run_pk == run_pk, ti.task_id == task_id, ti.map_index == map_index)
    return found[0] if found else None


def asset_uses(tx: Connection) -> Iterator[Row]:
    """Each producer and each consumer of an asset, with the asset's latest event."""
    use, event = dag_asset.c, asset_event.c
    is_same = sa.or_((use.uri != "") & (event.uri == use.uri), (use.uri == "") & (event.name == use.name))
    updated_at = sa.select(event.created_at).where(is_same).order_by(event.id.desc()).limit(1).scalar_subquery()
    query = sa.select(use.name, use.uri, use.is_alias, use.dag_id, use.task_id, updated_at.label("updated_at"))
    return _stream(tx, query.join(dag).where(dag.c.is_active).order_by(use.name, use.uri, use.dag_id, use.task_id))


def _stream(tx: Connection, query: sa.Select[Any]) -> Iterator[Row]:
    with tx.execute(query, execution_options={"yield_per": 1000}) as result:
        names = [str(name) for name in result.keys()]  # noqa: SIM118
        for row in result:
            yield dict(zip(names, row, strict=True))
