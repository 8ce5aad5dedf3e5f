"""DAGs, their files, what people have set, and the audit log."""

from collections.abc import Collection, Sequence
from datetime import datetime
from typing import NamedTuple

import sqlalchemy as sa
from sqlalchemy import Connection

from orchestrator.store.api.paging import Found, Page, Row, among, equal, fetch, ordered
from orchestrator.store.schema import audit_log, connection, dag, dag_file, dag_version, source, variable

_DAG_ORDERS = {
    "dag_id": dag.c.dag_id,
    "is_paused": dag.c.is_paused,
    "is_active": dag.c.is_active,
    "fileloc": dag.c.file,
    "owners": dag.c.owners,
    "has_import_errors": dag.c.is_broken,
}


class AuditFilter(NamedTuple):
    id: int | None = None
    dag_id: str | None = None
    actor: str | None = None
    events: Sequence[str] = ()
    other_than: Sequence[str] = ()
    before: datetime | None = None
    after: datetime | None = None


def dag_ids(
    tx: Connection, page: Page, *, pattern: str | None, tags: Collection[str], only_active: bool, paused: bool | None
) -> tuple[Sequence[str], int]:
    """Any one of the tags is enough."""
    query = sa.select(dag.c.dag_id).where(*equal(dag.c.is_paused, paused))
    if only_active:
        query = query.where(dag.c.is_active)
    if pattern:
        query = query.where(dag.c.dag_id.ilike(f"%{pattern}%"))
    if not tags:
        rows, total = fetch(tx, query, page, _DAG_ORDERS)
        return [row.dag_id for row in rows], total
    tagged, wanted = tx.execute(ordered(query.add_columns(dag.c.tags), page, _DAG_ORDERS)), set(tags)
    found = [row.dag_id for row in tagged if not wanted.isdisjoint(row.tags)]
    return page.of(found), len(found)


def dag_rows(tx: Connection, wanted: Sequence[str]) -> list[Row]:
    query = sa.select(dag, dag_file.c.parsed_at).outerjoin(dag_file, dag_file.c.path == dag.c.file)
    rows = {row.dag_id: row for row in tx.execute(query.where(dag.c.dag_id.in_(wanted)))}
    return [rows[dag_id] for dag_id in wanted if dag_id in rows]


def source_of(tx: Connection, file: str) -> str | None:
    query = sa.select(source.c.text).select_from(dag.join(dag_version).join(source)).where(dag.c.file == file)
    text: str | None = tx.scalar(query.order_by(dag.c.is_active.desc(), dag_version.c.id.desc()).limit(1))
    return text


def warned_dags(tx: Connection, dag_id: str | None) -> Sequence[Row]:
    query = sa.select(dag.c.dag_id, dag_file.c.warnings, dag_file.c.parsed_at)
    query = query.join(dag_file, dag_file.c.path == dag.c.file).where(dag.c.is_active, dag_file.c.warnings != ())
    return tx.execute(query.where(*equal(dag.c.dag_id, dag_id)).order_by(dag.c.dag_id)).all()


def variables(tx: Connection, page: Page, key: str | None = None) -> Found:
    """Their values are still encrypted."""
    query = sa.select(variable).where(*equal(variable.c.key, key))
    return fetch(tx, query, page, {"key": variable.c.key, "id": variable.c.key, "description": variable.c.description})


def connections(tx: Connection, page: Page) -> Found:
    """Without their secrets."""
    shown = {column.name: column for column in connection.c if column.name not in ("password", "extra")}
    orders = {"connection_id": connection.c.conn_id, "id": connection.c.conn_id} | shown
    return fetch(tx, sa.select(*shown.values()), page, orders)


def audit_entries(tx: Connection, chosen: AuditFilter, page: Page) -> Found:
    entry = audit_log.c
    query = sa.select(audit_log).where(
        *equal(entry.id, chosen.id),
        *equal(entry.dag_id, chosen.dag_id),
        *equal(entry.actor, chosen.actor),
        *among(entry.event, chosen.events),
        *(~condition for condition in among(entry.event, chosen.other_than)),
        *([entry.at < chosen.before] if chosen.before else ()),
        *([entry.at > chosen.after] if chosen.after else ()),
    )
    orders = {"event_log_id": entry.id, "when": entry.id, "dag_id": entry.dag_id, "event": entry.event}
    return fetch(tx, query, page, orders | {"owner": entry.actor})
