"""Connections and transactions."""

import contextlib
import os
import sqlite3
import time
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy import Connection

from orchestrator.config import Settings
from orchestrator.errors import UserError
from orchestrator.store.cipher import Cipher

CHANNEL = "orch_inbox"
LOCK_PATIENCE = 30.0
_RING = "ring the scheduler"

Trouble = (sa.exc.OperationalError, sa.exc.InterfaceError, sa.exc.InternalError, sa.exc.TimeoutError)
"""Errors that mean the database is away, locked or full, rather than that a statement is wrong."""


def describe(trouble: Exception) -> str:
    return " ".join(str(getattr(trouble, "orig", None) or trouble).split())


def ring_on_commit(tx: Connection) -> None:
    tx.info[_RING] = True


class Database:
    """Get one from `store.setup.open_database`, which checks the schema."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.engine = _create_engine(settings)
        self.is_sqlite = self.engine.dialect.name == "sqlite"

    @cached_property
    def cipher(self) -> Cipher:
        return Cipher(self.settings, self.read)

    def beside_file(self, suffix: str) -> Path:
        """A file next to the SQLite file, where every process that shares the database finds it."""
        return Path(f"{self.engine.url.database}-{suffix}")

    def read(self) -> Connection:
        """Use it in a `with`. Each statement sees what is committed by then."""
        return self.engine.connect()

    @contextlib.contextmanager
    def write(self, patience: float = LOCK_PATIENCE) -> Iterator[Connection]:
        """One transaction, durable once the block has ended. `patience` is for SQLite's one write lock."""
        with self.engine.begin() as tx:
            if self.is_sqlite:
                _take_write_lock(tx, patience)
            tx.info.pop(_RING, None)
            yield tx
            must_ring = tx.info.pop(_RING, False)
            if must_ring and self.engine.dialect.name == "postgresql":
                tx.exec_driver_sql(f"notify {CHANNEL}")
        if must_ring and self.is_sqlite:
            self._ring()

    def close(self) -> None:
        self.engine.dispose()

    def _ring(self) -> None:
        # With no scheduler the pipe has no reader, and with a busy one it may be full: neither matters.
        with contextlib.suppress(OSError):
            bell = os.open(self.beside_file("bell"), os.O_WRONLY | os.O_NONBLOCK)
            try:
                os.write(bell, b".")
            finally:
                os.close(bell)


def _create_engine(settings: Settings) -> sa.Engine:
    try:
        url = sa.make_url(settings.database_url)
        if url.drivername in ("postgres", "postgresql"):
            url = url.set(drivername="postgresql+psycopg2")
        if url.get_backend_name() == "sqlite":
            return _sqlite_engine(url, settings.home)
        if url.get_backend_name() != "postgresql":
            raise UserError(f"[database] sql_alchemy_conn names {url.get_backend_name()}; use SQLite or PostgreSQL.")
        options = {"connect_timeout": 10, "keepalives_idle": 15, "keepalives_interval": 5, "tcp_user_timeout": 30_000}
        return sa.create_engine(url, connect_args=options, max_overflow=32, hide_parameters=True)
    except (sa.exc.ArgumentError, ImportError, ValueError) as error:
        raise UserError(f"[database] sql_alchemy_conn cannot be used: {error}") from None


def _sqlite_engine(url: sa.URL, home: Path) -> sa.Engine:
    if url.database in (None, "", ":memory:"):
        raise UserError("[database] sql_alchemy_conn must name a file, because several processes share the database.")
    path = home / os.path.expanduser(url.database)
    engine = sa.create_engine(
        url.set(database=str(path)),
        connect_args={"isolation_level": None, "timeout": LOCK_PATIENCE, "check_same_thread": False},
        max_overflow=-1,
        hide_parameters=True,
    )

    @sa.event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: Any) -> None:
        connection.executescript("pragma foreign_keys = on; pragma synchronous = full")

    return engine


def _take_write_lock(tx: Connection, patience: float) -> None:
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
