"""Connections. The password and the values of the extra can be written, and never read."""

import contextlib
import json
from collections.abc import Container, Sequence
from typing import Any, ClassVar

from msgspec.structs import asdict, replace

from orchestrator.actions import connections as actions
from orchestrator.model.masking import MASK
from orchestrator.model.records import ConnectionRecord
from orchestrator.model.teams import NO_TEAM
from orchestrator.queries import connections
from orchestrator.web.access import principal
from orchestrator.web.api import connections as v1
from orchestrator.web.api.connections import ConnectionPatch, NewConnection
from orchestrator.web.api.owners import MaskedOfTeam, OfTeam, TeamName
from orchestrator.web.api.routing import Api
from orchestrator.web.api.shapes import Listing, Masked, keep_name
from orchestrator.web.api.v2.bulk import Bulk, BulkAnswer
from orchestrator.web.api.v2.owned import Owned
from orchestrator.web.api.v2.shapes import Sorted, filters

api = Api("Connection")


class Connection(v1.Connection, kw_only=True):
    password: str | None
    extra: str | None
    team_name: str | None = None  # type: ignore[assignment]


class ConnectionCollection(Listing, kw_only=True):
    connections: Sequence[Connection]


@filters(patterns="connection_id", exact="team_name")
class ConnectionQuery(Sorted, kw_only=True):
    called: ClassVar = {"team_name": "team"}
    team_name: TeamName | None = None


class ConnectionBulk(Bulk[NewConnection], kw_only=True):
    pass


@api.route("GET", "/connections", "operator")
def get_connections(query: ConnectionQuery) -> ConnectionCollection:
    page = connections.page(principal(), query.page, query.matches)
    return ConnectionCollection.of_page(page.map(lambda each: _shown(*each)))


@api.route("POST", "/connections", "operator", status=201)
def post_connection(body: NewConnection) -> Connection:
    blank = ConnectionRecord(conn_id=body.connection_id)
    return _save(blank, body.new_owner, MaskedOfTeam().changes(body), overwrite=False)


@api.route("GET", "/connections/{connection_id}", "operator")
def get_connection(connection_id: str, query: OfTeam) -> Connection:
    return _shown(*connections.listed(principal(), connection_id, query.owner("connection", connection_id)))


@api.route("PATCH", "/connections/{connection_id}", "operator")
def patch_connection(connection_id: str, query: MaskedOfTeam, body: ConnectionPatch) -> Connection:
    """A field that is left out keeps its value, and so does a secret that is sent back as `***`."""
    changes, team = query.changes(body), query.owner("connection", connection_id, body)
    keep_name("connection_id", connection_id, changes)
    record = actions.change_connection(
        principal(), connection_id, team, lambda stored: replace(stored, **_unmasked(changes, stored))
    )
    return _shown(record, team)


api.route("DELETE", "/connections/{connection_id}", "operator")(v1.delete_connection)


@api.route("PATCH", "/connections", "operator")
def bulk_connections(body: ConnectionBulk) -> BulkAnswer:
    return _Connections().carry_out(body)


class _Connections(Owned[NewConnection]):
    noun = "connection"

    def name_of(self, entity: NewConnection | str) -> str:
        return entity if isinstance(entity, str) else entity.connection_id

    def names_in(self, team: str) -> Container[str]:
        return set(connections.ids(principal(), team))

    def put(self, entity: NewConnection) -> None:
        blank, team = ConnectionRecord(conn_id=entity.connection_id), self.teams[entity.connection_id]
        stored = connections.get(principal(), blank.conn_id, team) if blank.conn_id in self.found else blank
        _save(blank, team, _unmasked(MaskedOfTeam().changes(entity), stored), overwrite=True)

    def update(self, entity: NewConnection, mask: Masked) -> None:
        query = MaskedOfTeam(update_mask=mask.update_mask, team_name=self.teams[entity.connection_id])
        patch_connection(entity.connection_id, query, entity)

    def delete(self, entity: NewConnection | str) -> None:
        actions.delete_connection(principal(), conn_id := self.name_of(entity), self.teams[conn_id])


def _save(record: ConnectionRecord, team: str, changes: dict[str, Any], *, overwrite: bool) -> Connection:
    keep_name("connection_id", record.conn_id, changes)
    record = replace(record, **changes)
    actions.set_connection(principal(), record, team, overwrite=overwrite)
    return _shown(record, team)


def _shown(record: ConnectionRecord, team: str = NO_TEAM) -> Connection:
    """Clients read an extra as a JSON object, so its keys are shown."""
    masked, fields = connections.masked(record), _fields_of(record.extra)
    extra = masked.extra if fields is None else json.dumps(dict.fromkeys(fields, MASK))
    return Connection.of(masked, connection_id=record.conn_id, extra=extra, team_name=team or None)


def _unmasked(changes: dict[str, Any], stored: ConnectionRecord) -> dict[str, Any]:
    """What was read from here and is being sent back stands for what is stored."""
    shown, real = _shown(stored), asdict(stored)
    kept = {name: real[name] for name in changes.keys() & real.keys() if changes[name] == getattr(shown, name)}
    sent, known = _fields_of(changes.get("extra")), _fields_of(stored.extra) or {}
    if sent and "extra" not in kept and MASK in sent.values():
        kept["extra"] = json.dumps({key: known.get(key, MASK) if item == MASK else item for key, item in sent.items()})
    return changes | kept


def _fields_of(extra: str | None) -> dict[str, Any] | None:
    with contextlib.suppress(ValueError, RecursionError):
        if isinstance(fields := json.loads(extra or ""), dict):
            return fields
    return None
