"""Writing the rows that people name: Variables, Connections and pools."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import sqlalchemy as sa
from sqlalchemy import Connection
from sqlalchemy.dialects import postgresql, sqlite

from orchestrator.errors import UserError
from orchestrator.model.spec import MAX_ID_LENGTH


def put_rows(
    tx: Connection, table: sa.Table, rows: Sequence[Mapping[str, Any]], keep_if_null: Collection[str] = ()
) -> None:
    """Add or replace in one statement, so that two writers of one new name cannot clash."""
    (key,) = table.primary_key
    for row in rows:
        _check_name(table.name, row[key.name])
    insert = sqlite.insert(table) if tx.dialect.name == "sqlite" else postgresql.insert(table)
    values = {
        name: sa.func.coalesce(new, table.c[name]) if name in keep_if_null else new
        for name, new in insert.excluded.items()
        if name != key.name
    }
    if rows:
        tx.execute(insert.on_conflict_do_update(index_elements=[key], set_=values), rows)


def _check_name(kind: str, name: str) -> None:
    if not name.strip() or len(name) > MAX_ID_LENGTH or not name.isprintable():
        raise UserError(f"{name[:60]!r} cannot name a {kind}: use 1 to {MAX_ID_LENGTH} printable characters.")
