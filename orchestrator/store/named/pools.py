"""Pools."""

import sqlalchemy as sa
from msgspec.structs import asdict
from sqlalchemy import Connection

from orchestrator.model.limits import Pool
from orchestrator.store.named import delete_row, put_rows
from orchestrator.store.schema import pool


def load(tx: Connection) -> dict[str, Pool]:
    return {row["name"]: Pool(**row) for row in tx.execute(sa.select(pool).order_by(pool.c.name)).mappings()}


def put_all(tx: Connection, pools: list[Pool]) -> None:
    put_rows(tx, pool, [asdict(one) for one in pools])


def delete(tx: Connection, name: str) -> bool:
    return delete_row(tx, pool, name)
