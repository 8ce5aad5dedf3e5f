"""Changes to the schema of a database that exists."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import sqlalchemy as sa
from sqlalchemy import Connection

from orchestrator.errors import UserError
from orchestrator.store import leadership, schema, setup, vendors
from orchestrator.store.database import Database

SCRIPTS = Path(__file__).parent.parent / "migrations"


def upgrade(db: Database) -> None:
    """Run every migration that is due, in one transaction: a failure leaves the database as it was."""
    from alembic import command  # Slow to import.
    from alembic.config import Config

    with _changing_schema(db) as tx:
        config = Config(attributes={"connection": tx, "settings": db.settings})
        config.set_main_option("script_location", str(SCRIPTS).replace("%", "%%"))
        command.upgrade(config, "head")


def drop_all(db: Database) -> None:
    with _changing_schema(db) as tx:
        schema.metadata.drop_all(tx)
        sa.Table(setup.VERSION_TABLE, sa.MetaData()).drop(tx)


@contextlib.contextmanager
def _changing_schema(db: Database) -> Iterator[Connection]:
    if setup.stored_revision(db) and (leader := leadership.current(db)):
        raise UserError(
            f"A scheduler is using this database (process {leader.pid} on {leader.hostname}). Stop it first."
        )
    with db.read() as tx:
        tx.detach()  # The pragma must not get back into the pool.
        if db.is_sqlite:
            # SQLite alters a table by dropping it for a copy, which would cascade to every row that refers to it.
            tx.exec_driver_sql("pragma foreign_keys = off")
            tx.exec_driver_sql("begin immediate")
        vendors.of(tx).take_turn(tx, "setup")
        yield tx
        if db.is_sqlite and (broken := tx.exec_driver_sql("pragma foreign_key_check").first()):
            raise UserError(f"Nothing was changed, because rows of {broken[0]} would refer to none of {broken[2]}.")
        tx.commit()
