"""Values that tasks hand to each other. They stay encoded here."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import datetime

import sqlalchemy as sa
from sqlalchemy import Connection

from orchestrator.errors import UserError
from orchestrator.model.protocol import XComQuery
from orchestrator.model.records import XComRecord
from orchestrator.model.states import FINISHED, TaskState
from orchestrator.store import discarded_xcoms, prepared
from orchestrator.store.batches import chunks
from orchestrator.store.schema import dag_run, task_instance, xcom

RETURN_KEY = "return_value"
LONGEST_KEY = 512

ti = task_instance
_INSERT = sa.insert(xcom).inline()
_DELETE = sa.delete(xcom).where(
    xcom.c.instance_pk.in_(sa.bindparam("pks", expanding=True)), xcom.c.key.in_(sa.bindparam("keys", expanding=True))
)
_PULL = sa.select(dag_run.c.run_id, ti.c.task_id, ti.c.map_index, xcom.c.key, xcom.c.value).select_from(
    xcom.join(ti).join(dag_run)
)


def check_key(key: str) -> None:
    if len(key) > LONGEST_KEY or "\0" in key:
        raise UserError(f"An XCom key has at most {LONGEST_KEY} characters, and no NUL: {key[:40]!r}")


def put(tx: Connection, instance_pk: int, values: Mapping[str, str], now: datetime) -> None:
    put_all(tx, {instance_pk: values}, now)


def put_all(tx: Connection, by_instance: Mapping[int, Mapping[str, str]], now: datetime) -> None:
    rows = []
    by_keys: dict[tuple[str, ...], list[int]] = defaultdict(list)
    for pk, values in by_instance.items():
        if values:
            by_keys[tuple(values)].append(pk)
            rows += [{"instance_pk": pk, "key": k, "value": v, "created_at": now} for k, v in values.items()]
    for keys, pks in by_keys.items():
        prepared.write(tx, _DELETE, [{"pks": pks, "keys": list(keys)}])
    prepared.write(tx, _INSERT, rows)


def take(tx: Connection, instance_pk: int, key: str) -> str | None:
    """Deletes a value, and returns it."""
    value: str | None = tx.scalar(
        sa.select(xcom.c.value).where(xcom.c.instance_pk == instance_pk, xcom.c.key == key).with_for_update()
    )
    delete(tx, (xcom.c.instance_pk == instance_pk) & (xcom.c.key == key))
    return value


def forget(tx: Connection, instance_pks: Iterable[int]) -> None:
    for chunk in chunks(instance_pks):
        delete(tx, xcom.c.instance_pk.in_(chunk))


def delete(tx: Connection, doomed: sa.ColumnElement[bool]) -> int:
    discarded_xcoms.add(tx, doomed)
    return tx.execute(sa.delete(xcom).where(doomed)).rowcount


def pull(tx: Connection, query: XComQuery) -> list[XComRecord]:
    select = _PULL.where(dag_run.c.dag_id == query.dag_id)
    if query.include_prior_dates:
        this = dag_run.alias()
        until = sa.select(this.c.sort_date).where(this.c.dag_id == query.dag_id, this.c.run_id == query.run_id)
        sees_tests = until.where(this.c.is_test).exists()
        select = select.where(dag_run.c.sort_date <= until.scalar_subquery(), ~dag_run.c.is_test | sees_tests)
        select = select.order_by(dag_run.c.sort_date.desc(), dag_run.c.is_test.desc())
    else:
        select = select.where(dag_run.c.run_id == query.run_id)
    if query.key is not None:
        select = select.where(xcom.c.key == query.key)
    if query.task_ids is not None:
        select = select.where(ti.c.task_id.in_(query.task_ids))
    if query.map_indexes is not None:
        select = select.where(ti.c.map_index.in_(query.map_indexes))
    if query.latest_only:
        select = select.order_by(xcom.c.created_at.desc()).limit(1)
    return [XComRecord(*row) for row in tx.execute(select.order_by(ti.c.task_id, ti.c.map_index))]


def returned_by(tx: Connection, run_pk: int, task_id: str) -> tuple[dict[int, str], bool]:
    """A task's return values by map index, in order, and whether all of its instances have finished."""
    value = sa.outerjoin(ti, xcom, (xcom.c.instance_pk == ti.c.id) & (xcom.c.key == RETURN_KEY))
    select = sa.select(ti.c.map_index, ti.c.state, xcom.c.value).select_from(value)
    rows = tx.execute(select.where(ti.c.run_pk == run_pk, ti.c.task_id == task_id).order_by(ti.c.map_index)).all()
    values = {index: text for index, state, text in rows if text is not None and state is TaskState.SUCCESS}
    return values, all(state in FINISHED for _, state, _ in rows)
