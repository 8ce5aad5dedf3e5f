"""Changes to the schema of a database that exists."""

import contextlib
import time
from collections.abc import Iterator
from pathlib import Path

import sqlalchemy as sa
from sqlalchemy import Connection

from orchestrator.errors import UserError
from orchestrator.files import presence
from orchestrator.store import leadership, schema, setup, vendors, workers
from orchestrator.store.database import Database
from orchestrator.store.workers import WorkerRow

SCRIPTS = Path(__file__).parents[2] / "migrations"


def busy_workers(db: Database) -> Iterator[list[WorkerRow]]:
    """Yield the workers that may still be running tries, again and again until there are none."""
    heard: dict[tuple[str, int], float] = {}

    def is_alive(worker: WorkerRow) -> bool:
        if (is_gone := presence.is_gone(db.settings, worker.id)) is not None:
            return not is_gone
        return time.monotonic() - heard.setdefault((worker.id, worker.heartbeats), time.monotonic()) <= worker.lease

    while True:
        _refuse_scheduler(db)
        with db.read() as tx:
            alive = list(filter(is_alive, workers.everyone_in_any_schema(tx)))
        if not alive:
            return
        yield alive


def upgrade(db: Database, revision: str = "head") -> None:
    """Run every migration that is due, in one transaction. MySQL alone cannot take one back that fails."""
    from alembic import command  # Slow to import.
    from alembic.config import Config

    with _changing_schema(db) as tx:
        config = Config(attributes={"connection": tx, "settings": db.settings})
        config.set_main_option("script_location", str(SCRIPTS).replace("%", "%%"))
        command.upgrade(config, revision)


def drop_all(db: Database) -> None:
    with _changing_schema(db) as tx:
        schema.metadata.drop_all(tx)
        sa.Table(setup.VERSION_TABLE, sa.MetaData()).drop(tx)


@contextlib.contextmanager
def _changing_schema(db: Database) -> Iterator[Connection]:
    _refuse_scheduler(db)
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


def _refuse_scheduler(db: Database) -> None:
    if setup.stored_revision(db) and (leader := leadership.current(db)):
        raise UserError(
            f"A scheduler is using this database (process {leader.pid} on {leader.hostname}). Stop it first."
        )
