"""One scheduler leads, and is woken by other writers: a file lock and a pipe on SQLite, a lease on a server."""

import contextlib
import fcntl
import os
import secrets
import socket
import threading
import time
from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple

import sqlalchemy as sa
from sqlalchemy import Connection

from orchestrator.config import Settings
from orchestrator.forkserver import wire
from orchestrator.store import prepared, vendors
from orchestrator.store.database import CHANNEL, Database, DatabaseUnavailable
from orchestrator.store.schema import inbox, leader
from orchestrator.store.vendors import SecondsBetween, mysql

LEASE_SECONDS = 7
RENEWAL_SECONDS = 1.5
IDLE_TRANSACTION_SECONDS = 5
"""A frozen leader must lose its row lock before its lease ends, or no standby could take over."""
SHORTEST_PAUSE, LONGEST_PAUSE = 0.002, 0.05
_UNLESS_GUARDED = sa.select(leader.c.id).with_for_update(skip_locked=True)
_POOLED = "pooled-"
"""The name of a holder that has no session of its own begins so."""


class Deposed(Exception):
    pass


class Leader(NamedTuple):
    hostname: str
    pid: int
    parallelism: int
    backfills_only: bool


class Owner(NamedTuple):
    """The scheduler whose parse the database holds ran here."""

    hostname: str
    home: str
    dags_folder: str


class Leadership(ABC):
    _PREFIX = ""

    def __init__(self, db: Database, parallelism: int, *, backfills_only: bool) -> None:
        self._db = db
        self._holder = self._PREFIX + secrets.token_hex(8)
        self._is_ours = leader.c.holder == self._holder
        about = Leader(socket.gethostname(), os.getpid(), parallelism, backfills_only)
        place: dict[str, Any] = _place_of(db.settings)
        if backfills_only:  # A lone backfill is a command, which takes the DAGs from nobody.
            place = {name: sa.func.coalesce(leader.c[name], value) for name, value in place.items()}
        health: dict[str, Any] = {  # Keeping the lead shows nothing, but a new leader starts well.
            "worked_at": sa.case((self._is_ours, leader.c.worked_at), else_=sa.func.now()),
            "fault": sa.case((self._is_ours, leader.c.fault)),
        }
        # MySQL assigns in this order, and `health` must see the old holder.
        values = dict(health, holder=self._holder, heartbeat_at=sa.func.now(), **about._asdict(), **place)
        self._take = sa.update(leader).ordered_values(*values.items())

    @abstractmethod
    def acquire(self) -> bool:
        """Try to take the lead. This never waits long."""

    def resume(self) -> bool:
        """A leader that has lost the database may go on if nobody has led or parsed meanwhile."""
        return self.acquire()

    @abstractmethod
    def guard(self, tx: Connection) -> None:
        """Raise `Deposed`, or make sure that nobody else leads before `tx` ends."""

    def prolong(self, tx: Connection) -> None:  # noqa: B027
        """Keep the lead past a guarded `tx` that is about to end, however long it has taken."""

    @abstractmethod
    def guard_vacancy(self, tx: Connection) -> None:
        """Raise `Deposed`, or make sure that nobody at all leads before `tx` ends."""

    @abstractmethod
    def bell(self) -> int:
        """Return a descriptor that becomes readable when the inbox has a note."""

    def tend(self) -> bool:
        """Keep the lead, and return whether the bell has rung."""
        try:
            return bool(os.read(self.bell(), 1 << 16))
        except BlockingIOError:
            return False

    def record_progress(self, tx: Connection, fault: str | None) -> None:
        tx.execute(sa.update(leader).where(self._is_ours).values(worked_at=sa.func.now(), fault=fault))

    @abstractmethod
    def release(self) -> None: ...

    @classmethod
    @abstractmethod
    def is_held(cls, db: Database, tx: Connection) -> bool: ...


