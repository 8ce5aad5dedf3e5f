"""All DAGs with how each stands. Reading that costs as much as there are DAGs, so it is kept and patched."""

import threading
import time
from typing import Any, NamedTuple

import sqlalchemy as sa

from orchestrator.model.roles import Role
from orchestrator.model.states import UNFINISHED_RUN, RunState
from orchestrator.queries import visibility
from orchestrator.queries.changes import OF_FILES, newest_id
from orchestrator.queries.paging import unindexed
from orchestrator.queries.principal import Principal
from orchestrator.store.schema import audit_log, dag, dag_run

LONGEST_KEPT = 30
"""Seconds. It bounds how long a change goes unseen that left no trace in the runs or the audit log."""
_MOST_PATCHED = 2000

run = dag_run.c


class Listed(NamedTuple):
    dag_id: str
    description: str | None
    owners: tuple[str, ...]
    tags: tuple[str, ...]
    is_paused: bool
    is_active: bool
    team: str
    has_failed: bool | None
    """Whether its latest run to have ended is failed."""
    is_running: bool


_HAS_FAILED = (
    sa.select(run.state == RunState.FAILED)
    .where(run.dag_id == dag.c.dag_id, unindexed(run.state).not_in(UNFINISHED_RUN), ~run.is_test)
    .order_by(run.sort_date.desc())
    .limit(1)
)
_LISTED = sa.select(
    *(dag.c[name] for name in Listed._fields[:-2]),
    _HAS_FAILED.scalar_subquery(),
    dag.c.dag_id.in_(sa.select(run.dag_id).where(run.state == RunState.RUNNING)),
)
_MARKS = sa.select(newest_id(dag_run), newest_id(audit_log), *OF_FILES)
_UNFINISHED = sa.select(run.dag_id, run.state, run.id).where(run.state.in_(UNFINISHED_RUN))
_NEWS = sa.union_all(
    sa.select(run.dag_id).where(run.id > sa.bindparam("run")),
    sa.select(audit_log.c.dag_id).where(audit_log.c.id > sa.bindparam("entry")),
)


class DagList:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._good_until = 0.0
        self._listed: dict[str, Listed] = {}
        self._newest = {"run": 0, "entry": 0}
        self._files: list[object] = []
        self._unfinished: set[tuple[str, RunState, int]] = set()

    def read(self, who: Principal) -> dict[str, Listed]:
        """Return the DAGs that they may see, by id. For those who see all, it is the same object until one changes."""
        every = self._read_all(who.seeing_all())
        if who.may(Role.VIEWER):
            return every
        seen = who.seeing_all().column(visibility.seen_dags(who.rights))
        return {dag_id: every[dag_id] for dag_id in seen if dag_id in every}

    def _read_all(self, who: Principal) -> dict[str, Listed]:
        with self._lock:
            # Before the DAGs are read, so that a change in between is seen the next time.
            newest_run, newest_entry, *files = who.rows(_MARKS)[0]
            unfinished = {(dag_id, state, pk) for dag_id, state, pk in who.rows(_UNFINISHED)}
            is_stale = files != self._files or time.monotonic() > self._good_until
            if is_stale or not self._patch(who, unfinished):
                self._listed = _by_id(who, _LISTED)
                self._good_until = time.monotonic() + LONGEST_KEPT
            self._newest = {"run": newest_run or 0, "entry": newest_entry or 0}
            self._files, self._unfinished = files, unfinished
            return self._listed

    def _patch(self, who: Principal, unfinished: set[tuple[str, RunState, int]]) -> bool:
        """Reads again the DAGs that have had a run move or an action taken, unless they are too many."""
        touched = {dag_id for dag_id, _, _ in unfinished ^ self._unfinished}
        touched |= {dag_id for (dag_id,) in who.rows(_NEWS, self._newest) if dag_id}
        if len(touched) > _MOST_PATCHED:
            return False
        fresh = _by_id(who, _LISTED.where(dag.c.dag_id.in_(touched))) if touched else {}
        if any(fresh.get(dag_id) != self._listed.get(dag_id) for dag_id in touched):
            self._listed = self._listed | fresh
            for deleted in touched - fresh.keys():
                self._listed.pop(deleted, None)
        return True


def _by_id(who: Principal, query: sa.Select[*tuple[Any, ...]]) -> dict[str, Listed]:
    return {row[0]: Listed._make(row) for row in who.rows(query)}
