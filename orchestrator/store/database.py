"""Connections and transactions."""

import contextlib
import os
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Protocol, TypeVar

import sqlalchemy as sa
from sqlalchemy import Connection

from orchestrator.config import Settings
from orchestrator.errors import UserError
from orchestrator.model.masking import describe_error, mask_address
from orchestrator.store import vendors
from orchestrator.store.cipher import Cipher
from orchestrator.store.vendors.sqlite import HAS_WAL_RESET_BUG, LOCK_PATIENCE, checkpoint_if_due, take_write_lock

CHANNEL = "orch_inbox"
_RING = "ring the scheduler"
_LAST_WRITES = "write before the commit"

DatabaseUnavailable = (sa.exc.OperationalError, sa.exc.InterfaceError, sa.exc.InternalError, sa.exc.TimeoutError)
"""Errors that mean the database is away, locked or full, rather than that a statement is wrong."""


def parse_url(written: str, what: str) -> sa.URL:
    """The parser's own errors, and a driver's about a mangled host, would repeat a part of the password."""
    with contextlib.suppress(sa.exc.ArgumentError, ValueError):
        if "@" not in ((url := sa.make_url(written)).host or ""):
            return url
    raise UserError(f"{what} is not a URL like postgresql://user:password@host/name. Write an @ in a password as %40.")


def refusal_of(tx: Connection, write: Callable[[], object]) -> str | None:
    """Return why an author's values cannot be stored, if so. `write` is then undone, and the rest of `tx` stands."""
    try:
        with tx.begin_nested():
            write()
    except DatabaseUnavailable:
        raise
    except Exception as error:
        return describe_error(error)[:500]
    return None


def ring_on_commit(tx: Connection) -> None:
    tx.info[_RING] = True


class LastWrite(Protocol):
    def write(self, tx: Connection) -> None: ...


_Write = TypeVar("_Write", bound=LastWrite)


def before_commit(tx: Connection, kind: type[_Write]) -> _Write:
    """Return the transaction's one value of this kind, which is written after all else."""
    pending: dict[type[_Write], _Write] = tx.info.setdefault(_LAST_WRITES, {})
    return pending.get(kind) or pending.setdefault(kind, kind())


class Database:
    """Get one from `store.setup.open_database`, which checks the schema."""

    patience = LOCK_PATIENCE

    def __init__(self, settings: Settings, pool_size: int = 5) -> None:
        """It keeps up to `pool_size` connections open. Any more are closed after each use."""
        self.settings = settings
        self.engine = _create_engine(settings, pool_size)
        sa.event.listen(self.engine, "handle_error", _classify_error)
        self.is_sqlite = self.engine.dialect.name == "sqlite"

    @cached_property
    def cipher(self) -> Cipher:
        return Cipher(self.settings, self.read)

    @property
    def address(self) -> str:
        """The URL as messages show it."""
        return mask_address(repr(self.engine.url))

    def beside_file(self, suffix: str) -> Path:
        """A file next to the SQLite file, where every process that shares the database finds it."""
        return Path(f"{self.engine.url.database}-{suffix}")

    @cached_property
    def bell_path(self) -> Path:
        """A writer rings this named pipe. With a server, only a scheduler of the same home that must poll listens."""
        return self.beside_file("bell") if self.is_sqlite else self.settings.run_folder / "bell"

    def read(self) -> Connection:
        """Use it in a `with`. Each statement sees what is committed by then."""
        return self.engine.connect()

    @contextlib.contextmanager
    def write(self, patience: float | None = None) -> Iterator[Connection]:
        """One transaction, durable once the block has ended. `patience` is for SQLite's one write lock."""
        with self.engine.begin() as tx:
            if self.is_sqlite:
                take_write_lock(tx, self.patience if patience is None else patience)
            tx.info.pop(_RING, None)
            tx.info.pop(_LAST_WRITES, None)
            yield tx
            for each in tx.info.pop(_LAST_WRITES, {}).values():
                each.write(tx)
            must_ring = tx.info.pop(_RING, False)
            if must_ring and self.engine.dialect.name == "postgresql":
                tx.exec_driver_sql(f"notify {CHANNEL}")
        if must_ring:
            self._ring()
        if self.is_sqlite and HAS_WAL_RESET_BUG:
            checkpoint_if_due(self.engine, self._wal)

    def close(self) -> None:
        self.engine.dispose()

    @cached_property
    def _wal(self) -> str:
        """SQLite follows links before it names this file."""
        return f"{os.path.realpath(str(self.engine.url.database))}-wal"

    def _ring(self) -> None:
        # With no scheduler the pipe has no reader, and with a busy one it may be full: neither matters.
        with contextlib.suppress(OSError):
            bell = os.open(self.bell_path, os.O_WRONLY | os.O_NONBLOCK)
            try:
                os.write(bell, b".")
            finally:
                os.close(bell)


def _classify_error(context: sa.engine.ExceptionContext) -> Exception | None:
    """`DatabaseUnavailable` is waited out, so it must cover every lost connection, and no lasting error."""
    error, cause = context.sqlalchemy_exception, context.original_exception
    vendor = vendors.BY_NAME[context.dialect.name]
    if error and vendor.is_read_only(cause):
        context.is_disconnect = True  # The session would stay so, while a new one may find the new primary.
    if error and context.is_disconnect and not isinstance(error, DatabaseUnavailable):
        return sa.exc.OperationalError(None, None, cause, connection_invalidated=True)
    if isinstance(error, DatabaseUnavailable) and vendor.is_past_limit(cause):
        return sa.exc.DataError(None, None, cause)
    return None


def _create_engine(settings: Settings, pool_size: int) -> sa.Engine:
    try:
        url = parse_url(settings.database_url, "[database] sql_alchemy_conn")
        if not (vendor := vendors.BY_NAME.get(name := url.drivername.partition("+")[0])):
            raise UserError(f"[database] sql_alchemy_conn names {name}; use SQLite, PostgreSQL, MySQL or MariaDB.")
        return vendor.create_engine(url, settings.home, pool_size)
    except (sa.exc.ArgumentError, ImportError, ValueError) as error:
        raise UserError(f"[database] sql_alchemy_conn cannot be used: {error}") from None
