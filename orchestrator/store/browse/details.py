"""All about one task instance, and the code of one DAG."""

from collections.abc import Sequence

import sqlalchemy as sa
from sqlalchemy import Connection

from orchestrator.store.browse.common import Row, Slice
from orchestrator.store.schema import dag_version, source, task_instance, task_try, xcom

ti = task_instance.c


def instance(tx: Connection, run_pk: int, task_id: str, map_index: int) -> Row | None:
    select = sa.select(task_instance).where(ti.run_pk == run_pk, ti.task_id == task_id, ti.map_index == map_index)
    return tx.execute(select).first()


def tries(tx: Connection, instance_pk: int) -> Sequence[Row]:
    """Newest first."""
    select = sa.select(task_try).where(task_try.c.instance_pk == instance_pk)
    return tx.execute(select.order_by(task_try.c.try_number.desc())).all()


def xcoms(tx: Connection, instance_pk: int, longest: int, page: Slice) -> Sequence[Row]:
    """A value of more than `longest` characters is left out."""
    length = sa.func.length(xcom.c.value)
    shown = (sa.case((length <= longest, xcom.c.value)).label("value"), length.label("length"))
    select = sa.select(xcom.c.key, xcom.c.created_at, *shown).where(xcom.c.instance_pk == instance_pk)
    return tx.execute(page.of(select.order_by(xcom.c.key))).all()


def xcom_entry(tx: Connection, instance_pk: int, key: str) -> Row | None:
    return tx.execute(sa.select(xcom).where(xcom.c.instance_pk == instance_pk, xcom.c.key == key)).first()


def versions(tx: Connection, dag_id: str) -> Sequence[Row]:
    """Oldest first."""
    select = sa.select(dag_version.c.id, dag_version.c.source_hash, dag_version.c.created_at)
    return tx.execute(select.where(dag_version.c.dag_id == dag_id).order_by(dag_version.c.id)).all()


def source_text(tx: Connection, source_hash: str) -> str:
    text: str = tx.execute(sa.select(source.c.text).where(source.c.hash == source_hash)).scalar_one()
    return text
