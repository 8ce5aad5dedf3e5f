"""Runs, task instances, asset events and the audit log, a page at a time and newest first."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

import sqlalchemy as sa
from sqlalchemy import Connection

from orchestrator.model.protocol import RunQuery
from orchestrator.model.states import RunState, RunType, TaskState
from orchestrator.store import runs
from orchestrator.store.browse.common import Row, Slice, unindexed
from orchestrator.store.schema import asset_event, audit_log, dag_run, task_instance

run, ti = dag_run.c, task_instance.c

RUN_COLUMNS = [column for column in dag_run.c if column.name != "conf"]
_INSTANCES = sa.select(
    *(run.dag_id, run.run_id, ti.task_id, ti.map_index, ti.map_label, ti.state, ti.try_number),
    *(ti.start_date, ti.end_date, ti.reason),
).join_from(task_instance, dag_run)


class RunFilter(NamedTuple):
    dag_id: str | None = None
    state: RunState | None = None
    run_type: RunType | None = None
    backfill_id: int | None = None
    until: datetime | None = None


def runs_page(tx: Connection, chosen: RunFilter, page: Slice) -> Sequence[Row]:
    """By date within one DAG, and else as they were made."""
    # Among all DAGs the index of states gives no order, and a run that has succeeded is never far.
    is_common = chosen.state is RunState.SUCCESS and not chosen.dag_id
    query = RunQuery(
        dag_ids=(chosen.dag_id,) if chosen.dag_id else None,
        states=(chosen.state,) if chosen.state and not is_common else None,
        run_types=(chosen.run_type,) if chosen.run_type else None,
        until=chosen.until,
    )
    order = [run.sort_date.desc(), run.id.desc()] if chosen.dag_id else [run.id.desc()]
    keys = sa.select(run.id).where(*runs.matching(query)).order_by(*order)
    if is_common:
        keys = keys.where(unindexed(run.state) == chosen.state)
    if chosen.backfill_id:
        keys = keys.where(run.backfill_id == chosen.backfill_id)
    on_page = page.of(keys).subquery().select()  # MySQL takes no LIMIT directly under IN.
    return tx.execute(sa.select(*RUN_COLUMNS).where(run.id.in_(on_page)).order_by(*order)).all()


def find_run(tx: Connection, dag_id: str, run_id: str) -> Row:
    return tx.execute(sa.select(dag_run).where(run.id == runs.get(tx, dag_id, run_id).id)).one()


def dates_after(tx: Connection, dag_id: str, date: datetime, most: int) -> list[datetime]:
    """Of the DAG's next runs, oldest first."""
    select = sa.select(run.sort_date).where(run.dag_id == dag_id, run.sort_date > date)
    return list(tx.scalars(select.order_by(run.sort_date).limit(most)))


def neighbours(tx: Connection, dag_id: str, date: datetime) -> tuple[str | None, str | None]:
    """The ids of the run before and the run after."""
    select = sa.select(run.run_id).where(run.dag_id == dag_id).limit(1)
    return (
        tx.scalar(select.where(run.sort_date < date).order_by(run.sort_date.desc())),
        tx.scalar(select.where(run.sort_date > date).order_by(run.sort_date)),
    )


def instances_page(
    tx: Connection, dag_id: str | None, task_id: str | None, state: TaskState | None, page: Slice
) -> Sequence[Row]:
    """`task_id` counts only within a DAG."""
    if not dag_id:
        select = _INSTANCES.where(ti.state == state) if state else _INSTANCES
        return tx.execute(page.of(select.order_by(ti.id.desc()))).all()
    select = _INSTANCES.where(run.dag_id == dag_id).order_by(run.sort_date.desc(), ti.id.desc())
    if task_id:
        select = select.where(ti.task_id == task_id)
    return tx.execute(page.of(select.where(unindexed(ti.state) == state) if state else select)).all()


def instances_of_run(
    tx: Connection, run_pk: int, task_ids: Sequence[str] | None, state: TaskState | None, page: Slice
) -> Sequence[Row]:
    """As they started, then those that have not. A mapped task's stand by index."""
    select = _INSTANCES.where(ti.run_pk == run_pk)
    if state:
        select = select.where(unindexed(ti.state) == state)
    if task_ids is not None:
        select = select.where(ti.task_id.in_(task_ids))
    if task_ids and len(task_ids) == 1:
        return tx.execute(page.of(select.order_by(ti.map_index))).all()
    return tx.execute(page.of(select.order_by(ti.start_date.nulls_last(), ti.id))).all()


def audit_page(tx: Connection, dag_id: str | None, words: str, page: Slice) -> Sequence[Row]:
    entry = audit_log.c
    select = sa.select(audit_log).order_by(entry.id.desc())
    if dag_id:
        select = select.where(entry.dag_id == dag_id)
    for word in words.split():
        columns = (entry.actor, entry.event, entry.detail)
        select = select.where(sa.or_(*(column.icontains(word, autoescape=True) for column in columns)))
    return tx.execute(page.of(select)).all()


def asset_events_page(tx: Connection, name: str | None, page: Slice) -> Sequence[Row]:
    """`name` may be a URI."""
    event = asset_event.c
    select = sa.select(asset_event, run.dag_id, run.run_id).outerjoin(dag_run).order_by(event.id.desc())
    return tx.execute(page.of(select.where((event.name == name) | (event.uri == name)) if name else select)).all()
