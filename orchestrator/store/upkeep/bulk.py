"""Reading and writing tables of any size in bounded memory."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import sqlalchemy as sa
from sqlalchemy import Connection

from orchestrator.store.database import Database

PAGE = 500
BATCH_ROWS, BATCH_BYTES = 2000, 4 << 20


def pages(
    db: Database, select: sa.Select[*tuple[Any, ...]], key_length: int = 1, size: int = 0
) -> Iterator[Sequence[Any]]:
    """Rows come in the order of the first columns, which are unique. No transaction is open between two pages."""
    key = list(select.selected_columns)[:key_length]
    page = select = select.order_by(*key).limit(size or PAGE)
    while True:
        with db.read() as tx:
            rows = tx.execute(page).all()
        if not rows:
            return
        yield rows
        page = select.where(sa.tuple_(*key) > tuple(rows[-1][:key_length]))


def insert(tx: Connection, table: sa.Table, rows: Iterable[Mapping[str, Any]]) -> None:
    batch, size = [], 0
    for row in rows:
        batch.append(row)
        size += sum(len(value) for value in row.values() if isinstance(value, str | bytes))
        if len(batch) == BATCH_ROWS or size > BATCH_BYTES:
            tx.execute(sa.insert(table), batch)
            batch, size = [], 0
    if batch:
        tx.execute(sa.insert(table), batch)
