"""Which databases the tests run on: `ORCH_TEST_DATABASES=mariadb pytest`, or a list with commas."""

import os

import pytest
import sqlalchemy as sa

from orchestrator.store import schema, setup

CHOSEN = os.environ.get("ORCH_TEST_DATABASES", "sqlite,postgres").split(",")
on_servers = pytest.mark.parametrize(
    "home", [kind for kind in CHOSEN if kind != "sqlite"] or ["postgres"], indirect=True
)

_CATALOGUE = {
    "sqlite": "select name, iif(type = 'index', sql, sql like '%autoincrement%') from sqlite_master",
    "postgresql": "select indexname, indexdef from pg_indexes where schemaname = 'public'",
    "mysql": "select table_name, index_name, column_name, seq_in_index, non_unique "
    "from information_schema.statistics where table_schema = database()",
}


def new_database(request, kind):
    """The URL of an empty one, or None for the home's own SQLite file."""
    return None if kind == "sqlite" else request.getfixturevalue(f"{kind}_server").new_database()


def all_rows(db):
    with db.read() as tx:
        return {
            name: tx.execute(sa.select(table).order_by(*table.primary_key)).all()
            for name, table in schema.metadata.tables.items()
        }


def layout(db):
    """All that the database itself says of its tables."""
    with db.read() as tx:
        ask = sa.inspect(tx)
        constraints = (ask.get_foreign_keys, ask.get_unique_constraints, ask.get_check_constraints)
        tables = {
            name: [
                ask.get_columns(name),
                ask.get_pk_constraint(name),
                *(sorted(parts(name), key=lambda part: part["name"]) for parts in constraints),
            ]
            for name in ask.get_table_names()
            if name != setup.VERSION_TABLE
        }
        catalogue = tx.execute(sa.text(_CATALOGUE[tx.dialect.name]))
        return {
            **{name: repr(facts) for name, facts in tables.items()},
            "catalogue": {tuple(row) for row in catalogue if setup.VERSION_TABLE not in row[0]},
            "revision": setup.stored_revision(db),
        }


def described(db):
    return layout(db) | {"rows": all_rows(db) | {"key_check": None}}
