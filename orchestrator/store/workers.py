"""Which workers exist. One on this machine also holds a lock, of `files/presence.py`."""

import math
from collections.abc import Collection
from datetime import datetime
from typing import Any, NamedTuple

import sqlalchemy as sa
from msgspec.structs import asdict
from sqlalchemy import Connection

from orchestrator.config import Settings
from orchestrator.errors import UserError
from orchestrator.model.states import LIVE, STOPPING, TaskState
from orchestrator.model.teams import NO_TEAM
from orchestrator.model.work import Identity
from orchestrator.store import cipher, jobs, prepared, vendors
from orchestrator.store.schema import dag, dag_run, job, task_instance, worker


class WorkerRow(NamedTuple):
    id: str
    hostname: str
    pid: int
    heartbeats: int
    lease: float
    queues: tuple[str, ...]
    credential: str | None = None
    team: str = NO_TEAM

    @property
    def name(self) -> str:
        return f"Its worker (process {self.pid} on {self.hostname})"


_ALL = sa.select(*worker.c[WorkerRow._fields])
_HELD_ROW = sa.select(worker.c.id).where(worker.c.id == sa.bindparam("id")).with_for_update(read=True, key_share=True)
_FREE_ROW = _HELD_ROW.with_for_update(key_share=True, skip_locked=True)


def announce(tx: Connection, identity: Identity, now: datetime, **columns: Any) -> bool:
    """Returns whether the worker was known already. If not, its new row also gets the `columns`."""
    if beat(tx, identity):
        return True
    tx.execute(sa.insert(worker), asdict(identity) | columns | {"started_at": now})
    return False


def beat(tx: Connection, identity: Identity) -> bool:
    """Returns False if a scheduler has given this worker up."""
    beating = sa.update(worker).where(worker.c.id == identity.id).values(heartbeats=worker.c.heartbeats + 1)
    return bool(tx.execute(beating, {"queues": identity.queues}).rowcount)


def key_ids(settings: Settings) -> tuple[str, ...]:
    """Return the fingerprints of the keys that this process has."""
    try:
        return tuple(map(cipher.fingerprint, cipher.read_keys(settings)))
    except UserError:
        return ()


def limit_idling(engine: sa.Engine, lease: float) -> None:
    """Have the server end a transaction of this worker's that stalls, as when its network goes.

    Otherwise its row locks would outlast its lease by hours, and hold up the scheduler that gives it up.
    """
    vendors.of(engine).limit_idling(engine, math.ceil(min(lease / 2, 30)))
    engine.dispose()


def everyone(tx: Connection) -> list[WorkerRow]:
    return [WorkerRow(*row) for row in tx.execute(_ALL)]


def everyone_in_any_schema(tx: Connection) -> list[WorkerRow]:
    """It reads only the columns that the first migration has made."""
    return [WorkerRow(*row) for row in tx.execute(sa.select(*worker.c[WorkerRow._fields[:6]]))]


def find(tx: Connection, worker_id: str) -> WorkerRow | None:
    row = tx.execute(_ALL.where(worker.c.id == worker_id)).first()
    return WorkerRow(*row) if row else None


def hold_row(tx: Connection, worker_id: str) -> bool:
    """Returns whether the worker has a row, which then stays until `tx` ends."""
    return tx.scalar(_HELD_ROW, {"id": worker_id}) is not None


def try_lock(tx: Connection, worker_id: str) -> bool:
    """Returns whether the worker has a row that nobody else has locked. It never waits, and so cannot deadlock."""
    return bool(prepared.read(tx, _FREE_ROW, {"id": worker_id}))


def has_work(tx: Connection, worker_id: str) -> bool:
    has_try = sa.exists().where(task_instance.c.state.in_(LIVE), task_instance.c.worker_id == worker_id)
    return bool(tx.scalar(sa.select(has_try | sa.exists().where(job.c.worker_id == worker_id))))


def with_tries_to_stop(tx: Connection) -> set[str]:
    return set(tx.scalars(sa.select(task_instance.c.worker_id).where(task_instance.c.state.in_(STOPPING))))


def teams_of_tries(tx: Connection, instance_pks: Collection[int] | None = None) -> dict[int, str]:
    """Return the team of each of these instances, or else of each that is queued."""
    ti = task_instance.c
    which = ti.state == TaskState.QUEUED if instance_pks is None else ti.id.in_(instance_pks)
    teams = sa.select(ti.id, dag.c.team).select_from(task_instance.join(dag_run).join(dag)).where(which)
    return {row.id: row.team for row in tx.execute(teams)}


def is_silent_since(tx: Connection, seen: WorkerRow) -> bool:
    """The row is locked, so a worker that is silent stays so until `tx` ends."""
    beats = sa.select(worker.c.heartbeats).where(worker.c.id == seen.id).with_for_update()
    return bool(tx.scalar(beats) == seen.heartbeats)


def set_receipt(tx: Connection, worker_id: str, token: str) -> None:
    tx.execute(sa.update(worker).where(worker.c.id == worker_id).values(receipt=token))


def receipt(tx: Connection, worker_id: str) -> str | None:
    """The lock waits for a commit that is still under way."""
    return tx.execute(sa.select(worker.c.receipt).where(worker.c.id == worker_id).with_for_update()).scalar()


def remove(tx: Connection, worker_id: str) -> None:
    jobs.release_all(tx, worker_id)
    tx.execute(sa.delete(worker).where(worker.c.id == worker_id))
