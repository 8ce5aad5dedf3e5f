"""DAGs and their versions."""

import threading
from collections import OrderedDict
from collections.abc import Collection, Iterable
from datetime import datetime

import msgspec
import sqlalchemy as sa
from sqlalchemy import Connection

from orchestrator.errors import NotFound
from orchestrator.model.plan import Plan
from orchestrator.model.runs import DagStatus
from orchestrator.model.spec import DagSpec
from orchestrator.model.ticks import Tick
from orchestrator.store import prepared
from orchestrator.store.batches import chunks
from orchestrator.store.schema import dag, dag_file, dag_version

_version, _older = dag_version.c, dag_version.alias().c
VERSION_NUMBER = (
    sa.select(sa.func.count()).where(_older.dag_id == _version.dag_id, _older.id <= _version.id).scalar_subquery()
)
"""A version's number is its place among those of its DAG that are kept."""
CACHED_TASKS = 200_000

_STATUS = sa.select(*(dag.c[name] for name in DagStatus.__struct_fields__))
_STATUS_OF = _STATUS.where(dag.c.dag_id == sa.bindparam("dag_id"))
_UPDATE = sa.update(dag).where(dag.c.dag_id == sa.bindparam("name"))
_UPDATE_IF_SWITCHED = _UPDATE.where(dag.c.is_paused != sa.bindparam("paused"))


class _PlanCache:
    """Versions never change, so a plan is good for as long as its engine. The least recently used go first."""

    def __init__(self) -> None:
        self._plans: OrderedDict[tuple[sa.Engine, int], Plan] = OrderedDict()
        self._tasks = 0
        self._lock = threading.Lock()

    def get(self, tx: Connection, version_id: int) -> Plan:
        key = (tx.engine, version_id)
        with self._lock:
            if key not in self._plans:
                text = tx.execute(sa.select(dag_version.c.spec).where(dag_version.c.id == version_id)).scalar_one()
                self._plans[key] = Plan(msgspec.json.decode(text, type=DagSpec))
                self._tasks += len(self._plans[key].tasks) + 1
                while self._tasks > CACHED_TASKS and len(self._plans) > 1:
                    self._tasks -= len(self._plans.popitem(last=False)[1].tasks) + 1
            self._plans.move_to_end(key)
            return self._plans[key]


plan = _PlanCache().get


def find(tx: Connection, dag_id: str) -> DagStatus | None:
    row = tx.execute(_STATUS_OF, {"dag_id": dag_id}).first()
    return DagStatus(*row) if row else None


def get(tx: Connection, dag_id: str) -> DagStatus:
    if status := find(tx, dag_id):
        return status
    has_broken_files = any(tx.scalars(sa.select(dag_file.c.error)).all())
    hint = " It may be in a file that fails to import: see `orch dags list-import-errors`." * has_broken_files
    raise NotFound("DAG", dag_id, tx.scalars(sa.select(dag.c.dag_id)), hint)


def statuses(tx: Connection, dag_ids: Collection[str] | None = None) -> list[DagStatus]:
    query = _STATUS if dag_ids is None else _STATUS.where(dag.c.dag_id.in_(dag_ids))
    return [DagStatus(*row) for row in tx.execute(query)]


def teams_of_versions(tx: Connection, version_ids: Iterable[int]) -> dict[int, str]:
    """Return the team that has each version's DAG now."""
    select = sa.select(_version.id, dag.c.team).join(dag, dag.c.dag_id == _version.dag_id)
    return {
        pk: team for chunk in chunks(set(version_ids)) for pk, team in tx.execute(select.where(_version.id.in_(chunk)))
    }


def version_number(tx: Connection, version_id: int) -> tuple[int, datetime]:
    """Return the version's number, and when it was made."""
    found = tx.execute(sa.select(VERSION_NUMBER, _version.created_at).where(_version.id == version_id)).one()
    return found[0], found[1]


def set_last_tick(tx: Connection, dag_id: str, tick: Tick) -> None:
    prepared.write(tx, _UPDATE, [{"name": dag_id, "last_tick": tick}])


def set_awaited(tx: Connection, dag_id: str, since: datetime | None) -> None:
    prepared.write(tx, _UPDATE, [{"name": dag_id, "awaited_since": since}])


def set_paused(tx: Connection, dag_id: str, is_paused: bool) -> None:
    """The ticks that pass during a pause are neither late nor missed."""
    tx.execute(_UPDATE_IF_SWITCHED, {"name": dag_id, "paused": is_paused, "awaited_since": None})
    tx.execute(_UPDATE, {"name": dag_id, "is_paused": is_paused, "pause_is_provisional": False})