class _FileLock(Leadership):
    _lock: int | None = None
    _bell = -1

    def acquire(self) -> bool:
        if self._lock is None:
            self._lock = _try_lock(self._db, fcntl.LOCK_EX)
            if self._lock is None:
                return False
            self._bell = _open_bell(self._db)
        with self._db.write(patience=1) as tx:
            tx.execute(self._take)
        return True

    def guard(self, tx: Connection) -> None:
        """The lock is lost only with the process."""

    def guard_vacancy(self, tx: Connection) -> None:
        """A scheduler that takes the lock later has to wait for `tx`, because it begins with a write."""
        if self.is_held(self._db, tx):
            raise Deposed

    def bell(self) -> int:
        return self._bell

    def release(self) -> None:
        if self._lock is not None:
            os.close(self._bell)
            os.close(self._lock)
            self._lock = None

    @classmethod
    def is_held(cls, db: Database, tx: Connection) -> bool:
        lock = _try_lock(db, fcntl.LOCK_SH)
        if lock is not None:
            os.close(lock)
        return lock is None


def _open_bell(db: Database) -> int:
    with contextlib.suppress(FileExistsError):
        os.mkfifo(db.bell_path, 0o600)
    return os.open(db.bell_path, os.O_RDWR | os.O_NONBLOCK)


