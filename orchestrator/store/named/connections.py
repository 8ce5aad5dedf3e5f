"""Connections, whose password and extra are encrypted."""

from collections.abc import Callable, Mapping
from typing import Any

import sqlalchemy as sa
from msgspec.structs import asdict
from sqlalchemy import Connection

from orchestrator.model.records import ConnectionRecord
from orchestrator.store.cipher import Cipher
from orchestrator.store.named import delete_row, put_rows
from orchestrator.store.schema import connection

_ENCRYPTED = ("password", "extra")
_ONE = sa.select(connection).where(connection.c.conn_id == sa.bindparam("conn_id"))


def get(tx: Connection, cipher: Cipher, conn_id: str) -> ConnectionRecord | None:
    row = tx.execute(_ONE, {"conn_id": conn_id}).mappings().first()
    return ConnectionRecord(**_through(cipher.decrypt, row)) if row else None


def ids(tx: Connection) -> list[str]:
    return list(tx.scalars(sa.select(connection.c.conn_id).order_by(connection.c.conn_id)))


def load(tx: Connection, cipher: Cipher) -> list[ConnectionRecord]:
    rows = tx.execute(sa.select(connection).order_by(connection.c.conn_id)).mappings().all()
    return [ConnectionRecord(**_through(cipher.decrypt, row)) for row in rows]


def put_all(tx: Connection, cipher: Cipher, records: list[ConnectionRecord]) -> None:
    put_rows(tx, connection, [_through(cipher.encrypt, asdict(record)) for record in records])


def delete(tx: Connection, conn_id: str) -> bool:
    return delete_row(tx, connection, conn_id)


def _through(convert: Callable[[str], str], fields: Mapping[Any, Any]) -> dict[str, Any]:
    return {**fields, **{name: convert(fields[name]) for name in _ENCRYPTED if fields[name] is not None}}
