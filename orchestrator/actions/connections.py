"""Adding, deleting, importing and exporting Connections."""

import json
from collections.abc import Callable, Iterable
from typing import Any, Literal

import yaml
from msgspec.structs import asdict, replace

from orchestrator.actions import documents
from orchestrator.actions.documents import Format, Imported, OnExisting
from orchestrator.errors import AlreadyExists, NotFound, UserError
from orchestrator.model.connections import from_fields, from_text, from_uri, to_uri
from orchestrator.model.masking import MASK, mask_host
from orchestrator.model.records import ConnectionRecord
from orchestrator.model.roles import Role
from orchestrator.model.teams import NO_TEAM
from orchestrator.queries import owners
from orchestrator.queries.principal import Principal
from orchestrator.store import audit
from orchestrator.store.named import connections, is_name, lock_row

Serialization = Literal["uri", "json"]


def set_connection(who: Principal, record: ConnectionRecord, team: str = NO_TEAM, *, overwrite: bool = False) -> None:
    owners.check_may_set(who, team)
    _check(record)
    with who.write(team=team) as tx:
        if not overwrite and connections.get(tx, who.db.cipher, record.conn_id, team):
            noun = owners.noun("connection", team)
            raise AlreadyExists(f"There is already a {noun} {record.conn_id!r}.").at("conn_id")
        connections.put_all(tx, who.db.cipher, [record], team)
        audit.record(tx, who.name, "connection.set", detail=record.conn_id, team=team)


def change_connection(
    who: Principal, conn_id: str, team: str, change: Callable[[ConnectionRecord], ConnectionRecord]
) -> ConnectionRecord:
    """`change` gets the connection while it is locked, so that no other change is lost."""
    owners.check_may_set(who, team)
    with who.write(team=team) as tx:
        lock_row(tx, "connection", conn_id, team)
        if not (stored := connections.get(tx, who.db.cipher, conn_id, team)):
            raise NotFound(owners.noun("connection", team), conn_id, connections.ids(tx, team))
        new = change(stored)
        if stored.host and new.host == mask_host(stored.host):  # It was sent back as it was shown.
            new = replace(new, host=stored.host)
        if new != stored:
            connections.put_all(tx, who.db.cipher, [_check(new)], team)
            audit.record(tx, who.name, "connection.set", detail=conn_id, team=team)
    return new


def delete_connection(who: Principal, conn_id: str, team: str = NO_TEAM) -> None:
    with who.write(team=team) as tx:
        if not connections.delete(tx, conn_id, team):
            raise NotFound(owners.noun("connection", team), conn_id, connections.ids(tx, team))
        audit.record(tx, who.name, "connection.delete", detail=conn_id, team=team)


def export_connections(
    who: Principal, form: Format, serialization: Serialization | None = None, team: str = NO_TEAM
) -> tuple[str, int]:
    """Return the file's text, and how many connections it holds."""
    with who.read(Role.ADMIN, team=team) as tx:
        records = connections.load(tx, who.db.cipher, team)
    record_export(who, [record.conn_id for record in records], team)
    if form == "env":
        return "".join(f"{record.conn_id}={_line(record, serialization)}\n" for record in records), len(records)
    document = {record.conn_id: _fields(record) for record in records}
    return documents.to_json(document) if form == "json" else yaml.safe_dump(document), len(records)


def record_export(who: Principal, conn_ids: Iterable[str], team: str) -> None:
    with who.write(team=team) as tx:
        audit.record(tx, who.name, "connection.export", detail=", ".join(conn_ids), team=team)


def import_connections(
    who: Principal, data: bytes, form: Format, on_existing: OnExisting, team: str = NO_TEAM
) -> Imported:
    """Import all of the file, or nothing."""
    owners.check_may_set(who, team)
    found = {conn_id: connection_from(conn_id, written) for conn_id, written in documents.read(data, form).items()}
    with who.write(team=team) as tx:
        result = documents.choose("connection", found, connections.ids(tx, team), on_existing)
        connections.put_all(tx, who.db.cipher, [found[conn_id] for conn_id in result.written], team)
        audit.record(tx, who.name, "connection.import", detail=", ".join(result.written), team=team)
    return result


def connection_from(conn_id: str, written: Any) -> ConnectionRecord:
    """Read a connection from a URI, JSON text or an object of fields."""
    if isinstance(written, list) and len(written) == 1:  # As Airflow 1.10 wrote them.
        written = written[0]
    if isinstance(written, str) and ("://" in written or written.lstrip().startswith("{")):
        return _check(from_text(conn_id, written))
    if not isinstance(written, dict):
        raise UserError(f"Connection {conn_id!r} must be a URI such as postgres://host/db, or an object of fields.")
    fields = {
        str(name).strip().lower(): documents.as_text(value) for name, value in written.items() if value is not None
    }
    if "extra_dejson" in fields:
        fields.setdefault("extra", fields.pop("extra_dejson"))
    for name in fields.keys() & {"conn_type", "host", "port", "uri"}:
        fields[name] = fields[name].strip()
    return _check(from_fields(conn_id, fields))


def _check(record: ConnectionRecord) -> ConnectionRecord:
    if not is_name(record.conn_type or ""):
        needs = "a conn_type, such as postgres, http or generic"
        raise UserError(f"Connection {record.conn_id!r} needs {needs}.").at("conn_type")
    if MASK in (record.host or ""):
        problem = f"The host of connection {record.conn_id!r} holds {MASK} in place of a secret."
        raise UserError(f"{problem} Write it out in full.").at("host")
    if record.extra and record.extra.lstrip().startswith("{"):
        try:
            json.loads(record.extra)
        except ValueError as error:
            raise UserError(f"The extra of connection {record.conn_id!r} is not valid JSON: {error}.") from None
    return record


def _fields(record: ConnectionRecord) -> dict[str, Any]:
    return {name: value for name, value in asdict(record).items() if name != "conn_id"}


def _line(record: ConnectionRecord, serialization: Serialization | None) -> str:
    """By default the line is a URI, or JSON where a URI would lose something, such as the description."""
    if "=" in record.conn_id or record.conn_id.startswith("#"):
        raise UserError(f"The id {record.conn_id!r} cannot stand in a .env file. Export to JSON or YAML.")
    uri = to_uri(record)
    if serialization == "uri" or (serialization is None and from_uri(record.conn_id, uri) == record):
        return uri
    return json.dumps(_fields(record))
