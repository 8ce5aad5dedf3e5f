"""Connections. The password and the extra can be written, and never read."""

from collections.abc import Sequence
from typing import Annotated

from msgspec import UNSET, Meta, UnsetType
from msgspec.structs import replace

from orchestrator.actions import connections as actions
from orchestrator.model.records import ConnectionRecord
from orchestrator.queries import connections
from orchestrator.web.access import principal
from orchestrator.web.api.owners import MaskedOfTeam, OfTeam, if_any
from orchestrator.web.api.routing import Api
from orchestrator.web.api.shapes import Id, Listing, Ordered, Shown, Text, keep_name

api = Api("Connection")


class Connection(Shown, kw_only=True):
    connection_id: str
    conn_type: str
    description: str | None
    host: str | None
    login: str | None
    schema: str | None
    port: int | None
    team_name: str | UnsetType = UNSET


class ConnectionCollection(Listing, kw_only=True):
    connections: Sequence[Connection]


class ConnectionPatch(OfTeam, kw_only=True):
    connection_id: Id | UnsetType = UNSET
    conn_type: Id | UnsetType = UNSET
    description: Text | UnsetType | None = UNSET
    host: Text | UnsetType | None = UNSET
    login: Text | UnsetType | None = UNSET
    schema: Text | UnsetType | None = UNSET
    port: Annotated[int, Meta(ge=0, le=65535)] | UnsetType | None = UNSET
    password: str | UnsetType | None = UNSET
    extra: str | UnsetType | None = UNSET


class NewConnection(ConnectionPatch, kw_only=True):
    connection_id: Id
    conn_type: Id


@api.route("GET", "/connections", "operator")
def get_connections(query: Ordered) -> ConnectionCollection:
    return ConnectionCollection.of_page(connections.page(principal(), query.page).map(lambda each: _shown(*each)))


@api.route("POST", "/connections", "operator")
def post_connection(body: NewConnection) -> Connection:
    fields, team = MaskedOfTeam().changes(body), body.new_owner
    record = ConnectionRecord(conn_id=fields.pop("connection_id"), **fields)
    actions.set_connection(principal(), record, team)
    return _shown(record, team)


@api.route("GET", "/connections/{connection_id}", "operator")
def get_connection(connection_id: str, query: OfTeam) -> Connection:
    return _shown(*connections.listed(principal(), connection_id, query.owner("connection", connection_id)))


@api.route("PATCH", "/connections/{connection_id}", "operator")
def patch_connection(connection_id: str, query: MaskedOfTeam, body: ConnectionPatch) -> Connection:
    """A field that is left out keeps its value, and null empties it."""
    changes, team = query.changes(body), query.owner("connection", connection_id, body)
    keep_name("connection_id", connection_id, changes)
    record = actions.change_connection(principal(), connection_id, team, lambda stored: replace(stored, **changes))
    return _shown(record, team)


@api.route("DELETE", "/connections/{connection_id}", "operator")
def delete_connection(connection_id: str, query: OfTeam) -> None:
    actions.delete_connection(principal(), connection_id, query.owner("connection", connection_id))


def _shown(record: ConnectionRecord, team: str) -> Connection:
    return Connection.of(connections.masked(record), connection_id=record.conn_id, team_name=if_any(team))
