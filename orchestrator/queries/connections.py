"""Connections. Operators may read those of their teams, and the id, type and description of the shared ones."""

from collections.abc import Sequence
from typing import NamedTuple

import sqlalchemy as sa
from msgspec.structs import replace

from orchestrator.errors import NotFound
from orchestrator.model.masking import MASK, mask_host
from orchestrator.model.records import ConnectionRecord
from orchestrator.model.roles import Role
from orchestrator.model.teams import NO_TEAM
from orchestrator.queries import owners
from orchestrator.queries.matching import Match, conditions
from orchestrator.queries.paging import Page, Slice, fetch, ordering
from orchestrator.queries.principal import Principal, Row
from orchestrator.store.named import connections
from orchestrator.store.schema import connection

_OUTLINE = ("conn_id", "conn_type", "description")


class Listed(NamedTuple):
    record: ConnectionRecord
    """It has its secrets if it is theirs to manage, and is only an outline otherwise."""
    team: str


def get(who: Principal, conn_id: str, team: str = NO_TEAM) -> ConnectionRecord:
    """It has its secrets."""
    with who.read(Role.OPERATOR, team=team) as tx:
        if record := connections.get(tx, who.db.cipher, conn_id, team):
            return record
        raise NotFound(owners.noun("connection", team), conn_id, connections.ids(tx, team))


def listed(who: Principal, conn_id: str, team: str) -> Listed:
    who.require_somewhere(Role.OPERATOR)
    if row := who.first(sa.select(connection).where(connection.c.conn_id == conn_id, connection.c.team == team)):
        return _listed(who, row)
    raise NotFound(owners.noun("connection", team), conn_id, ids(who, team))


def every(who: Principal) -> list[Listed]:
    who.require_somewhere(Role.OPERATOR)
    return [_listed(who, row) for row in who.rows(sa.select(connection).order_by(*connection.primary_key))]


def ids(who: Principal, team: str = NO_TEAM) -> list[str]:
    who.require_somewhere(Role.OPERATOR)
    with who.read() as tx:
        return connections.ids(tx, team)


def page(who: Principal, place: Slice, matches: Sequence[Match] = ()) -> Page[Listed]:
    who.require_somewhere(Role.OPERATOR)
    fields = {"connection_id": connection.c.conn_id, "id": connection.c.conn_id}
    fields |= {name: connection.c[name] for name in (*_OUTLINE, "team")}
    # An order would give away a password in a host, and what is hidden of the shared ones.
    host = sa.case((~connection.c.host.contains("@") & ~connection.c.host.contains("="), connection.c.host))
    for name in ("host", "port", "schema", "login"):
        value = host if name == "host" else connection.c[name]
        theirs = sa.case((connection.c.team != NO_TEAM, value))
        fields[name] = value if who.may(Role.OPERATOR) else theirs  # type: ignore[assignment]
    select = sa.select(connection).where(*conditions(fields, matches))
    return fetch(who, select, place, [*ordering(place, fields), connection.c.team]).map(lambda row: _listed(who, row))


def masked(record: ConnectionRecord) -> ConnectionRecord:
    host = record.host and mask_host(record.host)
    return replace(record, host=host, password=record.password and MASK, extra=record.extra and MASK)


def _listed(who: Principal, row: Row) -> Listed:
    if who.may(Role.OPERATOR, team=row.team):
        return Listed(connections.record_of(who.db.cipher, row._mapping), row.team)
    return Listed(ConnectionRecord(**{name: getattr(row, name) for name in _OUTLINE}), row.team)
