import re
import shutil

import pytest
import sqlalchemy as sa

from orchestrator.store import migration, schema, setup
from orchestrator.store.database import Database
from tests.cli.driver import Driver

ONE_TASK = """
from airflow import DAG
from airflow.operators.empty import EmptyOperator

EmptyOperator(task_id="t", dag=(dag := DAG("d", schedule=None)))
"""
NEXT = """
import sqlalchemy as sa
from alembic import op

revision, down_revision = "9000", {previous!r}

def upgrade():
    recreate = "always" if op.get_bind().dialect.name == "sqlite" else "auto"
    with op.batch_alter_table("dag_run", recreate=recreate) as table:
        table.add_column(sa.Column("added", sa.Integer))
    {then}
"""


def described(db):
    """All that the database itself says of its tables, and the rows that it starts with."""
    with db.read() as tx:
        ask = sa.inspect(tx)
        tables = {
            name: [
                ask.get_columns(name),
                ask.get_pk_constraint(name),
                *(
                    sorted(parts(name), key=lambda part: part["name"])
                    for parts in (ask.get_foreign_keys, ask.get_unique_constraints, ask.get_check_constraints)
                ),
            ]
            for name in ask.get_table_names()
            if name != setup.VERSION_TABLE
        }
        catalogue = (
            "select name, iif(type = 'index', sql, sql like '%autoincrement%') from sqlite_master"
            if db.is_sqlite
            else "select indexname, indexdef from pg_indexes where schemaname = 'public'"
        )
        return {
            **{name: repr(facts) for name, facts in tables.items()},
            "catalogue": {tuple(row) for row in tx.execute(sa.text(catalogue)) if setup.VERSION_TABLE not in row[0]},
            "rows": {
                table.name: tx.execute(sa.select(table)).all()
                for table in schema.metadata.tables.values()
                if table is not schema.key_check
            },
            "revision": setup.stored_revision(db),
        }


def test_migrations_build_the_declared_schema(home):
    declared = described(home.db)
    migration.drop_all(home.db)
    with home.db.read() as tx:
        assert sa.inspect(tx).get_table_names() == []

    migration.upgrade(home.db)
    assert described(home.db) == declared
    fresh = Database(home.settings)
    fresh.cipher.check()
    fresh.close()


@pytest.fixture
def next_migration(tmp_path, monkeypatch):
    scripts = shutil.copytree(migration.SCRIPTS, tmp_path / "scripts")
    monkeypatch.setattr(migration, "SCRIPTS", scripts)

    def write(then=""):
        (scripts / "versions/9000_next.py").write_text(NEXT.format(previous=setup.REVISION, then=then))

    return write


def test_a_migration_keeps_every_row_or_changes_nothing(home, next_migration):
    home.write_dag("d", ONE_TASK)
    orch = Driver(home)
    orch("dags", "trigger", "d")
    before = described(home.db)
    assert before["rows"]["task_instance"]

    next_migration(then="1 / 0")
    with pytest.raises(ZeroDivisionError):
        migration.upgrade(home.db)
    assert described(home.db) == before

    next_migration()
    migration.upgrade(home.db)
    after = described(home.db)
    assert (after["revision"], after["rows"]) == ("9000", before["rows"])
    assert "from a newer orch" in orch.error("dags", "list")


def test_an_older_schema_is_refused_until_it_is_migrated(sqlite_home, next_migration, monkeypatch):
    orch = Driver(sqlite_home)
    orch("variables", "set", "kept", "yes")
    next_migration()
    monkeypatch.setattr(setup, "REVISION", "9000")
    assert "orch db migrate" in orch.error("variables", "list")
    assert re.match(r"Migrated .* to 9000", orch("upgradedb").stdout)
    assert "up to date" in orch("db", "upgrade").stdout
    assert orch("variables", "get", "kept").stdout == "yes\n"
