"""Which workers exist. One on this machine also holds a file lock, which outlives every process of its tries."""

import contextlib
import fcntl
import os
import secrets
import socket
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import sqlalchemy as sa
from sqlalchemy import Connection

from orchestrator.config import Settings
from orchestrator.store import jobs
from orchestrator.store.schema import worker


class WorkerRow(NamedTuple):
    id: str
    hostname: str
    pid: int
    heartbeats: int


class Presence:
    """This process as a worker."""

    def __init__(self, settings: Settings) -> None:
        self.id = secrets.token_hex(8)
        self.hostname = socket.gethostname()
        self._settings = settings
        self.lock = os.open(_lock_path(settings, self.id), os.O_CREAT | os.O_RDWR, 0o600)
        fcntl.flock(self.lock, fcntl.LOCK_EX)

    def announce(self, tx: Connection, now: datetime) -> None:
        if not self.beat(tx):
            tx.execute(
                sa.insert(worker), {"id": self.id, "hostname": self.hostname, "pid": os.getpid(), "started_at": now}
            )

    def beat(self, tx: Connection) -> bool:
        """False if a scheduler has given this worker up."""
        beating = sa.update(worker).where(worker.c.id == self.id).values(heartbeats=worker.c.heartbeats + 1)
        return bool(tx.execute(beating).rowcount)

    def close(self) -> None:
        os.close(self.lock)


def everyone(tx: Connection) -> list[WorkerRow]:
    return [WorkerRow(*row) for row in tx.execute(sa.select(*(worker.c[name] for name in WorkerRow._fields)))]


def is_gone(settings: Settings, worker_id: str) -> bool | None:
    """None for a worker that is not on this machine."""
    try:
        with _lock_path(settings, worker_id).open() as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    except FileNotFoundError:
        return None
    return True


def remove(tx: Connection, worker_id: str) -> None:
    jobs.release_all(tx, worker_id)
    tx.execute(sa.delete(worker).where(worker.c.id == worker_id))


def remove_lock(settings: Settings, worker_id: str) -> None:
    """Only after `remove` has been committed, or the worker would look like one on another machine."""
    with contextlib.suppress(FileNotFoundError):
        _lock_path(settings, worker_id).unlink()


def _lock_path(settings: Settings, worker_id: str) -> Path:
    return settings.run_folder / f"worker-{worker_id}.lock"