def _try_lock(db: Database, mode: int) -> int | None:
    lock = os.open(db.beside_file("leader"), os.O_CREAT | os.O_RDWR, 0o600)
    try:
        fcntl.flock(lock, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(lock)
        return None
    return lock


class _Lease(Leadership):
    """The leader's own session holds a lock named for it, so that its death is known without waiting for the lease.

    `guard` locks the leader's row if it is ours, for as long as the transaction does not stall.
    """

    _HAS_NO_SESSION: ClassVar[sa.ColumnElement[Any]]
    _PRESENT: ClassVar[sa.ColumnElement[Any]] = sa.func.now()
    _session: Connection | None = None
    _renewed = 0.0

    def acquire(self) -> bool:
        return self._take_if(self._is_ours | self._is_free())

    def resume(self) -> bool:
        return self._take_if(self._is_ours)

    def prolong(self, tx: Connection) -> None:
        """A standby that waits for the row then finds the lease renewed. Waiting for a parse's guard could deadlock."""
        is_old = time.monotonic() - self._renewed > 2 * RENEWAL_SECONDS
        if is_old and tx.scalar(_UNLESS_GUARDED.where(self._is_ours)):
            tx.execute(sa.update(leader).values(heartbeat_at=self._PRESENT))

    def guard_vacancy(self, tx: Connection) -> None:
        """It takes the lease with no session, so the lease is free again after `tx`, and a frozen leader is deposed."""
        tx.execute(sa.update(leader).where(self._is_free()).values(holder=self._holder))
        self.guard(tx)

    def release(self) -> None:
        self._close_session()

    @classmethod
    def is_held(cls, db: Database, tx: Connection) -> bool:
        return not tx.scalar(sa.select(cls._is_free()))

    @classmethod
    def _is_free(cls) -> sa.ColumnElement[bool]:
        has_expired = SecondsBetween(leader.c.heartbeat_at, sa.func.now()) > LEASE_SECONDS
        return leader.c.holder.is_(None) | has_expired | cls._HAS_NO_SESSION

    @abstractmethod
    def _session_lock(self) -> sa.ColumnElement[Any]: ...

    @abstractmethod
    def _listen(self) -> None: ...

    def _renew(self) -> None:
        if time.monotonic() - self._renewed > RENEWAL_SECONDS:
            self._renewed = time.monotonic()
            if not self._on_session(self._take.where(self._is_ours)):
                raise Deposed

    def _take_if(self, condition: sa.ColumnElement[bool]) -> bool:
        if not self._on_session(self._take.where(condition)):
            return False
        self._listen()
        return True

    def _on_session(self, statement: sa.Executable) -> bool:
        try:
            if self._session is None:
                self._session = self._db.engine.connect().execution_options(isolation_level="AUTOCOMMIT")
                self._session.execute(sa.select(self._session_lock()))
            return self._session.execute(statement).rowcount > 0
        except DatabaseUnavailable:
            self._close_session()
            raise

    def _close_session(self) -> None:
        if self._session is not None:
            self._session.invalidate()
            self._session.close()
            self._session = None


class _PostgresLease(_Lease):
    _IS_UNLOCKED = sa.func.pg_try_advisory_xact_lock_shared(sa.func.hashtext(leader.c.holder), type_=sa.Boolean)
    _HAS_NO_SESSION = ~leader.c.holder.startswith(_POOLED) & _IS_UNLOCKED
    _PRESENT = sa.func.clock_timestamp()  # Its `now()` is the start of the transaction.
    _FENCE = (
        sa.select(sa.func.set_config("idle_in_transaction_session_timeout", sa.bindparam("limit"), True))
        .where(leader.c.holder == sa.bindparam("holder"))
        .with_for_update(read=True)
    )

    def bell(self) -> int:
        return int(self._driver().fileno())

    def _session_lock(self) -> sa.ColumnElement[Any]:
        return sa.func.pg_advisory_lock(sa.func.hashtext(self._holder))

    def guard(self, tx: Connection) -> None:
        if not prepared.read(tx, self._FENCE, {"holder": self._holder, "limit": f"{IDLE_TRANSACTION_SECONDS}s"}):
            raise Deposed

    def _listen(self) -> None:
        self._on_session(sa.text(f"listen {CHANNEL}"))

    def tend(self) -> bool:
        self._renew()
        driver = self._driver()
        try:
            driver.poll()
        except driver.Error as error:
            self._close_session()
            raise sa.exc.OperationalError("listen", None, error) from None
        has_rung = bool(driver.notifies)
        driver.notifies.clear()
        return has_rung

    def _driver(self) -> Any:
        assert self._session
        return self._session.connection.driver_connection


class _Lookout:
    """MySQL and poolers cannot notify, so a thread watches the inbox, most often just after a note has come.

    A writer in the same home cuts its pause short, through the named pipe.
    """

    _NEWEST = sa.select(sa.func.max(inbox.c.id))

    def __init__(self, db: Database) -> None:
        self._db = db
        self._closing = threading.Event()
        self.bell, self._rope = socket.socketpair()
        self.bell.setblocking(False)
        self._pipes: list[int] = []
        with contextlib.suppress(OSError):  # Not every file system has named pipes.
            self._pipes.append(_open_bell(db))
        threading.Thread(target=self._serve, name="lookout", daemon=True).start()

    def close(self) -> None:
        self._closing.set()
        self.bell.close()

    def _serve(self) -> None:
        with self._rope, contextlib.suppress(ConnectionError):
            while self._pause(LONGEST_PAUSE):
                with contextlib.suppress(*DatabaseUnavailable):  # The scheduler meets the same outage, and reports it.
                    self._watch()
        for pipe in self._pipes:
            os.close(pipe)

    def _pause(self, seconds: float) -> bool:
        """Returns whether to go on."""
        for pipe in wire.wait((), self._pipes, seconds):
            with contextlib.suppress(BlockingIOError):  # A deposed leader may have been quicker.
                os.read(pipe, 1 << 16)
        return not self._closing.is_set()

    def _watch(self) -> None:
        seen, rung_at = None, 0.0
        with self._db.read().execution_options(isolation_level="AUTOCOMMIT") as session:
            while self._pause(min(SHORTEST_PAUSE + (time.monotonic() - rung_at) / 10, LONGEST_PAUSE)):
                # Ids do not commit in order, but a late one is the newest once the others have been taken.
                if (newest := session.scalar(self._NEWEST)) not in (seen, None):
                    self._rope.send(b".")
                    rung_at = time.monotonic()
                seen = newest


class _PollingLease(_Lease):
    _lookout: _Lookout | None = None

    def bell(self) -> int:
        assert self._lookout
        return self._lookout.bell.fileno()

    def release(self) -> None:
        super().release()
        if self._lookout:
            self._lookout.close()
            self._lookout = None

    def _listen(self) -> None:
        self._lookout = self._lookout or _Lookout(self._db)

    def tend(self) -> bool:
        self._renew()
        return Leadership.tend(self)


class _PooledLease(_PollingLease, _PostgresLease):
    """A pooler would leave a session's lock with a stranger. So this lease ends only when given back, or in time."""

    _PREFIX = _POOLED

    def release(self) -> None:
        if self._session is not None and self._lookout:
            with contextlib.suppress(*DatabaseUnavailable):
                self._on_session(sa.update(leader).where(self._is_ours).values(holder=None))
        super().release()

    def _session_lock(self) -> sa.ColumnElement[Any]:
        return sa.null()


class _MySQLLease(_PollingLease):
    _HAS_NO_SESSION = sa.func.is_free_lock(mysql.lock_name(leader.c.holder))
    _FENCE = sa.select(leader.c.holder).with_for_update(read=True)

    def acquire(self) -> bool:
        """A standby must not queue for a guarded row: InnoDB would put the leader's `prolong` behind it."""
        is_open = self._on_session(sa.select(leader.c.id).where(self._is_ours | self._is_free()))
        return is_open and self._on_session(_UNLESS_GUARDED) and super().acquire()

    def _session_lock(self) -> sa.ColumnElement[Any]:
        return sa.func.get_lock(mysql.lock_name(self._holder), 0)

    def guard(self, tx: Connection) -> None:
        mysql.undo_afterwards(tx, "set wait_timeout = default")
        tx.exec_driver_sql(f"set wait_timeout = {IDLE_TRANSACTION_SECONDS}")
        if tx.scalar(self._FENCE) != self._holder:
            raise Deposed


def _kind(db: Database) -> type[_FileLock | _PostgresLease | _MySQLLease]:
    return _FileLock if db.is_sqlite else _MySQLLease if db.engine.dialect.name == "mysql" else _PostgresLease


def candidate(db: Database, parallelism: int, *, backfills_only: bool) -> Leadership:
    with db.read() as tx:
        is_pooled = vendors.of(tx).is_pooled(tx.connection.driver_connection)
    return (_PooledLease if is_pooled else _kind(db))(db, parallelism, backfills_only=backfills_only)


def current(db: Database) -> Leader | None:
    with db.read() as tx:
        return current_within(db, tx)


def current_within(db: Database, tx: Connection) -> Leader | None:
    if not _kind(db).is_held(db, tx):
        return None
    row = tx.execute(sa.select(*(leader.c[name] for name in Leader._fields))).one()
    return Leader(*row) if row.pid else None


def progress(tx: Connection) -> tuple[float, str | None]:
    """Return the seconds since the leader's last record, by the database's clock, and the fault that it names."""
    seconds, fault = tx.execute(sa.select(SecondsBetween(leader.c.worked_at, sa.func.now()), leader.c.fault)).one()
    return float(seconds or 0), fault


def check_writable(db: Database) -> None:
    """Raise if a server is read-only. Nothing is changed or locked, which SQLite has no way to promise."""
    if not db.is_sqlite:
        with db.write() as tx:
            tx.execute(sa.update(leader).where(sa.false()).values(fault=None))


def guard_vacancy(db: Database, tx: Connection) -> None:
    """A command calls this before it does what only the leader may. It raises `Deposed` if there is one."""
    _kind(db)(db, 0, backfills_only=True).guard_vacancy(tx)


def owner(tx: Connection) -> Owner | None:
    row = tx.execute(sa.select(*(leader.c[name] for name in Owner._fields))).one()
    return Owner(*row) if row.dags_folder else None


def set_owner(tx: Connection, settings: Settings) -> None:
    tx.execute(sa.update(leader).values(hostname=socket.gethostname(), **_place_of(settings)))


def _place_of(settings: Settings) -> dict[str, str]:
    return {"home": str(settings.home), "dags_folder": str(settings.dags_folder)}
