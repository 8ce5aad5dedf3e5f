"""Connections. The password and the extra can be written, and never read."""

from typing import Annotated

from msgspec import UNSET, Meta, UnsetType
from msgspec.structs import replace

from orchestrator.actions import connections as actions
from orchestrator.model.records import ConnectionRecord
from orchestrator.store.api import catalog
from orchestrator.store.api.paging import Row
from orchestrator.web.access import actor, current_db
from orchestrator.web.api.routing import Api
from orchestrator.web.api.shapes import Given, Id, Listing, Masked, Ordered, Shown, Text, keep_name

api = Api("Connection")


class Connection(Shown, kw_only=True):
    connection_id: str
    conn_type: str
    description: str | None
    host: str | None
    login: str | None
    schema: str | None
    port: int | None


class ConnectionCollection(Listing, kw_only=True):
    connections: list[Connection]


class ConnectionPatch(Given, kw_only=True):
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
    with current_db().read() as tx:
        rows, total = catalog.connections(tx, query.page)
    return ConnectionCollection(connections=list(map(_shown, rows)), total_entries=total)


@api.route("POST", "/connections", "operator")
def post_connection(body: NewConnection) -> Connection:
    fields = Masked().changes(body)
    record = ConnectionRecord(conn_id=fields.pop("connection_id"), **fields)
    actions.set_connection(current_db(), record, actor())
    return _shown(record)


@api.route("GET", "/connections/{connection_id}", "operator")
def get_connection(connection_id: str) -> Connection:
    return _shown(actions.get_connection(current_db(), connection_id))


@api.route("PATCH", "/connections/{connection_id}", "operator")
def patch_connection(connection_id: str, query: Masked, body: ConnectionPatch) -> Connection:
    """A field that is left out keeps its value, and null empties it."""
    changes = query.changes(body)
    keep_name("connection_id", connection_id, changes)
    record = replace(actions.get_connection(current_db(), connection_id), **changes)
    actions.set_connection(current_db(), record, actor(), overwrite=True)
    return _shown(record)


@api.route("DELETE", "/connections/{connection_id}", "operator")
def delete_connection(connection_id: str) -> None:
    actions.delete_connection(current_db(), connection_id, actor())


def _shown(record: Row) -> Connection:
    fields = {name: getattr(record, name) for name in Connection.__struct_fields__ if name != "connection_id"}
    return Connection(connection_id=record.conn_id, **fields)
