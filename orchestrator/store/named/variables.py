"""Variables, whose values are encrypted."""

from typing import NamedTuple

import sqlalchemy as sa
from sqlalchemy import Connection

from orchestrator.store.cipher import Cipher
from orchestrator.store.named import delete_row, put_rows
from orchestrator.store.schema import variable

_VALUE = sa.select(variable.c.value).where(variable.c.key == sa.bindparam("key"))


class Variable(NamedTuple):
    key: str
    value: str
    description: str | None = None


def get(tx: Connection, cipher: Cipher, key: str) -> str | None:
    token = tx.scalar(_VALUE, {"key": key})
    return None if token is None else cipher.decrypt(token)


def descriptions(tx: Connection) -> dict[str, str | None]:
    """Every key, in order. Nothing is decrypted."""
    rows = tx.execute(sa.select(variable.c.key, variable.c.description).order_by(variable.c.key))
    return {row.key: row.description for row in rows}


def load(tx: Connection, cipher: Cipher) -> list[Variable]:
    rows = tx.execute(sa.select(variable).order_by(variable.c.key)).all()
    return [Variable(key, cipher.decrypt(token), description) for key, token, description in rows]


def put(tx: Connection, cipher: Cipher, key: str, value: str, description: str | None = None) -> None:
    put_all(tx, cipher, [Variable(key, value, description)])


def put_all(tx: Connection, cipher: Cipher, variables: list[Variable]) -> None:
    """A description of None keeps the stored one."""
    rows = [item._asdict() | {"value": cipher.encrypt(item.value)} for item in variables]
    put_rows(tx, variable, rows, keep_if_null=["description"])


def delete(tx: Connection, key: str) -> bool:
    return delete_row(tx, variable, key)
