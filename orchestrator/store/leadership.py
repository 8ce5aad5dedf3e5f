"""One scheduler leads, and is woken by other writers: a file lock and a pipe on SQLite, a lease on a server."""

import contextlib
import fcntl
import os
import secrets
import socket
import time
from abc import ABC, abstractmethod
from datetime import timedelta
from typing import Any, NamedTuple

import sqlalchemy as sa
from sqlalchemy import Connection

from orchestrator.store.database import CHANNEL, Database, Trouble
from orchestrator.store.schema import leader

LEASE = timedelta(seconds=7)
RENEWAL_SECONDS = 1.5
IDLE_TRANSACTION_LIMIT = "5s"
"""A frozen leader must lose its row lock before its lease ends, or no standby could take over."""


class Deposed(Exception):
    pass


class Leader(NamedTuple):
    hostname: str
    pid: int
    parallelism: int
    backfills_only: bool


class Leadership(ABC):
    def __init__(self, db: Database, parallelism: int, *, backfills_only: bool) -> None:
        self._db = db
        self._holder = secrets.token_hex(8)
        about = Leader(socket.gethostname(), os.getpid(), parallelism, backfills_only)
        self._take = sa.update(leader).values(holder=self._holder, heartbeat_at=sa.func.now(), **about._asdict())

    @abstractmethod
    def acquire(self) -> bool:
        """Never waits long. Also for a leader that has lost the database and wants to go on."""

    @abstractmethod
    def guard(self, tx: Connection) -> None:
        """Raise `Deposed`, or make sure that nobody else leads before `tx` ends."""

    @abstractmethod
    def bell(self) -> int:
        """A descriptor that becomes readable when the inbox has a note."""

    @abstractmethod
    def tend(self) -> bool:
        """Keep the lead. Returns whether the bell has rung."""

    @abstractmethod
    def release(self) -> None: ...

    @staticmethod
    @abstractmethod
    def is_held(db: Database, tx: Connection) -> bool: ...


class _FileLock(Leadership):
    _lock: int | None = None
    _bell = -1

    def acquire(self) -> bool:
        if self._lock is None:
            self._lock = _try_lock(self._db, fcntl.LOCK_EX)
            if self._lock is None:
                return False
            with contextlib.suppress(FileExistsError):
                os.mkfifo(self._db.beside_file("bell"), 0o600)
            self._bell = os.open(self._db.beside_file("bell"), os.O_RDWR | os.O_NONBLOCK)
        with self._db.write(patience=1) as tx:
            tx.execute(self._take)
        return True

    def guard(self, tx: Connection) -> None:
        """The lock is lost only with the process."""

    def bell(self) -> int:
        return self._bell

    def tend(self) -> bool:
        try:
            return bool(os.read(self._bell, 1 << 16))
        except BlockingIOError:
            return False

    def release(self) -> None:
        if self._lock is not None:
            os.close(self._bell)
            os.close(self._lock)
            self._lock = None

    @staticmethod
    def is_held(db: Database, tx: Connection) -> bool:
        lock = _try_lock(db, fcntl.LOCK_SH)
        if lock is not None:
            os.close(lock)
        return lock is None


def _try_lock(db: Database, mode: int) -> int | None:
    lock = os.open(db.beside_file("leader"), os.O_CREAT | os.O_RDWR, 0o600)
    try:
        fcntl.flock(lock, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(lock)
        return None
    return lock


# A leader's listening session holds a lock named for it, so that its death is known without waiting for the lease.
_HAS_NO_SESSION = sa.func.pg_try_advisory_xact_lock_shared(sa.func.hashtext(leader.c.holder))
_IS_FREE = leader.c.holder.is_(None) | (leader.c.heartbeat_at < sa.func.now() - LEASE) | _HAS_NO_SESSION
_LIMIT_IDLING = sa.func.set_config("idle_in_transaction_session_timeout", IDLE_TRANSACTION_LIMIT, True)


class _Lease(Leadership):
    _session: Connection | None = None
    _renewed = 0.0

    def __init__(self, db: Database, parallelism: int, *, backfills_only: bool) -> None:
        super().__init__(db, parallelism, backfills_only=backfills_only)
        self._is_ours = leader.c.holder == self._holder
        self._guard = sa.select(_LIMIT_IDLING).where(self._is_ours).with_for_update(read=True)

    def acquire(self) -> bool:
        if not self._on_session(self._take.where(self._is_ours | _IS_FREE)):
            return False
        self._on_session(sa.text(f"listen {CHANNEL}"))
        return True

    def guard(self, tx: Connection) -> None:
        if tx.execute(self._guard).first() is None:
            raise Deposed

    def bell(self) -> int:
        return int(self._driver().fileno())

    def tend(self) -> bool:
        if time.monotonic() - self._renewed > RENEWAL_SECONDS:
            self._renewed = time.monotonic()
            if not self._on_session(self._take.where(self._is_ours)):
                raise Deposed
        driver = self._driver()
        try:
            driver.poll()
        except driver.Error as error:
            self._close_session()
            raise sa.exc.OperationalError("listen", None, error) from None
        has_rung = bool(driver.notifies)
        driver.notifies.clear()
        return has_rung

    def release(self) -> None:
        self._close_session()

    @staticmethod
    def is_held(db: Database, tx: Connection) -> bool:
        return not tx.scalar(sa.select(_IS_FREE))

    def _driver(self) -> Any:
        assert self._session
        return self._session.connection.driver_connection

    def _on_session(self, statement: sa.Executable) -> bool:
        try:
            if self._session is None:
                self._session = self._db.engine.connect().execution_options(isolation_level="AUTOCOMMIT")
                self._session.execute(sa.select(sa.func.pg_advisory_lock(sa.func.hashtext(self._holder))))
            return self._session.execute(statement).rowcount > 0
        except Trouble:
            self._close_session()
            raise

    def _close_session(self) -> None:
        if self._session is not None:
            self._session.invalidate()
            self._session.close()
            self._session = None


def _kind(db: Database) -> type[_FileLock | _Lease]:
    return _FileLock if db.is_sqlite else _Lease


def candidate(db: Database, parallelism: int, *, backfills_only: bool) -> Leadership:
    return _kind(db)(db, parallelism, backfills_only=backfills_only)


def current(db: Database) -> Leader | None:
    with db.read() as tx:
        if not _kind(db).is_held(db, tx):
            return None
        row = tx.execute(sa.select(*(leader.c[name] for name in Leader._fields))).one()
    return Leader(*row) if row.pid else None
