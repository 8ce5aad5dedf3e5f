"""The rows that people name: Variables, Connections and pools. Each write tells the scheduler.

A row is a team's or shared, so its key is its name and its team.
"""

import functools
import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import sqlalchemy as sa
from sqlalchemy import Connection

from orchestrator.errors import UserError, blaming
from orchestrator.model.spec import MAX_ID_LENGTH
from orchestrator.model.teams import NO_TEAM
from orchestrator.store import inbox, schema, vendors

_HALF_A_CHARACTER = re.compile(r"[\ud800-\udfff]")


def nearest(name: sa.Column[str], *columns: sa.Column[Any]) -> sa.Select[*tuple[Any, ...]]:
    """Select the team's own row of a name first, and then the shared one. The parameters are `name` and `team`."""
    team = name.table.c.team
    is_within_reach = (team == sa.bindparam("team")) | (team == NO_TEAM)
    return sa.select(team, *columns).where(name == sa.bindparam("name"), is_within_reach).order_by(team.desc())


def owners(tx: Connection) -> list[str]:
    """Return the teams that have rows."""
    tables = (schema.variable, schema.connection, schema.pool)
    return sorted(tx.scalars(sa.union(*(sa.select(table.c.team) for table in tables))))


def put_rows(
    tx: Connection, table: sa.Table, rows: Sequence[Mapping[str, Any]], keep_if_null: Collection[str] = ()
) -> None:
    """Add or replace in one statement, so that two writers of one new name cannot clash."""
    key, _ = table.primary_key
    for row in rows:
        with blaming(key.name):
            check_name(table.name, row[key.name])
        for field, text in row.items():
            if isinstance(text, str) and not text.isascii() and _HALF_A_CHARACTER.search(text):
                raise UserError(f"The {field} of {table.name} {row[key.name]!r} holds half of a Unicode character.")
    if rows:
        tx.execute(_upsert(vendors.of(tx), table, frozenset(keep_if_null)), rows)
        _announce(tx, table)


@functools.cache
def _upsert(vendor: vendors.Vendor, table: sa.Table, keep_if_null: frozenset[str]) -> sa.Insert:
    def replacements(new_row: Any) -> dict[str, Any]:
        return {
            name: sa.func.coalesce(new, table.c[name]) if name in keep_if_null else new
            for name, new in new_row.items()
            if name not in table.primary_key.columns
        }

    return vendor.upsert(table, replacements)


def lock_row(tx: Connection, table_name: str, name: str, team: str) -> None:
    """Nobody else can change it until the transaction ends."""
    key, owner = schema.metadata.tables[table_name].primary_key
    tx.execute(sa.select(key).where(key == name, owner == team).with_for_update()).all()


def delete_row(tx: Connection, table: sa.Table, name: str, team: str) -> bool:
    """Returns whether it was there."""
    key, owner = table.primary_key
    if existed := bool(tx.execute(sa.delete(table).where(key == name, owner == team)).rowcount):
        _announce(tx, table)
    return existed


def is_name(text: str) -> bool:
    return bool(text.strip()) and len(text) <= MAX_ID_LENGTH and text.isprintable()


def check_name(kind: str, name: str) -> None:
    if not is_name(name):
        raise UserError(f"{name[:60]!r} cannot name a {kind}: use 1 to {MAX_ID_LENGTH} printable characters.")


def _announce(tx: Connection, table: sa.Table) -> None:
    inbox.post(tx, "pools" if table is schema.pool else "secrets")
