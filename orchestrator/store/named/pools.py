"""Pools."""

import sqlalchemy as sa
from msgspec.structs import asdict
from sqlalchemy import Connection

from orchestrator.model.limits import Pool
from orchestrator.store import inbox
from orchestrator.store.named import put_rows
from orchestrator.store.schema import pool


def load(tx: Connection) -> dict[str, Pool]:
    return {row["name"]: Pool(**row) for row in tx.execute(sa.select(pool).order_by(pool.c.name)).mappings()}


def put_all(tx: Connection, pools: list[Pool]) -> None:
    """Add or replace, and tell the scheduler."""
    put_rows(tx, pool, [asdict(one) for one in pools])
    inbox.post(tx, "pools")


def delete(tx: Connection, name: str) -> bool:
    """Returns whether it was there, and if so tells the scheduler."""
    if existed := bool(tx.execute(sa.delete(pool).where(pool.c.name == name)).rowcount):
        inbox.post(tx, "pools")
    return existed
