"""SQLite: one file, and one writer at a time."""

import contextlib
import os
import sqlite3
import time
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy import Connection
from sqlalchemy.dialects import sqlite

from orchestrator.errors import UserError
from orchestrator.store.vendors.base import Expression, Replacements, Vendor

LOCK_PATIENCE, CHECKPOINT_PATIENCE = 30.0, 0.05
OLDEST_VERSION = (3, 35)
"""It brought NOT MATERIALIZED and DROP COLUMN."""
HAS_WAL_RESET_BUG = sqlite3.sqlite_version_info < (3, 51, 3)
"""A commit during another connection's checkpoint can corrupt the file. See sqlite.org/wal.html."""
WAL_BYTES = 4 << 20
"""SQLite's own checkpoints start at this size too."""


class SQLite(Vendor):
    def create_engine(self, url: sa.URL, home: Path, pool_size: int) -> sa.Engine:
        if url.database in (None, "", ":memory:"):
            raise UserError(
                "[database] sql_alchemy_conn must name a file, because several processes share the database."
            )
        if sqlite3.sqlite_version_info < OLDEST_VERSION:
            raise UserError(
                f"This Python has SQLite {sqlite3.sqlite_version}, and orch needs {'.'.join(map(str, OLDEST_VERSION))} "
                "or later. Use a Python with a newer one, or set [database] sql_alchemy_conn to a PostgreSQL database."
            )
        path = home / os.path.expanduser(url.database)
        engine = sa.create_engine(
            url.set(database=str(path)),
            connect_args={"isolation_level": None, "timeout": LOCK_PATIENCE, "check_same_thread": False},
            pool_size=pool_size,
            max_overflow=-1,
            hide_parameters=True,
        )

        @sa.event.listens_for(engine, "connect")
        def configure(connection: sqlite3.Connection, _: Any) -> None:
            # On macOS, only a full fsync reaches the disk.
            connection.executescript("pragma foreign_keys = on; pragma synchronous = full; pragma fullfsync = on")
            if HAS_WAL_RESET_BUG:
                connection.executescript(f"pragma wal_autocheckpoint = 0; pragma journal_size_limit = {WAL_BYTES}")

        return engine

    def take_turn(self, tx: Connection, name: str) -> None:
        """All writers take turns."""

    def upsert(self, table: sa.Table, replacements: Replacements) -> sa.Insert:
        new = sqlite.insert(table)
        return new.on_conflict_do_update(index_elements=table.primary_key, set_=replacements(new.excluded))

    def is_past_limit(self, error: Any) -> bool:
        return str(error).startswith(("too many", "Expression tree is too large"))

    def seconds_between(self, start: Expression, end: Expression) -> Expression:
        """SQLite keeps whole milliseconds. Unless they are rounded, 50 s may come out as a little less."""
        return sa.func.round((sa.func.julianday(end) - sa.func.julianday(start)) * 86_400_000, type_=sa.Float) / 1000


def checkpoint_if_due(engine: sa.Engine, wal: str) -> None:
    """Hold the write lock meanwhile, so that nobody commits. If that fails, the next commit calls this again."""
    with contextlib.suppress(OSError, sa.exc.OperationalError):
        if os.stat(wal).st_size > WAL_BYTES:
            with engine.begin() as holder, engine.connect() as other:
                take_write_lock(holder, CHECKPOINT_PATIENCE)
                other.exec_driver_sql("pragma wal_checkpoint(passive)").all()


def take_write_lock(tx: Connection, patience: float) -> None:
    """SQLite's own wait sleeps a millisecond or more at a time, which is longer than most of our transactions."""
    driver: Any = tx.connection.driver_connection
    give_up, pause = time.monotonic() + patience, 0.00005
    driver.execute("pragma busy_timeout = 0")
    try:
        while True:
            try:
                driver.execute("begin immediate")
                return
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY or time.monotonic() > give_up:
                    raise sa.exc.OperationalError("begin immediate", None, error) from None
            time.sleep(pause)
            pause = min(pause * 1.2, 0.005)
    finally:
        driver.execute(f"pragma busy_timeout = {LOCK_PATIENCE * 1000:.0f}")
