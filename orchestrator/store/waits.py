"""What `orch why` reads besides what the scheduler does."""

import hashlib
from collections.abc import Mapping
from datetime import datetime
from typing import NamedTuple

import sqlalchemy as sa
from sqlalchemy import Connection

from orchestrator.model.spec import AssetRef
from orchestrator.model.states import FINISHED, UNFINISHED_RUN, TaskState
from orchestrator.store.schema import dag, dag_asset, dag_run, holdup, is_latest_try, task_instance, task_try

ti = task_instance


class Detail(NamedTuple):
    try_number: int
    tries_before_clear: int
    stop_as: TaskState | None
    handed_back_at: datetime | None
    queued_at: datetime | None
    start_date: datetime | None
    end_date: datetime | None
    hostname: str | None


def details(tx: Connection, run_pk: int) -> dict[int, Detail]:
    select = sa.select(ti.c.id, *(ti.c[name] for name in Detail._fields[:-1]), task_try.c.hostname)
    rows = tx.execute(select.outerjoin(task_try, is_latest_try).where(ti.c.run_pk == run_pk))
    return {pk: Detail(*columns) for pk, *columns in rows}


def oldest_run_awaiting(tx: Connection, dag_id: str, task_id: str) -> str | None:
    unfinished = sa.exists().where(ti.c.run_pk == dag_run.c.id, ti.c.task_id == task_id, ti.c.state.not_in(FINISHED))
    select = sa.select(dag_run.c.run_id).where(
        dag_run.c.dag_id == dag_id, dag_run.c.state.in_(UNFINISHED_RUN), unfinished
    )
    oldest: str | None = tx.scalar(select.order_by(dag_run.c.sort_date).limit(1))
    return oldest


def producers(tx: Connection, asset: AssetRef) -> list[tuple[str, str]]:
    """The DAG and the task of each that has the asset as an outlet."""
    use = dag_asset.c
    is_same = sa.or_(*(column == name for column, name in ((use.name, asset.name), (use.uri, asset.uri)) if name))
    select = sa.select(use.dag_id, use.task_id).join(dag).where(is_same, use.task_id.is_not(None), dag.c.is_active)
    return [(row.dag_id, row.task_id) for row in tx.execute(select.order_by(use.dag_id, use.task_id))]


def dag_token(dag_id: str) -> str:
    return hashlib.sha256(dag_id.encode()).hexdigest()[:32]


def set_holdups(tx: Connection, causes: Mapping[str, str]) -> None:
    """All that only the leading scheduler knows of why work waits, by a ticket's token or a `dag_token`."""
    tx.execute(sa.delete(holdup))
    if causes:
        tx.execute(sa.insert(holdup), [{"token": token, "cause": cause} for token, cause in causes.items()])


def holdup_of(tx: Connection, token: str | None) -> str | None:
    cause: str | None = tx.scalar(sa.select(holdup.c.cause).where(holdup.c.token == token))
    return cause
